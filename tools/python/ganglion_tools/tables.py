"""Turns a table's columns into a model's inputs, as the program does when it reads a file."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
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
# A number under `data.decimal = ","`, in which points part the thousands.
WITH_COMMA = re.compile(r"[-+]?(\d{1,3}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?")


def spelling_of(cell: object) -> str:
    """Two spellings of an accent are one text."""
    return unicodedata.normalize("NFC", str(cell).strip())


def is_gap(cell: object) -> bool:
    return cell is None or str(cell).strip() in MISSING


def number_of(cell: object, decimal: str = ".") -> Decimal | None:
    """With all of its digits, so that long codes stay apart. None for a word."""
    text = str(cell).strip()
    if decimal == "," and isinstance(cell, str) and WITH_COMMA.fullmatch(text):
        text = text.replace(".", "").replace(",", ".")
    try:
        number = Decimal(TRUTHS.get(text.lower(), text))
    except ArithmeticError:
        return None
    return None if number.is_nan() else number


class Categories:
    def __init__(self, names: list[str], decimal: str) -> None:
        self.names, self.decimal = names, decimal
        self.exactly = {name: place for place, name in enumerate(names)}
        self.by_spelling = {spelling_of(name): place for place, name in enumerate(names)}
        self.by_number = defaultdict(list)
        for place, name in enumerate(names):
            if (number := number_of(name)) is not None:
                self.by_number[number].append(place)

    def places_of(self, cell: object) -> list[int]:
        """The categories that the cell may stand for. The number 1 may be either 01 or 1."""
        if isinstance(cell, str) and cell in self.exactly:
            return [self.exactly[cell]]
        number = number_of(cell, self.decimal)
        if (isinstance(cell, str) or number is None) and spelling_of(cell) in self.by_spelling:
            return [self.by_spelling[spelling_of(cell)]]
        return [] if number is None else self.by_number.get(number, [])


def spread_column(name: str, cells: Sequence[object], categories: Categories) -> Array:
    inputs = np.zeros((len(cells), len(categories.names)))
    for row, cell in enumerate(cells):
        if is_gap(cell):
            inputs[row] = math.nan
        elif len(places := categories.places_of(cell)) == 1:
            inputs[row, places[0]] = 1
        else:
            equal = " or ".join(categories.names[place] for place in places)
            cause = (
                f"may be {equal}; give the column as text, spelt as it was in training"
                if places
                else f"is not one of {', '.join(categories.names)}"
            )
            raise GanglionError(f"row {row} of column {name} has {str(cell)!r}, which {cause}")
    return inputs


def numeric_column(name: str, cells: Sequence[object], decimal: str) -> Array:
    inputs = np.zeros((len(cells), 1))
    for row, cell in enumerate(cells):
        number = math.nan if is_gap(cell) else number_of(cell, decimal)
        if number is None:
            raise GanglionError(f"row {row} of column {name} has {cell!r}, which is not a number")
        inputs[row] = float(number)
    return inputs


def columns_named(table: Any, names: list[str]) -> list[Any]:
    """A name matches whatever its case, unless the table has it exactly."""
    given = {spelling_of(key).lower(): key for key in table.keys()}  # noqa: SIM118
    exact = {spelling_of(key): key for key in table.keys()}  # noqa: SIM118
    if absent := [name for name in names if spelling_of(name).lower() not in given]:
        raise GanglionError(f"the table lacks the columns {', '.join(absent)}")
    return [table[exact.get(name, given[name.lower()])] for name in map(spelling_of, names)]


def spread(
    table: Any, names: list[str], categories: Mapping[int, list[str]], decimal: str = "."
) -> Array:
    """`table` maps names to columns, or is a list of rows whose columns are in order."""
    if not hasattr(table, "keys"):
        columns = list(np.asarray(table, dtype=object).T)
    elif not names:
        columns = [table[key] for key in table.keys()]  # noqa: SIM118
    else:
        columns = columns_named(table, names)
    if names and len(columns) != len(names):
        raise GanglionError(f"the rows have {len(columns)} columns, but the model has {len(names)}")
    titles = names or [str(number + 1) for number in range(len(columns))]
    return np.hstack(
        [
            spread_column(titles[i], list(cells), Categories(categories[i], decimal))
            if i in categories
            else numeric_column(titles[i], list(cells), decimal)
            for i, cells in enumerate(columns)
        ]
    )
