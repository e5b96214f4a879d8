"""Statistics of large tensors for a report, computed a few MiB at a time."""

from dataclasses import dataclass

import h5py
import numpy as np

from .digests import Array, pieces
from .files import StoredFile


def thinned(weight: h5py.Dataset, most: int = 256) -> Array:
    """A sample of evenly spaced rows and columns. The axes after the first are flattened."""
    rows = np.unique(np.linspace(0, len(weight) - 1, most).astype(int))
    step = -(-(weight.size // len(weight)) // most)
    return np.array([np.ravel(weight[row])[::step] for row in rows])


def dead_in_trace(activation: h5py.Dataset, axis: int) -> Array:
    """The neurons or channels, which lie along `axis`, that are 0 for every sample of the batch."""
    alive = np.zeros(activation.shape[axis], dtype=bool)
    for _, part in pieces(activation):
        alive |= (np.moveaxis(part, axis, 0) != 0).reshape(len(alive), -1).any(axis=1)
    return np.flatnonzero(~alive)


def dead_neurons(
    checkpoint: StoredFile, trace: StoredFile | None, name: str
) -> tuple[Array, str] | None:
    """A layer's dead neurons and the evidence, from a trace or else from the optimiser's state."""
    if trace is not None and "activation" in trace.layers[name]:
        activation = trace.layers[name]["activation"]
        dead = dead_in_trace(activation, 2 if trace.is_sequence(name) else 1)
        return dead, f"0 for all {len(activation)} samples of step {trace.step}"
    for state in ("mean", "momentum"):
        if (stored := checkpoint.hdf5.get(f"optimizer/{name}/bias/{state}")) is not None:
            sizes = np.abs(stored[()]).reshape(len(stored), -1).max(axis=1)
            # The state is a decaying mean of the gradient.
            return np.flatnonzero(sizes <= 1e-12 * sizes.max()), "no gradient for a long time"
    return None


@dataclass(frozen=True)
class Differences:
    count: int
    largest: float
    shares: Array
    """The fraction of elements that differ in each patch of a grid of up to 128 by 128."""


def differences(a: h5py.Dataset, b: h5py.Dataset) -> Differences:
    """Compares two tensors of the same shape and type, bit for bit."""
    rows = a.shape[0] if a.ndim else 1
    width = max(1, a.size // max(rows, 1))
    edges = np.unique(np.linspace(0, width, 129).astype(int))
    counts = np.zeros((max(1, min(rows, 128)), len(edges) - 1))
    heights = np.zeros(len(counts))
    largest = 0.0
    for (first, left), (_, right) in zip(pieces(a), pieces(b), strict=True):
        bits = f"u{left.itemsize}"
        unequal = (left.view(bits) != right.view(bits)) & ~(np.isnan(left) & np.isnan(right))
        gaps = np.abs(left[unequal].astype("f8") - right[unequal])
        largest = float(np.max(gaps, initial=largest))
        patches = (first + np.arange(len(left))) * len(counts) // rows
        sums = np.add.reduceat(unequal.reshape(len(left), -1), edges[:-1], axis=1, dtype="i8")
        np.add.at(counts, patches, sums)
        np.add.at(heights, patches, 1)
    areas = np.outer(np.maximum(heights, 1), np.diff(edges))
    return Differences(int(counts.sum()), largest, counts / areas)
