"""For each family of models: its layers in a job, and where their weights are in its own files."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..digests import Array
from ..files import GanglionError
from .hub import read_json

ACTIVATIONS = {name: name for name in ("gelu", "relu", "silu")} | {"swish": "silu"}
ACTIVATIONS |= dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), "gelu_tanh")
Keys = dict[str, Any]
MOST_BLOCKS = 4096


class Config:
    """A model's config.json."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "config.json"
        self.keys = read_json(self.path)

    def refuse(self, key: str, remedy: str) -> GanglionError:
        return GanglionError(
            f"{self.path}: {key} is {json.dumps(self.keys.get(key))}, but {remedy}"
        )

    def get(self, key: str, default: Any = None) -> Any:
        return default if self.keys.get(key) is None else self.keys[key]

    def count(self, key: str, default: int | None = None, most: int = 2**24) -> int:
        value = self.get(key, default)
        if type(value) is not int or not 0 < value <= most:
            raise self.refuse(key, f"it must be a whole number from 1 to {most:,}")
        return value

    def number(self, key: str, default: float) -> float:
        value = self.get(key, default)
        if type(value) not in (int, float) or not 0 < value < 1e30:
            raise self.refuse(key, "it must be a number above 0")
        return float(value)

    def activation(self, key: str, default: str) -> str:
        if (name := str(self.get(key, default))) not in ACTIVATIONS:
            raise self.refuse(key, f"Ganglion has only {', '.join(ACTIVATIONS)}")
        return ACTIVATIONS[name]

    def require(self, **settings: Any) -> None:
        for key, supported in settings.items():
            if self.get(key, supported) != supported:
                raise self.refuse(key, f"Ganglion has only {json.dumps(supported)}")


@dataclass(frozen=True)
class Link:
    """One of Ganglion's tensors, as the rows of some of the family's."""

    path: str
    parts: dict[str, tuple[int, ...]]
    """The shape of each, with a row for each neuron."""
    transposed: bool = False
    groups: tuple[int, int, int] | None = None
    """For queries, keys and values: the groups, the heads of queries in each, and a head's size."""

    @property
    def shape(self) -> tuple[int, ...]:
        shapes = list(self.parts.values())
        return (sum(each[0] for each in shapes), *shapes[0][1:])

    def order(self) -> Array:
        """Ganglion keeps each group's queries, keys and values together."""
        rows = np.arange(self.shape[0])
        if self.groups is None:
            return rows
        groups, heads, size = self.groups
        kinds = np.split(rows, [groups * heads * size, groups * (heads + 1) * size])
        return np.hstack([each.reshape(groups, -1) for each in kinds]).ravel()

    def join(self, parts: list[Array]) -> Array:
        parts = [each.T if self.transposed else each for each in parts]
        for (name, shape), part in zip(self.parts.items(), parts, strict=True):
            if part.shape != shape:
                raise GanglionError(
                    f"{name} has the shape {list(part.shape)}, but config.json means {list(shape)}"
                )
        return np.asarray(np.concatenate(parts)[self.order()])

    def split(self, values: Array) -> dict[str, Array]:
        ends = np.cumsum([shape[0] for shape in self.parts.values()])
        parts = np.split(values[np.argsort(self.order())], ends[:-1])
        return {
            name: np.ascontiguousarray(part.T if self.transposed else part)
            for name, part in zip(self.parts, parts, strict=True)
        }


@dataclass
class Family:
    prefix: str
    """Of the names of all tensors but the last layer's."""
    width: int
    blocks: int
    kv_heads: int
    positions: int
    first: list[Keys] = field(default_factory=list)
    block: list[Keys] = field(default_factory=list)
    last: list[Keys] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)

    def grain(self, size: int) -> int:
        """Cuts a layer into leaves of up to 256, which ranks can share as they do the heads."""
        leaves = self.kv_heads
        while size > 256 * leaves:
            leaves *= 2
        return -(-size // leaves)

    def link(
        self, layer: str, modules: dict[str, tuple[int, ...]], bias: bool = False, **how: Any
    ) -> None:
        """Notes a layer's weight and bias. In the names, # stands for the number of each block."""
        for block in range(self.blocks if "#" in layer else 1):
            path = f"layers/{layer.replace('#', str(block + 1))}"
            named = {name.replace("#", str(block)): shape for name, shape in modules.items()}
            self.links.append(
                Link(f"{path}/weight", {f"{n}.weight": s for n, s in named.items()}, **how)
            )
            if bias:
                self.links.append(
                    Link(f"{path}/bias", {f"{n}.bias": s[:1] for n, s in named.items()}, **how)
                )

    def add_ends(self, config: Config, embedding: str, norm: Keys, is_tied: bool) -> None:
        vocabulary = config.count("vocab_size")
        self.first.insert(
            0, {"name": "tokens", "type": "embedding", "vocabulary": vocabulary, "size": self.width}
        )
        self.link("tokens", {embedding: (vocabulary, self.width)})
        logits = {"name": "logits", **self.dense(vocabulary, bias=False)}
        self.last = [{"name": "norm", **norm}, logits | ({"tied": "tokens"} if is_tied else {})]
        if not is_tied:
            self.link("logits", {"lm_head": (vocabulary, self.width)})

    def dense(self, size: int, **keys: Any) -> Keys:
        return {"type": "dense", "size": size, "grain": self.grain(size), **keys}


def block_of(norm: Keys, attention: Keys, mlp: list[Keys]) -> list[Keys]:
    return [
        {"name": "norm1", **norm},
        {"name": "attention", "type": "attention", "causal": True, **attention},
        {"name": "middle", "type": "add", "inputs": ["input", "attention"]},
        {"name": "norm2", **norm},
        *mlp,
        {"name": "sum", "type": "add", "inputs": ["middle", "down"]},
    ]


def gpt2(config: Config) -> Family:
    config.require(scale_attn_weights=True, scale_attn_by_inverse_layer_idx=False)
    config.require(add_cross_attention=False, pruned_heads={})
    width, heads, positions = (config.count(key) for key in ("n_embd", "n_head", "n_positions"))
    if width % heads:
        raise config.refuse("n_head", "it must divide n_embd")
    hidden = config.count("n_inner", 4 * width)
    model = Family(
        "transformer.", width, config.count("n_layer", most=MOST_BLOCKS), heads, positions
    )
    norm = {"type": "layer_norm", "eps": config.number("layer_norm_epsilon", 1e-5)}
    up = model.dense(hidden, activation=config.activation("activation_function", "gelu_new"))
    model.block = block_of(
        norm, {"heads": heads}, [{"name": "up", **up}, {"name": "down", **model.dense(width)}]
    )
    model.first = [{"name": "positions", "type": "position_embedding", "vocabulary": positions}]
    model.add_ends(config, "wte", norm, config.get("tie_word_embeddings", True))

    model.link("positions", {"wpe": (positions, width)})
    for ours, theirs in {
        "block#_norm1": "h.#.ln_1",
        "block#_norm2": "h.#.ln_2",
        "norm": "ln_f",
    }.items():
        model.link(ours, {theirs: (width,)}, bias=True)
    how = {"bias": True, "transposed": True}
    model.link(
        "block#_attention_qkv",
        {"h.#.attn.c_attn": (3 * width, width)},
        groups=(heads, 1, width // heads),
        **how,
    )
    model.link("block#_attention", {"h.#.attn.c_proj": (width, width)}, **how)
    model.link("block#_up", {"h.#.mlp.c_fc": (hidden, width)}, **how)
    model.link("block#_down", {"h.#.mlp.c_proj": (width, hidden)}, **how)
    return model


def rotary_base(config: Config) -> float:
    for key in ("rope_scaling", "rope_parameters"):
        rope = config.get(key, {})
        plain = isinstance(rope, dict) and rope.keys() <= {"rope_type", "type", "rope_theta"}
        if not plain or rope.get("rope_type", rope.get("type", "default")) != "default":
            raise config.refuse(key, "Ganglion has only rotary positions with no scaling")
        config.keys["rope_theta"] = rope.get("rope_theta", config.get("rope_theta"))
    return config.number("rope_theta", 10000)


def llama(config: Config) -> Family:
    config.require(partial_rotary_factor=1, sliding_window=None)
    width, hidden, heads = (
        config.count(key) for key in ("hidden_size", "intermediate_size", "num_attention_heads")
    )
    groups, size = (
        config.count("num_key_value_heads", heads),
        config.count("head_dim", width // heads),
    )
    if heads % groups:
        raise config.refuse("num_key_value_heads", "it must divide num_attention_heads")
    blocks = config.count("num_hidden_layers", most=MOST_BLOCKS)
    model = Family("model.", width, blocks, groups, config.count("max_position_embeddings", 2048))
    norm = {"type": "rms_norm", "eps": config.number("rms_norm_eps", 1e-6)}
    bias, mlp_bias = (bool(config.get(key)) for key in ("attention_bias", "mlp_bias"))
    attention = {
        "heads": heads,
        "kv_heads": groups,
        "head_size": size,
        "rotary_base": rotary_base(config),
        "bias": bias,
    }
    wide = model.dense(hidden, bias=mlp_bias)
    mlp = [
        {"name": "gate", **wide, "activation": config.activation("hidden_act", "silu")},
        {"name": "up", **wide, "inputs": ["norm2"]},
        {"name": "gated", "type": "multiply", "inputs": ["gate", "up"]},
        {"name": "down", **model.dense(width, bias=mlp_bias)},
    ]
    model.block = block_of(norm, attention, mlp)
    model.add_ends(config, "embed_tokens", norm, config.get("tie_word_embeddings", False))

    model.link("norm", {"norm": (width,)})
    model.link("block#_norm1", {"layers.#.input_layernorm": (width,)})
    model.link("block#_norm2", {"layers.#.post_attention_layernorm": (width,)})
    counts = {"q": heads, "k": groups, "v": groups}
    qkv = {
        f"layers.#.self_attn.{kind}_proj": (count * size, width) for kind, count in counts.items()
    }
    model.link("block#_attention_qkv", dict(qkv), bias, groups=(groups, heads // groups, size))
    model.link("block#_attention", {"layers.#.self_attn.o_proj": (width, heads * size)}, bias)
    for name, shape in {
        "gate": (hidden, width),
        "up": (hidden, width),
        "down": (width, hidden),
    }.items():
        model.link(f"block#_{name}", {f"layers.#.mlp.{name}_proj": shape}, mlp_bias)
    return model


FAMILIES = {"gpt2": gpt2, "llama": llama, "mistral": llama}


def family_of(config: Config) -> Family:
    if str(config.get("model_type")) not in FAMILIES:
        raise config.refuse("model_type", f"Ganglion imports only {', '.join(FAMILIES)}")
    config.require(quantization_config=None)
    return FAMILIES[config.get("model_type")](config)
