"""Writes a job for a PyTorch module, and loads the trained weights back into the module."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from torch import nn

from ..files import GanglionError, Layer, PathLike, StoredFile, open_checkpoint
from .checks import check_untied, is_frozen, tensors_of
from .draft import DraftLayer
from .recording import record


def layers_of(model: nn.Module, sizes: Sequence[int]) -> list[DraftLayer]:
    if not 1 <= len(sizes) <= 4 or min(sizes) < 1:
        raise GanglionError(f"input_shape is a width, or channels and 1 to 3 sizes, not {sizes}")
    layers = record(model, tuple(sizes))
    check_untied(model, [name for layer in layers for name in layer.tensors.values()])
    return layers


def first_weights(model: nn.Module, layers: list[DraftLayer]) -> dict[str, Any]:
    held, stored = tensors_of(model), {}
    for layer in layers:
        if not layer.keys.get("affine", True):
            is_by_channel = layer.keys["type"] in ("batch_norm", "group_norm")
            shape = layer.shape[:1] if is_by_channel else layer.shape
            stored[f"layers/{layer.name}/weight"] = np.ones(shape, "f4")
        for role, name in layer.tensors.items():
            stored[f"layers/{layer.name}/{role}"] = held[name].detach().cpu().float().numpy()
    return stored


def from_torch(model: nn.Module, input_shape: int | Sequence[int], folder: PathLike) -> Path:
    """Writes job.toml, and the weights.h5 that it starts from. Returns the path of the job, which
    still needs its [data]. What Ganglion cannot do is refused by name, and nothing is written."""
    sizes = [int(size) for size in np.atleast_1d(input_shape)]
    layers = layers_of(model, sizes)
    for layer in layers:
        if is_frozen(model, layer.tensors.values()):
            layer.keys["frozen"] = True

    Path(folder).mkdir(parents=True, exist_ok=True)
    job = Path(folder) / "job.toml"
    if job.exists() or job.with_name("weights.h5").exists():
        raise GanglionError(f"{folder} already has a job.toml or a weights.h5")
    with h5py.File(job.with_name("weights.h5"), "w") as file:
        file.update(first_weights(model, layers))
    lines = ["[model]", f"input = {sizes if len(sizes) > 1 else sizes[0]}"]
    for layer in layers:
        lines += ["", "[[layer]]", *(f"{key} = {json.dumps(v)}" for key, v in layer.keys.items())]
    job.write_text("\n".join([*lines, "", "[train]", 'init = "weights.h5"', ""]))
    return job


def paired(layers: list[DraftLayer], file: StoredFile) -> list[tuple[DraftLayer, Layer]]:
    """Pairs the layers that have tensors: by name if the names agree, and otherwise in order."""
    ours = [layer for layer in layers if layer.tensors]
    stored = {name: layer for name, layer in file.layers.items() if layer.learned}
    if stored.keys() == {layer.name for layer in ours}:
        return [(layer, stored[layer.name]) for layer in ours]
    if len(ours) != len(stored):
        raise GanglionError(
            f"{file.path} has {len(stored)} layers with weights, but the module has {len(ours)}"
        )
    return list(zip(ours, stored.values(), strict=True))


def load_into(model: nn.Module, checkpoint: PathLike | StoredFile) -> nn.Module:
    """Copies the weights and running statistics of a checkpoint, or of a run folder's newest, into
    the module that its job came from. If they do not all fit, the module is left as it was."""
    source = (
        nullcontext(checkpoint)
        if isinstance(checkpoint, StoredFile)
        else open_checkpoint(checkpoint)
    )
    held = tensors_of(model)
    loaded: dict[str, Any] = {}
    with source as file:
        for layer, stored in paired(layers_of(model, file.input_shape), file):
            values = {
                r: stored.matrix() if r == "weight" else stored[r][()] for r in stored.learned
            }
            has = stored.type, {role: list(each.shape) for role, each in sorted(values.items())}
            needs = (
                layer.keys["type"],
                {r: [*held[n].shape] for r, n in sorted(layer.tensors.items())},
            )
            if has != needs:
                raise GanglionError(
                    f"{layer.origin}: it needs a {needs[0]} with {needs[1]}, "
                    f"but layer {stored.name} of {file.path} is a {has[0]} with {has[1]}"
                )
            loaded |= {name: values[role] for role, name in layer.tensors.items()}
    with torch.no_grad():
        for name, each in loaded.items():
            held[name].copy_(torch.from_numpy(each))
    return model
