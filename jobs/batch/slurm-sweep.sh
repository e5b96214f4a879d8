#!/usr/bin/env bash
# Times a job on 1, 2, 4, ... ranks, up to all of the allocation. For each count it leaves the JSON of
# `bench`, and the digest after ten steps, which must not depend on the count.
#
#   sbatch jobs/batch/slurm-sweep.sh JOB RESULT_FOLDER [--set KEY=VALUE ...]
#
# It has been run under Slurm 22.05, on one node.
#SBATCH --job-name=ganglion-sweep
#SBATCH --nodes=16
#SBATCH --ntasks-per-node=64
#SBATCH --cpus-per-task=1
#SBATCH --threads-per-core=1
#SBATCH --exclusive
#SBATCH --time=1:00:00
set -euo pipefail

export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK OMP_PLACES=cores OMP_PROC_BIND=close
each_node=$((SLURM_NTASKS / SLURM_JOB_NUM_NODES))
mkdir -p "$2"
# It lies among the results because every node must see it.
scratch=$(mktemp -d "$2/sweep-XXXXXX")
trap 'rm -r "$scratch"' EXIT
for ((ranks = 1; ; ranks = 2 * ranks < SLURM_NTASKS ? 2 * ranks : SLURM_NTASKS)); do
    launch=(srun --mpi=pmix --nodes=$(((ranks + each_node - 1) / each_node)) --ntasks="$ranks"
        --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores --wait=60 "${GANGLION:-build/ganglion}")
    "${launch[@]}" bench "$1" --quiet --json "${@:3}" >"$scratch/bench-$ranks.json"
    "${launch[@]}" train "$1" --quiet "${@:3}" --set train.steps=10 --out "$scratch/run" |
        grep ^digest >"$scratch/digest-$ranks.txt"
    rm -r "$scratch/run"
    mv "$scratch/bench-$ranks.json" "$scratch/digest-$ranks.txt" "$2"
    echo "$ranks ranks: $(grep -o '"step_seconds": *[^,]*' "$2/bench-$ranks.json"), $(<"$2/digest-$ranks.txt")"
    cmp "$2/digest-1.txt" "$2/digest-$ranks.txt"
    ((ranks < SLURM_NTASKS)) || break
done
