"""What is built on reductions across ranks: layer_norm, clip_norm and l1_lmax."""

import numpy as np
import pytest
from harness import assert_same_runs, dense, read, sets, train, write_arrays, write_data, write_job
from judge import assert_agrees_with_pytorch

KEYS = {"lr": 0.1, "batch": 40, "steps": 4}
NORM = {"type": "layer_norm"}
GHOST = {"connectivity": "ghost", "blocks": 3, "halo": 2}
CASES = {
    "layer_norm": (
        300,
        [NORM, dense(37), NORM | {"activation": "relu", "grain": 3, "eps": 0.01}, dense(7)],
        {},
    ),
    "layer_norm of an image": ([3, 4, 5], [NORM, dense(7)], {}),
    "l1_lmax": (13, [dense(17, "tanh"), dense(7)], {"loss": "l1_lmax"}),
    "always clipped": (
        600,
        [dense(37, "tanh"), NORM, dense(20, **GHOST), dense(7)],
        {"clip_norm": 0.05},
    ),
    "clipped with decay": (
        13,
        [dense(7)],
        {"clip_norm": 0.05, "momentum": 0.9, "weight_decay": 0.1},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_pytorch_agrees_and_ranks_change_no_bit(case):
    shape, layers, keys = CASES[case]
    write_data("data.h5", shape, outputs=7)
    write_job(shape, layers, train=KEYS | {"loss": "mse"} | keys)
    assert_agrees_with_pytorch(ranks=3)
    assert_same_runs([(1, "--threads", 2), (2,), (5,)])


@pytest.mark.parametrize(
    ("keys", "layouts"),
    [
        ({"frozen": True}, [{"microbatch": 8}, {"stages": 2}]),
        ({"statistics": "stored"}, [{"replicas": 2}, {"recompute": True}]),
    ],
)
def test_batch_norm_on_stored_statistics(keys, layouts):
    write_data("data.h5", [2, 6, 5], classes=3)
    conv = {"type": "conv", "filters": 5, "kernel": 3}
    norm = {"type": "batch_norm", "activation": "relu"}
    write_job([2, 6, 5], [conv, norm, dense(3)], train=KEYS)
    train("base")
    training = KEYS | {"init": "base/latest.h5", "sample_grain": 4}
    write_job([2, 6, 5], [conv, norm | keys, dense(3)], train=training)
    assert_agrees_with_pytorch(ranks=3)
    launches = [(5,), (2, "--backend", "cuda"), *((2, *sets(run=each)) for each in layouts)]
    assert_same_runs(launches, program="tests/ganglion_emulated")


def test_a_limit_that_is_never_reached_changes_nothing(job):
    assert train("a")["digest"] == train("b", *sets(train={"clip_norm": 1e6}), ranks=2)["digest"]


def test_a_tied_maximum_gives_its_gradient_to_the_lowest_index_alone():
    write_arrays("data.h5", x=np.ones((1, 2)), y=[[0, 1, -2, 2, 2]])
    write_arrays("init.h5", **{"layers/a/weight": np.zeros((5, 2)), "layers/a/bias": np.zeros(5)})
    keys = {"loss": "l1_lmax", "steps": 1, "init": "init.h5"}
    write_job(2, [dense(5, name="a")], train=keys, output={"trace_steps": [1]})
    assert train("run", ranks=5)["loss"] == pytest.approx(7 / 5 + 2)
    assert read("run/trace-00000001.h5")["layers/a/bias_grad"] == pytest.approx(
        [0, -0.2, 1.2, -0.2, -0.2]
    )
