#!/usr/bin/env bash
# Trains on a Blue Gene/Q under Cobalt: 64 nodes, with a rank on each of their 16 cores.
#
#   qsub -n 64 -t 60 --mode script jobs/batch/bgq-cobalt.sh JOB RUN_FOLDER [options of train]
#
# It has not been run. Blue Gene/Q's stock compilers cannot build C++20, and so cannot build Ganglion.
# It takes a newer cross compiler, and an MPI with the non-blocking collectives of MPI 3.
set -euo pipefail

# The node's kernel shares out the cores among its ranks. A core has 4 hardware threads. The mapping
# keeps neighbouring ranks, which exchange the most data, on one node.
runjob --block "$COBALT_PARTNAME" --ranks-per-node 16 --np $((16 * COBALT_JOBSIZE)) --mapping ABCDET \
    --envs OMP_NUM_THREADS=4 : \
    "${GANGLION:-build/ganglion}" train "$1" --out "$2" --resume --set run.time_limit=55m "${@:3}"
