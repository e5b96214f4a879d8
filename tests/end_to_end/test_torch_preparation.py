"""Batch norms and the preparation of data, on the way to PyTorch and back."""

import copy
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.fx
from ganglion_tools import GanglionError, Run
from ganglion_tools.pytorch import from_torch, load_into, to_torch, with_scaling
from harness import dense, read, sets, train, write_arrays, write_job
from torch import nn


class AlwaysEvaluating(nn.BatchNorm1d):
    def train(self, mode=True):
        return super().train(False)


@pytest.mark.parametrize(
    ("norm", "frozen", "statistics"),
    [
        (nn.BatchNorm1d(3).eval(), None, None),
        (nn.BatchNorm1d(3).requires_grad_(False), True, "batch"),
        (nn.BatchNorm1d(3).requires_grad_(False).eval(), True, "stored"),
        (AlwaysEvaluating(3), None, "stored"),
    ],
)
def test_a_batch_norm_keeps_the_statistics_that_it_trains_with(norm, frozen, statistics):
    (layer,) = tomllib.loads(from_torch(nn.Sequential(norm), 3, "model").read_text())["layer"]
    assert (layer.get("frozen"), layer.get("statistics")) == (frozen, statistics)


def test_to_torch_leaves_stored_statistics_alone_in_training():
    keys = [{}, {"frozen": True, "statistics": "batch"}, {"frozen": True}, {"statistics": "stored"}]
    layers = [{"type": "batch_norm", **each} for each in keys]
    train("run", job=write_job(3, layers, data={"synthetic": 8}, train={"lr": 0.1, "steps": 1}))
    model = to_torch("run").train()
    before = copy.deepcopy(model)
    model(torch.arange(12, dtype=torch.float32).reshape(4, 3))
    kept = [torch.equal(a.running_var, b.running_var) for a, b in zip(before, model, strict=True)]
    assert kept == [False, False, True, True]
    back = tomllib.loads(from_torch(model, 3, "back").read_text())["layer"]
    assert [each.get("statistics") for each in back] == [None, "batch", "stored", "stored"]


@pytest.mark.parametrize(
    ("column", "keys", "cause"),
    [
        ([1, 5, 9], {"standardize": True}, "data.standardize"),
        ([1, 5, 9], {"scale": 0.1}, "data.scale"),
        ([1, 5, 9], {"standardize_targets": True}, "data.standardize_targets"),
        ([1, "", 9], {"missing": "mean"}, "data.missing"),
        (["b", "a", "b"], {}, "categories"),
    ],
)
def test_load_into_does_not_drop_the_preparation_of_the_data(column, keys, cause):
    rows = [[cell, 1.5 * number] for number, cell in enumerate(column)]
    Path("data.csv").write_text("u,v,y\n" + "".join(f"{u},{v},{v + 7.25}\n" for u, v in rows))
    model = nn.Linear(2 if keys else 3, 1).float()
    job, before = from_torch(model, model.in_features, "model"), model.weight.clone()
    settings = sets(data={"train": "data.csv", **keys}, train={"lr": 0.01, "loss": "mse"})
    train("run", *settings, job=job)
    with pytest.raises(GanglionError, match=f"{cause}.*scaling=False"):
        load_into(model, "run")
    assert torch.equal(model.weight, before)
    whole = with_scaling(load_into(model, "run", scaling=False), "run")
    with Run("run").checkpoint() as file:
        x = torch.tensor(file.inputs_of(rows), dtype=torch.float32)
    if "missing" in keys:
        x[1, 0] = torch.nan
    assert torch.equal(whole(x), to_torch("run")(x))


def test_inputs_that_float32_would_blur_are_not_taken_in_float32():
    times = 1_700_000_000 + np.arange(8)[:, None]
    write_arrays("data.h5", x=times.astype("f8"), y=np.arange(8) % 2)
    train("run", job=write_job(1, [dense(2)], data={"train": "data.h5", "standardize": True}))
    model, x = to_torch("run"), torch.tensor(times)
    assert torch.equal(model(x), model(x.double()))
    with pytest.raises(GanglionError, match="pass float64"):
        model(x.float())


def test_a_run_folder_gives_its_best_step():
    x, y = np.random.default_rng(1).normal(size=(8, 3)), np.arange(8) % 2
    data = {
        "train": write_arrays("a.h5", x=x, y=y),
        "validation": write_arrays("b.h5", x=x, y=1 - y),
    }
    result = train("run", job=write_job(3, [dense(2)], data=data, train={"steps": 9, "lr": 0.5}))
    assert result["best_step"] < 9 == Run("run").checkpoint().step
    for place, file in (("run", "run/best.h5"), ("run/latest.h5", "run/latest.h5")):
        for linear in (to_torch(place)[0], load_into(nn.Linear(3, 2), place)):
            assert np.array_equal(linear.weight.detach(), read(file)["layers/layer1/weight"])
