"""The losses' settings, and each layer's own training, against PyTorch and on every back end."""

import h5py
import numpy as np
import pytest
from harness import (
    assert_same_runs,
    dense,
    read,
    refused,
    run,
    sets,
    train,
    write_arrays,
    write_data,
    write_job,
)
from judge import assert_agrees_with_pytorch
from test_conv import NORM, conv

PLAIN = {"lr": 0.1, "batch": 40, "steps": 3, "sample_grain": 8}
RANDOM = np.random.default_rng(0)
TARGETS = {
    "classes": RANDOM.integers(5, size=101),
    "shares": RANDOM.dirichlet(np.ones(5), size=101).astype("f4"),
    "values": RANDOM.normal(size=(101, 5)).astype("f4"),
    "yes_or_no": RANDOM.integers(2, size=101),
    "pixels": RANDOM.integers(3, size=(101, 4, 3)),
}
WEIGHTS = [0.5, 2, 1, 0, 3]
CASES = [
    ("classes", dense(5), {"class_weights": WEIGHTS, "label_smoothing": 0.1, "ignore_class": 2}),
    ("shares", dense(5), {"class_weights": WEIGHTS, "label_smoothing": 0.2}),
    ("pixels", conv(3, 1), {"class_weights": [1, 3, 0.5], "label_smoothing": 0.1}),
    ("values", dense(5), {"loss": "l1"}),
    ("values", dense(5), {"loss": "huber", "huber_delta": 0.5}),
    ("shares", dense(5), {"loss": "bce"}),
    ("shares", dense(5, "sigmoid"), {"loss": "bce"}),
    ("yes_or_no", dense(1), {"loss": "bce", "class_weights": [0.5, 4], "label_smoothing": 0.1}),
]
LAYOUTS = [(2, *sets(run={"replicas": 2})), (5,)]


@pytest.mark.parametrize(("targets", "last", "keys"), CASES, ids=str)
def test_a_loss(targets, last, keys):
    x = np.random.default_rng(1).normal(size=(101, 2, 4, 3)).astype("f4")
    write_arrays("data.h5", x=x, y=TARGETS[targets])
    write_job(
        [2, 4, 3],
        [conv(4, 1, "tanh"), last],
        train=PLAIN | keys,
        data={"train": "data.h5", "test": "data.h5"},
    )
    assert_agrees_with_pytorch(ranks=3)
    assert (
        train("emulated", "--backend", "cuda", program="tests/ganglion_emulated")["digest"]
        == assert_same_runs(LAYOUTS)["digest"]
    )


def test_balanced_weights_are_those_of_scikit_learn():
    from sklearn.utils.class_weight import compute_class_weight

    y = read(write_data("data.h5", 7, classes=4))["y"]
    write_job(
        7,
        [dense(4)],
        train=PLAIN | {"class_weights": "balanced"},
        data={"train": "data.h5", "test": "data.h5"},
    )
    weights = compute_class_weight("balanced", classes=np.arange(4), y=y)
    balanced = train("balanced", ranks=2)
    assert (
        balanced["digest"]
        == train("listed", *sets(train={"class_weights": list(weights)}))["digest"]
    )
    assert run("predict", "balanced", "data.h5", "--out", "out.h5")["loss"] == balanced["test_loss"]
    assert "has 2 weights, but there are 4" in refused(
        "train", "job.toml", *sets(train={"class_weights": [1, 2]})
    )


@pytest.mark.parametrize(
    "keys", [{"momentum": 0.9, "clip_norm": 0.5}, {"optimizer": "adamw", "lr": 0.01}, {}], ids=str
)
def test_frozen_layers_and_rates_of_their_own(keys):
    write_data("data.h5", [2, 5, 4])
    frozen = {"frozen": True}
    layers = [conv(3, 3, "tanh", **frozen), conv(4, 1, lr_scale=0.25, bias=False), NORM | frozen]
    layers += [dense(9, "tanh", **frozen), dense(10, weight_decay=0.3, lr_scale=2)]
    write_job([2, 5, 4], layers, train=PLAIN | keys)
    assert_agrees_with_pytorch(ranks=3)
    assert assert_same_runs(LAYOUTS)["digest"] == train("traced", "--resume")["digest"]
    with h5py.File("serial/latest.h5") as file:
        assert set(file["optimizer"]) == ({"layer2", "layer5"} if keys else set())


def test_a_frozen_layer_costs_no_gradient_and_no_state():
    write_job(
        1000,
        [dense(1000, name="wide"), dense(10)],
        data={"synthetic": 8},
        train={"optimizer": "adam", "clip_norm": 1},
    )

    def bytes_with(*words):
        return run("plan", "job.toml", "--ranks", 1, *words)["plans"][0]["peak_rank_bytes"]

    assert bytes_with() - bytes_with("--set", "layer.wide.frozen=true") >= 3 * 4_000_000
