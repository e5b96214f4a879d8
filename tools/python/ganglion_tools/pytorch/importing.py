"""Writes a job for a PyTorch module, and loads the trained weights back into the module."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ..errors import GanglionError
from ..files import PathLike, StoredFile, open_checkpoint
from ..folders import FIRST_WEIGHTS, write_job
from ..layers import Layer
from .checks import check_arguments, check_name, check_untied, is_frozen, tensors_of
from .finishing import Recording
from .recording import record
from .scaling import input_shapes_of, preparations_of, scaling_after, scaling_before
from .values import DraftLayer, Shape, Source

Sizes = int | Sequence[int]


def sizes_of(input_shape: Any) -> Shape:
    sizes = list(input_shape) if np.iterable(input_shape) else [input_shape]
    are_whole = all(np.ndim(each) == 0 and each and each == int(each) > 0 for each in sizes)
    if not (are_whole and 1 <= len(sizes) <= 4):
        raise GanglionError(
            "input_shape is the shape of a model's one input: a width, or channels and 1 to 3 "
            f"sizes, not {input_shape}. For several inputs, it is a dict of such shapes"
        )
    return tuple(int(size) for size in sizes)


def recording_of(model: nn.Module, shapes: Mapping[str, Shape]) -> Recording:
    check_arguments(model, shapes)
    recording = record(model, shapes)
    sources = [source for layer in recording.layers for source in layer.tensors.values()]
    uses = dict.fromkeys((name, source.call) for source in sources for name in source.names)
    check_untied(model, [name for name, _ in uses])
    return recording


def joined(source: Source, held: Mapping[str, torch.Tensor]) -> torch.Tensor:
    return torch.cat([torch.atleast_1d(held[name].detach().cpu()) for name in source.names])


def first_weights(model: nn.Module, layers: list[DraftLayer]) -> dict[str, Any]:
    held, stored = tensors_of(model), {}
    for layer in layers:
        if not layer.keys.get("affine", True):
            is_by_channel = layer.keys["type"] in ("batch_norm", "group_norm")
            shape = layer.shape[:1] if is_by_channel else layer.shape[layer.is_sequence :]
            stored[f"layers/{layer.name}/weight"] = np.ones(shape, "f4")
        if layer.constant is not None:
            stored[f"layers/{layer.name}/weight"] = layer.constant
        for (suffix, role), source in layer.tensors.items():
            values = joined(source, held).float().numpy()
            values = values if source.rows is None else values[list(source.rows)]
            stored[f"layers/{layer.name}{suffix}/{role}"] = values.reshape(source.shape)
    return stored


def model_keys(recording: Recording) -> list[str]:
    lines = ["[model]"]
    for name, layer in recording.inputs.items():
        sizes = list(layer.shape) if len(layer.shape) > 1 else layer.shape[0]
        lines.append(f"inputs.{name} = {sizes}" if name else f"input = {sizes}")
    outputs = recording.outputs.items()
    return lines + [f'outputs.{name}.layer = "{layer.name}"' for name, layer in outputs if name]


def from_torch(
    model: nn.Module, input_shape: Sizes | Mapping[str, Sizes], folder: PathLike
) -> Path:
    """Writes job.toml, and the weights.h5 that it starts from. Returns the path of the job, which
    still needs its [data]. Several inputs have a dict of shapes, by the names of forward's
    arguments. What Ganglion cannot do is refused by name, and nothing is written."""
    if isinstance(input_shape, Mapping) and input_shape:
        shapes = {check_name(name): sizes_of(shape) for name, shape in input_shape.items()}
    else:
        shapes = {"": sizes_of(input_shape)}
    recording = recording_of(model, shapes)
    lines = model_keys(recording)
    for layer in recording.layers:
        names = [name for source in layer.tensors.values() for name in source.names]
        if layer.constant is not None or is_frozen(model, names):
            layer.keys["frozen"] = True
            if layer.keys["type"] == "batch_norm":
                # In PyTorch, freezing the parameters does not freeze the statistics.
                layer.keys.setdefault("statistics", "batch")
        lines += ["", "[[layer]]", *(f"{key} = {json.dumps(v)}" for key, v in layer.keys.items())]
    text = "\n".join([*lines, "", "[train]", f'init = "{FIRST_WEIGHTS}"', ""])
    return write_job(folder, text, first_weights(model, recording.layers).items())


def learned(layer: Layer) -> list[str]:
    """The tensors that training changes. "weight" stands for a ghost layer's windows too."""
    has_weight = layer.is_ghost or ("weight" in layer and layer.keys.get("affine", True))
    others = [name for name in ("bias", "running_mean", "running_var") if name in layer]
    return ["weight", *others] if has_weight else others


def paired(layers: list[DraftLayer], file: StoredFile) -> list[tuple[DraftLayer, str, Layer]]:
    """Pairs the layers that have tensors, or their parts, which have these suffixes. It goes by
    name if the names agree, and otherwise in order."""
    ours = [
        (layer, suffix)
        for layer in layers
        for suffix in dict.fromkeys(suffix for suffix, _ in layer.tensors)
        or [""] * (layer.constant is not None)
    ]
    stored = {name: layer for name, layer in file.layers.items() if learned(layer)}
    if stored.keys() == {layer.name + suffix for layer, suffix in ours}:
        return [(layer, suffix, stored[layer.name + suffix]) for layer, suffix in ours]
    if len(ours) != len(stored):
        raise GanglionError(
            f"{file.path} has {len(stored)} layers with weights, but the module has {len(ours)}"
        )
    return [(*own, other) for own, other in zip(ours, stored.values(), strict=True)]


def fitting(layer: DraftLayer, suffix: str, stored: Layer, path: Path) -> list[tuple[Source, Any]]:
    """A stored layer's tensors, each with its place in the module."""
    values = {r: stored.matrix() if r == "weight" else stored[r][()] for r in learned(stored)}
    if layer.constant is not None:
        if not np.array_equal(values.get("weight", ()), layer.constant):
            raise GanglionError(
                f"{layer.origin}: its constant differs from layer {stored.name} of {path}"
            )
        return []
    sources = {role: each for (part, role), each in sorted(layer.tensors.items()) if part == suffix}
    kind = "dense" if suffix or layer.keys["type"] == "attention" else layer.keys["type"]
    needs = {role: list(source.shape) for role, source in sources.items()}
    has = {role: list(each.shape) for role, each in sorted(values.items())}
    if (stored.type, has) != (kind, needs):
        raise GanglionError(
            f"{layer.origin}: it needs a {kind} with {needs}, "
            f"but layer {stored.name} of {path} is a {stored.type} with {has}"
        )
    return [(source, values[role]) for role, source in sources.items()]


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
    loaded = []
    with open_checkpoint(checkpoint) as file:
        if scaling:
            refuse_prepared_data(file)
        for layer, suffix, stored in paired(
            recording_of(model, input_shapes_of(file)).layers, file
        ):
            loaded += fitting(layer, suffix, stored, file.path)
    with torch.no_grad():
        for source, values in loaded:
            whole = joined(source, held)
            rows = slice(None) if source.rows is None else list(source.rows)
            whole[rows] = torch.from_numpy(values).reshape(-1, *whole.shape[1:]).to(whole.dtype)
            for name, part in zip(source.names, whole.chunk(len(source.names)), strict=True):
                held[name].copy_(part.reshape(held[name].shape))
    return model


def with_scaling(model: nn.Module, checkpoint: PathLike | StoredFile) -> nn.Module:
    """Returns a Sequential that fills and scales the inputs as the checkpoint's run did, calls the
    module, and gives its outputs in the targets' units. It is in the module's mode."""
    with open_checkpoint(checkpoint) as file:
        last = recording_of(model, input_shapes_of(file)).layers[-1]
        before = scaling_before(file)
        after = scaling_after(file, len(last.shape) - last.is_sequence)
        if "inputs" in file.job["model"]:  # which a Sequential cannot pass on, and have no scaling
            return model
    whole = nn.Sequential(*before, model, *after)
    whole.training = model.training
    return whole
