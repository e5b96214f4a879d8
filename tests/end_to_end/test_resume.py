import resource
from pathlib import Path

import h5py
import pytest
from harness import (
    assert_same_bits,
    finish,
    refused,
    run,
    sets,
    start,
    train,
    write_arrays,
    write_data,
)

EVERY_FIVE = sets(output={"checkpoint_every": 5, "keep": 1})


def metrics(folder):
    """Without the seconds."""
    return [row.rsplit(",", 1)[0] for row in Path(folder, "metrics.csv").read_text().splitlines()]


def names(folder):
    return sorted(path.name for path in Path(folder).glob("[ct]*"))


def assert_as_unbroken(folder):
    train("unbroken")
    assert_same_bits("unbroken/latest.h5", f"{folder}/latest.h5")
    assert metrics("unbroken") == metrics(folder) and len(metrics(folder)) == 34


def test_stops_mid_epoch_at_an_edge_and_twice_running(job):
    for ranks, step in [(3, 7), (1, 11), (2, 12), (2, 12), (1, 13)]:
        assert train("run", "--resume", "--stop-at", step, ranks=ranks, status=75)["steps"] == step
    assert names("run") == ["checkpoint-00000012.h5", "checkpoint-00000013.h5"]
    final = train("run", "--resume", ranks=5)
    assert_as_unbroken("run")
    stamp = Path("run/latest.h5").stat().st_mtime_ns
    assert train("run", "--resume") | {"log": ""} == final | {"log": ""}
    assert Path("run/latest.h5").stat().st_mtime_ns == stamp


def test_from_continues_in_a_new_folder(job):
    train("first", "--stop-at", 15, status=75)
    train("run", "--from", "first/latest.h5", ranks=3)
    assert names("first") == ["checkpoint-00000015.h5"]
    assert_as_unbroken("run")


def test_a_longer_run_keeps_its_schedule(job):
    train("run", *sets(train={"min_lr": 0.001}))
    longer = sets(train={"min_lr": 0.001, "steps": 40})
    log = train("run", "--resume", *longer)["log"]
    assert "The schedule ends at step 33" in log
    train("unbroken", *longer, *sets(train={"schedule_steps": 33}))
    assert_same_bits("unbroken/latest.h5", "run/latest.h5")


def test_more_epochs_at_a_rate_of_zero_are_refused_with_the_way_on(job):
    first = train("run")
    message = refused("train", job, "--out", "run", "--resume", *sets(train={"epochs": 4}), ranks=2)
    assert "steps 34 to 44 would have a learning rate of 0" in message and "train.init" in message
    assert train("run", "--resume")["digest"] == first["digest"]
    assert train("new", *sets(train={"init": "run/latest.h5"}))["test_loss"] != first["test_loss"]


def test_a_change_is_refused_by_name_and_loses_nothing(job):
    train("run", "--stop-at", 5, status=75)
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    assert "--resume" in refused("train", job, "--out", "run", ranks=2)
    resume = ["train", job, "--out", "run", "--resume"]
    assert "train.lr changes from 0.01 to 0.02" in refused(
        *resume, "--set", "train.lr=0.02", ranks=3
    )
    assert "layer.fc1.grain" in refused(*resume, "--set", "layer.fc1.grain=1")
    write_data("data.h5", 13, seed=9)
    assert "digest of data.train" in refused(*resume)
    assert before == {path: path.read_bytes() for path in Path("run").iterdir()}


def truncate(path):
    path.write_bytes(path.read_bytes()[:-100])


def alter(path):
    with h5py.File(path, "r+") as file:
        file["optimizer/fc1/weight/mean"][30, 2] += 1


def blank(path):
    path.write_bytes(bytes(path.stat().st_size))


@pytest.mark.parametrize("damage", [truncate, alter, blank])
def test_a_damaged_checkpoint_falls_back(job, damage):
    train("run", "--stop-at", 12, *sets(output={"checkpoint_every": 5}), status=75)
    damage(Path("run/checkpoint-00000012.h5"))
    log = train("run", "--resume", ranks=3)["log"]
    assert "damaged" in log and "00000012" in log and "at step 10" in log
    assert_as_unbroken("run")
    for path in Path("run").glob("checkpoint-*.h5"):
        damage(path)
    assert "only damaged" in refused("train", job, "--out", "run", "--resume", ranks=2)


def test_newer_and_foreign_files_are_refused(job):
    train("run", "--stop-at", 5, status=75)
    resume = ["train", job, "--out", "run", "--resume"]
    with h5py.File("run/latest.h5", "r+") as file:
        file.attrs["format_version"] = 99
    assert "format_version 99" in refused(*resume, ranks=2)
    write_arrays("run/checkpoint-00000005.h5", a=[1])
    assert "not a Ganglion" in refused(*resume)


def test_another_arithmetic_version_resumes_with_a_warning(job):
    train("run", "--stop-at", 5, status=75)
    with h5py.File("run/latest.h5", "r+") as file:
        file.attrs["arithmetic_version"] = 0
    assert "the bits will differ" in train("run", "--resume")["log"]


@pytest.mark.parametrize("fault", ["0 full 3", "0 full 4", "1 lose 20"])
def test_a_full_disk_leaves_the_previous_checkpoint(job, fault):
    """The earlier calls are those of the trial save."""
    train("run", "--stop-at", 5, *EVERY_FIVE, status=75)
    message = refused(
        "train", job, "--out", "run", "--resume", *EVERY_FIVE, ranks=3, fault=fault, status=3
    )
    assert "No space left" in message or "disk is full" in message
    assert "checkpoint-00000010.h5" in message
    assert names("run") == ["checkpoint-00000005.h5"] and run("inspect", "run/latest.h5")["sound"]


def test_a_file_size_limit_is_an_error_too(job):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20 << 20, 20 << 20))

    words = ["train", job, *sets(train={"steps": 0}), "--set", "layer.fc1.size=100000"]
    assert "File too large" in refused(*words, preexec_fn=limit, status=3)


@pytest.mark.parametrize(
    "stage",
    [
        "0 kill-posix_fallocate64 5",
        "1 kill-H5Dwrite 40",
        "1 kill-fsync 4",
        "0 kill-renameat 6",
        "0 kill-rename 4",
        "0 kill-renameat 7",
        "0 kill-unlinkat 8",
        "0 kill-renameat 8",
    ],
)
def test_a_kill_at_each_stage_of_a_save(job, stage):
    """Each count falls after the trial save and the first checkpoint."""
    process = start("train", job, "--out", "run", *EVERY_FIVE, ranks=2, fault=stage)
    finish(process, None)
    assert process.returncode == 137
    assert "Resuming" in train("run", "--resume", *EVERY_FIVE, ranks=3)["log"]
    assert names("run") == ["checkpoint-00000033.h5"]
    assert_as_unbroken("run")


def test_a_reader_does_not_block_a_save(job):
    train("run", "--stop-at", 5, *EVERY_FIVE, status=75)
    with h5py.File("run/latest.h5") as file:
        train("run", "--resume", *EVERY_FIVE, ranks=2)
        assert file["history/loss"].shape == (5,) and file["history/loss"][4] > 0
