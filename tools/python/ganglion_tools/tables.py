"""Turns a table's columns into a model's inputs, as the program does when it reads a file."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .digests import Array
from .errors import GanglionError

MISSING = {
    "",
    "?",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "NaN",
    "nan",
    "NAN",
    "-nan",
    "NULL",
    "null",
    "\\N",
}
TRUTHS = {"true": "1", "false": "0"}


def value_of(cell: object) -> float | str:
    """A number, NaN for a gap, or else the cell's word."""
    text = str(cell).strip()
    if cell is None or text in MISSING:
        return math.nan
    try:
        return float(TRUTHS.get(text.lower(), text))
    except ValueError:
        return text


def is_gap(value: float | str) -> bool:
    return isinstance(value, float) and math.isnan(value)


def inputs_of_column(name: str, cells: Sequence[object], categories: list[str] | None) -> Array:
    """One input for a column of numbers, or one for each category."""
    places = {value_of(each): place for place, each in enumerate(categories or [])}
    inputs = np.zeros((len(cells), len(categories or [name])))
    for row, value in enumerate(map(value_of, cells)):
        if is_gap(value) or (categories is None and isinstance(value, float)):
            inputs[row] = value
        elif value in places:
            inputs[row, places[value]] = 1
        else:
            known = f"one of {', '.join(categories)}" if categories else "a number"
            raise GanglionError(f"row {row} of column {name} has {value!r}, which is not {known}")
    return inputs


def spread(table: Any, names: list[str], categories: Mapping[int, list[str]]) -> Array:
    """`table` maps names to columns, or is a list of rows whose columns are in order."""
    if not hasattr(table, "keys"):
        columns = list(np.asarray(table, dtype=object).T)
    elif not names:
        columns = [table[key] for key in table.keys()]  # noqa: SIM118
    else:
        given = {str(key).lower(): key for key in table.keys()}  # noqa: SIM118
        if absent := [name for name in names if name.lower() not in given]:
            raise GanglionError(f"the table lacks the columns {', '.join(absent)}")
        columns = [table[given[name.lower()]] for name in names]
    if names and len(columns) != len(names):
        raise GanglionError(f"the rows have {len(columns)} columns, but the model has {len(names)}")
    titles = names or [str(number + 1) for number in range(len(columns))]
    return np.hstack(
        [
            inputs_of_column(titles[i], list(cells), categories.get(i))
            for i, cells in enumerate(columns)
        ]
    )
