#!/usr/bin/env bash
# Trains with one rank for each GPU.
#
#   sbatch jobs/batch/slurm-gpu.sh JOB RUN_FOLDER [options of train]
#
# It has been run under Slurm 22.05, on one node with emulated GPUs, and never on real ones.
#SBATCH --job-name=ganglion-gpu
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=4
#SBATCH --time=1:00:00
#SBATCH --signal=USR1@300
set -euo pipefail

# Every rank sees all of its node's GPUs, and takes the one that matches its rank within the node.
# Avoid --gpus-per-task: it hides the others, so NCCL and a CUDA-aware MPI cannot copy between them.
export OMP_NUM_THREADS=1
srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores --wait=60 \
    "${GANGLION:-build/ganglion}" train "$1" --out "$2" --resume --backend cuda "${@:3}"
