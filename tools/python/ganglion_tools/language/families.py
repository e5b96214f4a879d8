"""Describes each family of models that Ganglion imports, from its config.json."""

from collections.abc import Callable
from typing import Any

from ..layers import Keys
from . import encoders
from .classifier import Classifier, labels_in
from .config import MOST_BLOCKS, Config
from .family import Family
from .harmless_keys import CLASSIFIER_KEYS, HARMLESS_KEYS
from .resnet import RESNET_DEFAULTS, resnet
from .rotary import rotary_keys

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
QWEN2_DEFAULTS = LLAMA_DEFAULTS | {
    "vocab_size": 151936,
    "max_position_embeddings": 32768,
    "intermediate_size": 22016,
    "num_key_value_heads": 32,
    "sliding_window": 4096,
    "max_window_layers": 28,
    "eos_token_id": None,
}
QWEN3_DEFAULTS = QWEN2_DEFAULTS | {"head_dim": 128}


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
        model.attention(heads=heads, fused_qkv=True),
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


def refuse_windows(config: Config) -> None:
    config.require(sliding_window=None, use_sliding_window=False)
    require_layer_types(config, "full_attention")


def require_layer_types(config: Config, *known: str) -> list[str]:
    kinds = config.get("layer_types") or []
    if not isinstance(kinds, list) or any(kind not in known for kind in kinds):
        raise config.refuse(
            "layer_types", f"for this model Ganglion has only {' and '.join(known)}"
        )
    return kinds


def gated_model(config: Config, bias: bool, mlp_bias: bool, **more: Any) -> Family:
    """The Llama family. `more` has further keys of its attention."""
    config.require(attention_chunk_size=None)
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
    attention = {
        "heads": heads,
        "kv_heads": groups,
        "head_size": size,
        **rotary_keys(config),
        "bias": bias,
        **more,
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
    if "qk_norm" in more:
        norms: dict[str, tuple[int, ...]] = {f"layers.#.self_attn.{k}_norm": (size,) for k in "qk"}
        model.link("block#_attention_qk_norm", norms, stacked=True)
    output = {"layers.#.self_attn.o_proj": (width, heads * size)}
    model.link("block#_attention", dict(output), more.get("output_bias", bias))
    for name, shape in {
        "gate": (hidden, width),
        "up": (hidden, width),
        "down": (width, hidden),
    }.items():
        model.link(f"block#_{name}", {f"layers.#.mlp.{name}_proj": shape}, mlp_bias)
    return model


def llama(config: Config) -> Family:
    refuse_windows(config)
    return gated_model(config, config.flag("attention_bias"), config.flag("mlp_bias"))


def mistral(config: Config) -> Family:
    config.require(attention_bias=False, mlp_bias=False)
    if config.get("sliding_window") is None:
        refuse_windows(config)
        return gated_model(config, False, False)
    require_layer_types(config, "sliding_attention")
    return gated_model(config, False, False, window=config.count("sliding_window"))


def qwen(config: Config, bias: bool, **more: Any) -> Family:
    """Any window is for the later blocks, or for those that `layer_types` names."""
    config.require(mlp_bias=False, use_mrope=False)
    model = gated_model(config, bias, False, **more)
    first = config.get("max_window_layers")
    if config.get("sliding_window") is None or not config.flag("use_sliding_window"):
        config.accounted.add("use_sliding_window")
        require_layer_types(config, "full_attention")
        return model
    kinds = require_layer_types(config, "full_attention", "sliding_attention")
    if type(first) is not int or len(kinds) not in (0, model.blocks):
        key = "max_window_layers" if type(first) is not int else "layer_types"
        raise config.refuse(key, "it must say for each block whether it has the window")
    for block in range(model.blocks):
        if kinds[block] == "sliding_attention" if kinds else block >= first:
            model.windows[block] = config.count("sliding_window")
    return model


def qwen2(config: Config) -> Family:
    config.require(attention_bias=True)
    return qwen(config, True, output_bias=False)


def qwen3(config: Config) -> Family:
    return qwen(config, config.flag("attention_bias"), qk_norm=config.number("rms_norm_eps"))


FAMILIES = {
    "gpt2": (gpt2, GPT2_DEFAULTS),
    "llama": (llama, LLAMA_DEFAULTS),
    "mistral": (mistral, MISTRAL_DEFAULTS),
    "qwen2": (qwen2, QWEN2_DEFAULTS),
    "qwen3": (qwen3, QWEN3_DEFAULTS),
}
CLASSIFIERS: dict[str, tuple[Callable[[Config, int], Classifier], Keys]] = {
    "bert": (encoders.bert, encoders.BERT_DEFAULTS),
    "distilbert": (encoders.distilbert, encoders.DISTILBERT_DEFAULTS),
    "roberta": (encoders.roberta, encoders.ROBERTA_DEFAULTS),
    "vit": (encoders.vit, encoders.VIT_DEFAULTS),
    "resnet": (resnet, RESNET_DEFAULTS),
}


def family_of(config: Config, classes: int | None = None) -> Family:
    """Every key of `config` is used, is known to be harmless, or is refused by name. A classifier
    has as many `classes` as its own head, unless they are given."""
    if (kind := str(config.get("model_type"))) not in (known := [*FAMILIES, *CLASSIFIERS]):
        raise config.refuse("model_type", f"Ganglion imports only {', '.join(known)}")
    if config.get("auto_map"):
        raise config.refuse(
            "auto_map",
            "Ganglion cannot follow a model's own code; to take the model as transformers does "
            "without trust_remote_code, delete the key in a copy of the folder",
        )
    config.require(is_causal=kind in FAMILIES, is_encoder_decoder=False, add_cross_attention=False)
    config.require(quantization_config=None, pruned_heads={}, per_layer_config={})
    if kind in CLASSIFIERS:
        classify, config.defaults = CLASSIFIERS[kind]
        classifier = classify(config, classes or len(labels_in(config)))
        config.refuse_unknown(HARMLESS_KEYS | CLASSIFIER_KEYS)
        return classifier
    describe, config.defaults = FAMILIES[kind]
    family = describe(config)
    config.refuse_unknown(HARMLESS_KEYS)
    return family
