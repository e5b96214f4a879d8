"""A layer's values in a network's ranks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from ganglion_tools.digests import Array

from . import _core
from ._data import array_of, samples_of
from ._ranks import Ranks, library_call


class NetworkSource:
    def __init__(self, session: _core.Session, ranks: Ranks, name: str) -> None:
        self.session, self.ranks, self.name = session, ranks, name

    @property
    def layer(self) -> _core.Layer:
        """It is looked up each time, because a first fit may make the network anew."""
        return self.session.layer(self.name)

    @contextmanager
    def reading(self, what: str) -> Iterator[_core.Layer]:
        with library_call():
            self.ranks.meet(f"reading {what} of layer {self.name}")
            yield self.layer

    def tensor_names(self) -> list[str]:
        return self.layer.parameter_names()

    def tensor(self, name: str) -> Array:
        if name == "activation":
            return self.activations(None)
        with self.reading(f"the {name}") as layer:
            if name == "activation_grad":
                return array_of(layer.activation_gradients())
            if name.endswith("_grad"):
                return array_of(layer.gradient(name.removesuffix("_grad")))
            return array_of(layer.parameter(name))

    def activations(self, x: Any) -> Array:
        with self.reading("the activations"):
            with self.ranks.agreed("the latest" if x is None else "new data"):
                samples = None if x is None else samples_of(x)
            if samples is None:
                return array_of(self.session.activations(self.name))
            return array_of(self.session.predict(samples, self.name, "", False)[0])

    def shape(self) -> list[int]:
        return self.layer.shape()

    def size(self) -> int:
        return self.layer.size()

    def local_neurons(self) -> range:
        return range(*self.layer.local_neurons())

    def owner_of(self, neuron: int) -> int:
        return self.layer.owner_of(neuron)

    def inputs_of(self, neuron: int) -> Array:
        return np.array(self.layer.inputs_of(neuron))

    def weights_of(self, neuron: int) -> Array:
        with self.reading(f"neuron {neuron}") as layer:
            return np.array(layer.weights_of(neuron), "f4")
