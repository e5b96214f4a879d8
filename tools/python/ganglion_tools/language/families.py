"""For each family of models: its layers in a job, and where their weights are in its own files."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..digests import Array
from ..errors import GanglionError
from ..layers import Keys
from .config import Config, is_positive
from .harmless_keys import HARMLESS_KEYS

MOST_BLOCKS = 4096

# What transformers takes for a key that config.json leaves out. For any other key it is null.
GPT2_DEFAULTS = {
    "vocab_size": 50257,
    "n_positions": 1024,
    "n_embd": 768,
    "n_layer": 12,
    "n_head": 12,
    "activation_function": "gelu_new",
    "layer_norm_epsilon": 1e-5,
    "tie_word_embeddings": True,
    "eos_token_id": 50256,
}
LLAMA_DEFAULTS = {
    "vocab_size": 32000,
    "max_position_embeddings": 2048,
    "hidden_size": 4096,
    "intermediate_size": 11008,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "rope_theta": 10000,
    "eos_token_id": 2,
}
MISTRAL_DEFAULTS = LLAMA_DEFAULTS | {
    "max_position_embeddings": 131072,
    "intermediate_size": 14336,
    "num_key_value_heads": 8,
    "sliding_window": 4096,
}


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
    buffers: set[str] = field(default_factory=set)
    """Masks and tables of angles that older files hold. transformers computes them afresh."""
    vocabulary: int = 0
    embedding: str = ""
    """The name of the embedding's tensor."""

    def leaf_heads(self) -> int:
        """The heads in a leaf. If there are 4, 8 or more equal leaves, each of 2, 4 or 8 ranks
        sends one partial sum, as in Megatron."""
        leaves = self.kv_heads & -self.kv_heads
        return self.kv_heads // leaves if leaves >= 4 else 1

    def attention(self, **keys: Any) -> Keys:
        return keys | ({"grain": self.leaf_heads()} if self.leaf_heads() > 1 else {})

    def grain(self, size: int) -> int:
        """Cuts a layer into leaves of up to 256, which ranks can share as they do the heads."""
        leaves = self.kv_heads // self.leaf_heads()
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

    def add_ends(self, config: Config, embedding: str, norm: Keys) -> None:
        vocabulary, is_tied = config.count("vocab_size"), config.flag("tie_word_embeddings")
        self.vocabulary, self.embedding = vocabulary, f"{embedding}.weight"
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
    heads_key = config.prefer("num_attention_heads", "n_head")
    width, heads = config.count(config.prefer("hidden_size", "n_embd")), config.count(heads_key)
    if width % heads:
        raise config.refuse(heads_key, f"it must divide the width, {width}")
    positions = config.count(config.prefer("max_position_embeddings", "n_positions"))
    blocks = config.count(config.prefer("num_hidden_layers", "n_layer"), most=MOST_BLOCKS)
    hidden = config.count("n_inner", 4 * width)
    model = Family("transformer.", width, blocks, heads, positions)
    norm = {"type": "layer_norm", "eps": config.number("layer_norm_epsilon")}
    up = model.dense(hidden, activation=config.activation("activation_function"))
    model.block = block_of(
        norm,
        model.attention(heads=heads),
        [{"name": "up", **up}, {"name": "down", **model.dense(width)}],
    )
    model.first = [{"name": "positions", "type": "position_embedding", "vocabulary": positions}]
    model.add_ends(config, "wte", norm)
    model.buffers = {
        f"h.{n}.attn.{name}" for n in range(blocks) for name in ("bias", "masked_bias")
    }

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
    """transformers takes the first of two tables that is not empty, and its base if it has one."""
    config.require(rope_interleaved=False)
    if config.get("partial_rotary_factor") is not None:
        config.require(partial_rotary_factor=1)
    plain = {"rope_type": "default", "type": "default", "partial_rotary_factor": 1}
    tables = {
        key: config.get(key) for key in ("rope_scaling", "rope_parameters") if config.get(key)
    }
    for key, table in tables.items():
        if not isinstance(table, dict) or any(
            (name, value) not in plain.items() and not (name == "rope_theta" and is_positive(value))
            for name, value in table.items()
        ):
            raise config.refuse(key, "Ganglion has only rotary positions with no scaling")
    first: Keys = next(iter(tables.values()), {})
    config.accounted.add("rope_theta")
    return float(first.get("rope_theta") or config.number("rope_theta"))


def require_full_attention(config: Config) -> None:
    """A job cannot limit the length that `predict` and `generate` take, so any window matters."""
    if config.get("sliding_window") is not None:
        raise config.refuse(
            "sliding_window",
            'Ganglion has no sliding window; with "sliding_window": null in a copy of the folder, '
            "the model gives the same outputs for as many positions as the window has",
        )
    config.require(use_sliding_window=False, attention_chunk_size=None)
    kinds = config.get("layer_types") or []
    if not isinstance(kinds, list) or any(kind != "full_attention" for kind in kinds):
        raise config.refuse("layer_types", 'Ganglion has only "full_attention"')


def llama(config: Config) -> Family:
    require_full_attention(config)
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
    model = Family("model.", width, blocks, groups, config.count("max_position_embeddings"))
    norm = {"type": "rms_norm", "eps": config.number("rms_norm_eps")}
    bias, mlp_bias = (config.flag(key) for key in ("attention_bias", "mlp_bias"))
    attention = {
        "heads": heads,
        "kv_heads": groups,
        "head_size": size,
        "rotary_base": rotary_base(config),
        "bias": bias,
    }
    wide = model.dense(hidden, bias=mlp_bias)
    mlp = [
        {"name": "gate", **wide, "activation": config.activation("hidden_act")},
        {"name": "up", **wide, "inputs": ["norm2"]},
        {"name": "gated", "type": "multiply", "inputs": ["gate", "up"]},
        {"name": "down", **model.dense(width, bias=mlp_bias)},
    ]
    model.block = block_of(norm, model.attention(**attention), mlp)
    model.add_ends(config, "embed_tokens", norm)
    owners = ["", *(f"layers.{n}.self_attn." for n in range(blocks))]
    model.buffers = {f"{owner}rotary_emb.inv_freq" for owner in owners}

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


def mistral(config: Config) -> Family:
    config.require(attention_bias=False, mlp_bias=False)
    return llama(config)


FAMILIES = {
    "gpt2": (gpt2, GPT2_DEFAULTS),
    "llama": (llama, LLAMA_DEFAULTS),
    "mistral": (mistral, MISTRAL_DEFAULTS),
}


def family_of(config: Config) -> Family:
    """Every key of `config` is used, is known to be harmless, or is refused by name."""
    if str(config.get("model_type")) not in FAMILIES:
        raise config.refuse("model_type", f"Ganglion imports only {', '.join(FAMILIES)}")
    if config.get("auto_map"):
        raise config.refuse(
            "auto_map",
            "Ganglion cannot follow a model's own code; to take the model as transformers does "
            "without trust_remote_code, delete the key in a copy of the folder",
        )
    config.require(is_causal=True, is_encoder_decoder=False, add_cross_attention=False)
    config.require(quantization_config=None, pruned_heads={}, per_layer_config={})
    describe, config.defaults = FAMILIES[config.get("model_type")]
    family = describe(config)
    config.refuse_unknown(HARMLESS_KEYS)
    return family
