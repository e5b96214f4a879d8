"""The layers of a job, as they are collected from a running PyTorch module."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import GanglionError

Shape = tuple[int, ...]
# Keys that a job leaves out when they have these values.
DEFAULTS = {
    "dilation": 1,
    "groups": 1,
    "output_padding": 0,
    "padding_mode": "zeros",
    "bias": True,
    "affine": True,
    "slope": 0.01,
    "align_corners": False,
}


@dataclass(frozen=True)
class Origin:
    """The module whose forward method made a layer."""

    path: str
    kind: str
    is_leaf: bool

    def __str__(self) -> str:
        return f"{self.path}, a {self.kind}"


@dataclass(eq=False)
class DraftLayer:
    keys: dict[str, Any]
    inputs: list["DraftLayer"]
    shape: Shape
    origin: Origin
    tensors: dict[str, str] = field(default_factory=dict)
    """For each of the layer's tensors, its name in the module."""
    name: str = "input"


@dataclass(frozen=True)
class Value:
    """A tensor that depends on the model's input. It holds the output of `layer`, but PyTorch may
    see that in another shape. A `reshape` layer is added only where the difference matters."""

    layer: DraftLayer
    shape: Shape

    @property
    def axes(self) -> int:
        """How many axes follow the channels."""
        return len(self.shape) - 1


class Draft:
    def __init__(self, shape: Shape, origin: Origin, training: bool) -> None:
        self.input = DraftLayer({}, [], shape, origin)
        self.layers: list[DraftLayer] = []
        self.training = training
        self.names: dict[int, str] = {}
        """The names of the module's parameters and buffers, by their ids."""
        self.origin = origin
        self.result: Shape = shape
        """The shape that PyTorch gave the result of the operation in hand."""

    def add(self, kind: str, inputs: list[DraftLayer], output: Shape, /, **keys: Any) -> DraftLayer:
        if not 1 <= len(output) <= 4:
            raise GanglionError(f"a sample has 1 to 4 axes in Ganglion, not {list(output)}")
        plain = {key: np.asarray(value).tolist() for key, value in keys.items()}
        given = {
            key: value
            for key, value in plain.items()
            if key not in DEFAULTS or np.any(np.asarray(value, object) != DEFAULTS[key])
        }
        self.layers.append(DraftLayer({"type": kind, **given}, inputs, output, self.origin))
        return self.layers[-1]

    def apply(self, kind: str, x: Value, /, **keys: Any) -> DraftLayer:
        """Adds a layer that reads `x` in PyTorch's shape, and gives the result in hand."""
        return self.add(kind, [self.shaped(x)], self.result, **keys)

    def apply_to_each(self, kind: str, x: Value, /, **keys: Any) -> DraftLayer:
        """Adds a layer that acts on each value alone, so that the shape does not matter."""
        return self.add(kind, [x.layer], x.layer.shape, **keys)

    def shaped(self, x: Value) -> DraftLayer:
        shape = x.shape or (1,)
        return (
            x.layer
            if x.layer.shape == shape
            else self.add("reshape", [x.layer], shape, shape=shape)
        )

    def broadcast(self, x: Value) -> DraftLayer:
        """Repeats `x` along its axes of length 1, up to the shape of the result in hand."""
        if len(x.shape) != len(self.result):
            raise GanglionError("Ganglion cannot broadcast along the batch")
        layer = self.shaped(x)
        if x.shape[1:] != self.result[1:]:
            scale = np.floor_divide(self.result[1:], x.shape[1:])
            layer = self.add("upsample", [layer], (x.shape[0], *self.result[1:]), scale=scale)
        if x.shape[:1] != self.result[:1]:
            layer = self.add("concat", [layer] * self.result[0], self.result)
        return layer

    def finish(self, output: Value, numbered: bool) -> list[DraftLayer]:
        """The layers that the output needs, with their names."""
        needed = {self.shaped(output)}
        for layer in reversed(self.layers):
            if layer in needed:
                needed.update(layer.inputs)
        layers = fold_activations([layer for layer in self.layers if layer in needed])
        for layer in layers:
            if layer.keys["type"] == "pad":
                raise GanglionError(f"{layer.origin}: Ganglion pads only as part of a convolution")
        if not layers:
            raise GanglionError("the model has no layers")
        name_layers(layers, numbered)
        return layers


def fold_activations(layers: list[DraftLayer]) -> list[DraftLayer]:
    """Moves each activation function into the layer before it, if nothing else reads that."""
    readers = Counter(source for layer in layers for source in layer.inputs)
    moved: dict[DraftLayer, DraftLayer] = {}
    for layer in layers:
        source, *_ = layer.inputs = [moved.get(each, each) for each in layer.inputs]
        is_free = source.inputs and readers[source] == 1 and "activation" not in source.keys
        if layer.keys["type"] == "activation" and is_free:
            source.keys |= {key: value for key, value in layer.keys.items() if key != "type"}
            moved[layer] = source
    return [layer for layer in layers if layer not in moved]


def name_layers(layers: list[DraftLayer], numbered: bool) -> None:
    """Names each layer after its module, or else leaves it the name that its position gives."""
    taken, counts = {"input"}, Counter[str]()
    before = "input"
    for position, layer in enumerate(layers, 1):
        words = layer.origin.path.split(".")[1:]
        if not (words and layer.origin.is_leaf) or layer.keys["type"] == "reshape":
            words.append(layer.keys["type"])
        stem = (
            f"layer{position}" if numbered else re.sub(r"[^\w-]", "_", "_".join(words), flags=re.A)
        )
        layer.name = stem
        while layer.name in taken:
            counts[stem] += 1
            layer.name = f"{stem}_{counts[stem] + 1}"
        taken.add(layer.name)
        inputs = [each.name for each in layer.inputs]
        head = {"type": layer.keys["type"]} | ({} if numbered else {"name": layer.name})
        layer.keys = head | ({} if inputs == [before] else {"inputs": inputs}) | layer.keys
        before = layer.name
