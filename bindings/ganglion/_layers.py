"""Views of a network's layers and neurons."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from . import _core
from ._data import Array, array_of, samples_of
from ._ranks import Ranks, library_call


class Layer:
    """One layer of a Network. A call that returns an array is collective, and gives every rank the
    whole of it in PyTorch's layout."""

    def __init__(self, session: _core.Session, ranks: Ranks, name: str) -> None:
        self._session, self._ranks = session, ranks
        self.name = name
        self.type: str = self._layer.type()
        self.shape: tuple[int, ...] = tuple(self._layer.shape())
        """The shape of one sample's output."""
        self.size: int = self._layer.size()
        """The number of neurons. In a layer of images, a neuron is a channel."""
        self.parameter_names: list[str] = self._layer.parameter_names()

    def __repr__(self) -> str:
        return f"<Layer {self.name}: {self.type} {list(self.shape)}>"

    @property
    def _layer(self) -> _core.Layer:
        return self._session.layer(self.name)

    @contextmanager
    def _reading(self, what: str) -> Iterator[_core.Layer]:
        with library_call():
            self._ranks.meet(f"reading {what} of layer {self.name}")
            yield self._layer

    @property
    def local_neurons(self) -> range:
        """The neurons that this rank owns."""
        return range(*self._layer.local_neurons())

    def neuron(self, index: int) -> "Neuron":
        """The neuron with this global index."""
        return Neuron(self, index)

    def parameter(self, name: str) -> Array:
        """The values of one of `parameter_names`."""
        with self._reading(f"the {name}") as layer:
            return array_of(layer.parameter(name))

    def weights(self) -> Array:
        """The weights. A ghost layer has only those in its windows."""
        return self.parameter(
            "window_weight" if "window_weight" in self.parameter_names else "weight"
        )

    def bias(self) -> Array:
        """The bias of each neuron."""
        return self.parameter("bias")

    def gradient(self, name: str = "weight") -> Array:
        """A parameter's gradient in the latest step of a fit with `keep_gradients=True`."""
        with self._reading(f"the {name}'s gradient") as layer:
            return array_of(layer.gradient(name))

    def activations(self, x: Any = None) -> Array:
        """The layer's outputs for `x`, or else for the data of the latest prediction or step."""
        with self._reading("the activations"):
            with self._ranks.agreed("the latest" if x is None else "new data"):
                samples = None if x is None else samples_of(x)
            if samples is None:
                return array_of(self._session.activations(self.name))
            return array_of(self._session.predict(samples, self.name, False)[0])

    def activation_gradients(self) -> Array:
        """The loss's gradient for the layer's outputs, under the same condition as `gradient`."""
        with self._reading("the activations' gradients") as layer:
            return array_of(layer.activation_gradients())


class Neuron:
    """One neuron of a Layer. `weights`, `bias` and `activations` are collective."""

    def __init__(self, layer: Layer, index: int) -> None:
        self.layer, self.index = layer, index
        neuron = layer._layer.neuron(index)
        self.owner: int = neuron.owner()
        """The rank that owns it in this rank's replica."""
        self.is_local: bool = neuron.is_local()

    def __repr__(self) -> str:
        return f"<Neuron {self.layer.name}:{self.index}>"

    def inputs(self) -> Array:
        """The global indices of its inputs, in the order of its weights."""
        return np.array(self.layer._layer.neuron(self.index).inputs())

    def weights(self) -> Array:
        """Its weights, as one row."""
        with self.layer._reading(f"neuron {self.index}") as layer:
            return np.array(layer.neuron(self.index).fetch_weights(), "f4")

    def bias(self) -> float:
        """Its bias."""
        return float(self.layer.bias().ravel()[self.index])

    def activations(self, x: Any = None) -> Array:
        """Its part of Layer.activations."""
        values = self.layer.activations(x)
        return values[..., self.index] if len(self.layer.shape) == 1 else values[:, self.index]
