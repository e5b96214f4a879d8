"""Checks that a checkpoint computes what a model's settings describe."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..digests import is_whole
from ..errors import GanglionError
from ..files import PathLike, StoredFile
from ..layers import Keys
from .adapters import Adapters
from .family import Family

# Keys of a layer that set how it starts, trains or is split, and not the function that it computes.
# `slope`, `blocks` and `halo` matter only to an activation and a connectivity that no family has.
UNCOMPARED = {
    *("name", "init_std", "frozen", "lr_scale", "weight_decay", "dropout"),
    *("grain", "input_grain", "slope", "blocks", "halo", "fused_qkv", "momentum", "statistics"),
}
DEFAULTS: Keys = {
    "activation": "identity",
    "affine": True,
    "bias": True,
    "causal": False,
    "connectivity": "broadcast",
    "dilation": 1,
    "groups": 1,
    "offset": 0,
    "padding_mode": "zeros",
    "rotary_base": 0,
    "sequence": False,
    "summed": 0,
}
# The keys of config.json from which these keys of a layer come.
SOURCES = {
    "activation": "hidden_act or activation_function",
    "eps": "rms_norm_eps or layer_norm_epsilon",
    "head_size": "head_dim",
    "heads": "num_attention_heads or n_head",
    "kv_heads": "num_key_value_heads",
    "rotary_base": "rope_theta",
    "rotary_scaling": "rope_scaling",
    "window": "sliding_window",
}


def check_tensors_fit(file: StoredFile, family: Family, like: PathLike) -> None:
    stored = {
        path[1:]: each for path, each in file.tensors().items() if path.startswith("/layers/")
    }
    needed = {link.path: link.shape for link in family.links}
    adapters = Adapters(file).own_layers
    needed |= {path: each.shape for path, each in stored.items() if path.split("/")[1] in adapters}
    for path in sorted(stored.keys() | needed.keys()):
        shape = stored[path].shape if path in stored else None
        if shape != needed.get(path):
            has, needs = (list(each) if each else "nothing" for each in (shape, needed.get(path)))
            raise GanglionError(f"{file.path} has {has} for /{path}, but {like} has {needs}")
        if not is_whole(stored[path]):
            raise GanglionError(f"{file.path}:/{path} fails its digest")


def parts_of_attention(layer: Keys, width: int) -> list[Keys]:
    name, heads = layer["name"], layer["heads"]
    middle: Keys = {"kv_heads": heads, "head_size": width // heads, **layer}
    dense = {"type": "dense", "bias": middle.pop("bias", True)}
    last = dense | {"bias": middle.pop("output_bias", dense["bias"])}
    size = (heads + 2 * middle["kv_heads"]) * middle["head_size"]
    norm = {key: middle[key] for key in ("heads", "kv_heads", "head_size")}
    eps = middle.pop("qk_norm", None)
    return [
        {"name": f"{name}_qkv", **dense, "size": size},
        *([{"name": f"{name}_qk_norm", "type": "qk_norm", **norm, "eps": eps}] if eps else []),
        middle | {"name": f"{name}_heads", "projections": False},
        {"name": name, **last, "size": width},
    ]


def stored_layers(family: Family) -> Iterator[Keys]:
    """The family's layers as a checkpoint lists them, where attention is several layers."""
    for layer in family.unrolled():
        if layer["type"] == "attention":
            yield from parts_of_attention(layer, family.width)
        elif layer["type"] == "position_embedding":
            yield layer | {"size": family.width}
        else:
            yield layer


def functions_of(layers: list[Keys]) -> dict[str, Keys]:
    """For each layer, the keys that decide its outputs. Dropout passes its input on as it is."""
    functions, before = {}, "input"
    passed_on: dict[str, str] = {}
    for layer in layers:
        keys = {key: value for key, value in (DEFAULTS | layer).items() if key not in UNCOMPARED}
        inputs = [passed_on.get(each, each) for each in layer.get("inputs", [before])]
        keys["inputs"] = inputs if keys["type"] == "concat" else sorted(inputs)
        if keys["type"] == "learned":
            keys["inputs"], keys["value"] = [], None
        before = layer["name"]
        if keys["type"] == "dropout" and keys["activation"] == "identity":
            passed_on[before] = keys["inputs"][0]
        else:
            functions[before] = keys
    return functions


def is_same(ours: Any, theirs: Any) -> bool:
    """A checkpoint's job holds some settings rounded to float32."""
    if isinstance(theirs, float) and isinstance(ours, int | float):
        return bool(np.float32(ours) == np.float32(theirs))
    if isinstance(theirs, int) and isinstance(ours, list):  # one number for each axis
        return all(each == theirs for each in ours)
    return bool(ours == theirs)


def check_layers_fit(file: StoredFile, family: Family, like: PathLike) -> None:
    ours = functions_of(Adapters(file).model_layers())
    theirs = functions_of(list(stored_layers(family)))
    remedy = "give --like the model that was imported"
    if unmatched := ours.keys() ^ theirs.keys():
        name = min(unmatched)
        has, lacks = (file.path, like) if name in ours else (like, file.path)
        raise GanglionError(
            f"{has} has the layer {name}, but {lacks} has not; {remedy}, "
            "and keep the layers of its job"
        )
    for name, layer in ours.items():
        for key in layer | theirs[name]:
            found, needed = layer.get(key), theirs[name].get(key)
            if is_same(found, needed):
                continue
            if key in SOURCES:
                remedy += f", or a copy whose config.json has the job's value as {SOURCES[key]}"
            raise GanglionError(
                f"{file.path} has {key} = {json.dumps(found)} in layer {name}, "
                f"but {like} has {json.dumps(needed)}; {remedy}"
            )


def check_fits(file: StoredFile, family: Family, like: PathLike) -> None:
    check_tensors_fit(file, family, like)
    check_layers_fit(file, family, like)
    if file.target_scaling():
        raise GanglionError(
            f"{file.path} scales its outputs, which {like} cannot; "
            "train without data.standardize_targets"
        )
