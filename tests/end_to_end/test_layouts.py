"""Microbatches, pipeline stages, recomputing and shared optimiser state, on real ranks."""

import h5py
import numpy as np
import pytest
from harness import (
    assert_same_bits,
    assert_same_runs,
    dense,
    refused,
    run,
    sets,
    train,
    write_arrays,
    write_job,
)
from test_cuda import CUDA, GPU

BLOCK = [
    {"type": "layer_norm"},
    {"name": "mix", "type": "attention", "heads": 2, "causal": True, "dropout": 0.1},
    {"name": "middle", "type": "add", "inputs": ["input", "mix"]},
    dense(24, "gelu_tanh"),
    dense(12, name="down"),
    {"type": "add", "inputs": ["middle", "down"]},
]


def layout(ranks, **keys):
    return (ranks, "--threads", 1, *sets(run=keys))


@pytest.fixture
def gpt():
    """Tied weights, skips, dropout, clipping, test data, a trace and a short last batch."""
    tokens = np.random.default_rng(0).integers(31, size=(40, 7))
    write_arrays("data.h5", x=tokens[:27, :-1], y=tokens[:27, 1:])
    write_arrays("test.h5", x=tokens[27:, :-1], y=tokens[27:, 1:])
    layers = [
        {"name": "tokens", "type": "embedding", "vocabulary": 31, "size": 12},
        {"type": "position_embedding"},
        {"name": "block", "type": "repeat", "times": 2, "layers": BLOCK},
        dense(31, name="logits", tied="tokens"),
    ]
    keys = {"optimizer": "adamw", "clip_norm": 0.5, "batch": 11, "sample_grain": 1, "steps": 5}
    data = {"train": "data.h5", "test": "test.h5"}
    return write_job(6, layers, data=data, train=keys, output={"trace_steps": [3]})


def test_every_layout_gives_the_serial_files(gpt):
    assert_same_runs(
        [
            layout(1, microbatch=2, recompute=True),
            layout(2, stages=2),
            layout(3, stages=3, microbatch=4),
            layout(5, stages=5, recompute=True),
            layout(5, replicas=5, microbatch=1),
            layout(8, replicas=2, stages=2),
        ]
    )


def test_cuda_gives_them_too(gpt):
    launches = [layout(3, stages=3, recompute=True), layout(8, replicas=2, stages=2, microbatch=2)]
    assert_same_runs([(*launch, *CUDA) for launch in launches], **GPU)


def test_stages_with_more_ranks_than_neurons():
    write_arrays("data.h5", x=np.linspace(0, 1, 40).reshape(20, 2), y=np.arange(20) % 2)
    keys = {"optimizer": "adam", "batch": 8, "sample_grain": 2, "steps": 4}
    write_job(2, [dense(2, "tanh"), dense(1, "tanh"), dense(2)], train=keys)
    assert_same_runs([layout(9, stages=3), layout(6, replicas=6)])


def test_a_checkpoint_resumes_under_any_other_layout(gpt):
    whole = train("whole")
    steps = [layout(4, replicas=2, stages=2), layout(3, replicas=3), layout(3, stages=3), layout(1)]
    for stop, (ranks, *words) in zip([1, 2, 4, 5], steps, strict=True):
        status = 0 if stop == 5 else 75
        result = train("parts", "--resume", "--stop-at", stop, *words, ranks=ranks, status=status)
    assert_same_bits(whole["checkpoint"], result["checkpoint"])


def test_verify_and_the_owners_of_a_later_stage(gpt):
    ranks, *words = layout(4, stages=2, recompute=True)
    assert run("verify", gpt, "--steps", 3, *words, ranks=ranks)["identical"]
    result = train("run", *words, ranks=ranks)
    assert "2 stages of 2 ranks, which start at tokens, " in result["log"]
    with h5py.File(result["checkpoint"]) as file:
        assert list(file["run/owners/logits"]) == [0, 0, 0, 16, 31]


def test_a_loss_that_is_not_finite_stops_every_stage(job):
    ranks, *words = layout(3, stages=3)
    words += sets(train={"optimizer": "sgd", "lr": 1e38})
    assert "not finite" in refused("train", job, "--out", "run", *words, ranks=ranks, status=3)


def test_a_microbatch_is_rounded_or_refused(job):
    fine = sets(train={"sample_grain": 2, "epochs": 1})
    assert "7 is rounded down to 4" in train("run", *fine, *sets(run={"microbatch": 7}))["log"]
    message = refused("train", job, *fine, *sets(run={"microbatch": 1}))
    assert "run.microbatch is 1" in message and "train.sample_grain = 1" in message
    message = refused("train", job, *sets(run={"stages": 2}), ranks=3)
    assert "run.replicas = 1 and run.stages = 3" in message


def test_the_best_layout_runs_and_sends_what_was_planned(gpt):
    best = run("plan", gpt, "--ranks", 4, "--best", "--memory", "1GiB")
    assert best["layouts"][0]["rank_bytes"] <= 1 << 30
    assert "least that one needs" in refused("plan", gpt, "--ranks", 4, "--best", "--memory", "1MB")
    for words in (
        [word for each in best["settings"] for word in ("--set", each)],
        layout(4, stages=4)[1:],
    ):
        planned = run("plan", gpt, "--ranks", 4, *words)["plans"][0]
        timed = run("bench", gpt, "--seconds", 0.1, *words, ranks=4)
        assert planned["bytes_sent_per_step"] == timed["bytes_sent_per_step"]
