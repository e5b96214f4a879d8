#!/usr/bin/env bash
# Trains under PBS Pro or OpenPBS, with an Open MPI that was built for it.
#
#   qsub -v JOB=job.toml,RUN=runs/a jobs/batch/pbs.sh
#
# It has not been run under PBS.
#PBS -N ganglion
#PBS -l select=4:ncpus=64:mpiprocs=8:ompthreads=8
#PBS -l place=scatter:excl
#PBS -l walltime=01:00:00
#PBS -j oe
set -euo pipefail
cd "$PBS_O_WORKDIR"

# PBS sets OMP_NUM_THREADS from ompthreads. It gives no warning of the limit, so the run keeps its own,
# a little shorter. Exit status 75 means that the same command resumes.
export OMP_PLACES=cores OMP_PROC_BIND=close
mpirun -n "$(wc -l <"$PBS_NODEFILE")" --map-by "slot:PE=$OMP_NUM_THREADS" --bind-to core \
    -x OMP_NUM_THREADS -x OMP_PLACES -x OMP_PROC_BIND \
    "${GANGLION:-build/ganglion}" train "$JOB" --out "$RUN" --resume --set run.time_limit=57m
