"""The PBS and LSF scripts, with a planted mpirun that prints its arguments."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import ROOT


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
