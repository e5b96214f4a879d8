"""Remembers which layer's outputs a tensor holds. That is noted on the tensor that owns the memory,
so that an operation in place changes every view, as it does in PyTorch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..errors import GanglionError
from .values import DraftLayer, Value


@dataclass(frozen=True)
class Contents:
    layer: DraftLayer
    index: torch.Tensor
    """Value.index for each place in the memory, or -1 where the layer does not have the value."""
    is_shared: bool


def memory_of(tensor: torch.Tensor) -> Any:
    return tensor if tensor._base is None else tensor._base


def is_noted(tensor: torch.Tensor) -> bool:
    return hasattr(memory_of(tensor), "ganglion_contents")


def part_of(index: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
    return index.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def note(tensor: torch.Tensor, value: Value | str | None) -> None:
    """A text says why the tensor cannot be read. None stands for the result of something that has
    been refused already."""
    memory = memory_of(tensor)
    if not isinstance(value, Value):
        memory.ganglion_contents = value
        return
    axes = zip(memory.shape, memory.stride(), strict=True)
    end = memory.storage_offset() + sum((size - 1) * step for size, step in axes) + 1
    index = torch.full((end,), -1)
    part_of(index, tensor).copy_(torch.from_numpy(np.array(value.index)).reshape(tensor.shape))
    memory.ganglion_contents = Contents(value.layer, index, value.is_shared)


def is_refused(tensor: torch.Tensor) -> bool:
    return getattr(memory_of(tensor), "ganglion_contents", "") is None


def value_in(tensor: torch.Tensor) -> Value:
    memory = memory_of(tensor)
    contents = memory.ganglion_contents
    if isinstance(contents, str):
        raise GanglionError(contents)
    if getattr(memory, "ganglion_seen", 0) < len(getattr(memory, "ganglion_changes", ())):
        raise GanglionError(
            "it reads a tensor that was changed in place through the result of a dropout, "
            "which PyTorch does not always copy; use inplace=False"
        )
    index = part_of(contents.index, tensor).numpy()
    if index.size == 0 or index.min() < 0:
        raise GanglionError("it reads an empty tensor, or one of which a part was changed in place")
    return Value(contents.layer, index, contents.is_shared)


def separated(result: torch.Tensor) -> torch.Tensor:
    """Copies a result that shares its input's memory. PyTorch would have passed a later change of
    either on to the other, so the two get one list of the copies that have been changed."""
    original, copied = memory_of(result), result.clone()
    original.ganglion_changes = copied.ganglion_changes = getattr(original, "ganglion_changes", [])
    copied.ganglion_seen = getattr(original, "ganglion_seen", 0)
    return copied


def note_change(tensor: torch.Tensor) -> None:
    memory = memory_of(tensor)
    if hasattr(memory, "ganglion_changes"):
        memory.ganglion_changes.append(id(memory))
        memory.ganglion_seen = len(memory.ganglion_changes)
