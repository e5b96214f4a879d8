"""Describes transformers' ResNet, with the head that classifies an image."""

from dataclasses import dataclass

from .classifier import OUTPUT, Classifier
from .config import MOST_BLOCKS, Config
from .family import Link

RESNET_DEFAULTS = {
    "num_channels": 3,
    "embedding_size": 64,
    "hidden_sizes": [256, 512, 1024, 2048],
    "depths": [3, 4, 6, 3],
    "layer_type": "bottleneck",
    "hidden_act": "relu",
}
USUAL_SIDE = 224
REDUCTION = 4


@dataclass(frozen=True)
class Convolution:
    """A convolution with its batch norm."""

    channels: int
    filters: int
    kernel: int
    stride: int = 1
    activation: str = "identity"

    def add_to(self, model: Classifier, name: str, module: str, source: str) -> str:
        """Returns the name of its last layer."""
        norm = f"{name}_norm"
        window = {"kernel": self.kernel, "stride": self.stride, "padding": self.kernel // 2}
        conv = {"name": name, "type": "conv", "filters": self.filters, **window, "bias": False}
        follows = not model.first or model.first[-1]["name"] == source
        model.first += [
            conv if follows else conv | {"inputs": [source]},
            {"name": norm, "type": "batch_norm", "eps": 1e-5, "activation": self.activation},
        ]
        shape = (self.filters, self.channels, self.kernel, self.kernel)
        model.link(name, {f"{module}.convolution": shape})
        model.links += [
            Link(f"layers/{norm}/{each}", {f"{module}.normalization.{each}": (self.filters,)})
            for each in ("weight", "bias", "running_mean", "running_var")
        ]
        model.counters.add(f"{module}.normalization.num_batches_tracked")
        return norm


def branch_of(config: Config, channels: int, filters: int, stride: int) -> list[Convolution]:
    """Inside a branch, transformers uses ReLU whatever `hidden_act` is."""
    is_early = config.flag("downsample_in_bottleneck")
    if config.get("layer_type") == "basic":
        return [Convolution(channels, filters, 3, stride, "relu"), Convolution(filters, filters, 3)]
    if config.get("layer_type") != "bottleneck":
        raise config.refuse("layer_type", "Ganglion has only basic and bottleneck")
    narrow = filters // REDUCTION
    return [
        Convolution(channels, narrow, 1, stride if is_early else 1, "relu"),
        Convolution(narrow, narrow, 3, 1 if is_early else stride, "relu"),
        Convolution(narrow, filters, 1),
    ]


def add_block(
    model: Classifier, config: Config, place: tuple[int, int], filters: int, stride: int
) -> None:
    """`place` is the number of the stage, and of the block in it."""
    name = f"stage{place[0] + 1}_block{place[1] + 1}"
    module = f"encoder.stages.{place[0]}.layers.{place[1]}"
    shortcut = branch = model.first[-1]["name"]
    for number, each in enumerate(branch_of(config, model.width, filters, stride)):
        branch = each.add_to(model, f"{name}_conv{number + 1}", f"{module}.layer.{number}", branch)
    if model.width != filters or stride != 1:
        projection = Convolution(model.width, filters, 1, stride)
        shortcut = projection.add_to(model, f"{name}_shortcut", f"{module}.shortcut", shortcut)
    keys = {"inputs": [branch, shortcut], "activation": config.activation("hidden_act")}
    model.first.append({"name": f"{name}_sum", "type": "add", **keys})
    model.width = filters


def resnet(config: Config, classes: int) -> Classifier:
    sizes, depths = config.counts("hidden_sizes"), config.counts("depths", MOST_BLOCKS)
    if len(sizes) != len(depths):
        raise config.refuse("depths", "it must have a number for each of hidden_sizes")
    channels, width = config.count("num_channels"), config.count("embedding_size")
    model = Classifier("resnet.", width, blocks=0, kv_heads=0, positions=0)
    model.architecture = "ResNetForImageClassification"
    model.image = [channels, USUAL_SIDE, USUAL_SIDE]
    stem = Convolution(channels, width, 7, 2, config.activation("hidden_act"))
    stem.add_to(model, "stem", "embedder.embedder", "input")
    model.first.append(
        {"name": "stem_pool", "type": "max_pool", "kernel": 3, "stride": 2, "padding": 1}
    )
    first_stride = 2 if config.flag("downsample_in_first_stage") else 1
    for stage, (filters, depth) in enumerate(zip(sizes, depths, strict=True)):
        for block in range(depth):
            stride = 1 if block else 2 if stage else first_stride
            add_block(model, config, (stage, block), filters, stride)
    model.last = [{"name": "pool", "type": "global_avg_pool"}]
    model.add_head_layer(OUTPUT, "classifier.1", classes)
    return model
