"""Layers and neurons, both of a network in memory and of a checkpoint or a trace."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .digests import Array

Keys = dict[str, Any]


class LayerSource(Protocol):
    """Where one layer's values lie. It refuses a tensor or a neuron that it does not have."""

    def tensor_names(self) -> list[str]: ...
    def tensor(self, name: str) -> Any: ...
    def activations(self, x: Any) -> Array: ...
    def shape(self) -> list[int]: ...
    def size(self) -> int: ...
    def local_neurons(self) -> range: ...
    def owner_of(self, neuron: int) -> int: ...
    def inputs_of(self, neuron: int) -> Array: ...
    def weights_of(self, neuron: int) -> Array: ...


class Layer:
    """One layer of a Network, or of an open file. Arrays are whole, and have PyTorch's layout.

    `layer["bias"]` is a tensor by its name in a file, and iterating gives those names. In a file it
    is an h5py dataset, which is read when indexed. In a Network, reading values is collective.
    """

    def __init__(self, keys: Keys, before: str, source: LayerSource) -> None:
        self.keys = dict(keys)
        """The layer's table in the job, with the defaults written out."""
        self.name: str = keys["name"]
        self.type: str = keys["type"]
        self.inputs: list[str] = keys.get("inputs", [before])
        """The names of the layers that it reads; "input" is the model's."""
        self.is_ghost: bool = keys.get("connectivity") == "ghost"
        self._source = source
        self._weight_name = "window_weight" if self.is_ghost else "weight"

    def __repr__(self) -> str:
        return f"<Layer {self.name}: {self.type}>"

    def __iter__(self) -> Iterator[str]:
        return iter(self._source.tensor_names())

    def __getitem__(self, tensor: str) -> Any:
        return self._source.tensor(tensor)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the output for one sample, or one position. A checkpoint lacks it."""
        return tuple(self._source.shape())

    @property
    def size(self) -> int:
        """The number of neurons. In a layer of images, a neuron is a channel."""
        return self._source.size()

    @property
    def local_neurons(self) -> range:
        """The neurons that this rank owns. The reader of a file has them all."""
        return self._source.local_neurons()

    def neuron(self, index: int) -> "Neuron":
        """The neuron with this global index."""
        return Neuron(self, index, self._source.owner_of(index))

    @property
    def weight(self) -> Any:
        """The tensor of weights, which in a file is not read until it is indexed. A ghost layer has
        only those in its windows, and a tied layer has its embedding's."""
        return self[self._weight_name]

    def weights(self) -> Array:
        """The values of `weight`."""
        return np.asarray(self.weight)

    def matrix(self) -> Array:
        """All of the weights. A ghost layer's are spread into a full matrix, among zeros."""
        weights = self.weights()
        if not self.is_ghost:
            return weights
        windows = [self._source.inputs_of(neuron) for neuron in range(len(weights))]
        full = np.zeros((len(weights), max(map(np.max, windows)) + 1), "f4")
        for row, window, values in zip(full, windows, weights, strict=True):
            row[window] = values[: len(window)]
        return full

    def bias(self) -> Array:
        """The bias of each neuron."""
        return np.asarray(self["bias"])

    def gradient(self, name: str = "weight") -> Array:
        """A parameter's gradient in a trace, or in the latest step of a fit that has
        `keep_gradients=True`."""
        return np.asarray(self[f"{self._weight_name if name == 'weight' else name}_grad"])

    def activations(self, x: Any = None) -> Array:
        """A Network's outputs at this layer for `x`. Without `x`, they are those of the latest
        prediction or step, or of a trace."""
        return self._source.activations(x)

    def activation_gradients(self) -> Array:
        """The loss's gradient for the layer's outputs, under the same condition as `gradient`."""
        return self.gradient("activation")


@dataclass(frozen=True)
class Neuron:
    """One neuron of a Layer, or one filter of a convolution."""

    layer: Layer
    index: int
    owner: int
    """The rank that owns it in this rank's replica, or that owned it when the file was written."""

    @property
    def is_local(self) -> bool:
        """Whether it is among the layer's `local_neurons`."""
        return self.index in self.layer.local_neurons

    def inputs(self) -> Array:
        """The global indices of its inputs, or of a filter's channels, in its weights' order."""
        return self.layer._source.inputs_of(self.index)

    def weights(self) -> Array:
        """Its weights, as one row."""
        return self.layer._source.weights_of(self.index)

    def bias(self) -> float:
        """Its bias, or 0 if the layer has none."""
        return float(self.layer.bias().ravel()[self.index]) if "bias" in self.layer else 0.0

    def activations(self, x: Any = None) -> Array:
        """Its part of Layer.activations."""
        values = self.layer.activations(x)
        return values[..., self.index] if len(self.layer.shape) == 1 else values[:, self.index]


def layers_in(job: Keys, source_of: Callable[[Keys], LayerSource]) -> dict[str, Layer]:
    """The layers of a job whose defaults are written out, by their names and in order."""
    tables = job["layer"]
    before = [min(job["model"].get("inputs", ["input"])), *(keys["name"] for keys in tables)]
    return {keys["name"]: Layer(keys, before[i], source_of(keys)) for i, keys in enumerate(tables)}
