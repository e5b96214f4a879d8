"""Writes a job for a PyTorch module, and loads the trained weights back into the module."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ..errors import GanglionError
from ..files import PathLike, StoredFile, open_checkpoint
from ..folders import FIRST_WEIGHTS, write_job
from ..layers import Layer
from .checks import check_one_input, check_untied, is_frozen, tensors_of
from .draft import DraftLayer
from .recording import record
from .scaling import preparations_of, scaling_after, scaling_before


def sizes_of(input_shape: Any) -> list[int]:
    sizes = list(input_shape) if np.iterable(input_shape) else [input_shape]
    are_whole = all(np.ndim(each) == 0 and each and each == int(each) > 0 for each in sizes)
    if not (are_whole and 1 <= len(sizes) <= 4):
        raise GanglionError(
            "input_shape is the shape of a model's one input: a width, or channels and 1 to 3 "
            f"sizes, not {input_shape}"
        )
    return [int(size) for size in sizes]


def layers_of(model: nn.Module, sizes: Sequence[int]) -> list[DraftLayer]:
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
    check_one_input(model)
    sizes = sizes_of(input_shape)
    layers = layers_of(model, sizes)
    for layer in layers:
        if is_frozen(model, layer.tensors.values()):
            layer.keys["frozen"] = True
            if layer.keys["type"] == "batch_norm":
                # In PyTorch, freezing the parameters does not freeze the statistics.
                layer.keys.setdefault("statistics", "batch")

    lines = ["[model]", f"input = {sizes if len(sizes) > 1 else sizes[0]}"]
    for layer in layers:
        lines += ["", "[[layer]]", *(f"{key} = {json.dumps(v)}" for key, v in layer.keys.items())]
    text = "\n".join([*lines, "", "[train]", f'init = "{FIRST_WEIGHTS}"', ""])
    return write_job(folder, text, first_weights(model, layers).items())


def learned(layer: Layer) -> list[str]:
    """The tensors that training changes. "weight" stands for a ghost layer's windows too."""
    has_weight = layer.is_ghost or ("weight" in layer and layer.keys.get("affine", True))
    others = [name for name in ("bias", "running_mean", "running_var") if name in layer]
    return ["weight", *others] if has_weight else others


def paired(layers: list[DraftLayer], file: StoredFile) -> list[tuple[DraftLayer, Layer]]:
    """Pairs the layers that have tensors: by name if the names agree, and otherwise in order."""
    ours = [layer for layer in layers if layer.tensors]
    stored = {name: layer for name, layer in file.layers.items() if learned(layer)}
    if stored.keys() == {layer.name for layer in ours}:
        return [(layer, stored[layer.name]) for layer in ours]
    if len(ours) != len(stored):
        raise GanglionError(
            f"{file.path} has {len(stored)} layers with weights, but the module has {len(ours)}"
        )
    return list(zip(ours, stored.values(), strict=True))


def refuse_prepared_data(file: StoredFile) -> None:
    if preparations := preparations_of(file):
        raise GanglionError(
            f"{file.path} was trained with {' and '.join(preparations)}, so the module alone would "
            "give wrong outputs on the data as it is. Call load_into with scaling=False, and then "
            "use with_scaling(module, checkpoint), or prepare the data yourself; "
            "StoredFile.inputs_of(table) spreads categories"
        )


def load_into(
    model: nn.Module, checkpoint: PathLike | StoredFile, scaling: bool = True
) -> nn.Module:
    """Copies a checkpoint's weights and running statistics into the module that its job came from.
    If they do not all fit, the module is left as it was. A run folder gives its best checkpoint, or
    else its newest. A run that prepared its data is refused, unless `scaling` is False, which says
    that the caller sees to that."""
    held = tensors_of(model)
    loaded: dict[str, Any] = {}
    with open_checkpoint(checkpoint) as file:
        if scaling:
            refuse_prepared_data(file)
        for layer, stored in paired(layers_of(model, file.input_shape), file):
            values = {
                r: stored.matrix() if r == "weight" else stored[r][()] for r in learned(stored)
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


def with_scaling(model: nn.Module, checkpoint: PathLike | StoredFile) -> nn.Module:
    """Returns a Sequential that fills and scales the inputs as the checkpoint's run did, calls the
    module, and gives its outputs in the targets' units. It is in the module's mode."""
    with open_checkpoint(checkpoint) as file:
        axes = len(layers_of(model, file.input_shape)[-1].shape)
        whole = nn.Sequential(*scaling_before(file), model, *scaling_after(file, axes))
    whole.training = model.training
    return whole
