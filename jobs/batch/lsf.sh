#!/usr/bin/env bash
# Trains under LSF, with an Open MPI that was built for it. A slot is a core.
#
#   JOB=job.toml RUN=runs/a bsub <jobs/batch/lsf.sh
#
# It has not been run under LSF.
#BSUB -J ganglion
#BSUB -n 256
#BSUB -R "span[ptile=64]"
#BSUB -x
#BSUB -W 1:00
#BSUB -o ganglion-%J.out
set -euo pipefail

# The run keeps its own time limit, a little shorter. Exit status 75 means that the same command
# resumes.
export OMP_NUM_THREADS=${THREADS:-8} OMP_PLACES=cores OMP_PROC_BIND=close
mpirun -n $((LSB_DJOB_NUMPROC / OMP_NUM_THREADS)) --map-by "slot:PE=$OMP_NUM_THREADS" --bind-to core \
    -x OMP_NUM_THREADS -x OMP_PLACES -x OMP_PROC_BIND \
    "${GANGLION:-build/ganglion}" train "$JOB" --out "$RUN" --resume --set run.time_limit=57m
