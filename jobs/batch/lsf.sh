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

export OMP_NUM_THREADS=${THREADS:-8} OMP_PLACES=cores OMP_PROC_BIND=close
# LSB_MCPU_HOSTS lists each node's name and its slots, which span[ptile] makes equal.
read -ra hosts <<<"$LSB_MCPU_HOSTS"
nodes=$((${#hosts[@]} / 2))
each_node=$((hosts[1] / OMP_NUM_THREADS))
if ((each_node == 0)); then
    echo "error: THREADS is $OMP_NUM_THREADS, but a node has only ${hosts[1]} slots" >&2
    exit 2
fi

# ppr puts that many ranks on every node; mapping by slot would put them all on the first. The run saves
# and exits 75 a little before LSF's time limit. Submit the same command again to resume.
mpirun -n $((nodes * each_node)) --map-by "ppr:$each_node:node:PE=$OMP_NUM_THREADS" --bind-to core \
    -x OMP_NUM_THREADS -x OMP_PLACES -x OMP_PROC_BIND \
    "${GANGLION:-build/ganglion}" train "$JOB" --out "$RUN" --resume --set run.time_limit=57m
