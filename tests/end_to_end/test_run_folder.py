"""Folders, file systems and limits that could cost a run, or a user's files."""

import fcntl
import re
import resource
import shutil
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import (
    assert_same_bits,
    dense,
    finish,
    refused,
    run,
    sets,
    start,
    train,
    wait_for,
    write_arrays,
    write_data,
    write_job,
)

EVERY_FIVE = sets(output={"checkpoint_every": 5, "keep": 1})


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("place", [shutil.copy, lambda file, link: link.symlink_to(file.resolve())])
def test_a_lone_latest_file_is_resumed_and_kept(job, place):
    train("first", "--stop-at", 7, status=75)
    Path("run").mkdir()
    place(Path("first/latest.h5"), Path("run/latest.h5"))
    before = contents("run")
    assert "--resume" in refused("train", job, "--out", "run", ranks=2)
    assert contents("run") == before and run("inspect", "run")["step"] == 7
    assert "at step 7" in train("run", "--resume", *EVERY_FIVE, ranks=3)["log"]
    assert Path("run/checkpoint-00000007.h5").read_bytes() == before["latest.h5"]
    train("first", "--resume")
    assert_same_bits("first/latest.h5", "run/latest.h5")


def test_a_lone_latest_file_that_is_no_checkpoint_is_refused(job):
    Path("run").mkdir()
    Path("run/latest.h5").write_text("notes")
    assert "latest.h5" in refused("train", job, "--out", "run", "--resume", ranks=2)
    assert Path("run/latest.h5").read_text() == "notes"


def test_a_run_destroys_no_file_that_it_did_not_make(job):
    train("run", "--stop-at", 3, status=75)
    Path("run/latest.h5").unlink()
    names = ["checkpoint-00000001.h5", "checkpoint-2.h5", "trace-00000006.h5", "latest.h5"]
    names += [f"{name}.partial" for name in [*names, "checkpoint-00000005.h5", "metrics.csv"]]
    for name in names:
        Path("run", name).write_text(f"my {name}")
    train("run", "--resume", *EVERY_FIVE, *sets(output={"trace_steps": [6]}), ranks=2)
    assert {f"my {name}".encode() for name in names} <= set(contents("run").values())
    assert run("inspect", "run/latest.h5")["step"] == 33
    assert not Path("run/checkpoint-00000003.h5").exists()


def test_other_commands_leave_a_partial_file_alone(job):
    train("run")
    Path("p.h5.partial").write_text("mine")
    run("predict", "run", "test.h5", "--out", "p.h5", ranks=2)
    assert sorted(map(str, Path().glob("p.*"))) == ["p.h5", "p.h5.partial"]
    assert Path("p.h5.partial").read_text() == "mine"


def test_a_job_whose_folder_was_replaced_leaves_the_new_one_alone(job):
    endless = sets(train={"steps": 10**9}, output={"checkpoint_every": 200, "keep": 1})
    old = start("train", job, "--out", "run", *endless)
    try:
        wait_for(Path("run/latest.h5").exists, old)
        old.send_signal(signal.SIGSTOP)
        wait_for(lambda: "stopped" in Path(f"/proc/{old.pid}/status").read_text(), old)
        shutil.rmtree("run")
        train("run")
        before = contents("run")
    finally:
        old.send_signal(signal.SIGCONT)
    assert "no longer holds the lock on run" in finish(old, 3)[1]
    # If the old job was suspended in the middle of a save, HDF5 may have begun that file again.
    after = {name: data for name, data in contents("run").items() if ".partial" not in name}
    assert after == before


def test_every_rank_ends_when_the_lock_is_lost(job):
    process = start("train", job, "--out", "run", *sets(train={"steps": 10**9}), ranks=3)
    wait_for(Path("run/metrics.csv").exists, process)
    Path("run").rename("moved")
    assert finish(process, 3)[1].count("no longer holds the lock") == 1
    assert not Path("run").exists()


def test_the_lock_is_one_that_other_nodes_see(job):
    Path("run").mkdir()
    with open("run/.lock", "w") as other_job:
        fcntl.lockf(other_job, fcntl.LOCK_EX)
        assert "another job" in refused("train", job, "--out", "run", fault="0 local-flock 0")


@pytest.mark.parametrize("fault", ["0 no-fallocate 0", "1 cached-absence 0"])
def test_a_run_on_nfs(job, fault):
    assert train("run", "--resume", ranks=2, fault=fault)["finished"]
    assert run("inspect", "run")["sound"]


@pytest.mark.parametrize("layer", ["ompio", "romio321"])
@pytest.mark.parametrize("folder", ["2027-01-05T10:30", "/".join(["long" * 50] * 3)], ids=len)
def test_names_that_mpi_io_cannot_take(job, layer, folder):
    options = {"ranks": 2, "environment": {"OMPI_MCA_io": layer}}
    train(folder, **options)
    assert run("inspect", folder)["sound"]
    out = Path(folder).name + "x" * 35 + ".h5"
    run("predict", folder, "test.h5", "--out", out, **options)
    with h5py.File(out) as file:
        assert file["output"].shape == (37, 10)


@pytest.mark.parametrize("fault", ["0 full 1", "0 lose 1"])
def test_a_trial_save_comes_before_the_first_step(job, fault):
    message = refused("train", job, "--out", "run", ranks=2, fault=fault, status=3)
    assert "run cannot take a checkpoint" in message
    assert not list(Path("run").glob("*.h5*"))
    assert train("run")["finished"]


@pytest.mark.parametrize(
    "keys, scale, tensor",
    [
        ({"lr": 1e30}, 1e10, "/layers/out/weight"),
        ({"optimizer": "adam"}, 1e15, "/optimizer/out/weight/mean_square"),
    ],
)
@pytest.mark.parametrize("ranks", [1, 3])
def test_an_overflow_in_the_last_step_replaces_no_checkpoint(keys, scale, tensor, ranks):
    write_arrays("data.h5", x=np.full((16, 3), scale, "f4"), y=np.ones((16, 2), "f4"))
    job = write_job(3, [dense(2, name="out")], train={"loss": "mse", "steps": 1, **keys})
    words = ["train", job, "--out", "run", "--resume", *sets(output={"keep": 1})]
    run(*words, "--stop-at", 0, status=75)
    message = refused(*words, ranks=ranks, status=3)
    assert f"after step 1, {tensor} holds a value that is not finite" in message
    assert [path.name for path in Path("run").glob("check*")] == ["checkpoint-00000000.h5"]
    assert len(Path("run/metrics.csv").read_text().splitlines()) == 2


@pytest.mark.parametrize("ranks, threads", [(1, 6), (2, 1)])
def test_a_job_that_just_passes_the_memory_check_can_save(ranks, threads):
    write_data("data.h5", 1500, samples=8)
    job = write_job(1500, [dense(3000, name="wide"), dense(10)], train={"optimizer": "adam"})

    def shortfall(mebibytes, *words):
        """The MiB that the job needs and that it has, or None if it ran."""

        def limit():
            resource.setrlimit(resource.RLIMIT_AS, (int(mebibytes) << 20,) * 2)

        # The limit holds for mpirun too, whose threads must not take most of it.
        options = {"preexec_fn": limit, "environment": {"MALLOC_ARENA_MAX": "1"}, "ranks": ranks}
        process = start("train", job, "--out", "run", "--threads", threads, *words, **options)
        log = finish(process, None)[1]
        if process.returncode == 0:
            return None
        found = re.search(r"needs ([\d.]+) .iB on a rank under ulimit.* only ([\d.]+) MiB", log)
        assert process.returncode == 2 and found, log
        return float(found[1]), float(found[2])

    limit = 1000 - shortfall(1000, "--set", "layer.wide.size=200000")[1] + 40
    refusals = 0
    while missing := shortfall(limit):
        limit += missing[0] - missing[1] + 1
        refusals += 1
        assert refusals < 6
    assert refusals > 0 and run("inspect", "run")["sound"]
