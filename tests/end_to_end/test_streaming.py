"""Large data stays in its file, or in one copy for a node, and gives the same bits."""

import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import dense, finish, read, refused, sets, start, train, write_arrays, write_job

X = np.random.default_rng(0).integers(200, size=(3000, 3, 32, 32), dtype="u1")
Y = np.arange(3000) % 4
ENDLESS = sets(train={"steps": 10**8})


@pytest.fixture(autouse=True)
def large_job():
    layers = [{"type": "max_pool", "kernel": 4}, dense(4)]
    data = {"train": "data.h5", "standardize": True, "test_fraction": 0.05}
    write_job([3, 32, 32], layers, data=data, train={"steps": 5, "batch": 20})


def write(x=X, attributes=(), **options):
    with h5py.File("data.h5", "w", userblock_size=512) as file:
        file.create_dataset("x", data=x, **options).attrs.update(attributes)
        file["y"] = Y


def test_every_way_of_storing_gives_the_same_bits():
    np.savez("held.npz", x=X, y=Y)
    held = sets(data={"train": "held.npz"})
    expected = train("held", *held)
    found = [train("lent", *held, ranks=3)]
    for x, options, words in [
        (X, {}, "is read as it is needed"),
        (X, {"dtype": "f4"}, "is read as it is needed"),
        (X, {"dtype": "i2"}, "is read as it is needed"),
        (X, {"dtype": ">f8"}, "temporary file"),
        (X, {"compression": "gzip", "compression_opts": 1}, "temporary file"),
        (X.transpose(0, 2, 3, 1), {"chunks": (7, 32, 32, 1), "dtype": "f4"}, "channels last"),
    ]:
        write(x, **options)
        for ranks in (1, 2):
            found.append(train(f"run{len(found)}", ranks=ranks))
            assert words in found[-1]["log"]
    for each in found:
        assert (each["digest"], each["test_loss"]) == (expected["digest"], expected["test_loss"])


def test_encoded_and_precise_values_are_streamed_too():
    words = sets(data={"test_fraction": 0})
    write()
    expected = train("plain", *words)["digest"]
    for number, (x, attributes, options) in enumerate(
        [
            (X.astype("i2") * 2 - 8, {"scale_factor": 0.5, "add_offset": 4}, {}),
            (X.view("i1"), {"_Unsigned": "true"}, {"compression": "lzf"}),
            (X.T, {"MATLAB_class": "uint8"}, {"chunks": True}),
        ]
    ):
        write(x, attributes, **options)
        found = train(f"run{number}", *words, ranks=2)
        assert found["digest"] == expected and "temporary file" in found["log"]
    late = X.astype("i4") + 1_700_000_000
    np.savez("late.npz", x=late, y=Y)
    write(late)
    streamed = train("streamed", *words)
    assert (
        train("lent", *words, *sets(data={"train": "late.npz"}), ranks=2)["digest"]
        == streamed["digest"]
    )
    assert read("streamed/latest.h5")["data/deviation"] == pytest.approx(X.std((0, 2, 3)))


def test_faults_in_a_large_file_are_found_before_training():
    x = X.astype("f4")
    x[2999, 2, 31, 31] = np.nan
    for options in ({}, {"chunks": True}):
        write(x, **options)
        assert "sample 2999, feature 3071 is not finite" in refused("train", "job.toml", ranks=2)
    write(X, {"missing_value": 199})
    assert "is a missing value" in refused("train", "job.toml", ranks=2)
    write(None, shape=X.shape, dtype="f4")
    assert "never written" in refused("train", "job.toml")


def when_training(process):
    while not Path("run/metrics.csv").exists():
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)


def test_a_file_that_changes_ends_the_run():
    write_arrays("data.h5", x=X, y=Y)
    process = start("train", "job.toml", "--out", "run", *ENDLESS)
    when_training(process)
    with h5py.File("data.h5", "r+") as file:
        file["x"][0] = 0
    assert "data.h5:/x has changed" in finish(process, status=3)[1]


def test_the_ranks_of_a_node_map_one_copy():
    np.savez("held.npz", x=X, y=Y)
    words = (*ENDLESS, *sets(data={"train": "held.npz"}))
    process = start("train", "job.toml", "--out", "run", *words, ranks=3)
    when_training(process)
    tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
    ranks = [child for task in tasks for child in task.read_text().split()]
    maps = [Path(f"/proc/{pid}/maps").read_text().splitlines() for pid in ranks]
    files = [{line.split()[4] for line in lines if "memfd:ganglion" in line} for lines in maps]
    Path("run/STOP").touch()
    finish(process, status=75)
    assert len(files) == 3 and len(files[0]) == 2 and files[0] == files[1] == files[2]


def test_a_large_file_of_tokens_is_read_as_needed_and_gives_the_same_bits():
    tokens = np.random.default_rng(0).integers(7, size=1_200_000)
    np.save("wide.npy", tokens)
    np.save("narrow.npy", tokens.astype("u1"))
    write_job(8, [{"type": "embedding", "vocabulary": 7, "size": 4}, dense(7)], train={"steps": 3})
    wide, narrow = (
        train(each, *sets(data={"train": f"{each}.npy"})) for each in ("wide", "narrow")
    )
    assert wide["digest"] == narrow["digest"]
    assert "read as it is needed" in wide["log"] and "as it is needed" not in narrow["log"]
