"""Builds the PyTorch module that computes what a checkpoint's model does."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from ..errors import GanglionError
from ..files import PathLike, StoredFile, open_checkpoint
from ..layers import Keys, Layer
from . import modules as own
from .scaling import input_shapes_of, scaling_after, scaling_before

Shape = Sequence[int]


class Call(nn.Module):  # type: ignore[misc]
    """A function with no parameters, for which torch.nn has no module."""

    def __init__(self, function: Callable[..., torch.Tensor], **settings: Any) -> None:
        super().__init__()
        self.function, self.settings = function, settings

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.function(*inputs, **self.settings)

    def extra_repr(self) -> str:
        return ", ".join([self.function.__name__, *(f"{k}={v}" for k, v in self.settings.items())])


def add(*inputs: torch.Tensor) -> torch.Tensor:
    return functools.reduce(operator.add, inputs)


def multiply(*inputs: torch.Tensor) -> torch.Tensor:
    return functools.reduce(operator.mul, inputs)


def concat(*inputs: torch.Tensor, axis: int, groups: int) -> torch.Tensor:
    parts = [each.chunk(groups, axis) for each in inputs]
    return torch.cat([each[group] for group in range(groups) for each in parts], axis)


def scale(x: torch.Tensor, factor: float, offset: float) -> torch.Tensor:
    return x * factor + offset


def reshape(x: torch.Tensor, shape: Shape) -> torch.Tensor:
    return x.reshape(x.shape[0], *shape)


class RmsNorm(nn.Module):  # type: ignore[misc]
    """torch.nn.RMSNorm, for a PyTorch before 2.4."""

    def __init__(self, shape: Shape, eps: float, affine: bool) -> None:
        super().__init__()
        self.eps, self.axes = eps, tuple(range(-len(shape), 0))
        self.weight = nn.Parameter(torch.ones(shape)) if affine else None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x * torch.rsqrt((x * x).mean(self.axes, keepdim=True) + self.eps)
        return x if self.weight is None else x * self.weight


class StoredBatchNorm(nn.modules.batchnorm._BatchNorm):  # type: ignore[misc]
    """A batch norm with `statistics = "stored"`, which stays in evaluation mode."""

    def train(self, mode: bool = True) -> Self:
        super().train(False)
        return self

    def _check_input_dim(self, input: torch.Tensor) -> None:
        """It takes any number of axes."""


class Graph(nn.Module):  # type: ignore[misc]
    """A model that is not a chain. `graph["NAME"]` is the list of modules that make up a layer.
    Named inputs are keyword arguments, and named outputs come as a dict."""

    def __init__(self) -> None:
        super().__init__()
        self.scaling: nn.Module = nn.Identity()
        self.layers = nn.ModuleList()
        self.units: nn.Module = nn.Identity()
        self.inputs: dict[str, list[str]] = {}
        self.outputs: dict[str, str] = {}

    def __getitem__(self, name: str) -> nn.ModuleList:
        return self.layers[list(self.inputs).index(name)]

    def forward(self, x: torch.Tensor | None = None, /, **named: torch.Tensor) -> Any:
        outputs = named if x is None else {"input": self.scaling(x)}
        first = next(iter(outputs.values()))  # which tells a `learned` layer the batch's size
        for (name, inputs), modules in zip(self.inputs.items(), self.layers, strict=True):
            outputs[name] = x = run(modules, [outputs[each] for each in inputs] or [first])
        return {name: outputs[layer] for name, layer in self.outputs.items()} or self.units(x)


def run(modules: Sequence[nn.Module], inputs: list[torch.Tensor]) -> torch.Tensor:
    for module in modules:
        inputs = [module(*inputs)]
    return inputs[0]


def for_axes(name: str, shape: Shape) -> Any:
    """A class such as nn.Conv2d, for inputs of this shape."""
    return getattr(nn, f"{name}{max(len(shape) - 1, 1)}d")


def chosen(keys: Keys, *names: str) -> Keys:
    present = {name: keys[name] for name in names if name in keys}
    return {name: tuple(v) if isinstance(v, list) else v for name, v in present.items()}


def convolution(name: str, keys: Keys, shape: Shape) -> nn.Module:
    window = ("stride", "padding", "output_padding", "dilation", "groups", "padding_mode")
    kernel = chosen(keys, "kernel")["kernel"]
    return for_axes(name, shape)(shape[0], keys["filters"], kernel, **chosen(keys, *window))


def upsample(keys: Keys, shape: Shape) -> nn.Module:
    factors = chosen(keys, "scale")["scale"]
    if keys["mode"] == "nearest":
        return nn.Upsample(scale_factor=factors)
    mode = ("linear", "bilinear", "trilinear")[len(shape) - 2]
    return nn.Upsample(scale_factor=factors, mode=mode, align_corners=keys["align_corners"])


def affine(keys: Keys) -> bool:
    return bool(keys.get("affine", True))


def pool(name: str, keys: Keys, shape: Shape) -> nn.Module:
    return for_axes(name, shape)(*chosen(keys, "kernel", "stride", "padding").values())


def dropout(keys: Keys, _: Shape) -> nn.Module:
    is_plain = keys.get("unit", "value") == "value"
    return nn.Dropout(keys["rate"]) if is_plain else own.UnitDropout(keys["rate"], keys["unit"])


def batch_norm(keys: Keys, shape: Shape) -> nn.Module:
    is_stored = keys.get("statistics", "stored" if keys.get("frozen") else "batch") == "stored"
    kind = StoredBatchNorm if is_stored else for_axes("BatchNorm", shape)
    return kind(shape[0], keys["eps"], keys["momentum"], affine(keys))


# For each type of layer: its module, from its keys and the shape of its first input, which
# for a sequence is that of one position.
MODULES: dict[str, Callable[[Keys, Shape], nn.Module]] = {
    "dense": lambda keys, shape: nn.Linear(int(np.prod(shape)), keys["size"]),
    "conv": functools.partial(convolution, "Conv"),
    "conv_transpose": functools.partial(convolution, "ConvTranspose"),
    "max_pool": functools.partial(pool, "MaxPool"),
    "avg_pool": functools.partial(pool, "AvgPool"),
    "global_avg_pool": lambda _, shape: Call(torch.mean, dim=tuple(range(2, len(shape) + 1))),
    "upsample": upsample,
    "dropout": dropout,
    "batch_norm": batch_norm,
    "group_norm": lambda keys, shape: nn.GroupNorm(
        keys["groups"], shape[0], keys["eps"], affine(keys)
    ),
    "layer_norm": lambda keys, shape: nn.LayerNorm(tuple(shape), keys["eps"], affine(keys)),
    "rms_norm": lambda keys, shape: getattr(nn, "RMSNorm", RmsNorm)(
        tuple(shape), keys["eps"], affine(keys)
    ),
    "add": lambda *_: Call(add),
    "multiply": lambda *_: Call(multiply),
    "concat": lambda keys, shape: Call(concat, axis=-len(shape), groups=keys.get("groups", 1)),
    "activation": lambda *_: nn.Identity(),
    "scale": lambda keys, _: Call(scale, factor=keys["factor"], offset=keys["offset"]),
    "reshape": lambda keys, _: Call(reshape, shape=keys["shape"]),
    "rearrange": lambda keys, _: own.Rearrange(keys),
    "patches": lambda keys, _: Call(own.patches, size=keys["size"]),
    "pad": lambda keys, _: Call(own.pad, **chosen(keys, "before", "after", "mode")),
    "learned": lambda keys, _: own.Learned(keys["shape"]),
    "embedding": lambda keys, _: own.Embedding(keys["vocabulary"], keys["size"]),
    "position_embedding": lambda keys, _: own.PositionEmbedding(keys),
    "sequence_pool": lambda keys, _: Call(own.sequence_pool, mode=keys["mode"]),
    "attention": lambda keys, _: own.Attention(keys),
    "lstm": lambda keys, _: own.Recurrent(keys),
    "gru": lambda keys, _: own.Recurrent(keys),
}
ACTIVATIONS: dict[str, Callable[[Keys], nn.Module]] = {
    "relu": lambda _: nn.ReLU(),
    "leaky_relu": lambda keys: nn.LeakyReLU(keys.get("slope", 0.01)),
    "sigmoid": lambda _: nn.Sigmoid(),
    "tanh": lambda _: nn.Tanh(),
    "gelu_tanh": lambda _: nn.GELU(approximate="tanh"),
    "gelu": lambda _: nn.GELU(),
    "silu": lambda _: nn.SiLU(),
    "elu": lambda _: nn.ELU(),
    "softplus": lambda _: nn.Softplus(),
    "relu6": lambda _: nn.ReLU6(),
    "hard_sigmoid": lambda _: nn.Hardsigmoid(),
    "hard_swish": lambda _: nn.Hardswish(),
    "sin": lambda _: Call(torch.sin),
}


def gives_sequence(layer: Layer, reads_sequence: bool) -> bool:
    if layer.type in ("rearrange", "sequence_pool"):
        return bool(layer.keys.get("sequence"))
    return reads_sequence or layer.type in ("embedding", "position_embedding", "patches")


def modules_of(layer: Layer, shape: Shape, reads_sequence: bool) -> list[nn.Module]:
    if layer.type not in MODULES:
        raise GanglionError(
            f"layer {layer.name} has the type {layer.type}, which has no PyTorch module"
        )
    if reads_sequence and layer.type in ("batch_norm", "group_norm", "reshape"):
        raise GanglionError(f"layer {layer.name} is a {layer.type} of a sequence; PyTorch has none")
    module = MODULES[layer.type](layer.keys, shape)
    if isinstance(module, own.UnitDropout) and reads_sequence:
        module.channels = 2
    if not layer.keys.get("bias", True):
        module.bias = None
    for name in ("weight", "bias", "running_mean", "running_var"):
        if (target := getattr(module, name, None)) is not None:
            target.data = torch.tensor(layer.matrix() if name == "weight" else layer[name][()])
    module.requires_grad_(not layer.keys.get("frozen", False))
    modules = [nn.Flatten(), module] if layer.type == "dense" and len(shape) > 1 else [module]
    if layer.keys["activation"] != "identity":
        modules.append(ACTIVATIONS[layer.keys["activation"]](layer.keys))
    return [each.eval() for each in modules]


def to_torch(checkpoint: StoredFile | PathLike, scaling: bool = True) -> nn.Module:
    """Returns the model in evaluation mode: a Sequential for a chain, and otherwise a Graph. With
    `scaling` it fills and scales its inputs, and gives its outputs in the targets' units, as
    `predict` does. A ghost layer becomes a Linear with zeros outside the windows; training would
    change those zeros. A run folder gives its best checkpoint, or else its newest."""
    with open_checkpoint(checkpoint) as file:
        return module_of(file, scaling)


def module_of(checkpoint: StoredFile, scaling: bool) -> nn.Module:
    graph = Graph()
    first = scaling_before(checkpoint) if scaling else []
    shapes = {name or "input": shape for name, shape in input_shapes_of(checkpoint).items()}
    zeros = {name: torch.zeros(1, *shape, dtype=torch.float32) for name, shape in shapes.items()}
    sequences, axes = set(), 0
    for layer in checkpoint.layers.values():
        inputs = graph.inputs[layer.name] = [] if layer.type == "learned" else layer.inputs
        x = [zeros[each] for each in inputs] or [torch.zeros(1)]
        reads_sequence = bool(inputs) and inputs[0] in sequences
        modules = modules_of(layer, x[0].shape[1 + reads_sequence :], reads_sequence)
        if tied := layer.keys.get("tied"):
            modules[0].weight = graph[tied][0].weight
        with torch.no_grad():
            zeros[layer.name] = run(modules, x)
        if gives_sequence(layer, reads_sequence):
            sequences.add(layer.name)
        axes = zeros[layer.name].dim() - 1 - (layer.name in sequences)
        graph.layers.append(nn.ModuleList(modules))
    last = scaling_after(checkpoint, axes) if scaling else []
    for name, keys in checkpoint.job["model"].get("outputs", {}).items():
        graph.outputs[name] = keys.get("layer") or name
    is_chain = list(graph.inputs.values()) == [[name] for name in ["input", *graph.inputs][:-1]]
    if is_chain and not (graph.outputs or checkpoint.job["model"].get("inputs")):
        return nn.Sequential(
            *first, *(each for layer in graph.layers for each in layer), *last
        ).eval()
    graph.scaling = first[0] if first else graph.scaling
    graph.units = last[0] if last else graph.units
    return graph.eval()
