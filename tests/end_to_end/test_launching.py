"""What batch systems do to a launch: suspend it, or start many at once."""

import os
import signal
import time
from pathlib import Path

import pytest
from harness import dense, finish, sets, start, write_job


@pytest.fixture
def job():
    return write_job(4, [dense(16, "relu"), dense(2)], data={"synthetic": 64})


def children_of(process):
    lists = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [int(pid) for path in lists for pid in path.read_text().split()]


def test_time_spent_suspended_is_not_a_stall(job):
    settings = sets(train={"steps": 10**9}, run={"stall_timeout": "1s"})
    process = start("train", job, "--out", "run", *settings, ranks=2)
    while "back end" not in process.stderr.readline():
        assert process.poll() is None
    ranks = children_of(process)
    assert len(ranks) == 2
    # One rank is stopped first, so that the other is stopped while it waits for a message. The
    # pause is longer than the watchdog thread's patience.
    for pid, pause in zip(ranks, [0.2, 12], strict=True):
        os.kill(pid, signal.SIGSTOP)
        time.sleep(pause)
    for pid in reversed(ranks):
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.2)
    os.kill(ranks[0], signal.SIGUSR1)
    assert "stalled" not in finish(process, status=75)[1]


def test_launches_without_mpirun_share_no_session_folder(job, tmp_path):
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    settings = sets(train={"steps": 10**9})
    options = {"environment": {"TMPDIR": str(temporary)}}
    launches = [start("train", job, "--out", f"run{i}", *settings, **options) for i in range(3)]
    for process in launches:
        while "back end" not in process.stderr.readline():
            assert process.poll() is None
    folders = [path.name for path in temporary.iterdir()]
    for process in launches:
        process.send_signal(signal.SIGUSR1)
        finish(process, status=75)
    assert len(folders) == len(launches), folders
    assert not list(temporary.iterdir())
