"""Writes safetensors files a tensor at a time. The library's writer needs them all at once."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..digests import Array
from .hub import INDEX, SINGLE_FILE

SHARD_BYTES = 2**32
TYPES = {"float32": ("F32", 4), "bfloat16": ("BF16", 2), "int64": ("I64", 8)}


@dataclass
class Tensors:
    """Some tensors that are computed together."""

    shapes: dict[str, tuple[int, ...]]
    precision: str
    compute: Callable[[], Sequence[Array]]

    def sizes(self) -> list[int]:
        return [math.prod(shape) * TYPES[self.precision][1] for shape in self.shapes.values()]


def write_safetensors(path: Path, groups: list[Tensors]) -> None:
    """The wider type comes first, so that every value is aligned."""
    groups = sorted(groups, key=lambda group: -TYPES[group.precision][1])
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for group in groups:
        for (name, shape), size in zip(group.shapes.items(), group.sizes(), strict=True):
            kind = TYPES[group.precision][0]
            header[name] = {"dtype": kind, "shape": shape, "data_offsets": [end, end := end + size]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for group in groups:
            for values in group.compute():
                bits = np.ascontiguousarray(values).view(f"u{values.itemsize}")
                file.write(bits.astype(f"<u{values.itemsize}", copy=False).data)


def write_shards(folder: Path, groups: list[Tensors]) -> None:
    shards: list[list[Tensors]] = [[]]
    size = 0
    for group in groups:
        if size >= SHARD_BYTES:
            shards.append([])
            size = 0
        shards[-1].append(group)
        size += sum(group.sizes())
    if len(shards) == 1:
        return write_safetensors(folder / SINGLE_FILE, groups)
    places: dict[str, str] = {}
    for number, shard in enumerate(shards, 1):
        name = f"model-{number:05}-of-{len(shards):05}.safetensors"
        write_safetensors(folder / name, shard)
        places |= {tensor: name for group in shard for tensor in group.shapes}
    total = sum(sum(group.sizes()) for group in groups)
    (folder / INDEX).write_text(
        json.dumps({"metadata": {"total_size": total}, "weight_map": places})
    )
