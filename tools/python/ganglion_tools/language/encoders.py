"""Describes BERT, DistilBERT, RoBERTa and ViT, each with the head that classifies its input."""

from dataclasses import dataclass

from ..layers import Keys
from .classifier import OUTPUT, Classifier
from .config import MOST_BLOCKS, Config
from .family import Link

# What transformers takes for a key that config.json leaves out.
BASE_SIZE = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-12,
}
BERT_DEFAULTS = BASE_SIZE | {
    "vocab_size": 30522,
    "max_position_embeddings": 512,
    "type_vocab_size": 2,
}
ROBERTA_DEFAULTS = BERT_DEFAULTS | {"vocab_size": 50265, "pad_token_id": 1}
DISTILBERT_DEFAULTS = {
    "vocab_size": 30522,
    "max_position_embeddings": 512,
    "dim": 768,
    "hidden_dim": 3072,
    "n_layers": 6,
    "n_heads": 12,
    "activation": "gelu",
}
VIT_DEFAULTS = BASE_SIZE | {
    "image_size": 224,
    "patch_size": 16,
    "num_channels": 3,
    "qkv_bias": True,
}


@dataclass(frozen=True)
class BlockNames:
    """The modules of a block in a model's files, after `block`."""

    block: str
    qkv: tuple[str, ...]
    attention: str
    norm1: str
    up: str
    down: str
    norm2: str


BERT_BLOCK = BlockNames(
    "encoder.layer.#.",
    tuple(f"attention.self.{kind}" for kind in ("query", "key", "value")),
    attention="attention.output.dense",
    norm1="attention.output.LayerNorm",
    up="intermediate.dense",
    down="output.dense",
    norm2="output.LayerNorm",
)
DISTILBERT_BLOCK = BlockNames(
    "transformer.layer.#.",
    tuple(f"attention.{kind}_lin" for kind in "qkv"),
    attention="attention.out_lin",
    norm1="sa_layer_norm",
    up="ffn.lin1",
    down="ffn.lin2",
    norm2="output_layer_norm",
)
VIT_BLOCK = BlockNames(
    "encoder.layer.#.",
    tuple(f"attention.attention.{kind}" for kind in ("query", "key", "value")),
    attention="attention.output.dense",
    norm1="layernorm_before",
    up="intermediate.dense",
    down="output.dense",
    norm2="layernorm_after",
)
SIZE_KEYS = ("hidden_size", "num_hidden_layers", "num_attention_heads")
POOL = {"name": "pool", "type": "sequence_pool", "mode": "first"}


def encoder(config: Config, prefix: str, size_keys: tuple[str, ...] = SIZE_KEYS) -> Classifier:
    config.require(is_decoder=False, position_embedding_type="absolute")
    width_key, blocks_key, heads_key = size_keys
    width, heads = config.count(width_key), config.count(heads_key)
    if width % heads:
        raise config.refuse(heads_key, f"it must divide the width, {width}")
    model = Classifier(prefix, width, config.count(blocks_key, most=MOST_BLOCKS), heads, 0)
    model.buffers = {"embeddings.position_ids", "embeddings.token_type_ids"}
    return model


def block_layers(
    model: Classifier, names: BlockNames, eps: float, hidden: int, activation: str, bias: bool
) -> dict[str, Keys]:
    """Links a block's tensors, and returns the layers that have them. `bias` is that of the
    queries, the keys and the values."""
    width, heads = model.width, model.kv_heads
    qkv: dict[str, tuple[int, ...]] = {names.block + each: (width, width) for each in names.qkv}
    model.link("block#_attention_qkv", qkv, bias, groups=(heads, 1, width // heads))
    biases = {} if bias else {"bias": False, "output_bias": True}
    norm = {"type": "layer_norm", "eps": eps}
    layers: dict[str, tuple[Keys, tuple[int, ...]]] = {
        "attention": (model.attention(type="attention", heads=heads, **biases), (width, width)),
        "norm1": (norm, (width,)),
        "up": (model.dense(hidden, activation=activation), (hidden, width)),
        "down": (model.dense(width), (width, hidden)),
        "norm2": (norm, (width,)),
    }
    for name, (_, shape) in layers.items():
        model.link(f"block#_{name}", {names.block + getattr(names, name): shape}, bias=True)
    return {name: {"name": name, **keys} for name, (keys, _) in layers.items()}


def add_text_blocks(
    model: Classifier, names: BlockNames, eps: float, hidden: int, activation: str
) -> None:
    """These have their norms after their sums."""
    model.first.append({"name": "norm", "type": "layer_norm", "eps": eps})
    model.link("norm", {"embeddings.LayerNorm": (model.width,)}, bias=True)
    layers = block_layers(model, names, eps, hidden, activation, bias=True)
    model.block = [
        layers["attention"],
        {"name": "middle", "type": "add", "inputs": ["input", "attention"]},
        *(layers[name] for name in ("norm1", "up", "down")),
        {"name": "sum", "type": "add", "inputs": ["norm1", "down"]},
        layers["norm2"],
    ]
    model.last = [POOL]


def add_embeddings(model: Classifier, config: Config, first_position: int = 0) -> None:
    model.vocabulary, rows = config.count("vocab_size"), config.count("max_position_embeddings")
    model.positions = rows - first_position
    if model.positions < 1:
        raise config.refuse("max_position_embeddings", f"it must be above {first_position}")
    first = {"first": first_position} if first_position else {}
    tokens = {"vocabulary": model.vocabulary, "size": model.width}
    model.first = [
        {"name": "tokens", "type": "embedding", **tokens},
        {"name": "positions", "type": "position_embedding", "vocabulary": rows, **first},
    ]
    model.link("tokens", {"embeddings.word_embeddings": (model.vocabulary, model.width)})
    model.link("positions", {"embeddings.position_embeddings": (rows, model.width)})


def bert_body(config: Config, prefix: str, first_position: int = 0) -> Classifier:
    """Every token is of type 0, as those of a single text are."""
    model = encoder(config, prefix)
    add_embeddings(model, config, first_position)
    types = config.count("type_vocab_size")
    model.first.append(
        {"name": "token_type", "type": "position_embedding", "vocabulary": types, "constant": True}
    )
    model.link("token_type", {"embeddings.token_type_embeddings": (types, model.width)})
    eps, hidden = config.number("layer_norm_eps"), config.count("intermediate_size")
    add_text_blocks(model, BERT_BLOCK, eps, hidden, config.activation("hidden_act"))
    return model


def bert(config: Config, classes: int) -> Classifier:
    model = bert_body(config, "bert.")
    model.architecture = "BertForSequenceClassification"
    model.add_head_layer("pooler", "pooler.dense", model.width, activation="tanh")
    model.add_head_layer(OUTPUT, "classifier", classes)
    return model


def roberta(config: Config, classes: int) -> Classifier:
    """Its positions are counted from just after the number of its padding token."""
    if type(padding := config.get("pad_token_id")) is not int or padding < 0:
        raise config.refuse("pad_token_id", "it must be a whole number")
    model = bert_body(config, "roberta.", padding + 1)
    model.architecture = "RobertaForSequenceClassification"
    model.add_head_layer("pooler", "classifier.dense", model.width, activation="tanh")
    model.add_head_layer(OUTPUT, "classifier.out_proj", classes)
    return model


def distilbert(config: Config, classes: int) -> Classifier:
    config.require(sinusoidal_pos_embds=False)
    size_keys = tuple(map(config.prefer, SIZE_KEYS, ("dim", "n_layers", "n_heads")))
    model = encoder(config, "distilbert.", size_keys)
    model.architecture = "DistilBertForSequenceClassification"
    add_embeddings(model, config)
    hidden, activation = config.count("hidden_dim"), config.activation("activation")
    add_text_blocks(model, DISTILBERT_BLOCK, 1e-12, hidden, activation)
    model.add_head_layer("pooler", "pre_classifier", model.width, activation="relu")
    model.add_head_layer(OUTPUT, "classifier", classes)
    return model


def add_patches(model: Classifier, config: Config) -> None:
    """The patches become one long vector, so that `concat` can put the class token before them."""
    side, patch, channels = map(config.count, ("image_size", "patch_size", "num_channels"))
    if side % patch:
        raise config.refuse("patch_size", f"it must divide image_size, {side}")
    width, count = model.width, (side // patch) ** 2
    model.image = [channels, side, side]
    sequence = {"sizes": [count + 1, width], "strides": [width, 1], "shape": [count + 1, width]}
    vector = {"sizes": [count * width], "strides": [1], "shape": [count * width]}
    model.first = [
        {"name": "patches", "type": "patches", "size": patch},
        {"name": "projection", **model.dense(width)},
        {"name": "flat", "type": "rearrange", **vector},
        {"name": "class_token", "type": "learned", "shape": [width]},
        {"name": "joined", "type": "concat", "inputs": ["class_token", "flat"]},
        {"name": "tokens", "type": "rearrange", **sequence, "sequence": True},
        {"name": "positions", "type": "position_embedding", "vocabulary": count + 1},
    ]
    projection = "patch_embeddings.projection"
    filters = (width, channels, patch, patch)
    for path, name, ours, theirs in (
        ("projection/weight", f"{projection}.weight", (width, channels * patch**2), filters),
        ("projection/bias", f"{projection}.bias", (width,), None),
        ("class_token/weight", "cls_token", (width,), (1, 1, width)),
        ("positions/weight", "position_embeddings", (count + 1, width), (1, count + 1, width)),
    ):
        model.links.append(Link(f"layers/{path}", {f"embeddings.{name}": ours}, stored=theirs))


def vit(config: Config, classes: int) -> Classifier:
    model = encoder(config, "vit.")
    model.architecture = "ViTForImageClassification"
    add_patches(model, config)
    eps, hidden = config.number("layer_norm_eps"), config.count("intermediate_size")
    activation, bias = config.activation("hidden_act"), config.flag("qkv_bias")
    layers = block_layers(model, VIT_BLOCK, eps, hidden, activation, bias)
    model.block = [
        layers["norm1"],
        layers["attention"],
        {"name": "middle", "type": "add", "inputs": ["input", "attention"]},
        *(layers[name] for name in ("norm2", "up", "down")),
        {"name": "sum", "type": "add", "inputs": ["middle", "down"]},
    ]
    model.last = [POOL, {"name": "norm", "type": "layer_norm", "eps": eps}]
    model.link("norm", {"layernorm": (model.width,)}, bias=True)
    model.add_head_layer(OUTPUT, "classifier", classes)
    return model
