"""`train.init` prepares new data as the checkpoint's data was prepared; resuming keeps that."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import dense, read, refused, run, sets, train, write_arrays, write_job

X = np.random.default_rng(0).normal(50, 10, size=(24, 3)).round(1)
KINDS = np.where(X[:, 0] > 50, "high", "low")
SECOND = sets(data={"train": "second.csv", "test": "second.csv"}, train={"init": "first/latest.h5"})


def write_table(path, order, rows=slice(None)):
    lines = [[*("abc"[i] for i in order), "kind"]]
    lines += [[*map(str, x[order]), kind] for x, kind in zip(X[rows], KINDS[rows], strict=True)]
    Path(path).write_text("".join(",".join(line) + "\n" for line in lines))


@pytest.fixture
def first():
    write_table("first.csv", [0, 1, 2])
    write_table("second.csv", [2, 1, 0])
    data = {"train": "first.csv", "test": "first.csv", "standardize": True}
    write_job(3, [dense(4), dense(2)], data=data, train={"steps": 60, "batch": 8, "lr": 0.2})
    return train("first")


def test_init_takes_the_scaling_columns_and_classes(first):
    none = sets(train={"steps": 0})
    same = train("same", *SECOND, *none, *sets(data={"standardize": False}), ranks=2)
    assert same["test_loss"] == first["test_loss"] and same["log"].count("Taken from") == 1
    assert train("old", *SECOND, *none, *sets(train={"init_data": False}))["test_accuracy"] < 0.8
    write_table("second.csv", [2, 1, 0], KINDS == "low")
    assert train("low", *SECOND, *none)["test_accuracy"] > 0.9
    assert (read("low/latest.h5")["data/mean"] == read("first/latest.h5")["data/mean"]).all()
    with h5py.File("low/latest.h5") as file:
        assert b"init_data" not in file["job"][()]


def test_a_layer_that_starts_afresh_frees_its_end_of_the_data(first):
    table = Path("second.csv")
    table.write_text(table.read_text().replace("high", "tall"))
    assert "train.init_data = false" in refused("train", "job.toml", *SECOND)
    train("head", *SECOND, *sets(train={"init_skip": "layer2"}))
    table.write_text(table.read_text().replace("tall", "high").replace("c,b,a", "p,q,r"))
    train("stem", *SECOND, *sets(train={"init_skip": "layer1"}))
    for folder, columns, classes in [("head", "a b c", "low tall"), ("stem", "p q r", "high low")]:
        with h5py.File(f"{folder}/latest.h5") as file:
            assert file["data"].attrs["columns"].decode().split() == columns.split()
            assert file["data"].attrs["classes"].decode().split() == classes.split()


@pytest.mark.parametrize("init_data", [True, False])
def test_a_run_resumes_as_it_began_without_its_init_file(first, init_data):
    """A run begun with init_data = false stands for one from a release that had no such key."""
    begun = [*SECOND, *sets(train={"init_data": init_data})]
    whole = train("whole", *begun)
    train("parts", *begun, "--stop-at", 7, status=75)
    shutil.rmtree("first")
    assert train("parts", *SECOND, "--resume", ranks=3)["digest"] == whole["digest"]


def test_resuming_knows_the_first_weights_by_their_values(first):
    whole = train("whole", *SECOND)
    train("parts", *SECOND, "--stop-at", 7, status=75)
    shutil.copy("first/latest.h5", "renamed.h5")
    resume = ["train", "job.toml", "--out", "parts", "--resume", *SECOND]
    assert "train.init names" in refused(*resume, *sets(train={"init": "whole/latest.h5"}), ranks=3)
    shutil.copy("whole/latest.h5", "first/latest.h5")
    assert "other weights" in refused(*resume)
    assert run(*resume, *sets(train={"init": "renamed.h5"}))["digest"] == whole["digest"]


def test_weights_of_other_tools_and_unwritten_weights_are_refused(first):
    write_arrays("keras2.h5", **{"model_weights/dense/dense/kernel:0": X})
    write_arrays("keras3.h5", **{"layers/dense/vars/0": X, "vars/0": X})
    np.savez("model.npz", weight=X)
    with h5py.File("empty.h5", "w") as file:
        file.create_dataset("layers/layer1/weight", (4, 3), "f4")
    for name, cause in [
        ("keras2.h5", "Keras weights"),
        ("keras3.h5", "Keras weights"),
        ("model.npz", "but a zip archive"),
        ("empty.h5", "never written"),
    ]:
        message = refused("train", "job.toml", *sets(train={"init": name}), "--out", f"{name}.run")
        assert name in message and cause in message
