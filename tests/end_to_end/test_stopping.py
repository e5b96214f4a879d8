import os
import random
import signal
import time
from pathlib import Path

import pytest
from harness import TIMEOUT, assert_same_bits, finish, refused, run, sets, start, train, write_data

ENDLESS = sets(train={"steps": 10**9}, output={"checkpoint_every": "0.1s"})


def wait_for(condition, process):
    deadline = time.monotonic() + TIMEOUT
    while not condition() and process.poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.002)


def rank_ids(launcher):
    tasks = Path(f"/proc/{launcher.pid}/task").glob("*/children")
    return sorted(int(word) for task in tasks for word in task.read_text().split())


@pytest.fixture
def running(job):
    process = start("train", job, "--out", "run", *ENDLESS, ranks=3)
    wait_for(Path("run/latest.h5").exists, process)
    yield process
    process.terminate()
    process.wait(TIMEOUT)


def assert_resumable(job):
    step = run("inspect", "run/latest.h5")["step"] + 3
    words = [*ENDLESS, "--stop-at", step]
    assert (
        train("run", "--resume", *words, status=75)["digest"]
        == train("whole", *words, status=75)["digest"]
    )


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_one_rank_stops_all(job, running, number):
    os.kill(rank_ids(running)[-1], number)
    assert finish(running, 75)[1].count("by a signal") == 1
    assert_resumable(job)


def test_usr1_to_the_launcher(job, running):
    running.send_signal(signal.SIGUSR1)
    finish(running, 75)
    assert_resumable(job)


def test_a_second_job_is_refused_and_the_stop_file_ends_the_first(job, running):
    assert "another job" in refused("train", job, "--out", "run", "--resume", *ENDLESS, ranks=2)
    Path("run/STOP").touch()
    assert "STOP" in finish(running, 75)[1]
    assert_resumable(job)


def test_the_time_limit(job):
    assert (
        "time_limit"
        in train("run", *ENDLESS, *sets(run={"time_limit": "1s"}), ranks=2, status=75)["log"]
    )
    assert_resumable(job)


def test_a_signal_during_start_up(job):
    assert (
        train("run", *ENDLESS, ranks=3, fault="2 signal-MPI_Init_thread 1", status=75)["steps"] == 0
    )
    assert_resumable(job)


def test_a_signal_during_evaluation(job):
    write_data("test.h5", 13, samples=20_000)
    words = sets(train={"steps": 1})
    stopped = train("run", *words, ranks=2, fault="1 signal-MPI_Irecv 60", status=75)
    assert stopped["steps"] == 1 and "test_loss" not in stopped
    assert train("run", "--resume", *words)["test_loss"] == train("whole", *words)["test_loss"]


def test_random_kills(job):
    """KILLS in the environment sets how many."""
    kills = int(os.environ.get("KILLS", "5"))
    words = sets(train={"steps": 10**9}, output={"checkpoint_every": 20, "keep": 1})
    draws = random.Random(0)
    for _ in range(kills):
        ranks = draws.choice([2, 3, 5])
        with open("log", "w") as log:
            process = start(
                "train", job, "--out", "run", "--resume", *words, ranks=ranks, stderr=log
            )
        wait_for(lambda: "steps of batch" in Path("log").read_text(), process)
        time.sleep(draws.uniform(0, 0.3))
        os.kill(draws.choice(rank_ids(process)), signal.SIGKILL)
        finish(process, 137)
        assert "damaged" not in Path("log").read_text()
    words += ["--stop-at", run("inspect", "run")["step"] + 30]
    train("run", "--resume", *words, status=75)
    train("whole", *words, *sets(output={"checkpoint_every": 0}), status=75)
    assert_same_bits("whole/latest.h5", "run/latest.h5")
