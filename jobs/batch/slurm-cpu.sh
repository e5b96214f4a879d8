#!/usr/bin/env bash
# Trains with a few ranks on each node, and a thread on each of a rank's cores. Make ranks times cores
# fill the node, with at least one rank for each NUMA domain.
#
#   sbatch jobs/batch/slurm-cpu.sh JOB RUN_FOLDER [options of train]
#
# It has been run under Slurm 22.05, on one node.
#SBATCH --job-name=ganglion
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --threads-per-core=1
#SBATCH --time=1:00:00
# The ranks save and exit 75 five minutes before the limit. The same command resumes.
#SBATCH --signal=USR1@300
set -euo pipefail

export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK OMP_PLACES=cores OMP_PROC_BIND=close
# Since Slurm 22.05, srun must be told --cpus-per-task again. --wait ends the rest if a rank dies.
srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores --wait=60 \
    "${GANGLION:-build/ganglion}" train "$1" --out "$2" --resume "${@:3}"
