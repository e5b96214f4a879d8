"""Hands arrays, DataFrames and files to the readers that the program uses."""

import csv
import io
import os
import sys
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._results import InputError

Array: TypeAlias = NDArray[Any]
Samples: TypeAlias = tuple[_core.Source, _core.Source | None]


def is_frame(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def is_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def table_source(name: str, text: str, rows: int) -> _core.Source:
    return _core.Source(name, np.frombuffer(text.encode(errors="replace"), "u1"), "table", [rows])


def frame_source(name: str, frame: Any) -> _core.Source:
    # As float64, each number's text gives back exactly its value.
    exact = frame.astype({key: "f8" for key, kind in frame.dtypes.items() if kind.kind == "f"})
    header = [str(key) for key in frame.columns]
    text = exact.to_csv(index=False, header=header, na_rep="NaN", quoting=csv.QUOTE_NONNUMERIC)
    return table_source(name, text, len(frame))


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
        return frame_source(name, value)
    array = with_gaps(value)
    if array.dtype.kind in "OU" and array.ndim == 1:  # the names of classes
        gaps = (
            np.asarray(value.isna()) if hasattr(value, "isna") else [each is None for each in array]
        )
        text = io.StringIO()
        cells = ["NaN" if gap else each for each, gap in zip(array, gaps, strict=True)]
        csv.writer(text, quoting=csv.QUOTE_ALL).writerows(
            [each] for each in [getattr(value, "name", None) or name, *cells]
        )
        return table_source(name, text.getvalue(), len(array))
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
