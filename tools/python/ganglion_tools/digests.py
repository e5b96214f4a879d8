"""The digest that every stored tensor carries."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import h5py
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def digest(values: Array, first: int = 0) -> int:
    """The digest of consecutive elements that start at the flat index `first`. A tensor's digest
    is the sum of its parts' digests, modulo 2**64."""
    flat = values.astype(values.dtype.newbyteorder("=")).ravel()
    if flat.dtype.kind == "f":
        flat[np.isnan(flat)] = np.nan
    mixed = np.arange(first + 1, first + flat.size + 1, dtype="u8") * np.uint64(0x9E3779B97F4A7C15)
    mixed += flat.view(f"u{flat.itemsize}")
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)]:
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return int(mixed.sum(dtype="u8"))


def pieces(dataset: h5py.Dataset) -> Iterator[tuple[int, Array]]:
    """A few MiB of rows at a time, each with the number of its first row."""
    if dataset.ndim == 0:
        yield 0, np.atleast_1d(dataset[()])
    elif dataset.size > 0:
        step = max(1, 2**20 * len(dataset) // dataset.size)
        for row in range(0, len(dataset), step):
            yield row, dataset[row : row + step]


def is_whole(dataset: h5py.Dataset) -> bool:
    if dataset.dtype.kind in "SO":
        total = digest(np.frombuffer(bytes(dataset[()]), dtype="u1"))
    else:
        total = sum(digest(part, row * part[0].size) for row, part in pieces(dataset))
    return "digest" in dataset.attrs and total % 2**64 == int(dataset.attrs["digest"])
