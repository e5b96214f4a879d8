"""The layers that stand for each of PyTorch's functions.

An operation takes the draft, and then the arguments of PyTorch's function under PyTorch's
names. It returns the Value of the result, or a layer that holds the result in PyTorch's order. For
several results it returns a list, in which a text says why one cannot be used. The modules of
torch.nn call these same functions, and so need no entries of their own. The operations are in
layer_operations.py, value_operations.py and sequence_operations.py.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from ..digests import Array
from ..errors import GanglionError
from .draft import Draft
from .values import DraftLayer, Shape, Source, Value

Operation = Callable[..., Any]
Function = TypeVar("Function", bound=Operation)
OPERATIONS: dict[str, Operation] = {}
ON_PARAMETERS: set[str] = set()
"""The operations that also make layers when they read only parameters."""


@dataclass
class Noise:
    """A random mask, which is `factor` with the probability `kept`, and otherwise 0."""

    kept: float
    factor: float
    shape: Shape
    is_used: bool = False


def stands_for(
    names: str, *leading: str, takes_axes: bool = False, on_parameters: bool = False
) -> Callable[[Function], Function]:
    """Registers an operation. In `names`, # stands for each of 1d, 2d and 3d. The operation's first
    arguments are `leading`, or with `takes_axes` that number of axes."""

    def register(operation: Function) -> Function:
        ON_PARAMETERS.update(names.split() if on_parameters else ())
        for axes in (1, 2, 3):
            for name in names.replace("#", f"{axes}d").split():
                OPERATIONS[name] = functools.partial(
                    operation, *([axes] if takes_axes else leading)
                )
        return operation

    return register


def require(**settings: tuple[Any, Any]) -> None:
    """Each setting is a pair: the value given, and the only value that Ganglion supports."""
    for key, (given, supported) in settings.items():
        if np.any(np.asarray(given, object) != supported):
            raise GanglionError(f"Ganglion has only {key}={supported!r}")


def per_axis(numbers: Any, x: Value) -> list[int]:
    return [int(each) for each in np.broadcast_to(numbers, x.axes)]


def require_mode(draft: Draft, training: bool) -> None:
    if training != draft.training:
        raise GanglionError("it ignores train() and eval(), which Ganglion's layer follows")


def attach(
    draft: Draft,
    layer: DraftLayer,
    place: tuple[str, str],
    tensors: Sequence[Any],
    rows: Array | None = None,
    shape: Shape | None = None,
) -> None:
    """Gives a layer the tensor at this place in DraftLayer.tensors, unless that is None."""
    if tensors[0] is None:
        return
    role = place[1]
    is_trained = not role.startswith("running_")
    for tensor in tensors:
        if id(tensor) not in draft.names or isinstance(tensor, nn.Parameter) != is_trained:
            kind = "parameter" if is_trained else "buffer"
            raise GanglionError(
                f"its {role} is computed or constant; Ganglion needs a plain {kind}"
            )
    shape = shape or (len(tensors[0] if rows is None else rows), *tensors[0].shape[1:])
    names = tuple(draft.names[id(tensor)] for tensor in tensors)
    order = None if rows is None else tuple(rows.tolist())
    layer.tensors[place] = Source(names, shape, order, draft.call)


def with_tensors(draft: Draft, layer: DraftLayer, **tensors: torch.Tensor | None) -> DraftLayer:
    for role, tensor in tensors.items():
        attach(draft, layer, ("", role), [tensor])
    return layer
