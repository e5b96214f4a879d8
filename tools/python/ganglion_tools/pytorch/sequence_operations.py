"""Embeddings, attention and recurrent layers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..digests import Array
from ..errors import GanglionError
from .draft import Draft
from .operations import attach, require, require_mode, stands_for, with_tensors
from .value_operations import cat, join, reduce, scaled
from .values import DraftLayer, Value, counting

# Embeddings


def tokens_in(draft: Draft, x: Any) -> Value:
    if not (isinstance(x, Value) and x.layer.is_input and len(x.layer.shape) == 1):
        raise GanglionError("Ganglion takes tokens only from an input of the shape [positions]")
    draft.tokens.add(x.layer)
    return x


@stands_for("long")
def long(draft: Draft, input: Value) -> Value:
    return tokens_in(draft, input)


@stands_for("embedding", on_parameters=True)
def embedding(
    draft: Draft,
    input: Any,
    weight: Any,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Value:
    require(max_norm=(max_norm, None), scale_grad_by_freq=(scale_grad_by_freq, False))
    if torch.is_tensor(input):  # constant rows, such as those of the positions
        require(padding_idx=(padding_idx, None))
        table = draft.value_of(weight)
        return table.at(table.index[input.numpy()])
    x = tokens_in(draft, input)
    if not draft.is_whole(x):
        raise GanglionError("it embeds a part of an input; make that part an input of its own")

    def look_up(size: int) -> Value:
        shape = (x.layer.size, size)
        layer = draft.add("embedding", [x.layer], shape, vocabulary=len(weight), size=size)
        return Value(layer, x.index[..., None] * size + np.arange(size))

    if not torch.is_tensor(weight):
        raise GanglionError("its weight is computed; Ganglion needs a plain parameter")
    vectors = look_up(weight.shape[1])
    with_tensors(draft, vectors.layer, weight=weight)
    if padding_idx is None:
        return vectors
    if weight[padding_idx].any():
        raise GanglionError("Ganglion takes a padding_idx only if its row is zeros")
    mask = look_up(1)  # which keeps every gradient from that row
    mask.layer.constant = np.ones((len(weight), 1), "f4")
    mask.layer.constant[padding_idx] = 0
    return join("multiply", draft, vectors, mask)


@stands_for("embedding_bag")
def embedding_bag(
    draft: Draft,
    input: Value,
    weight: Any,
    offsets: Any = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Value | DraftLayer:
    if offsets is not None or mode == "max" or (mode == "mean" and padding_idx is not None):
        raise GanglionError(
            "Ganglion's bags are rows of one length, with mode='sum', or with mode='mean' and no "
            "padding_idx"
        )
    x = embedding(draft, input, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq)
    if per_sample_weights is not None:
        factors = draft.value_of(per_sample_weights)
        x = join("multiply", draft, x, factors.at(factors.index[..., None]))
    return reduce(mode, draft, x, 1)


# Attention


def is_causal_mask(mask: Any, hides: bool) -> bool:
    """`hides` is the value with which a mask of booleans hides a key."""
    if mask is None:
        return False
    if torch.is_tensor(mask) and not mask.requires_grad:
        is_boolean = mask.dtype == torch.bool
        hidden = mask == (hides if is_boolean else -np.inf)
        is_plain = is_boolean or not mask[~hidden].any()
        later = torch.ones(mask.shape[-2:], dtype=torch.bool).triu(1)
        if is_plain and not hidden.any():
            return False
        if is_plain and later.shape[0] == later.shape[1] and (hidden == later).all():
            return True
    raise GanglionError("Ganglion's attention takes no mask but the causal one")


def attend(draft: Draft, parts: list[DraftLayer], heads: int, **keys: Any) -> DraftLayer:
    """Attention between sequences of queries, keys and values, whose features go by head."""
    groups = heads * parts[1].shape[1] // parts[0].shape[1]

    def by_group(layers: list[DraftLayer]) -> DraftLayer:
        shape = (layers[0].shape[0], sum(each.shape[1] for each in layers))
        return draft.add("concat", layers, shape, groups=groups)

    is_square = parts[0].shape[0] == parts[1].shape[0]
    if parts[1].shape != parts[2].shape or (keys["causal"] and not is_square):
        raise GanglionError(
            "Ganglion's attention has keys and values of one size, and is causal only with as many "
            "queries as keys"
        )
    inputs = [by_group(parts)] if is_square else [parts[0], by_group(parts[1:])]
    keys |= {"kv_heads": groups, "head_size": parts[0].shape[1] // heads, "projections": False}
    return draft.add("attention", inputs, parts[0].shape, heads=heads, **keys)


def dropout_in(draft: Draft, rate: float) -> float:
    if rate and not draft.training:
        raise GanglionError("it ignores train() and eval(), which Ganglion's dropout follows")
    return rate


@stands_for("scaled_dot_product_attention")
def scaled_dot_product_attention(
    draft: Draft,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Any = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    given = [draft.value_of(each) for each in (query, key, value)]
    if {each.index.ndim for each in given} not in ({3}, {4}):
        raise GanglionError("Ganglion's attention takes [batch, heads, positions, features]")
    by_head = [x.index.reshape(len(x.index), -1, *x.index.shape[-2:]) for x in given]
    _, heads, positions, size = by_head[0].shape
    if heads % by_head[1].shape[1] or by_head[1].shape != by_head[2].shape:
        raise GanglionError("Ganglion's attention has keys and values of one size")
    parts = [
        draft.shaped(x.at(index.swapaxes(1, 2).reshape(len(index), index.shape[2], -1)), True)
        for x, index in zip(given, by_head, strict=True)
    ]
    if scale is not None and abs(scale * size**0.5 - 1) > 1e-9:
        parts[0] = scaled(draft, draft.output_of(parts[0]), scale * size**0.5).layer
    causal = is_causal_mask(attn_mask, hides=False) or is_causal
    layer = attend(draft, parts, heads, causal=causal, dropout=dropout_in(draft, dropout_p))
    return Value(layer, counting(draft.batch, positions, heads, size).swapaxes(1, 2))


def interleaved(parts: int, groups: int, size: int) -> Array:
    """PyTorch has all the rows of one part together, and Ganglion all those of one group."""
    return counting(parts, groups, size).swapaxes(0, 1).ravel()


@stands_for("multi_head_attention_forward")
def multi_head_attention(
    draft: Draft,
    query: Value,
    key: Value,
    value: Value,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Any,
    in_proj_bias: Any,
    bias_k: Any,
    bias_v: Any,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Any,
    out_proj_bias: Any,
    training: bool = True,
    key_padding_mask: Any = None,
    need_weights: bool = True,
    attn_mask: Any = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Any = None,
    k_proj_weight: Any = None,
    v_proj_weight: Any = None,
    static_k: Any = None,
    static_v: Any = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> list[Value | str]:
    require(add_bias_kv=(bias_k is not None, False), add_zero_attn=(add_zero_attn, False))
    if any(each is not None for each in (key_padding_mask, static_k, static_v)):
        raise GanglionError("Ganglion's attention has no key_padding_mask, static_k or static_v")
    given = [draft.value_of(each) for each in (query, key, value)]
    if given[0].index.ndim != 3:
        raise GanglionError("its input must have axes for the batch, positions and features")
    q, k, v = (draft.shaped(x.at(x.index.swapaxes(0, 1)), True) for x in given)
    size, has_bias = q.shape[1], in_proj_bias is not None
    keys: dict[str, Any] = {"causal": is_causal_mask(attn_mask, hides=True)}
    if is_causal and not keys["causal"] and q.shape[0] > 1:
        raise GanglionError("it has is_causal=True, but its mask is not the causal one")
    keys["dropout"] = dropout_in(draft, dropout_p * training)
    separate = [q_proj_weight, k_proj_weight, v_proj_weight]

    def project(layer: DraftLayer, suffix: str, first: int, count: int) -> None:
        rows = interleaved(count, num_heads, size // num_heads)
        if use_separate_proj_weight:
            attach(draft, layer, (suffix, "weight"), separate[first : first + count], rows)
        else:
            attach(draft, layer, (suffix, "weight"), [in_proj_weight], rows + first * size)
        attach(draft, layer, (suffix, "bias"), [in_proj_bias], rows + first * size)

    if k is v and (q is k or not keys["causal"]) and has_bias == (out_proj_bias is not None):
        inputs = [q] if q is k else [q, k]
        layer = draft.add("attention", inputs, q.shape, heads=num_heads, **keys, bias=has_bias)
        for part in [("_qkv", 0, 3)] if q is k else [("_q", 0, 1), ("_kv", 1, 2)]:
            project(layer, *part)
    else:
        parts = []
        for number, x in enumerate((q, k, v)):
            parts.append(draft.add("dense", [x], (x.shape[0], size), size=size, bias=has_bias))
            project(parts[-1], "", number, 1)
        heads = attend(draft, parts, num_heads, **keys)
        layer = draft.add("dense", [heads], q.shape, size=size, bias=out_proj_bias is not None)
    with_tensors(draft, layer, weight=out_proj_weight, bias=out_proj_bias)
    output = Value(layer, draft.output_of(layer).index.swapaxes(0, 1))
    return [output, "it uses the weights of an attention, which Ganglion does not give"]


# Recurrent layers


def one_direction(
    kind: str, draft: Draft, x: DraftLayer, tensors: Sequence[Any], reverse: bool
) -> DraftLayer:
    from_input, from_state, *biases = tensors
    gates, size = len(from_state) // from_state.shape[1], from_state.shape[1]
    layer = draft.add(kind, [x], (x.shape[0], size), size=size, reverse=reverse, bias=bool(biases))
    rows = interleaved(gates, size, 1)
    attach(draft, layer, ("_input", "weight"), [from_input], rows)
    attach(draft, layer, ("", "weight"), [from_state], rows)
    if biases:
        attach(draft, layer, ("_input", "bias"), biases[:1], rows)
        attach(draft, layer, ("", "bias"), biases[1:], rows, (size, gates))
    return layer


@stands_for("lstm", "lstm")
@stands_for("gru", "gru")
def recurrent(
    kind: str,
    draft: Draft,
    input: Any,
    hx: Any,
    params: Sequence[Any],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> list[Value | str]:
    if not all(torch.is_tensor(each) for each in params):
        raise GanglionError("its weights are computed; Ganglion needs plain parameters")
    for state in hx if kind == "lstm" else [hx]:
        if not torch.is_tensor(state) or state.requires_grad or state.any():
            raise GanglionError(f"Ganglion's {kind} starts only from a state of zeros")
    directions, count = (False, True)[: 1 + bidirectional], 4 if has_biases else 2
    require(proj_size=(len(params) - count * num_layers * len(directions), 0))
    x = draft.value_of(input)
    x = x if batch_first else x.at(x.index.swapaxes(0, 1))
    tensors, ends = iter(params), []
    for depth in range(num_layers):
        if depth and dropout:
            require_mode(draft, train)
            x = draft.apply_to_each("dropout", x, rate=dropout)
        source, outputs = draft.shaped(x, True), []
        for reverse in directions:
            own = [next(tensors) for _ in range(count)]
            outputs.append(draft.output_of(one_direction(kind, draft, source, own, reverse)))
            ends.append(outputs[-1].at(outputs[-1].index[:, 0 if reverse else -1]))
        x = cat(draft, outputs, 2)
    last = cat(draft, ends, 1)
    return [
        x if batch_first else x.at(x.index.swapaxes(0, 1)),
        last.at(last.index.reshape(draft.batch, len(ends), -1).swapaxes(0, 1)),
        "it uses the last cell state of an LSTM, which Ganglion does not give",
    ]
