"""Scores against scikit-learn, and the choice of the best step."""

import os
from pathlib import Path

import numpy as np
import pytest
from ganglion_tools import Run
from harness import dense, read, refused, run, sets, train, write_arrays, write_data, write_job
from sklearn import metrics
from test_conv import conv

BOTH = {"train": "data.h5", "test": "data.h5"}


def scores_everywhere():
    """The outputs, after the test scores, which every layout and `predict` must agree on."""
    launches = [(1,), (3,), (4, *sets(run={"replicas": 2})), (5, *sets(run={"replicas": 5}))]
    results = [train(f"run{ranks}", *words, ranks=ranks) for ranks, *words in launches]
    scores = [
        {key[5:]: value for key, value in each.items() if key.startswith("test_")}
        for each in results
    ]
    scored = run("predict", "run1", "data.h5", "--out", "out.h5", ranks=2)
    assert all(each == scores[0] for each in scores) and scores[0].items() <= scored.items()
    resumed = train("run1", "--resume")
    assert resumed | {"log": ""} == results[0] | {"log": ""}
    return scored, read("out.h5")


def assert_class_scores(scores, truth, predicted, classes):
    truth, predicted, labels = truth.ravel(), predicted.ravel(), range(classes)
    assert scores["confusion"] == metrics.confusion_matrix(truth, predicted, labels=labels).tolist()
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(truth, predicted))
    functions = {name: getattr(metrics, f"{name}_score") for name in ("precision", "recall", "f1")}
    for name, function in (
        functions | {"iou": metrics.jaccard_score} if "iou" in scores else functions
    ).items():
        assert scores[name] == pytest.approx(
            function(truth, predicted, labels=labels, average=None, zero_division=0)
        )
        mean = scores["mean_iou" if name == "iou" else f"macro_{name}"]
        assert mean == pytest.approx(function(truth, predicted, average="macro", zero_division=0))


def test_classes_and_the_warning_of_spare_outputs():
    y = read(write_data("data.h5", 9, samples=301, classes=4))["y"]
    write_job(9, [dense(6)], data=BOTH, train={"lr": 0.5, "epochs": 4})
    scores, out = scores_everywhere()
    assert_class_scores(scores, y, out["class"], 6)
    assert "outputs for 6 classes, but the training data has only 4" in train("again")["log"]


def test_two_classes_from_one_output():
    y = read(write_data("data.h5", 9, classes=2))["y"]
    write_job(9, [dense(1)], data=BOTH, train={"loss": "bce", "lr": 0.5})
    scores, out = scores_everywhere()
    assert (out["class"] == (out["output"][:, 0] > 0)).all()
    assert_class_scores(scores, y, out["class"], 2)
    run("predict", "run1", "data.h5", "--out", "out.csv")
    table = np.genfromtxt("out.csv", delimiter=",", names=True)
    assert table["p_1"] == pytest.approx(1 / (1 + np.exp(-out["output"][:, 0])), rel=1e-5)


def test_pixels():
    random = np.random.default_rng(0)
    y = random.integers(4, size=(21, 7, 5))
    write_arrays("data.h5", x=random.normal(size=(21, 2, 7, 5)), y=y)
    write_job([2, 7, 5], [conv(3, 3, padding=1)], data=BOTH, train={"ignore_class": 3})
    scores, out = scores_everywhere()
    assert "iou" in scores
    assert_class_scores(scores, y[y != 3], out["class"][y != 3], 3)


def test_values_are_scored_and_predicted_in_their_own_units():
    random = np.random.default_rng(0)
    x = random.normal(size=(701, 4))
    y = x @ random.normal(size=(4, 3)) * [1e4, 1, 1e-3] + [2e5, -7, 0]
    write_arrays("data.h5", x=x, y=y)
    write_job(
        4,
        [dense(3)],
        data=BOTH | {"standardize_targets": True},
        train={"loss": "mse", "lr": 0.1, "epochs": 3},
    )
    scores, out = scores_everywhere()
    errors = metrics.mean_squared_error(y, out["output"], multioutput="raw_values")
    assert scores["rmse"] == pytest.approx(np.sqrt(errors).mean(), rel=1e-4)
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(y, out["output"]), rel=1e-4)
    assert 0.9 < scores["r2"] == pytest.approx(metrics.r2_score(y, out["output"]), rel=1e-5)
    stored = Path("run4/latest.h5").read_bytes()
    assert not any(
        value.tobytes() in stored for kind in ("f4", "f8") for value in y.astype(kind)[:9, 0]
    )


@pytest.fixture
def overfitting():
    random = np.random.default_rng(0)
    x = random.normal(size=(90, 12))
    write_arrays("data.h5", x=x, y=(x[:, 0] + random.normal(size=90) > 0).astype(int))
    data = {"train": "data.h5", "validation_fraction": 0.4}
    keys = {"optimizer": "adam", "lr": 0.004, "batch": 18, "epochs": 200, "patience": 6}
    write_job(12, [dense(40, "relu"), dense(2)], data=data, train=keys, output={"keep": 1})


@pytest.mark.parametrize("monitor", ["loss", "f1"])
def test_patience_ends_a_run_at_the_same_step_however_it_is_stopped(overfitting, monitor):
    words = sets(train={"monitor": monitor})
    whole = train("whole", *words)
    best = whole["best_step"]
    assert whole["finished"] and whole["steps"] == best + 6 * 3 and best > 3
    table = Run("whole").metrics()
    values = table[f"validation_{monitor}"] * (1 if monitor == "loss" else -1)
    assert table["step"][np.nanargmin(values)] == best
    assert os.readlink(whole["best_checkpoint"]) == f"checkpoint-{best:08}.h5"
    assert Run("whole").steps("checkpoint") == [best, whole["steps"]]

    for ranks, stop in [(2, best - 1), (3, best), (5, best + 4)]:
        train("parts", "--resume", "--stop-at", stop, *words, ranks=ranks, status=75)
    Path("parts/best.h5").unlink()
    for _ in range(2):
        parts = train("parts", "--resume", *words, ranks=2)
        assert all(
            parts[key] == whole[key] for key in ("digest", "steps", "best_step", "best_score")
        )
    assert run("diff", "whole/best.h5", "parts/best.h5")["identical"]


def test_a_longer_run_forgets_the_validation_that_ended_the_shorter(overfitting):
    whole = train("whole")
    short = train("parts", *sets(train={"steps": 4}))
    assert short["best_step"] == 4 and Run("parts").steps("checkpoint") == [3, 4]
    assert train("parts", "--resume")["best_step"] == whole["best_step"]
    scores = [Run(name).metrics()["validation_loss"] for name in ("whole", "parts")]
    assert np.array_equal(*scores, equal_nan=True)


def test_what_cannot_be_monitored_is_refused(overfitting):
    assert "only the scores loss, accuracy" in refused(
        "train", "job.toml", *sets(train={"monitor": "r2"})
    )
    assert "needs data.validation" in refused(
        "train", "job.toml", *sets(data={"validation_fraction": 0})
    )


def test_a_users_own_best_file_is_kept(overfitting):
    Path("run").mkdir()
    Path("run/best.h5").write_text("mine")
    train("run")
    assert Path("run/best.h5.kept").read_text() == "mine"
