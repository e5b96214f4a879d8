#!/usr/bin/env bash
# Trains for longer than the time limit: shortly before the limit, the job saves and requeues itself.
# The result has the same bits as an unbroken run. To end the chain, use scancel.
#
#   sbatch jobs/batch/slurm-chain.sh JOB RUN_FOLDER [options of train]
#
# It has been run under Slurm 22.05, on one node.
#SBATCH --job-name=ganglion-chain
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --threads-per-core=1
#SBATCH --time=4:00:00
# Leave room for a step and a save. Slurm may signal up to a minute early.
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK OMP_PLACES=cores OMP_PROC_BIND=close
status=0
srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores --wait=60 \
    "${GANGLION:-build/ganglion}" train "$1" --out "$2" --resume "${@:3}" || status=$?

# Slurm itself never requeues a job that has run out of time.
if [[ $status -eq 75 ]]; then scontrol requeue "$SLURM_JOB_ID"; fi
exit $status
