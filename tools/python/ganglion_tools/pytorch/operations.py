"""The layers that stand for each of PyTorch's functions.

Each function here takes the draft, and then the arguments of PyTorch's function under PyTorch's
names. It returns the layer that holds the result. The modules of torch.nn call these same
functions, and so need no entries of their own.
"""

import functools
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import nn

from ..files import GanglionError
from .draft import Draft, DraftLayer, Value

Operation = Callable[..., DraftLayer]
OPERATIONS: dict[str, Operation] = {}


def stands_for(names: str, *leading: str) -> Callable[[Operation], Operation]:
    """Registers an operation. In `names`, # stands for each of 1d, 2d and 3d."""

    def register(operation: Operation) -> Operation:
        for axes in ("1d", "2d", "3d"):
            for name in names.replace("#", axes).split():
                OPERATIONS[name] = functools.partial(operation, *leading)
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


# Dense layers and convolutions


@stands_for("linear")
def linear(draft: Draft, input: Value, weight: Any, bias: Any = None) -> DraftLayer:
    if input.axes != 0:
        raise GanglionError("its input is an image; put a Flatten before it")
    layer = draft.add("dense", [input.layer], draft.result, size=len(weight), bias=bias is not None)
    return with_tensors(draft, layer, weight=weight, bias=bias)


@stands_for("pad")
def pad(
    draft: Draft, input: Value, pad: Any, mode: str = "constant", value: Any = None
) -> DraftLayer:
    """Adds a placeholder, which the convolution that reads it takes over."""
    if not any(pad):
        return input.layer
    if mode not in ("constant", "circular") or value or min(pad) < 0 or any(pad[2 * input.axes :]):
        raise GanglionError(
            "Ganglion pads only the axes after the channels, with zeros or circularly"
        )
    sides = np.reshape([*pad, *[0] * 2 * input.axes][: 2 * input.axes], (-1, 2))[::-1]
    return draft.apply("pad", input, sides=sides, mode=mode.replace("constant", "zeros"))


@stands_for("conv#")
def conv(
    draft: Draft,
    input: Value,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> DraftLayer:
    if weight.dim() != input.axes + 2:
        raise GanglionError(f"its input of {list(input.shape)} has the wrong number of axes")
    reach = (np.array(weight.shape[2:]) - 1) * per_axis(dilation, input)
    same = np.stack([reach // 2, reach - reach // 2], axis=1)
    if isinstance(padding, str):
        sides = same * (padding == "same")
    else:
        sides = np.stack([per_axis(padding, input)] * 2, axis=1)
    source, mode = draft.shaped(input), "zeros"
    if source.keys.get("type") == "pad" and (source.keys["mode"] == mode or not sides.any()):
        source, mode, sides = source.inputs[0], source.keys["mode"], sides + source.keys["sides"]
    is_even = (sides[:, 0] == sides[:, 1]).all()
    if not is_even and ((sides != same).any() or max(per_axis(stride, input)) > 1):
        raise GanglionError("Ganglion pads both sides alike, except for padding='same'")
    keys = {"filters": len(weight), "kernel": weight.shape[2:], "stride": per_axis(stride, input)}
    keys |= {"padding": sides[:, 0] if is_even else "same", "padding_mode": mode}
    keys |= {"dilation": per_axis(dilation, input), "groups": groups, "bias": bias is not None}
    layer = draft.add("conv", [source], draft.result, **keys)
    return with_tensors(draft, layer, weight=weight, bias=bias)


@stands_for("conv_transpose#")
def conv_transpose(
    draft: Draft,
    input: Value,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> DraftLayer:
    if weight.dim() != input.axes + 2:
        raise GanglionError(f"its input of {list(input.shape)} has the wrong number of axes")
    window = {"kernel": weight.shape[2:], "stride": stride, "padding": padding}
    window |= {"output_padding": output_padding, "dilation": dilation}
    keys = {key: per_axis(numbers, input) for key, numbers in window.items()}
    layer = draft.apply(
        "conv_transpose",
        input,
        filters=draft.result[0],
        **keys,
        groups=groups,
        bias=bias is not None,
    )
    return with_tensors(draft, layer, weight=weight, bias=bias)


# Pooling and upsampling


def pool(kind: str, draft: Draft, x: Value, kernel: Any, stride: Any, padding: Any) -> DraftLayer:
    stride = kernel if stride is None or np.size(stride) == 0 else stride
    kernel, stride, padding = (np.array(per_axis(each, x)) for each in (kernel, stride, padding))
    if draft.result != (x.shape[0], *(x.shape[1:] + 2 * padding - kernel) // stride + 1):
        raise GanglionError("Ganglion has only ceil_mode=False, and pools every axis of an image")
    return draft.apply(kind, x, kernel=kernel, stride=stride, padding=padding)


@stands_for("max_pool#")
def max_pool(
    draft: Draft,
    input: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> DraftLayer:
    require(dilation=(dilation, 1))
    return pool("max_pool", draft, input, kernel_size, stride, padding)


@stands_for("avg_pool#")
def avg_pool(
    draft: Draft,
    input: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> DraftLayer:
    require(
        count_include_pad=(count_include_pad or not np.any(padding), True),
        divisor_override=(divisor_override, None),
    )
    return pool("avg_pool", draft, input, kernel_size, stride, padding)


@stands_for("adaptive_avg_pool#", "avg_pool")
@stands_for("adaptive_max_pool#", "max_pool")
def adaptive_pool(
    kind: str, draft: Draft, input: Value, output_size: Any, return_indices: bool = False
) -> DraftLayer:
    if draft.result == input.shape:
        return input.layer
    if kind == "avg_pool" and draft.result == (input.shape[0], *[1] * input.axes):
        return draft.add("global_avg_pool", [draft.shaped(input)], input.shape[:1])
    kernel, rest = np.divmod(input.shape[1:], draft.result[1:])
    if rest.any():
        raise GanglionError(f"Ganglion needs an output size that divides {list(input.shape[1:])}")
    return pool(kind, draft, input, kernel, kernel, 0)


@stands_for("mean")
def mean(draft: Draft, input: Value, dim: Any = (), keepdim: bool = False) -> DraftLayer:
    axes = sorted(int(axis) % (input.axes + 2) for axis in np.atleast_1d(dim))
    if not axes or axes != list(range(2, input.axes + 2)):
        raise GanglionError("Ganglion takes a mean only over all the axes after the channels")
    return draft.add("global_avg_pool", [draft.shaped(input)], input.shape[:1])


@stands_for("interpolate")
def interpolate(
    draft: Draft,
    input: Value,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> DraftLayer:
    scale, rest = np.divmod(draft.result[1:], input.shape[1:])
    if rest.any() or (scale_factor is not None and (scale != scale_factor).any()):
        raise GanglionError("Ganglion upsamples only by whole factors")
    if not mode.startswith("nearest") and not mode.endswith("linear"):
        raise GanglionError(f"Ganglion has no mode={mode!r}; it has nearest and linear")
    require(antialias=(antialias, False))
    mode = "linear" if mode.endswith("linear") else "nearest"
    return draft.apply("upsample", input, scale=scale, mode=mode, align_corners=bool(align_corners))


# Norms and dropout


def norm(kind: str, draft: Draft, x: Value, weight: Any, bias: Any, **keys: Any) -> DraftLayer:
    if weight is None and bias is not None:
        raise GanglionError("Ganglion has no norm with a bias but no weight")
    has_its_bias = weight is None or bias is not None or kind == "rms_norm"
    layer = draft.apply(kind, x, **keys, affine=weight is not None, bias=has_its_bias)
    return with_tensors(draft, layer, weight=weight, bias=bias)


def require_mode(draft: Draft, training: bool) -> None:
    if training != draft.training:
        raise GanglionError("it ignores train() and eval(), which Ganglion's layer follows")


@stands_for("batch_norm")
def batch_norm(
    draft: Draft,
    input: Value,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> DraftLayer:
    require(track_running_stats=(running_mean is not None, True))
    require_mode(draft, training)
    layer = norm("batch_norm", draft, input, weight, bias, eps=eps, momentum=momentum)
    return with_tensors(draft, layer, running_mean=running_mean, running_var=running_var)


@stands_for("group_norm")
def group_norm(
    draft: Draft,
    input: Value,
    num_groups: int,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> DraftLayer:
    layer = norm("group_norm", draft, input, weight, bias, eps=eps)
    layer.keys["groups"] = int(num_groups)
    return layer


@stands_for("instance_norm")
def instance_norm(
    draft: Draft,
    input: Value,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> DraftLayer:
    require(track_running_stats=(running_mean is not None, False))
    return group_norm(draft, input, input.shape[0], weight, bias, eps)


def require_whole_sample(x: Value, normalized_shape: Sequence[int]) -> None:
    if tuple(normalized_shape) != x.shape:
        raise GanglionError("Ganglion normalises all of a sample's values together")


@stands_for("layer_norm")
def layer_norm(
    draft: Draft,
    input: Value,
    normalized_shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> DraftLayer:
    require_whole_sample(input, normalized_shape)
    return norm("layer_norm", draft, input, weight, bias, eps=eps)


@stands_for("rms_norm")
def rms_norm(
    draft: Draft, input: Value, normalized_shape: Any, weight: Any = None, eps: float | None = None
) -> DraftLayer:
    require_whole_sample(input, normalized_shape)
    return norm("rms_norm", draft, input, weight, None, eps=2**-23 if eps is None else eps)


@stands_for("dropout")
def dropout(
    draft: Draft, input: Value, p: float = 0.5, training: bool = True, inplace: bool = False
) -> DraftLayer:
    require_mode(draft, training)
    return draft.apply_to_each("dropout", input, rate=p)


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
            "but no other tensor or parameter"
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
