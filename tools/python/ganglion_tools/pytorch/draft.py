"""The layers of a job, as they are collected from a running PyTorch module."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import torch

from ..digests import Array
from ..errors import GanglionError
from .values import DraftLayer, Origin, Shape, Source, Value, counting, is_in_order, rearranging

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
    "summed": 0,
    "sequence": False,
    "reverse": False,
    "dropout": 0,
}


def refuse_batch() -> NoReturn:
    raise GanglionError(
        "it mixes the samples, or does not have the batch as the first axis; "
        "a module of sequences may need batch_first=True"
    )


class Draft:
    def __init__(self, origin: Origin, training: bool, batch: int) -> None:
        self.layers: list[DraftLayer] = []
        self.training, self.batch = training, batch
        self.names: dict[int, str] = {}
        """The names of the module's parameters and buffers, by their ids."""
        self.origin = origin
        self.call = 0
        """The number of the operation in hand."""
        self.result: Shape = ()
        """The shape that PyTorch gave its result, without the first axis."""
        self.tokens: set[DraftLayer] = set()
        """The model's inputs that hold tokens."""
        self._learned: dict[int, Value] = {}
        self._rearranged: dict[tuple[DraftLayer, str], DraftLayer] = {}

    # Adding layers

    def add(self, kind: str, inputs: list[DraftLayer], output: Shape, /, **keys: Any) -> DraftLayer:
        """Adds a layer, which is a sequence if its first input is one."""
        if not 1 <= len(output) <= 4:
            raise GanglionError(f"a sample has 1 to 4 axes in Ganglion, not {list(output)}")
        plain = {key: np.asarray(value).tolist() for key, value in keys.items()}
        given = {
            key: value
            for key, value in plain.items()
            if key not in DEFAULTS or np.any(np.asarray(value, object) != DEFAULTS[key])
        }
        is_sequence = bool(inputs) and inputs[0].is_sequence and kind != "sequence_pool"
        is_sequence = plain.get("sequence", is_sequence or kind == "embedding")
        layer = DraftLayer({"type": kind, **given}, inputs, output, self.origin, is_sequence)
        self.layers.append(layer)
        return layer

    def apply(self, kind: str, x: Value, /, **keys: Any) -> DraftLayer:
        """Adds a layer that reads `x` in PyTorch's shape, and gives the result in hand."""
        return self.add(kind, [self.shaped(x)], self.result, **keys)

    def apply_to_each(self, kind: str, x: Value, /, **keys: Any) -> Value:
        """Adds a layer that acts on each value alone, so that the shape does not matter."""
        x = self.whole(x)
        return x.after(self.add(kind, [x.layer], x.layer.shape, **keys))

    def output_of(self, layer: DraftLayer) -> Value:
        return Value(layer, counting(self.batch, *layer.shape))

    def value_of(self, tensor: Any) -> Value:
        """Makes a `learned` layer of a parameter, and a frozen one of a constant tensor."""
        if isinstance(tensor, Value):
            return tensor
        if id(tensor) in self._learned:
            return self._learned[id(tensor)]
        is_parameter = isinstance(tensor, torch.nn.Parameter) and id(tensor) in self.names
        if not is_parameter and (not torch.is_tensor(tensor) or tensor.requires_grad):
            raise GanglionError(
                "it takes a tensor that is computed from a parameter, by a function that Ganglion "
                "lacks; make that tensor a parameter itself"
            )
        values = tensor.detach().float().numpy()
        for axis in range(0 if is_parameter else values.ndim):
            if (values == values.take([0], axis)).all():
                values = values.take([0], axis)
        first = next((axis for axis, size in enumerate(values.shape) if size > 1), values.ndim)
        shape = values.shape[first:] if 1 <= values.ndim - first <= 4 else (values.size,)
        layer = self.add("learned", [], shape, shape=shape)
        value = Value(layer, np.broadcast_to(counting(*values.shape), tensor.shape), True)
        if is_parameter:
            layer.tensors["", "weight"] = Source((self.names[id(tensor)],), shape, call=self.call)
            self._learned[id(tensor)] = value
        else:
            layer.constant = values.reshape(shape).copy()
        return value

    # Bringing values into the order that a layer needs

    def samples_in(self, x: Value) -> int:
        return 1 if x.is_shared else self.batch

    def batch_axis(self, x: Value) -> int | None:
        """The axis that counts the samples, if one does nothing else."""
        for axis in range(0 if x.is_shared else x.index.ndim):
            line = np.moveaxis(x.index, axis, -1)[(0,) * (x.index.ndim - 1)]
            if np.array_equal(line // x.layer.size, range(self.batch)):
                return axis
        return None

    def of_one_sample(self, x: Value) -> Array:
        """The index without its first axis, along which all samples must be arranged alike."""
        if x.index.ndim == 0 or len(x.index) not in (self.batch, self.samples_in(x)):
            refuse_batch()
        step = 0 if x.is_shared else x.layer.size
        are_alike = all((each == x.index[0] + i * step).all() for i, each in enumerate(x.index))
        if not are_alike or x.index[0].max() >= x.layer.size:
            refuse_batch()
        return np.atleast_1d(x.index[0])

    def shaped(self, x: Value, sequence: bool = False) -> DraftLayer:
        """A layer whose output is `x` as PyTorch sees it, with the batch as the first axis."""
        index, layer = self.of_one_sample(x), x.layer
        is_same = index.size == layer.size and is_in_order(index)
        if is_same and (layer.shape, layer.is_sequence) == (index.shape, sequence):
            return layer
        if not (sequence or layer.is_sequence):
            if is_same:
                return self.add("reshape", [layer], index.shape, shape=index.shape)
            if (repeated := self._repeated(x, index)) is not None:
                return repeated
        if layer.is_sequence and not sequence and index.size == layer.shape[1]:
            for mode, first in (("first", 0), ("last", layer.size - index.size)):
                if is_in_order(index - first):
                    pooled = self.add("sequence_pool", [layer], (index.size,), mode=mode)
                    return self.shaped(Value(pooled, counting(self.batch, *index.shape)))
        return self.rearranged(layer, index, sequence)

    def _repeated(self, x: Value, index: Array) -> DraftLayer | None:
        """Handles an image that only repeats a layer's values, so that it can keep its split."""
        once = index
        for axis in range(index.ndim):
            if (once == once.take([0], axis)).all():
                once = once.take([0], axis)
        scale = np.floor_divide(index.shape, once.shape)
        if once.size != x.layer.size or not is_in_order(once) or scale.max() > 4096:
            return None
        layer = self.shaped(Value(x.layer, counting(self.batch, *once.shape)))
        if once.shape[1:] != index.shape[1:]:
            layer = self.add("upsample", [layer], (len(once), *index.shape[1:]), scale=scale[1:])
        return layer if scale[0] == 1 else self.add("concat", [layer] * scale[0], index.shape)

    def rearranged(
        self, layer: DraftLayer, index: Array, sequence: bool, is_summed: bool = False
    ) -> DraftLayer:
        shape = index.shape[:-1] if is_summed else index.shape
        keys = rearranging(index, len(index) if sequence else 1, is_summed)
        keys |= {"shape": shape, "sequence": sequence}
        if not keys["offset"]:
            del keys["offset"]
        if (layer, str(keys)) not in self._rearranged:
            self._rearranged[layer, str(keys)] = self.add("rearrange", [layer], shape, **keys)
        return self._rearranged[layer, str(keys)]

    def is_whole(self, x: Value) -> bool:
        """Whether it has each of its layer's outputs just once."""
        count = self.samples_in(x) * x.layer.size
        return x.index.size == count and bool(np.bincount(x.index.ravel(), minlength=count).all())

    def whole(self, x: Value) -> Value:
        """The same tensor, from a layer that has no more and no fewer values."""
        return x if self.is_whole(x) else self.own(x)

    def own(self, x: Value) -> Value:
        """The same tensor, from a layer that has its shape as nearly as the batch allows."""
        axis = self.batch_axis(x)
        if axis is None or x.index.ndim > 5:
            order = np.argsort(x.index.ravel() // x.layer.size, kind="stable")
            if order.size % self.samples_in(x):
                refuse_batch()
            layer = self.shaped(x.at(x.index.ravel()[order].reshape(self.samples_in(x), -1)))
            return Value(layer, np.argsort(order).reshape(x.index.shape), x.is_shared)
        x = x.at(np.moveaxis(x.index, axis, 0))
        layer = self.shaped(x, x.layer.is_sequence and len(x.shape) == 2)
        return Value(layer, np.moveaxis(counting(*x.index.shape), 0, axis))

    def like(self, x: Value, frame: Value) -> DraftLayer:
        """A layer that holds each entry of `x` where the whole `frame` holds its own."""
        index = np.empty(frame.index.size, int)
        index[frame.index] = x.index
        return self.shaped(x.at(index.reshape(-1, *frame.layer.shape)), frame.layer.is_sequence)

    def by_rows(self, x: Value, axes: int, make: Callable[[Value], Value]) -> Value:
        """For work on the last `axes` axes, wherever the batch lies among the others. `make` maps
        [batch, rows, values] to [batch, rows, outputs], and those take the place of the axes."""
        outer = x.index.shape[: x.index.ndim - axes]
        rows = x.index.reshape(int(np.prod(outer)), -1)
        if x.is_shared or len(rows) % self.batch:
            refuse_batch()
        for key in (rows[:, 0], rows[:, 0] // x.layer.size):
            order = np.argsort(key, kind="stable")
            if len(np.unique(key)) == len(key):  # rows that repeat stay in PyTorch's order
                break
        made = make(x.at(rows[order].reshape(self.batch, -1, rows.shape[1])))
        return made.at(made.index.reshape(len(rows), -1)[np.argsort(order)].reshape(*outer, -1))
