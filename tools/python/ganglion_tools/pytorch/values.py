"""Layers before they have names, and PyTorch's tensors as arrangements of their outputs."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..digests import Array
from ..errors import GanglionError

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Origin:
    """The module whose forward method made a layer."""

    path: str
    kind: str
    is_leaf: bool

    def __str__(self) -> str:
        return f"{self.path}, a {self.kind}"


@dataclass(frozen=True)
class Source:
    """Where a layer's tensor lies in the module: the tensors of these names are joined along their
    first axis, and `rows` picks from them. The result is stored with `shape`."""

    names: tuple[str, ...]
    shape: Shape
    rows: tuple[int, ...] | None = None
    call: int = field(default=0, compare=False)
    """The number of the operation that used them. One operation may make several layers."""


@dataclass(eq=False)
class DraftLayer:
    keys: dict[str, Any]
    inputs: list["DraftLayer"]
    shape: Shape
    origin: Origin
    is_sequence: bool = False
    """Whether `shape` is [positions, features]."""
    tensors: dict[tuple[str, str], Source] = field(default_factory=dict)
    """By the suffix of a part of the layer, such as "_qkv" or none, and the tensor's name."""
    constant: Array | None = None
    """A weight that is no parameter of the module."""
    is_only_in_training: bool = False
    name: str = "input"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_input(self) -> bool:
        return not self.keys


@dataclass(frozen=True, eq=False)
class Value:
    """One of PyTorch's tensors, whose entries are outputs of `layer`. `index` has the tensor's
    shape, and says which output each entry is: sample * layer.size + its place in the sample. So
    views and permutations change only the index, and need no layer until their order matters."""

    layer: DraftLayer
    index: Array
    is_shared: bool = False
    """Whether it is the same for all samples, as a parameter is. Its index then has one sample."""

    @property
    def shape(self) -> Shape:
        """That of one sample, if the batch is the first axis."""
        return tuple(self.index.shape[1:])

    @property
    def axes(self) -> int:
        """How many axes follow the channels."""
        return len(self.shape) - 1

    def at(self, index: Array) -> "Value":
        return Value(self.layer, index, self.is_shared)

    def after(self, layer: DraftLayer) -> "Value":
        """The same arrangement of another layer that has the same shape."""
        return Value(layer, self.index, self.is_shared)


def counting(*shape: int) -> Array:
    return np.arange(math.prod(shape)).reshape(shape)


def is_in_order(index: Array) -> bool:
    return bool(np.array_equal(index, counting(*index.shape)))


def strides_of(index: Array) -> tuple[list[int], list[int]]:
    """The fewest sizes and strides that visit these places in turn, from the first of them."""
    sizes: list[int] = []
    strides: list[int] = []
    rest = index.ravel()
    while len(rest) > 1:
        steps = np.diff(rest)
        size = int(np.argmax(steps != steps[0]) or len(steps)) + 1
        if len(rest) % size or (np.diff(rest.reshape(-1, size)) != steps[0]).any():
            refuse_uneven_steps()
        sizes, strides, rest = [size, *sizes], [int(steps[0]), *strides], rest[::size]
    return sizes, strides


def refuse_uneven_steps() -> None:
    raise GanglionError("Ganglion takes a tensor's values only at even steps along each axis")


def rearranging(index: Array, positions: int, is_summed: bool) -> dict[str, Any]:
    """The keys of a `rearrange` that takes these places. With `is_summed` it adds up the last axis.
    A sequence's positions keep an axis of their own, so that the layer can treat them alike."""
    blocks = index.reshape(positions, -1, index.shape[-1] if is_summed else 1)
    outer, middle, inner = blocks[:, :1, :1], blocks[:1, :, :1], blocks[:1, :1, :]
    offset = int(blocks[0, 0, 0])
    if not np.array_equal(blocks, outer + middle + inner - 2 * offset):
        if positions > 1:
            return rearranging(index, 1, is_summed)
        refuse_uneven_steps()
    sizes, strides = zip(*map(strides_of, (outer, middle, inner)), strict=True)
    keys = {"sizes": sum(sizes, []) or [1], "strides": sum(strides, []) or [0]}
    return keys | {"offset": offset, "summed": len(sizes[2])}
