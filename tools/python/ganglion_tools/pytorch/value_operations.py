"""The operations that act on each value alone, or change only a shape."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch

from ..errors import GanglionError
from .draft import Draft, DraftLayer, Value
from .operations import require, stands_for

# Activation functions


def activation(name: str, draft: Draft, input: Value, inplace: bool = False) -> DraftLayer:
    return draft.apply_to_each("activation", input, activation=name)


for function in ("relu", "sigmoid", "tanh", "silu", "sin"):
    stands_for(function, function)(activation)


@stands_for("leaky_relu")
def leaky_relu(
    draft: Draft, input: Value, negative_slope: float = 0.01, inplace: bool = False
) -> DraftLayer:
    return draft.apply_to_each("activation", input, activation="leaky_relu", slope=negative_slope)


@stands_for("gelu")
def gelu(draft: Draft, input: Value, approximate: str = "none") -> DraftLayer:
    return activation("gelu_tanh" if approximate == "tanh" else "gelu", draft, input)


@stands_for("elu")
def elu(draft: Draft, input: Value, alpha: float = 1, inplace: bool = False) -> DraftLayer:
    require(alpha=(alpha, 1))
    return activation("elu", draft, input)


@stands_for("softplus")
def softplus(draft: Draft, input: Value, beta: float = 1, threshold: float = 20) -> DraftLayer:
    require(beta=(beta, 1), threshold=(threshold, 20))
    return activation("softplus", draft, input)


# Arithmetic


def constant(number: Any) -> float:
    if isinstance(number, torch.Tensor) and number.numel() == 1 and not number.requires_grad:
        number = number.item()
    if not isinstance(number, Real):
        raise GanglionError(
            "Ganglion's arithmetic takes the outputs of layers and single constants, "
            "but no other tensor or parameter; turn off any stochastic depth"
        )
    return float(number)


def scaled(draft: Draft, x: Value, factor: float, offset: float = 0) -> Value:
    if (factor, offset) == (1, 0):
        return x
    return Value(draft.apply_to_each("scale", x, factor=factor, offset=offset), x.shape)


def join(kind: str, draft: Draft, *values: Value) -> DraftLayer:
    return draft.add(kind, [draft.broadcast(each) for each in values], draft.result or (1,))


@stands_for("add radd iadd")
def add(draft: Draft, input: Any, other: Any, alpha: float = 1) -> DraftLayer:
    if not isinstance(other, Value):
        return scaled(draft, input, 1, alpha * constant(other)).layer
    if not isinstance(input, Value):
        return scaled(draft, other, alpha, constant(input)).layer
    return join("add", draft, input, scaled(draft, other, alpha))


@stands_for("sub isub subtract")
def subtract(draft: Draft, input: Any, other: Any, alpha: float = 1) -> DraftLayer:
    return add(draft, input, other, -alpha)


@stands_for("rsub")
def subtract_from(draft: Draft, input: Any, other: Any, alpha: float = 1) -> DraftLayer:
    return add(draft, other, input, -alpha)


@stands_for("mul rmul imul multiply")
def multiply(draft: Draft, input: Any, other: Any) -> DraftLayer:
    if not isinstance(input, Value):
        input, other = other, input
    if isinstance(other, Value):
        return join("multiply", draft, input, other)
    return scaled(draft, input, constant(other)).layer


@stands_for("div idiv divide truediv itruediv true_divide")
def divide(draft: Draft, input: Value, other: Any) -> DraftLayer:
    if isinstance(other, Value) or constant(other) == 0:
        raise GanglionError("Ganglion divides only by a constant that is not 0")
    return scaled(draft, input, 1 / constant(other)).layer


@stands_for("neg negative")
def negate(draft: Draft, input: Value) -> DraftLayer:
    return scaled(draft, input, -1).layer


@stands_for("pow ipow square")
def power(draft: Draft, input: Value, exponent: Any = 2) -> DraftLayer:
    require(exponent=(constant(exponent), 2))
    return join("multiply", draft, input, input)


# Shapes


@stands_for("cat concat concatenate")
def cat(draft: Draft, tensors: Sequence[Any], dim: int = 0, axis: int | None = None) -> DraftLayer:
    if not all(isinstance(each, Value) for each in tensors):
        raise GanglionError("Ganglion joins only the outputs of layers")
    require(dim=((dim if axis is None else axis) % (len(draft.result) + 1), 1))
    layers = [draft.shaped(each) for each in tensors]
    return layers[0] if len(layers) == 1 else draft.add("concat", layers, draft.result)


@stands_for("expand expand_as broadcast_to")
def expand(draft: Draft, input: Value, *_: Any, **__: Any) -> DraftLayer:
    return draft.broadcast(input)


@stands_for("flatten unflatten view view_as reshape reshape_as squeeze unsqueeze")
@stands_for("contiguous clone to float type_as cpu")
def same_values(draft: Draft, input: Value, *_: Any, **__: Any) -> DraftLayer:
    return input.layer


@stands_for("getitem")
def index(draft: Draft, input: Value, key: Any) -> DraftLayer:
    """Takes an index that only adds or drops axes of length 1, such as [:, :, None]."""
    parts = key if isinstance(key, tuple) else (key,)
    is_plain = all(each is None or each is ... or isinstance(each, int | slice) for each in parts)
    if not is_plain or np.prod(draft.result) != np.prod(input.shape):
        raise GanglionError("Ganglion has no layer that takes a part of a tensor")
    return input.layer
