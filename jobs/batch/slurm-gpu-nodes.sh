#!/usr/bin/env bash
# Trains on several nodes of 8 GPUs, with InfiniBand between them.
#
#   sbatch jobs/batch/slurm-gpu-nodes.sh JOB RUN_FOLDER [options of train]
#
# `ganglion plan JOB --ranks 64 --backend cuda --best` prints the options of the fastest layout.
# The defaults suit jobs/llama-8b.toml. For another count, pass --nodes to sbatch.
# It has been run under Slurm 22.05, on one node with emulated GPUs, and never on real ones.
#SBATCH --job-name=ganglion-gpu-nodes
#SBATCH --nodes=8
#SBATCH --ntasks-per-node=8
#SBATCH --gres=gpu:8
#SBATCH --cpus-per-task=8
#SBATCH --mem=0
#SBATCH --time=4:00:00
#SBATCH --signal=USR1@600
set -euo pipefail

# Each rank must see all of its node's GPUs, or NCCL cannot use NVLink. So avoid --gpus-per-task.
# NCCL's own threads need cores too. Without NCCL the job ends at once, and does not crawl on.
export OMP_NUM_THREADS=1 NCCL_DEBUG=${NCCL_DEBUG:-WARN}
# A node's ranks must be consecutive, since the nearest ranks exchange the most.
srun --mpi=pmix --distribution=block --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores --wait=60 \
    "${GANGLION:-build/ganglion}" train "$1" --out "$2" --resume --backend cuda \
    --set run.gpu_messages=nccl "${@:3}"
