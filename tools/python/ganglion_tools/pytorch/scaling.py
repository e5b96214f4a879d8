"""The modules that prepare a model's inputs and outputs as its run prepared the data."""

from typing import Any

import numpy as np
import torch
from torch import nn

from ..errors import GanglionError
from ..files import StoredFile


def input_shapes_of(file: StoredFile) -> dict[str, tuple[int, ...]]:
    """The shapes of a model's inputs by their names, or that of its only one under ""."""
    shapes = file.job["model"].get("inputs") or {"": file.input_shape}
    return {name: tuple(np.atleast_1d(shape).tolist()) for name, shape in shapes.items()}


def refuse_named(file: StoredFile, *keys: str) -> None:
    if any(file.job["model"].get(key) for key in keys):
        raise GanglionError(
            f"{file.path} scales named inputs or outputs, which only Ganglion does; pass "
            "scaling=False, and prepare the data yourself"
        )


def by_channel(values: Any, axes: int) -> torch.Tensor:
    return torch.tensor(values).reshape(-1, *[1] * (axes - 1))


class InputScaling(nn.Module):  # type: ignore[misc]
    """Fills and scales the inputs as `data.missing`, `scale` and `standardize` did in training."""

    def __init__(self, file: StoredFile, axes: int) -> None:
        super().__init__()
        refuse_named(file, "inputs")
        unscaled = {"scale": np.float32(1), "mean": np.float32(0), "deviation": np.float32(1)}
        for name, values in {**(file.scaling() or unscaled), "fill": file.fill()}.items():
            self.register_buffer(name, None if values is None else by_channel(values, axes))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.mean.dtype == torch.float64 and x.dtype != torch.float64:
            if x.is_floating_point():
                raise GanglionError(
                    f"some inputs of this model vary too little for {x.dtype} to tell them apart; "
                    "pass float64 inputs, made straight from the data"
                )
            x = x.double()
        if self.fill is not None:
            x = torch.where(x.isnan(), self.fill.to(x.dtype), x)
        # A float64 mean is subtracted first, and only the difference is rounded.
        return (x * self.scale - self.mean).to(self.deviation.dtype) / self.deviation


class TargetUnits(nn.Module):  # type: ignore[misc]
    """Undoes `data.standardize_targets`."""

    def __init__(self, file: StoredFile, axes: int) -> None:
        super().__init__()
        refuse_named(file, "inputs", "outputs")
        for name, values in (file.target_scaling() or {}).items():
            self.register_buffer(name, by_channel(values, axes))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (x * self.deviation + self.mean).to(x.dtype)


def scaling_before(file: StoredFile) -> list[nn.Module]:
    is_needed = file.scaling() or file.fill() is not None
    return [InputScaling(file, len(file.input_shape))] if is_needed else []


def scaling_after(file: StoredFile, axes: int) -> list[nn.Module]:
    """`axes` counts those of one sample's output."""
    return [TargetUnits(file, axes)] if file.target_scaling() else []


def preparations_of(file: StoredFile) -> list[str]:
    """What the run did to its data that the layers do not do."""
    scaling = file.scaling()
    done = {
        "data.scale": scaling is not None and np.any(scaling["scale"] != 1),
        "data.standardize or data.mean": "data/mean" in file.hdf5,
        "data.standardize_targets": file.target_scaling(),
        'data.missing = "mean"': file.fill() is not None,
        "columns of categories": file.categories(),
    }
    return [name for name, is_done in done.items() if is_done]
