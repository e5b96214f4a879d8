"""The operations that act on each value alone, and those that join or add up values."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch

from ..errors import GanglionError
from .draft import Draft, refuse_batch
from .operations import Noise, require, stands_for
from .values import DraftLayer, Value, counting, is_in_order

# Activation functions


def activation(name: str, draft: Draft, input: Any, inplace: bool = False, **keys: Any) -> Value:
    return draft.apply_to_each("activation", draft.value_of(input), activation=name, **keys)


def plain_activation(name: str, draft: Draft, input: Any, inplace: bool = False) -> Value:
    return activation(name, draft, input)


for function in ("relu", "relu6", "sigmoid", "tanh", "silu", "sin", "hard_sigmoid", "hard_swish"):
    stands_for(function.replace("_", ""), function, on_parameters=True)(plain_activation)


@stands_for("hardtanh")
def hardtanh(
    draft: Draft, input: Value, min_val: float = -1, max_val: float = 1, inplace: bool = False
) -> Value:
    require(min_val=(min_val, 0), max_val=(max_val, 6))
    return activation("relu6", draft, input)


@stands_for("leaky_relu")
def leaky_relu(
    draft: Draft, input: Value, negative_slope: float = 0.01, inplace: bool = False
) -> Value:
    return activation("leaky_relu", draft, input, slope=negative_slope)


@stands_for("gelu")
def gelu(draft: Draft, input: Value, approximate: str = "none") -> Value:
    return activation("gelu_tanh" if approximate == "tanh" else "gelu", draft, input)


@stands_for("elu")
def elu(draft: Draft, input: Value, alpha: float = 1, inplace: bool = False) -> Value:
    require(alpha=(alpha, 1))
    return activation("elu", draft, input)


@stands_for("softplus", on_parameters=True)
def softplus(draft: Draft, input: Value, beta: float = 1, threshold: float = 20) -> Value:
    require(beta=(beta, 1), threshold=(threshold, 20))
    return activation("softplus", draft, input)


# Arithmetic


def number_in(operand: Any) -> float | None:
    if isinstance(operand, torch.Tensor) and operand.dim() == 0 and not operand.requires_grad:
        operand = operand.item()
    return float(operand) if isinstance(operand, Real) else None


def with_number(one: Any, other: Any) -> float | None:
    """The number that `other` is, if it is one that leaves the shape of `one` as it is."""
    is_single = torch.is_tensor(other) and other.numel() == 1 and isinstance(one, Value)
    return number_in(other.reshape(()) if is_single and other.dim() <= one.index.ndim else other)


def scaled(draft: Draft, x: Any, factor: float, offset: float = 0) -> Value:
    x = draft.value_of(x)
    if (factor, offset) == (1, 0):
        return x  # type: ignore[no-any-return]
    return draft.apply_to_each("scale", x, factor=factor, offset=offset)


def frame_of(draft: Draft, values: list[Value]) -> Value | None:
    """The operand whose layout the others take, or None if all take PyTorch's shape."""
    own = [each for each in values if not each.is_shared]
    whole = [each for each in own if draft.is_whole(each)]
    sequences = [each for each in whole if each.layer.is_sequence]
    if not own:
        return draft.whole(values[0])
    if draft.batch_axis(own[0]) == 0 and len(own[0].shape) <= 4:
        is_plain = any(is_in_order(each.index) and each not in sequences for each in whole)
        if is_plain and not (sequences and len(own[0].shape) == 2):
            return None
        if not whole and not any(each.layer.is_sequence for each in own):
            return None
    return (sequences or whole or [draft.own(own[0])])[0]


def join(kind: str, draft: Draft, *operands: Any) -> Value:
    values = [draft.value_of(each) for each in operands]
    shape = np.broadcast_shapes(*(each.index.shape for each in values))
    values = [each.at(np.broadcast_to(each.index, shape)) for each in values]
    if frame := frame_of(draft, values):
        inputs = [draft.like(each, frame) for each in values]
        return frame.after(draft.add(kind, inputs, frame.layer.shape))
    inputs = [draft.shaped(each) for each in values]
    return Value(draft.add(kind, inputs, inputs[0].shape), counting(*shape))


@stands_for("add radd iadd", on_parameters=True)
def add(draft: Draft, input: Any, other: Any, alpha: float = 1) -> Value:
    if (number := with_number(input, other)) is not None:
        return scaled(draft, input, 1, alpha * number)
    if (number := with_number(other, input)) is not None:
        return scaled(draft, other, alpha, number)
    return join("add", draft, input, scaled(draft, other, alpha))


@stands_for("sub isub subtract", on_parameters=True)
def subtract(draft: Draft, input: Any, other: Any, alpha: float = 1) -> Value:
    return add(draft, input, other, -alpha)


@stands_for("rsub", on_parameters=True)
def subtract_from(draft: Draft, input: Any, other: Any, alpha: float = 1) -> Value:
    return add(draft, other, input, -alpha)


def stochastic_depth(draft: Draft, x: Value, noise: Noise) -> Value:
    is_by_sample = noise.shape == (draft.batch, *[1] * len(x.shape))
    is_scaled = abs(noise.kept * noise.factor - 1) < 1e-9
    if not (draft.training and is_by_sample and is_scaled) or noise.is_used or x.is_shared:
        raise GanglionError(
            "Ganglion takes a random mask only as stochastic depth: used once, in training, with "
            "one draw for each sample, and divided by its probability"
        )
    draft.of_one_sample(x)
    noise.is_used = True
    rate = round(1 - noise.kept, 12)
    layer = draft.add("dropout", [x.layer], x.layer.shape, rate=rate, unit="sample")
    layer.is_only_in_training = True
    return x.after(layer)


@stands_for("mul rmul imul multiply", on_parameters=True)
def multiply(draft: Draft, input: Any, other: Any) -> Value:
    for one, factor in ((input, other), (other, input)):
        if isinstance(factor, Noise):
            return stochastic_depth(draft, draft.value_of(one), factor)
        if (number := with_number(one, factor)) is not None:
            return scaled(draft, one, number)
    return join("multiply", draft, input, other)


@stands_for("div idiv divide truediv itruediv true_divide", on_parameters=True)
def divide(draft: Draft, input: Any, other: Any) -> Value:
    if number := with_number(input, other):
        return scaled(draft, input, 1 / number)
    if not torch.is_tensor(other) or other.requires_grad or not other.all():
        raise GanglionError("Ganglion divides only by a constant that is not 0")
    return join("multiply", draft, input, 1 / other)


@stands_for("neg negative", on_parameters=True)
def negate(draft: Draft, input: Value) -> Value:
    return scaled(draft, input, -1)


@stands_for("pow ipow square", on_parameters=True)
def power(draft: Draft, input: Value, exponent: Any = 2) -> Value:
    require(exponent=(number_in(exponent), 2))
    return join("multiply", draft, input, input)


# Joining and adding up


@stands_for("cat concat concatenate", on_parameters=True)
def cat(draft: Draft, tensors: Sequence[Any], dim: int = 0, axis: int | None = None) -> Value:
    values = [draft.value_of(each) for each in tensors]
    if len(values) == 1:
        return values[0]
    dim = (dim if axis is None else axis) % values[0].index.ndim
    own = [each for each in values if not each.is_shared]
    batch = draft.batch_axis(own[0]) if own else None
    if batch is None or batch == dim:
        refuse_batch()
    values = [each.at(np.moveaxis(each.index, (batch, dim), (0, 1))) for each in values]
    shape = (draft.batch, sum(each.shape[0] for each in values), *values[0].shape[1:])
    is_of_features = len(shape) == 3 and dim == 2 and any(each.layer.is_sequence for each in own)
    if is_of_features:
        layers = [draft.shaped(each.at(each.index.swapaxes(1, 2)), True) for each in values]
        joined = draft.add("concat", layers, (shape[2], shape[1]))
        index = draft.output_of(joined).index.swapaxes(1, 2)
    else:
        if len(shape) > 5:
            values = [each.at(each.index.reshape(*each.index.shape[:2], -1)) for each in values]
        layers = [draft.shaped(each) for each in values]
        joined = draft.add("concat", layers, (shape[1], *layers[0].shape[1:]))
        index = counting(*shape)
    return Value(joined, np.moveaxis(index, (0, 1), (batch, dim)))


@stands_for("stack")
def stack(draft: Draft, tensors: Sequence[Any], dim: int = 0) -> Value:
    values = [draft.value_of(each) for each in tensors]
    return cat(draft, [each.at(np.expand_dims(each.index, dim)) for each in values], dim)


def sum_of_rows(draft: Draft, rows: Value, is_mean: bool) -> Value:
    index, layer = draft.of_one_sample(rows), rows.layer
    count, terms = index.shape
    if layer.is_sequence and layer.shape == (terms, count) and is_in_order(index.T) and is_mean:
        return draft.output_of(draft.add("sequence_pool", [layer], (count,), mode="mean"))
    if layer.is_sequence and layer.shape[0] == count:
        index = index[:, None]
    summed = draft.rearranged(layer, index, index.ndim == 3, is_summed=True)
    return scaled(draft, draft.output_of(summed), 1 / terms if is_mean else 1)


@stands_for("sum", "sum")
@stands_for("mean", "mean")
def reduce(
    kind: str, draft: Draft, input: Value, dim: Any = None, keepdim: bool = False, axis: Any = None
) -> Value | DraftLayer:
    dim = dim if axis is None else axis
    if dim is None or np.size(dim) == 0:
        refuse_batch()
    axes = sorted(int(each) % input.index.ndim for each in np.atleast_1d(dim))
    is_over_pixels = axes == list(range(2, input.index.ndim)) and input.axes <= 3
    is_image = not input.layer.is_sequence and draft.batch_axis(input) == 0
    if kind == "mean" and is_over_pixels and is_image:
        return draft.add("global_avg_pool", [draft.shaped(input)], input.shape[:1])
    x = input.at(np.moveaxis(input.index, axes, range(-len(axes), 0)))
    return draft.by_rows(x, len(axes), lambda rows: sum_of_rows(draft, rows, kind == "mean"))
