import os
import random
import signal
import time
from pathlib import Path

import h5py
import pytest
from harness import (
    TIMEOUT,
    assert_same_bits,
    finish,
    refused,
    run,
    sets,
    start,
    train,
    wait_for,
    write_data,
)

ENDLESS = sets(train={"steps": 10**9}, output={"checkpoint_every": "0.1s"})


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


@pytest.mark.parametrize("name", ["USR1", "USR2", "TERM", "INT", "HUP", "XCPU"])
def test_a_signal_to_one_rank_stops_all(job, running, name):
    os.kill(rank_ids(running)[-1], signal.Signals["SIG" + name])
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


def test_a_chain_of_launches_ends_however_short_the_time_limit(job):
    """Each launch does one step, or the evaluation that the one before had no time for."""
    words = sets(train={"steps": 2}, run={"time_limit": "0.001s"})
    for step, ranks in [(1, 2), (2, 1)]:
        stopped = train("run", "--resume", *words, ranks=ranks, status=75)
        assert stopped["steps"] == step and "test_loss" not in stopped
        assert stopped["log"].count("too little time for one step") == 1
    last = train("run", "--resume", *words, ranks=3)
    assert "too little time for one evaluation" in last["log"]
    assert last["test_loss"] == train("whole", *sets(train={"steps": 2}))["test_loss"]
    assert run("diff", "run", "whole")["identical"]


def test_the_time_limit_goes_by_the_save_rate_in_the_checkpoint(job):
    words = ["--resume", *sets(run={"time_limit": "1h"})]
    train("run", *words, "--stop-at", 5, status=75)
    with h5py.File("run/latest.h5", "r+") as file:
        assert file["run"].attrs["save_rate"] > 1
        file["run"].attrs["save_rate"] = 1
    assert train("run", *words, ranks=2, status=75)["steps"] == 6
    assert train("run", *words)["finished"]


def test_a_hangup_under_nohup_is_ignored(job):
    def nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    process = start("train", job, "--out", "run", *ENDLESS, preexec_fn=nohup)
    wait_for(Path("run/latest.h5").exists, process)
    process.send_signal(signal.SIGHUP)
    Path("run/STOP").touch()
    assert "by the STOP file" in finish(process, 75)[1]


def broken_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    for number in (1, 2):
        os.dup2(writing, number)


def closed_descriptors():
    os.closerange(0, 3)


def full_device():
    for number in (1, 2):
        os.dup2(os.open("/dev/full", os.O_WRONLY), number)


@pytest.mark.parametrize("lose", [broken_pipe, closed_descriptors, full_device])
def test_lost_output_is_harmless(job, lose):
    words = ["train", job, "--out", "run"]
    finish(start(*words, "--stop-at", 5, preexec_fn=lose), 75)
    finish(start(*words, preexec_fn=lose), 2)
    finish(start(*words, "--resume", preexec_fn=lose), 0)
    finish(start("inspect", "run", preexec_fn=lose), 3 if lose is full_device else 0)
    train("whole")
    assert_same_bits("whole/latest.h5", "run/latest.h5")
    assert Path("run/.lock").read_text() == ""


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
    train("run", *words, "--stop-at", 1, status=75)  # every kill may come before a save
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
