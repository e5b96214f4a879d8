import math
from pathlib import Path

import numpy as np
import pytest
from harness import (
    assert_same_runs,
    dense,
    read,
    refused,
    sets,
    train,
    write_arrays,
    write_data,
    write_job,
)

NEEDED_FLAGS = {
    "avx512": {"avx512f", "avx512vl", "avx512dq", "avx512bw"},
    "avx2": {"avx2", "fma"},
    "neon": {"asimd", "aes"},
    "portable": set(),
}


def test_ranks_and_threads_change_no_bit(job):
    assert_same_runs(
        [
            (ranks, "--threads", threads)
            for ranks, threads in [(1, 2), (2, 1), (3, 3), (5, 1), (7, 2)]
        ]
        + [(3, "--backend", "reference")]
    )


@pytest.mark.parametrize("batch", [1, 3, 70])
def test_layers_wide_enough_for_threads_and_for_many_leaves(batch):
    write_data("data.h5", 601, samples=101)
    layers = [dense(777, "gelu_tanh"), dense(301, "leaky_relu", grain=7), dense(10)]
    write_job(601, layers, train={"lr": 0.01, "momentum": 0.9, "batch": batch, "steps": 3})
    assert_same_runs([(1, "--threads", 3), (3, "--threads", 2), (5,)])


@pytest.mark.parametrize("target", NEEDED_FLAGS)
def test_each_simd_target_gives_the_bits_or_is_refused_on_a_cpu_that_lacks_it(job, target):
    words = sets(run={"simd": target})
    if NEEDED_FLAGS[target] <= set(Path("/proc/cpuinfo").read_text().split()):
        assert_same_runs([(2, *words)])
    else:
        assert target in refused("train", job, "--out", "run", *words)


def test_more_ranks_than_neurons_and_fewer_samples_than_a_batch():
    write_data("data.h5", 5, samples=7, outputs=2)
    layers = [dense(13, "sigmoid"), dense(1, "tanh"), dense(5), dense(2)]
    write_job(5, layers, train={"loss": "mse", "lr": 0.1, "epochs": 4}, output={"trace_steps": [2]})
    assert_same_runs([(2,), (3,), (4,), (6,)])


def test_zero_logits_give_ln_10_and_a_bias_counts_once():
    write_data("data.h5", 4)
    tensors = {"layers/a/weight": np.zeros((9, 4)), "layers/a/bias": np.arange(9)}
    write_arrays(
        "init.h5",
        **tensors,
        **{"layers/b/weight": np.zeros((10, 9)), "layers/b/bias": np.zeros(10)},
    )
    layers = [dense(9, name="a"), dense(10, name="b")]
    write_job(4, layers, train={"steps": 1, "init": "init.h5"}, output={"trace_steps": [1]})
    assert train("run", ranks=7)["loss"] == pytest.approx(math.log(10), rel=1e-6)
    assert (read("run/trace-00000001.h5")["layers/a/activation"] == np.arange(9)).all()


def test_random_numbers_do_not_repeat_between_slices():
    write_data("data.h5", 100, samples=64)
    layers = [dense(300), {"type": "dropout", "rate": 0.3}, dense(10)]
    write_job(100, layers, train={"steps": 2, "lr": 0}, output={"trace_steps": [1, 2]})
    train("run", ranks=3)
    weight = read("run/latest.h5")["layers/layer1/weight"]
    assert len(np.unique(weight, axis=0)) == 300
    assert np.abs(weight).max() == pytest.approx(0.1, rel=1e-3)
    assert weight.std() == pytest.approx(0.1 / math.sqrt(3), rel=0.02)
    traces = [read(f"run/trace-0000000{step}.h5") for step in (1, 2)]
    masks = np.hstack([trace["layers/layer2/activation"] == 0 for trace in traces])
    assert np.unique(masks, axis=1).shape[1] == 600
    assert masks.mean() == pytest.approx(0.3, abs=0.01)
    assert sorted(traces[0]["samples"]) == list(range(64)) == sorted(traces[1]["samples"])
    assert list(traces[0]["samples"]) != list(traces[1]["samples"])


def test_the_seed_changes_the_run(job):
    assert train("a")["digest"] != train("b", *sets(train={"seed": 2}))["digest"]
