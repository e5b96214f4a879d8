"""The operations that have weights or windows, and dropout."""

from typing import Any, NoReturn

import numpy as np

from ..errors import GanglionError
from .draft import Draft
from .operations import attach, per_axis, require, require_mode, stands_for, with_tensors
from .values import DraftLayer, Value, is_in_order

# Dense layers and convolutions


def require_plain(input: Any, weight: Any) -> None:
    if isinstance(weight, Value) or not isinstance(input, Value):
        raise GanglionError("its weight is computed; Ganglion needs a plain parameter")


def vector_or_sequence(draft: Draft, rows: Value) -> DraftLayer:
    """A layer that holds [batch, rows, values], for work that treats each row alike."""
    if rows.shape[0] == 1 and not (rows.layer.is_sequence and rows.layer.shape[0] == 1):
        return draft.shaped(rows.at(rows.index[:, 0]))
    return draft.shaped(rows, sequence=True)


@stands_for("linear")
def linear(draft: Draft, input: Value, weight: Any, bias: Any = None) -> Value:
    require_plain(input, weight)
    size, has_bias = len(weight), bias is not None

    def on_rows(rows: Value) -> Value:
        index, source = draft.of_one_sample(rows), rows.layer
        is_all = not source.is_sequence and index.size == source.size and is_in_order(index.T)
        if is_all and len(index) > 1 and index.shape[1] == source.shape[0]:  # channels last
            shape, kernel = (size, *source.shape[1:]), (1,) * (len(source.shape) - 1)
            layer = draft.add("conv", [source], shape, filters=size, kernel=kernel, bias=has_bias)
            attach(draft, layer, ("", "weight"), [weight], shape=(*weight.shape, *kernel))
            made = draft.output_of(with_tensors(draft, layer, bias=bias))
            return made.at(made.index.reshape(draft.batch, size, -1).swapaxes(1, 2))
        if not (is_all and len(index) == 1):  # a dense layer flattens an image itself
            source = vector_or_sequence(draft, rows)
        shape = (len(index), size) if source.is_sequence else (size,)
        layer = draft.add("dense", [source], shape, size=size, bias=has_bias)
        return draft.output_of(with_tensors(draft, layer, weight=weight, bias=bias))

    require(dimensions_of_weight=(weight.dim(), 2))
    return draft.by_rows(input, 1, on_rows)


@stands_for("pad")
def pad(
    draft: Draft, input: Value, pad: Any, mode: str = "constant", value: Any = None
) -> Value | DraftLayer:
    if not any(pad):
        return input
    if value or min(pad) < 0 or any(pad[2 * input.axes :]):
        raise GanglionError(
            "Ganglion pads only the axes after the channels, with no negative size and no "
            "constant but 0"
        )
    before, after = np.reshape([*pad, *[0] * 2 * input.axes][: 2 * input.axes], (-1, 2))[::-1].T
    mode = mode.replace("constant", "zeros")
    return draft.apply("pad", input, before=before, after=after, mode=mode)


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
    require_plain(input, weight)
    if weight.dim() != input.axes + 2:
        raise GanglionError(f"its input of {list(input.shape)} has the wrong number of axes")
    reach = (np.array(weight.shape[2:]) - 1) * per_axis(dilation, input)
    same = np.stack([reach // 2, reach - reach // 2], axis=1)
    if isinstance(padding, str):
        sides = same * (padding == "same")
    else:
        sides = np.stack([per_axis(padding, input)] * 2, axis=1)
    source, mode = draft.shaped(input), "zeros"
    if source.keys.get("type") == "pad":  # which the convolution takes over, if it can
        both = sides + np.transpose([source.keys["before"], source.keys["after"]])
        is_same = (both == same).all() and max(per_axis(stride, input)) == 1
        modes = ("zeros",) if sides.any() else ("zeros", "circular")
        if source.keys["mode"] in modes and (is_same or (both[:, 0] == both[:, 1]).all()):
            source, mode, sides = source.inputs[0], source.keys["mode"], both
    is_even = (sides[:, 0] == sides[:, 1]).all()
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
    require_plain(input, weight)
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


def refuse_pool_over_channels(x: Value) -> NoReturn:
    """Given an input with one axis too few, PyTorch takes the batch for the channels, and the
    channels for an axis of the image."""
    raise GanglionError(
        f"on samples of {list(x.shape)} it pools over the channels too, which Ganglion does not; "
        "call unsqueeze(1) before it to keep that, or use a pool that has one axis fewer"
    )


def pool(kind: str, draft: Draft, x: Value, kernel: Any, stride: Any, padding: Any) -> DraftLayer:
    stride = kernel if stride is None or np.size(stride) == 0 else stride
    kernel, stride, padding = (np.array(per_axis(each, x)) for each in (kernel, stride, padding))
    if draft.result != (x.shape[0], *(x.shape[1:] + 2 * padding - kernel) // stride + 1):
        raise GanglionError("Ganglion has only ceil_mode=False, and pools every axis of an image")
    return draft.apply(kind, x, kernel=kernel, stride=stride, padding=padding)


@stands_for("max_pool#", takes_axes=True)
def max_pool(
    axes: int,
    draft: Draft,
    input: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> DraftLayer:
    if input.axes != axes:
        refuse_pool_over_channels(input)
    require(dilation=(dilation, 1))
    return pool("max_pool", draft, input, kernel_size, stride, padding)


@stands_for("avg_pool#", takes_axes=True)
def avg_pool(
    axes: int,
    draft: Draft,
    input: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> DraftLayer:
    if input.axes != axes:
        refuse_pool_over_channels(input)
    require(
        count_include_pad=(count_include_pad or not np.any(padding), True),
        divisor_override=(divisor_override, None),
    )
    return pool("avg_pool", draft, input, kernel_size, stride, padding)


@stands_for("adaptive_avg_pool#", "avg_pool")
@stands_for("adaptive_max_pool#", "max_pool")
def adaptive_pool(
    kind: str, draft: Draft, input: Value, output_size: Any, return_indices: bool = False
) -> Value | DraftLayer:
    if draft.result == input.shape:
        return input
    if draft.result[0] != input.shape[0]:
        refuse_pool_over_channels(input)
    if kind == "avg_pool" and draft.result == (input.shape[0], *[1] * input.axes):
        return draft.add("global_avg_pool", [draft.shaped(input)], input.shape[:1])
    scale, rest = np.divmod(draft.result[1:], input.shape[1:])
    if not rest.any():
        return draft.apply("upsample", input, scale=scale)
    kernel, rest = np.divmod(input.shape[1:], draft.result[1:])
    if rest.any():
        raise GanglionError(
            f"its output of {list(draft.result[1:])} must divide its input of "
            f"{list(input.shape[1:])}, or be a multiple of it; change the size of the model's input"
        )
    return pool(kind, draft, input, kernel, kernel, 0)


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


def norm(kind: str, draft: Draft, x: DraftLayer, weight: Any, bias: Any, **keys: Any) -> DraftLayer:
    if weight is None and bias is not None:
        raise GanglionError("Ganglion has no norm with a bias but no weight")
    has_its_bias = weight is None or bias is not None or kind == "rms_norm"
    layer = draft.add(kind, [x], x.shape, **keys, affine=weight is not None, bias=has_its_bias)
    return with_tensors(draft, layer, weight=weight, bias=bias)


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
    layer = norm("batch_norm", draft, draft.shaped(input), weight, bias, eps=eps, momentum=momentum)
    if draft.training and not training:
        layer.keys["statistics"] = "stored"
    else:
        require_mode(draft, training)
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
    layer = norm("group_norm", draft, draft.shaped(input), weight, bias, eps=eps)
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


def norm_of_last_axes(
    kind: str, draft: Draft, x: Value, shape: Any, weight: Any, bias: Any, eps: float
) -> Value | DraftLayer:
    if kind == "layer_norm" and np.prod(shape) == 1:
        raise GanglionError("it normalises each value alone, which leaves only its bias")
    if tuple(shape) == x.shape and draft.batch_axis(x) == 0:
        return norm(kind, draft, draft.shaped(x), weight, bias, eps=eps)

    def on_rows(rows: Value) -> Value:
        layer = norm(kind, draft, vector_or_sequence(draft, rows), weight, bias, eps=eps)
        for role, tensor in (("weight", weight), ("bias", bias)):
            attach(draft, layer, ("", role), [tensor], shape=rows.shape[1:])
        return draft.output_of(layer)

    return draft.by_rows(x, len(shape), on_rows)


@stands_for("layer_norm")
def layer_norm(
    draft: Draft,
    input: Value,
    normalized_shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Value | DraftLayer:
    return norm_of_last_axes("layer_norm", draft, input, normalized_shape, weight, bias, eps)


@stands_for("rms_norm")
def rms_norm(
    draft: Draft, input: Value, normalized_shape: Any, weight: Any = None, eps: float | None = None
) -> Value | DraftLayer:
    eps = 2**-23 if eps is None else eps
    return norm_of_last_axes("rms_norm", draft, input, normalized_shape, weight, None, eps)


@stands_for("dropout")
def dropout(
    draft: Draft, input: Value, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Value:
    require_mode(draft, training)
    if input.is_shared:
        raise GanglionError("Ganglion has no dropout of a parameter")
    return draft.apply_to_each("dropout", input, rate=p)


@stands_for("dropout#", takes_axes=True)
def channel_dropout(
    axes: int,
    draft: Draft,
    input: Value,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
) -> DraftLayer:
    require_mode(draft, training)
    if input.axes != axes and (axes, input.axes) != (2, 1):
        raise GanglionError(f"its input of {list(input.shape)} has the wrong number of axes")
    return draft.apply("dropout", input, rate=p, unit="channel")
