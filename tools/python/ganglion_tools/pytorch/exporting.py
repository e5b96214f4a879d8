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
from .scaling import scaling_after, scaling_before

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


def concat(*inputs: torch.Tensor) -> torch.Tensor:
    return torch.cat(inputs, 1)


def scale(x: torch.Tensor, factor: float, offset: float) -> torch.Tensor:
    return x * factor + offset


def reshape(x: torch.Tensor, shape: Shape) -> torch.Tensor:
    return x.reshape(x.shape[0], *shape)


class RmsNorm(nn.Module):  # type: ignore[misc]
    """torch.nn.RMSNorm, for a PyTorch before 2.4."""

    def __init__(self, shape: Shape, eps: float, affine: bool) -> None:
        super().__init__()
        self.eps = eps
        self.weight = nn.Parameter(torch.ones(shape)) if affine else None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x * torch.rsqrt((x * x).mean(tuple(range(1, x.dim())), keepdim=True) + self.eps)
        return x if self.weight is None else x * self.weight


class StoredBatchNorm(nn.modules.batchnorm._BatchNorm):  # type: ignore[misc]
    """A batch norm with `statistics = "stored"`, which stays in evaluation mode."""

    def train(self, mode: bool = True) -> Self:
        super().train(False)
        return self

    def _check_input_dim(self, input: torch.Tensor) -> None:
        """It takes any number of axes."""


class Graph(nn.Module):  # type: ignore[misc]
    """A model that is not a chain. `graph["NAME"]` is the list of modules that make up a layer."""

    def __init__(self) -> None:
        super().__init__()
        self.scaling: nn.Module = nn.Identity()
        self.layers = nn.ModuleList()
        self.units: nn.Module = nn.Identity()
        self.inputs: dict[str, list[str]] = {}

    def __getitem__(self, name: str) -> nn.ModuleList:
        return self.layers[list(self.inputs).index(name)]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        outputs = {"input": self.scaling(x)}
        for (name, inputs), modules in zip(self.inputs.items(), self.layers, strict=True):
            outputs[name] = x = run(modules, [outputs[each] for each in inputs])
        return self.units(x)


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


def batch_norm(keys: Keys, shape: Shape) -> nn.Module:
    is_stored = keys.get("statistics", "stored" if keys.get("frozen") else "batch") == "stored"
    kind = StoredBatchNorm if is_stored else for_axes("BatchNorm", shape)
    return kind(shape[0], keys["eps"], keys["momentum"], affine(keys))


# For each type of layer: its module, from its keys and the shape of its first input.
MODULES: dict[str, Callable[[Keys, Shape], nn.Module]] = {
    "dense": lambda keys, shape: nn.Linear(int(np.prod(shape)), keys["size"]),
    "conv": functools.partial(convolution, "Conv"),
    "conv_transpose": functools.partial(convolution, "ConvTranspose"),
    "max_pool": functools.partial(pool, "MaxPool"),
    "avg_pool": functools.partial(pool, "AvgPool"),
    "global_avg_pool": lambda _, shape: Call(torch.mean, dim=tuple(range(2, len(shape) + 1))),
    "upsample": upsample,
    "dropout": lambda keys, _: nn.Dropout(keys["rate"]),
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
    "concat": lambda *_: Call(concat),
    "activation": lambda *_: nn.Identity(),
    "scale": lambda keys, _: Call(scale, factor=keys["factor"], offset=keys["offset"]),
    "reshape": lambda keys, _: Call(reshape, shape=keys["shape"]),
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
    "sin": lambda _: Call(torch.sin),
}


def modules_of(layer: Layer, shape: Shape) -> list[nn.Module]:
    if layer.type not in MODULES:
        raise GanglionError(
            f"layer {layer.name} has the type {layer.type}, which has no PyTorch module"
        )
    module = MODULES[layer.type](layer.keys, shape)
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
    shapes = {"input": checkpoint.input_shape}
    for layer in checkpoint.layers.values():
        modules = modules_of(layer, shapes[layer.inputs[0]])
        with torch.no_grad():
            zeros = [torch.zeros(1, *shapes[each], dtype=torch.float32) for each in layer.inputs]
            shapes[layer.name] = list(run(modules, zeros).shape[1:])
        graph.layers.append(nn.ModuleList(modules))
        graph.inputs[layer.name] = layer.inputs
    axes = len(list(shapes.values())[-1])
    last = scaling_after(checkpoint, axes) if scaling else []
    if list(graph.inputs.values()) == [[name] for name in ["input", *graph.inputs][:-1]]:
        return nn.Sequential(
            *first, *(each for layer in graph.layers for each in layer), *last
        ).eval()
    graph.scaling = first[0] if first else graph.scaling
    graph.units = last[0] if last else graph.units
    return graph.eval()
