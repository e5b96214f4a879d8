"""Hands arrays, DataFrames and files to the readers that the program uses."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from ganglion_tools.digests import Array

from . import _core
from ._results import InputError

Samples: TypeAlias = tuple[_core.Source, _core.Source | None]
# A name, a number for each row, any words that those are positions in, and whether they are whole.
Column: TypeAlias = tuple[bytes, Array, list[bytes], bool]


def is_frame(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def is_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def utf8(value: object) -> bytes:
    return str(value).encode(errors="replace")


def word_column(name: object, cells: Iterable[object], gaps: Iterable[bool]) -> Column:
    """Lists each different cell's text once, and gives each row its position in that list."""
    words: dict[str, int] = {}
    positions = [
        np.nan if is_gap else words.setdefault(str(cell), len(words))
        for cell, is_gap in zip(cells, gaps, strict=True)
    ]
    return utf8(name), np.array(positions, "f8"), list(map(utf8, words)), False


def frame_column(name: object, series: Any) -> Column:
    if series.dtype.kind in "iuf":
        numbers = np.ascontiguousarray(series.to_numpy("f8", na_value=np.nan))
        is_whole = series.dtype.kind != "f"
        # An integer that float64 would round may be a code, and so is passed as a word.
        if not (is_whole and (np.abs(numbers) >= 2**53).any()):
            return utf8(name), numbers, [], is_whole
    return word_column(name, series.astype(str), series.isna())


def with_gaps(value: Any) -> Array:
    """The array that `value` stands for, with a gap for each cell that is masked."""
    if isinstance(value, list | tuple) and any(map(np.ma.isMaskedArray, value)):
        value = np.ma.stack(value)
    array = np.asanyarray(value.detach().cpu() if hasattr(value, "detach") else value)
    if not np.ma.is_masked(array):
        return np.asarray(array)
    gap = None if array.dtype.kind in "OU" else np.float32("nan")
    return np.where(np.ma.getmaskarray(array), np.full(array.shape, gap), np.ma.getdata(array))


def source_of(name: str, value: Any) -> _core.Source:
    if is_file(value):
        return _core.Source(Path(value))
    if is_frame(value):
        return _core.Source(name, [frame_column(*each) for each in value.items()])
    if isinstance(value, Mapping):
        return _core.Source.named(name, [source_of(f"{name}/{key}", value[key]) for key in value])
    array = with_gaps(value)
    if array.dtype.kind in "OU" and array.ndim == 1:  # the names of classes
        gaps = value.isna() if hasattr(value, "isna") else [each is None for each in array]
        return _core.Source(name, [word_column(getattr(value, "name", None) or name, array, gaps)])
    flat = np.ascontiguousarray(array).reshape(-1)
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} holds {array.dtype}, and not real numbers; for words, pass a DataFrame"
        )
    return _core.Source(name, flat.view("u1"), array.dtype.str, list(array.shape))


def labels_in(x: Any, y: Any) -> list[str] | None:
    """The columns of the DataFrame `x` that `y` names, if it does."""
    names = [y] if isinstance(y, str) else y
    if (
        not is_frame(x)
        or not isinstance(names, list)
        or not all(isinstance(each, str) for each in names)
    ):
        return None
    return names if isinstance(y, str) or set(names) <= set(x.columns) else None


def samples_of(x: Any, y: Any = None, role: str = "") -> Samples:
    if labels_in(x, y):
        y = None
    if y is not None and is_file(x) != is_file(y):
        raise InputError(f"{role}x and {role}y must both be files, or neither")
    return source_of(f"{role}x", x), None if y is None else source_of(f"{role}y", y)


def training_data(x: Any, y: Any, validation: Any, test: Any) -> dict[str, Samples]:
    """Held-out data is a pair (x, y), or a DataFrame or a file that has both."""
    if x is None and y is not None:
        raise InputError("y needs its x")
    data = {} if x is None else {"train": samples_of(x, y)}
    for key, part in (("validation", validation), ("test", test)):
        if part is not None:
            inputs, targets = part if isinstance(part, tuple) else (part, None)
            data[key] = samples_of(inputs, targets, f"{key} ")
    return data


def implied_settings(x: Any, y: Any, data_keys: dict[str, Any]) -> dict[str, Any]:
    """The keys of [data] that a DataFrame stands for: its label, and its categorical columns."""
    if not is_frame(x):
        return {}
    labels = labels_in(x, y)
    settings: dict[str, Any] = {"label": labels} if labels else {}
    if labels is None and y is None:
        labels = data_keys.get("label") or [x.columns[-1]]
    others = {*(labels or []), *data_keys.get("ignore", []), data_keys.get("id")}
    listed = data_keys.get("categorical", [])
    if marked := [
        str(key)
        for key, kind in x.dtypes.items()
        if kind.name == "category" and key not in {*others, *listed}
    ]:
        settings["categorical"] = [*listed, *marked]
    return settings


def array_of(values: _core.Values) -> Array:
    return np.asarray(values).reshape(values.shape)
