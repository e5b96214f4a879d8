"""A layer's values in a checkpoint or a trace."""

from functools import cached_property
from typing import Any

import h5py
import numpy as np

from .digests import Array
from .errors import GanglionError
from .layers import Keys


def is_sequence(file: h5py.Group, layer: str) -> bool:
    if "run/sequences" in file:
        return layer in file["run/sequences"].asstr()[()].split("\n")
    return bool(file["data"].attrs.get("positions", 0))


class FileSource:
    def __init__(self, file: h5py.File, keys: Keys) -> None:
        self.file, self.keys, self.name = file, keys, keys["name"]

    @cached_property
    def owners(self) -> Array:
        return np.asarray(self.file["run/owners"][self.name])

    @cached_property
    def windows(self) -> tuple[Array, list[Array]]:
        """The first neuron of each of a ghost layer's blocks, and the inputs that each one sees."""
        return self.tensor("block_start")[()], [row[row >= 0] for row in self.tensor("inputs")[()]]

    def tensor_names(self) -> list[str]:
        return list(self.file["layers"].get(self.name, {}))

    def tensor(self, name: str) -> h5py.Dataset:
        layer = self.keys.get("tied", self.name) if name == "weight" else self.name
        if name not in (group := self.file["layers"].get(layer, {})):
            held = ", ".join(group) or "nothing"
            raise GanglionError(
                f"layer {layer} of {self.file.filename} has no {name}; it has {held}"
            )
        return group[name]

    def activations(self, x: Any) -> Array:
        if x is not None:
            raise GanglionError("a file computes no activations; ganglion.load gives its network")
        return np.asarray(self.tensor("activation"))

    def shape(self) -> list[int]:
        return list(
            self.tensor("activation").shape[2 if is_sequence(self.file, self.name) else 1 :]
        )

    def size(self) -> int:
        return int(self.owners[-1])

    def local_neurons(self) -> range:
        return range(self.size())

    def owner_of(self, neuron: int) -> int:
        if not 0 <= neuron < self.size():
            raise GanglionError(f"layer {self.name} has neurons 0 to {self.size() - 1}")
        return int(np.searchsorted(self.owners, neuron, "right")) - 1

    def inputs_of(self, neuron: int) -> Array:
        if (kind := self.keys["type"]) not in ("dense", "conv", "conv_transpose"):
            raise GanglionError(f"layer {self.name} is a {kind}, whose neurons have no own inputs")
        if self.keys.get("connectivity") == "ghost":
            starts, windows = self.windows
            return windows[int(np.searchsorted(starts, neuron, "right")) - 1].copy()
        shape, groups = self.tensor("weight").shape, self.keys.get("groups", 1)
        count = shape[0] // groups if kind == "conv_transpose" else shape[1]
        return np.arange(count) + neuron // (self.size() // groups) * int(count)

    def weights_of(self, neuron: int) -> Array:
        inputs = self.inputs_of(neuron)
        if self.keys.get("connectivity") == "ghost":
            return np.ravel(self.tensor("window_weight")[neuron, : len(inputs)])
        weight = self.tensor("weight")
        if self.keys["type"] == "conv_transpose":
            return np.ravel(weight[inputs[0] : inputs[-1] + 1, neuron % weight.shape[1]])
        return np.ravel(weight[neuron])
