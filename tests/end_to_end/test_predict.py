"""`predict` reads data as the training data was read, and writes the format that is asked for."""

import csv
import resource
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from ganglion_tools import StoredFile
from ganglion_tools.pytorch import to_torch
from harness import dense, read, refused, run, sets, train, write_arrays, write_job

X = np.random.default_rng(0).integers(-40, 40, size=(12, 2)) / 8


def write_table(path, header, *columns):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header, *zip(*columns, strict=True)])


def rows_of(path, **options):
    with open(path) as file:
        return list(csv.reader(file, **options))


@pytest.fixture
def regression():
    write_table("t.csv", ["a", "b", "mass", "=cost"], *X.T, *(X.T * 2))
    data = {"train": "t.csv", "label": ["mass", "=cost"]}
    write_job(2, [dense(2)], data=data, train={"loss": "mse"})
    train("model")


@pytest.mark.parametrize("names", [("auk", "owl"), ("0", "1"), ("-1", "+1")])
def test_only_the_rows_with_targets_are_scored(names):
    labels = [names[i % 2] for i in range(12)]
    header = ["a", "b", "bird"]
    write_table("t.csv", header, *X.T, labels)
    write_job(2, [dense(2)], data={"train": "t.csv"})
    train("model")
    run("predict", "model", "t.csv", "--out", "all.csv")
    assert {row[1] for row in rows_of("all.csv")[1:]} == {name.lstrip("+") for name in names}
    write_table("known.csv", header, *X[3:].T, labels[3:])
    known = run("predict", "model", "known.csv", "--out", "out.csv")
    write_table("new.csv", header, *X.T, ["", "?", "NA", *labels[3:]])
    some = run("predict", "model", "new.csv", "--out", "out.csv", ranks=2)
    assert (some["samples"], some["scored_samples"]) == (12, 9)
    assert (some["loss"], some["accuracy"]) == (known["loss"], known["accuracy"])
    assert rows_of("out.csv") == rows_of("all.csv")
    for gap in ("", "?"):
        write_table("new.csv", header, *X.T, [gap] * 12)
        assert "loss" not in run("predict", "model", "new.csv", "--out", "out.csv")
        assert rows_of("out.csv") == rows_of("all.csv")


def test_the_name_chooses_the_format(regression):
    for name in ("p.h5", "p.npy", "p.csv", "p.TSV"):
        run("predict", "model", "t.csv", "--out", name, ranks=3 if name == "p.npy" else 1)
    with h5py.File("p.h5") as file:
        outputs = file["output"][()]
        assert file.attrs["labels"].decode().split() == ["mass", "=cost"]
    assert np.load("p.npy").dtype == "f4" and np.array_equal(np.load("p.npy"), outputs)
    header, *rows = rows_of("p.csv")
    assert header == ["id", "mass", "'=cost"] and np.array_equal(np.float32(rows)[:, 1:], outputs)
    assert rows_of("p.TSV", delimiter="\t") == [header, *rows]
    run("predict", "model", "t.csv", "--out", "p.csv", "--neurons", "1")
    assert rows_of("p.csv")[0] == ["id", "'=cost"]
    assert "use .csv" in refused("predict", "model", "t.csv", "--out", "p.parquet")


@pytest.mark.parametrize("name", ["p.csv", "p.npy"])
def test_a_write_that_fails_leaves_the_earlier_file_and_nothing_else(regression, name):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5 << 20, 5 << 20))

    np.save("many.npy", np.ones((700_000, 2), "u1"))
    Path(name).write_text("earlier")
    words = ("predict", "model", "many.npy", "--out", name)
    assert "cannot be written" in refused(*words, status=3, preexec_fn=limit_file_size)
    assert [path.read_text() for path in Path().glob("p.*")] == ["earlier"]


def test_unix_times_keep_their_digits_through_a_checkpoint():
    times = 1_700_000_000 + 3 * np.arange(16)
    late = np.arange(16) // 8
    write_arrays("data.h5", x=times[:, None], y=late)
    write_table("t.csv", ["time", "late"], times, late)
    data = {"train": "data.h5", "test": "data.h5", "standardize": True}
    write_job(1, [dense(2)], data=data, train={"steps": 60, "lr": 0.5})
    whole = train("model")
    assert whole["test_accuracy"] == 1
    assert run("predict", "model", "t.csv", "--out", "p.h5")["loss"] == whole["test_loss"]
    # This run's job has no scaling of its own.
    train(
        "tuned", *sets(data={"standardize": False}, train={"init": "model/latest.h5", "steps": 0})
    )
    with StoredFile("tuned/latest.h5") as file, torch.no_grad():
        outputs = to_torch(file)(torch.tensor(times[:, None], dtype=torch.float64)).numpy()
    assert outputs == pytest.approx(read("p.h5")["output"], abs=1e-5)
    table = sets(data={"train": "t.csv"})
    train("parts", *table, "--stop-at", 7, status=75)
    assert train("parts", *table, "--resume", ranks=2)["digest"] == whole["digest"]
