#!/usr/bin/env bash
# Trains on a Blue Gene/Q under Slurm: 64 nodes, with a rank on each of their 16 cores.
#
#   sbatch jobs/batch/bgq-slurm.sh JOB RUN_FOLDER [options of train]
#
# It has not been run. Blue Gene/Q's stock compilers cannot build C++20, and so cannot build Ganglion.
# It takes a newer cross compiler, and an MPI with the non-blocking collectives of MPI 3.
#SBATCH --job-name=ganglion
#SBATCH --nodes=64
#SBATCH --time=1:00:00
set -euo pipefail

# The node's kernel shares out the cores among its ranks. A core has 4 hardware threads.
export OMP_NUM_THREADS=4
srun --ntasks-per-node=16 --ntasks=$((16 * SLURM_NNODES)) \
    "${GANGLION:-build/ganglion}" train "$1" --out "$2" --resume --set run.time_limit=55m "${@:3}"
