"""The batch scripts, with planted commands in place of mpirun and of those of Slurm."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ENVIRONMENT, ROOT


def submit(script, **variables):
    Path("mpirun").write_text('#!/bin/sh\nprintf "%s " "$@"\n')
    Path("mpirun").chmod(0o755)
    variables |= {"PATH": f"{Path.cwd()}:{os.environ['PATH']}", "JOB": "a.toml", "RUN": "run"}
    command = ["bash", ROOT / "jobs/batch" / script]
    return subprocess.run(command, env=variables, text=True, capture_output=True, timeout=60)


@pytest.mark.parametrize(
    ("threads", "words"),
    [("8", "-n 24 --map-by ppr:8:node:PE=8 "), ("24", "-n 6 --map-by ppr:2:node:PE=24 ")],
)
def test_lsf_spreads_the_ranks_over_all_nodes(threads, words):
    assert submit("lsf.sh", LSB_MCPU_HOSTS="a 64 b 64 c 64 ", THREADS=threads).stdout.startswith(
        words
    )


def test_lsf_refuses_more_threads_than_a_node_has():
    done = submit("lsf.sh", LSB_MCPU_HOSTS="a 4 b 4")
    assert done.returncode == 2 and "only 4 slots" in done.stderr and not done.stdout


def test_pbs_spreads_the_ranks_over_all_nodes():
    Path("nodes").write_text("a\n" * 4 + "b\n" * 4)
    done = submit("pbs.sh", PBS_O_WORKDIR=".", PBS_NODEFILE="nodes", OMP_NUM_THREADS="16")
    assert done.stdout.startswith("-n 8 --map-by ppr:4:node:PE=16 ")


def under_slurm(script, *words, srun, job_record="PreemptTime=None"):
    """Runs a script beside planted commands. Returns it, and what it asked of Slurm."""
    commands = {
        "srun": srun,
        "scancel": 'echo "$*" >>asked; touch signalled',
        "scontrol": f'if [ "$1" = show ]; then echo {job_record}; else echo "$*" >>asked; fi',
    }
    for name, text in commands.items():
        Path(name).write_text(f"#!/bin/bash\n{text}\n")
        Path(name).chmod(0o755)
    Path("asked").touch()
    variables = ENVIRONMENT | {"PATH": f"{Path.cwd()}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"}
    variables |= {"SLURM_CPUS_PER_TASK": "1", "SLURM_NTASKS": "2", "SLURM_JOB_NUM_NODES": "1"}
    variables |= {"GANGLION": str(BUILD / "ganglion")}
    # BATCH_SHELL is where Slurm sends the warning of the time limit.
    start = ["bash", "-c", 'BATCH_SHELL=$$ exec bash "$@"', "-", ROOT / "jobs/batch" / script]
    done = subprocess.run(
        [*start, *words], env=variables, text=True, capture_output=True, timeout=60
    )
    return done, Path("asked").read_text().splitlines()


RUN_THE_PROGRAM = 'while [[ $1 == --* ]]; do shift; done; exec "$@"'


@pytest.mark.parametrize(
    ("words", "has_stop_file", "asked"),
    [
        (["--stop-at", "2"], False, []),
        ([], True, []),
        (["--set", "run.time_limit=0.001s", "--quiet"], False, ["requeue 7"]),
    ],
)
def test_the_chain_learns_from_the_program_why_it_stopped(job, words, has_stop_file, asked):
    if has_stop_file:
        Path("run").mkdir()
        Path("run/STOP").touch()
    done, found = under_slurm("slurm-chain.sh", job, "run", *words, srun=RUN_THE_PROGRAM)
    assert (done.returncode, found) == (75, asked) and "digest" in done.stdout
    assert ("Stopped after" in done.stderr) == ("--quiet" not in words)


def stopped_by(cause, status=75):
    return f"echo 'Stopped after step 3 of 9 by {cause}; continue with --resume' >&2; exit {status}"


STOPPED_EARLY = "echo 'Stopped by a signal while reading the data' >&2; exit 75"
WARNED = "kill -USR1 $BATCH_SHELL; until [ -e signalled ]; do sleep 0.01; done; "


@pytest.mark.parametrize(
    ("srun", "preempted", "status", "asked"),
    [
        (stopped_by("a signal"), "None", 75, []),
        (stopped_by("a signal"), "2030-01-02T03:04:05", 75, ["requeue 7"]),
        (WARNED + stopped_by("a signal"), "None", 75, ["--signal=USR1 7", "requeue 7"]),
        (WARNED + stopped_by("the STOP file"), "None", 75, ["--signal=USR1 7"]),
        (WARNED + STOPPED_EARLY, "None", 75, ["--signal=USR1 7", "requeue 7"]),
        (WARNED + "exit 0", "None", 0, ["--signal=USR1 7"]),
        ("exit 3", "2030-01-02T03:04:05", 3, []),
    ],
)
def test_only_a_time_limit_or_preemption_requeues_the_chain(srun, preempted, status, asked):
    record = f"PreemptTime={preempted}"
    done, found = under_slurm("slurm-chain.sh", "a.toml", "run", srun=srun, job_record=record)
    assert (done.returncode, found) == (status, asked)


def test_a_quiet_chain_still_shows_its_error():
    srun = "echo 'error: no data' >&2; exit 2"
    done, _ = under_slurm("slurm-chain.sh", "a.toml", "run", "--quiet", srun=srun)
    assert (done.returncode, done.stderr) == (2, "error: no data\n")


def test_the_sweep_leaves_the_users_files():
    Path("results/run").mkdir(parents=True)
    Path("results/run/notes").write_text("mine")
    Path("results/bench-1.json").symlink_to("run/notes")
    srun = 'if [[ $* == *--out* ]]; then mkdir -p "${@: -1}"; fi; echo digest 1'
    done, _ = under_slurm("slurm-sweep.sh", "a.toml", "results", srun=srun)
    assert done.returncode == 0 and Path("results/run/notes").read_text() == "mine"
    made = ["bench-1.json", "bench-2.json", "digest-1.txt", "digest-2.txt"]
    assert sorted(os.listdir("results")) == [*made, "run"]


@pytest.mark.parametrize(("before", "after"), [("(null)", "n7"), ("n[1-2]", "n[1-2],n7")])
def test_the_chain_goes_on_without_a_node_that_computes_wrongly(before, after):
    srun = 'echo "error: host n7 computes wrongly: a spot check" >&2; exit 4'
    record = f"'ReqNodeList=(null) ExcNodeList={before}'"
    done, asked = under_slurm("slurm-chain.sh", "a.toml", "run", srun=srun, job_record=record)
    assert done.returncode == 4
    assert asked == ["requeuehold 7", f"update JobId=7 ExcNodeList={after}", "release 7"]
