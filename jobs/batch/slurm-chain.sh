#!/usr/bin/env bash
# Trains for longer than the time limit: shortly before the limit, the job saves and requeues itself.
# The result has the same bits as an unbroken run. Pre-emption requeues it too. A stop that you
# ask for ends the chain: a STOP file, --stop-at, or scancel with or without a signal. If a spot check
# finds a node that computes wrongly, the job is requeued without that node.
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
# Leave room for a step and a save. Slurm may signal up to a minute early. B: sends the warning to
# this script alone, which is how it tells the time limit from a signal of yours.
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK OMP_PLACES=cores OMP_PROC_BIND=close
notes=$(mktemp -d)
trap 'rm -r "$notes"' EXIT
warned=false
trap 'warned=true; scancel --signal=USR1 "$SLURM_JOB_ID" || true' USR1

# The program's messages say why it stopped, so --quiet is applied here and not passed on.
options=() quiet=false
for word in "${@:3}"; do
    if [[ $word == --quiet || $word == -q ]]; then quiet=true; else options+=("$word"); fi
done
keep_messages() {
    if $quiet; then cat >"$notes/log"; else tee "$notes/log" >&2; fi
}

# The shell runs a trap only between commands, so srun runs in the background.
{
    status=0
    srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores --wait=60 \
        "${GANGLION:-build/ganglion}" train "$1" --out "$2" --resume "${options[@]}" 2>&1 >&3 |
        keep_messages || status=${PIPESTATUS[0]}
    echo "$status" >"$notes/status"
} 3>&1 &
until wait; do :; done
status=$(<"$notes/status")
if $quiet && ((status != 0 && status != 75)); then cat "$notes/log" >&2; fi

stopped_by() { grep -q "Stopped .*by $1" "$notes/log"; }
was_preempted() { [[ $(scontrol show job "$SLURM_JOB_ID") == *PreemptTime=[0-9]* ]]; }

# Slurm itself never requeues a job that has run out of time, or that ends within its grace time.
if ((status == 75)); then
    if stopped_by run.time_limit || { stopped_by "a signal" && { $warned || was_preempted; }; }; then
        scontrol requeue "$SLURM_JOB_ID"
    else
        echo "The job was stopped on request, so the chain ends. Submit it again to go on." >&2
    fi
elif ((status == 4)); then
    faulty=$(sed -n 's/^error: host \([^ ]*\) computes wrongly.*/\1/p' "$notes/log")
    excluded=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's/.*ExcNodeList=\([^ (][^ ]*\).*/\1,/p')
    # Only a job that is waiting can exclude a node. Requeuing sends this script a TERM, and it then
    # has Slurm's KillWait to finish. If it is killed sooner, the job stays on hold.
    trap '' TERM
    scontrol requeuehold "$SLURM_JOB_ID"
    scontrol update "JobId=$SLURM_JOB_ID" "ExcNodeList=$excluded$faulty"
    scontrol release "$SLURM_JOB_ID"
fi
exit "$status"
