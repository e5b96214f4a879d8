"""Holds the job that from_torch writes for a module against that module in float64."""

import copy

import numpy as np
import torch
from ganglion_tools.pytorch import load_into, to_torch
from harness import read, run, sets, train, write_arrays
from torch.nn import functional
from torch_models import VOCABULARY, Tokens

BATCH, RATE = 6, 0.01


def by_name(value):
    return value if isinstance(value, dict) else {"": value}


def call(model, inputs):
    return by_name(model(inputs[""]) if "" in inputs else model(**inputs))


def as_arrays(prefix, tensors):
    return {
        f"{prefix}/{name}".rstrip("/"): (each.float() if each.is_floating_point() else each).numpy()
        for name, each in tensors.items()
    }


def assert_near(name, actual, expected):
    actual, expected = (np.asarray(each, "f8") for each in (actual, expected))
    assert actual.shape == expected.shape, name
    assert np.abs(actual - expected).max() <= 2e-5 * max(1, np.abs(expected).max()), name


class Trial:
    """An epoch of plain gradient descent on the squared error."""

    def __init__(self, model, shapes, job, steps):
        self.model, self.job = model, job
        self.reference = copy.deepcopy(model).double().eval()
        self.inputs = {
            name: torch.randint(VOCABULARY, (steps * BATCH, shape))
            if isinstance(shape, Tokens)
            else torch.randn(steps * BATCH, *np.atleast_1d(shape)).float().double()
            for name, shape in by_name(shapes).items()
        }
        outputs = call(self.reference, self.inputs)
        self.targets = {k: torch.randn_like(v).float().double() for k, v in outputs.items()}
        write_arrays("data.h5", **as_arrays("x", self.inputs), **as_arrays("y", self.targets))
        keys = {"steps": steps, "batch": BATCH, "lr": RATE, "loss": "mse", "shuffle": False}
        self.settings, self.steps = sets(data={"train": "data.h5"}, train=keys), steps

    def train(self, out, ranks=1):
        return train(out, *self.settings, job=self.job, ranks=ranks)["digest"]

    def check_training(self, out):
        optimizer = torch.optim.SGD(self.reference.train().parameters(), RATE)
        before = copy.deepcopy(self.reference.state_dict())
        for step in range(self.steps):
            rows = slice(step * BATCH, (step + 1) * BATCH)
            optimizer.zero_grad()
            outputs = call(self.reference, {k: v[rows] for k, v in self.inputs.items()})
            sum(
                functional.mse_loss(outputs[k], v[rows]) for k, v in self.targets.items()
            ).backward()
            optimizer.step()
        for name, values in load_into(self.model, out).state_dict().items():
            if values.is_floating_point():
                expected = self.reference.state_dict()[name]
                change = (expected - before[name]).abs().max()
                error = (values - expected).abs().max()
                assert error <= 1e-3 * change + 1e-6 * max(1, expected.abs().max()), name

    def check_outputs(self, out):
        """Those of `predict` and of to_torch, against the module that load_into has filled."""
        run("predict", out, "data.h5", "--out", "out.h5", "--keep-shape")
        with torch.no_grad():
            expected = call(copy.deepcopy(self.model).double().eval(), self.inputs)
            exported = call(to_torch(out).double(), self.inputs)
        for name, values in expected.items():
            assert_near("predict", read("out.h5")[f"output/{name}".rstrip("/")], values)
            assert_near("to_torch", exported[name], values)
