"""The layers that stand for each of PyTorch's functions.

An operation takes the draft, and then the arguments of PyTorch's function under PyTorch's
names. It returns the layer that holds the result. The modules of torch.nn call these same
functions, and so need no entries of their own. layer_operations.py and value_operations.py
have the operations.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from ..errors import GanglionError
from .draft import Draft, DraftLayer, Value

Operation = Callable[..., DraftLayer]
OPERATIONS: dict[str, Operation] = {}


def stands_for(
    names: str, *leading: str, takes_axes: bool = False
) -> Callable[[Operation], Operation]:
    """Registers an operation. In `names`, # stands for each of 1d, 2d and 3d. The operation's first
    arguments are `leading`, or with `takes_axes` that number of axes."""

    def register(operation: Operation) -> Operation:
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


def with_tensors(draft: Draft, layer: DraftLayer, **tensors: torch.Tensor | None) -> DraftLayer:
    for role, tensor in tensors.items():
        if tensor is None:
            continue
        is_trained = not role.startswith("running_")
        if id(tensor) not in draft.names or isinstance(tensor, nn.Parameter) != is_trained:
            kind = "parameter" if is_trained else "buffer"
            raise GanglionError(
                f"its {role} is computed or constant; Ganglion needs a plain {kind}"
            )
        layer.tensors[role] = draft.names[id(tensor)]
    return layer
