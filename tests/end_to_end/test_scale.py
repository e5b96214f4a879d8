"""Replicas, many ranks, and what `plan` says of them."""

import os
import re
from pathlib import Path

import h5py
import pytest
from harness import (
    ROOT,
    assert_same_bits,
    assert_same_runs,
    dense,
    finish,
    refused,
    run,
    sets,
    start,
    train,
    write_data,
    write_job,
)
from test_conv import NORM, conv, pool, split
from test_cuda import CUDA, GPU

MANY = int(os.environ.get("MANY_RANKS", 33))
LAYER_NORM = {"type": "layer_norm"}
DROPOUT = {"type": "dropout", "rate": 0.2}
GRID = sets(run={"dense_split": "grid"})
AUTO = sets(run={"dense_split": "auto"})


def replicas(count):
    return sets(run={"replicas": count})


@pytest.fixture
def mixed():
    """Every kind of layer. The last batch of an epoch leaves most replicas with no sample."""
    write_data("data.h5", [2, 9, 8], samples=25)
    layers = [
        conv(5, 3, padding=1),
        NORM,
        pool("max", 3, stride=2),
        DROPOUT,
        conv(4, 2),
        LAYER_NORM,
    ]
    layers += [pool("avg", 2, stride=1), dense(32, "relu", grain=2, input_grain=3), NORM]
    layers += [dense(24, "tanh", connectivity="ghost", blocks=3, input_grain=5), LAYER_NORM]
    layers += [dense(16, input_grain=4), dense(10, input_grain=1)]
    keys = {"optimizer": "adam", "lr": 0.01, "batch": 11, "sample_grain": 2, "epochs": 2}
    data = {"train": "data.h5", "test": "data.h5"}
    return write_job([2, 9, 8], layers, data=data, train=keys, output={"trace_steps": [2, 3]})


def test_replicas_change_no_bit(mixed):
    layouts = [(2, 2), (3, 3), (5, 5), (4, 2), (6, 3), (8, 8), (10, 5)]
    launches = [(ranks, *replicas(count)) for ranks, count in layouts]
    assert_same_runs([*launches, (6, *replicas(2), *split("filters"))])
    with h5py.File("run3/latest.h5") as file:
        assert (file["run"].attrs["ranks"], file["run"].attrs["replicas"]) == (4, 2)


def test_grids_change_no_bit(mixed):
    launches = [(ranks, *GRID) for ranks in (1, 2, 3, 5, 11)]
    assert_same_runs([*launches, (5, *AUTO), (6, *GRID, *replicas(2))])


def test_grids_on_gpus(mixed):
    assert_same_runs([(3, *GRID, *CUDA), (4, *GRID, *replicas(2), *CUDA)], **GPU)


def test_grids_clip_verify_predict_and_resume_under_another_split(mixed):
    keys = sets(train={"clip_norm": 0.3})
    assert run("verify", mixed, *keys, *GRID, ranks=4)["identical"]
    train("whole", *keys)
    train("parts", *keys, *GRID, "--stop-at", 2, ranks=4, status=75)
    train("parts", *keys, "--resume", "--stop-at", 4, ranks=2, status=75)
    train("parts", *keys, *GRID, "--resume", ranks=5)
    assert_same_bits("whole/latest.h5", "parts/latest.h5")
    run("predict", "whole/latest.h5", "data.h5", "--out", "serial.h5")
    run("predict", "whole/latest.h5", "data.h5", "--out", "grid.h5", "--dense-split=grid", ranks=3)
    assert_same_bits("serial.h5", "grid.h5")


def test_a_grid_fills_a_thousand_ranks_with_a_tenth_of_the_traffic():
    counts = ("--ranks", "1024,1025")
    by_neurons = run("plan", ROOT / "jobs/large-1024.toml", *counts)["plans"]
    on_grids = run("plan", ROOT / "jobs/large.toml", *counts, *AUTO)["plans"]
    for before, after in zip(by_neurons, on_grids, strict=True):
        assert after["bytes_sent_per_step"] <= before["bytes_sent_per_step"] / 10
        assert after["balance"] >= 0.9
    out, _ = finish(start("plan", ROOT / "jobs/large.toml", "--ranks", 1024))
    assert "run.dense_split=auto" in out


def test_replicas_on_gpus(mixed):
    assert_same_runs([(4, *replicas(2), *CUDA), (3, *replicas(3), *CUDA), (8, *CUDA)], **GPU)


def test_replicas_clip_verify_and_resume_as_others(job):
    keys = sets(train={"clip_norm": 0.3, "sample_grain": 3})
    assert run("verify", job, *keys, *replicas(3), ranks=6)["identical"]
    train("whole", *keys)
    train("parts", *keys, *replicas(2), "--stop-at", 12, ranks=4, status=75)
    train("parts", *keys, *replicas(5), "--resume", ranks=5)
    assert_same_bits("whole/latest.h5", "parts/latest.h5")


def test_replicas_that_do_not_fit_are_named(job):
    assert "does not divide" in refused("train", job, *replicas(2), ranks=3)
    assert "run.replicas" in refused("train", job, *replicas(0))
    assert "--set train.sample_grain=5" in train("run", *replicas(2), ranks=2)["log"]


@pytest.mark.parametrize("kind", ["broadcast", "ghost", "grid"])
def test_many_ranks_give_the_serial_bits(kind):
    """All but one rank have equal subtrees, and so add by recursive halving."""
    write_data("data.h5", 20)
    width = 2 * (MANY - 1)
    layers = [dense(4 * width, "relu", grain=2), dense(width, "tanh", grain=1, input_grain=8)]
    layers += [dense(10, input_grain=4)]
    model = {"connectivity": "ghost", "blocks": MANY - 1} if kind == "ghost" else {}
    write_job(20, layers, model=model, train={"lr": 0.05, "batch": 9, "steps": 3})
    assert_same_runs([(MANY, *GRID) if kind == "grid" else (MANY,)])


@pytest.mark.parametrize(
    "ranks, words",
    [
        (2, []),
        (3, [*split("rows"), *sets(train={"clip_norm": 1, "loss": "l1_lmax"})]),
        (5, split("filters")),
        (8, []),
        (7, [*GRID, *sets(train={"clip_norm": 1})]),
        (18, GRID),
        (6, replicas(3)),
        (8, [*replicas(4), *split("rows"), "--backend", "reference"]),
    ],
)
def test_plan_has_the_bytes_that_bench_counts(mixed, ranks, words):
    measured = run("bench", mixed, "--seconds", 0, *words, ranks=ranks)
    (plan,) = run("plan", mixed, "--ranks", ranks, "--schedule", "steps.txt", *words)["plans"]
    assert plan["bytes_sent_per_step"] == measured["bytes_sent_per_step"]
    messages = {"send": {}, "receive": {}}
    for line in Path("steps.txt").read_text().splitlines():
        rank, verb, *rest = line.split()
        if verb in messages:
            pair = (rank, rest[0]) if verb == "send" else (rest[0], rank)
            messages[verb].setdefault(pair, []).append(int(rest[1]))
    assert messages["send"] == messages["receive"]
    assert sum(map(sum, messages["send"].values())) == plan["bytes_sent_per_step"]


@pytest.mark.parametrize("name, ranks", [("small", 32), ("medium", 1024), ("large", 1024)])
def test_the_shipped_jobs_keep_their_ranks_busy(name, ranks):
    for kind in ("", "-ghost"):
        result = run("plan", ROOT / f"jobs/{name}-{ranks}{kind}.toml", "--ranks", ranks)
        assert {layer["busy_ranks"] for layer in result["plans"][0]["layers"]} == {ranks}
        assert result["settings"] == []


@pytest.mark.parametrize("counts", ["48,64", "33,1025", "65536"])
def test_the_settings_that_plan_gives_balance_the_work(counts):
    job = ROOT / "jobs/large.toml"
    settings = run("plan", job, "--ranks", counts)["settings"]
    words = [word for setting in settings for word in ("--set", setting)]
    result = run("plan", job, "--ranks", counts, *words)
    assert result["settings"] == []
    assert all(plan["balance"] > 0.93 for plan in result["plans"]), settings


def test_plan_prints_the_program_of_the_rank_that_is_asked_for(job):
    words = "plan", job, "--ranks", 2, "--instructions"
    first, _ = finish(start(*words))
    assert "forward of fc1:" in first and "to rank 1" in first and "to rank 0" not in first
    assert "to rank 0" in run(*words, "--rank", 1)["instructions"]
    assert "--rank" in refused(*words, "--rank", 2)
    assert "one rank count" in refused("plan", job, "--ranks", "1,2", "--instructions")


def test_plan_shows_each_rank_and_refuses_nonsense(job):
    out, _ = finish(start("plan", job, "--ranks", "1,3"))
    assert "3 ranks at batch 10" in out and "0-15" in out and "leaves out the data" in out
    assert "--ranks" in refused("plan", job, "--ranks", 0)
    assert "does not divide" in refused("plan", job, "--ranks", "4,5", *replicas(2))


@pytest.mark.parametrize(
    "fault, where",
    [("2 stop-MPI_Irecv 40", r"pass of layer|the loss"), ("1 stop-H5Dwrite 20", "saving")],
)
def test_a_stall_names_the_operation_and_the_rank(job, fault, where):
    limit = sets(run={"stall_timeout": "1s"}, output={"checkpoint_every": 1})
    error = refused("train", job, "--out", "run", *limit, ranks=4, fault=fault, status=3)
    assert re.search(rf"stalled in (the \w+ )?({where}).*\(step \d+\), waiting for", error)
    assert f"no answer from rank {fault[0]}:" in error


def test_a_stall_outside_any_message_ends_too(job):
    limit = sets(run={"stall_timeout": "1s"})
    process = start("train", job, "--out", "run", *limit, ranks=2, fault="1 stop-H5Fclose 1")
    assert re.search("error on rank .: stalled in saving", finish(process, status=3)[1])
