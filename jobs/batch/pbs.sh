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

# PBS sets OMP_NUM_THREADS from ompthreads, and names a node in PBS_NODEFILE once for each of its ranks.
export OMP_PLACES=cores OMP_PROC_BIND=close
ranks=$(wc -l <"$PBS_NODEFILE")
each_node=$((ranks / $(sort -u "$PBS_NODEFILE" | wc -l)))

# PBS gives no warning of its time limit, so the run saves and exits 75 a little before it. Submit the
# same command again to resume.
mpirun -n "$ranks" --map-by "ppr:$each_node:node:PE=$OMP_NUM_THREADS" --bind-to core \
    -x OMP_NUM_THREADS -x OMP_PLACES -x OMP_PROC_BIND \
    "${GANGLION:-build/ganglion}" train "$JOB" --out "$RUN" --resume --set run.time_limit=57m
