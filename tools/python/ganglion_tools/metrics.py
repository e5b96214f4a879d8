"""Reads a run's metrics.csv, and thins its curves for drawing."""

from pathlib import Path

import numpy as np

from .digests import Array
from .errors import GanglionError

HEADER_START = b"step,epoch,loss,lr,"
CHUNK_BYTES = 2**20


def numbers_of(lines: list[bytes], columns: int) -> Array:
    """[columns, lines], with NaN for an empty cell. Raises ValueError for a bad line."""
    text = b"".join(lines).decode("utf-8").replace("\r\n", "\n")
    filled = text.replace(",,", ",nan,").replace(",,", ",nan,").replace(",\n", ",nan\n")
    rows = [row for row in filled.split("\n") if row]
    if any(row.count(",") != columns - 1 for row in rows):
        raise ValueError(f"it does not have {columns} cells")
    if not rows:
        return np.empty((columns, 0))
    return np.loadtxt(rows, delimiter=",", comments=None, ndmin=2).T


def read_chunk(path: Path, lines: list[bytes], first_line: int, columns: int) -> Array:
    try:
        return numbers_of(lines, columns)
    except ValueError:
        for number, line in enumerate(lines, first_line):
            try:
                numbers_of([line], columns)
            except ValueError as error:
                raise GanglionError(
                    f"line {number} of {path} is not {columns} numbers in UTF-8; "
                    "`ganglion train --resume` writes the file anew"
                ) from error
        raise


def read_metrics(path: Path) -> dict[str, Array]:
    with path.open("rb") as file:
        header = file.readline()
        if not (header.startswith(HEADER_START) and header.endswith(b"\n") and header.isascii()):
            raise GanglionError(f"{path} was not written by Ganglion")
        names = header.decode("utf-8").strip().split(",")
        pieces: dict[str, list[Array]] = {name: [np.empty(0)] for name in names}
        first_line, is_at_end = 2, False
        while not is_at_end and (lines := file.readlines(CHUNK_BYTES)):
            # A live run may be in the middle of its last line.
            if is_at_end := not lines[-1].endswith(b"\n"):
                lines.pop()
            chunk = read_chunk(path, lines, first_line, len(names))
            for name, values in zip(names, chunk, strict=True):
                pieces[name].append(values.copy())
            first_line += len(lines)
    return {name: np.concatenate(pieces.pop(name)) for name in list(pieces)}


def rows_to_draw(values: Array, most: int) -> Array:
    """The rows that have a value. If they are over `most`, it keeps the first, the last, and the
    lowest and the highest of each stretch, so that no spike is lost."""
    known = np.flatnonzero(~np.isnan(values))
    if len(known) <= most:
        return known
    kept = [known[0], known[-1]]
    for rows in np.array_split(known, most // 2 - 1):
        kept += [rows[values[rows].argmin()], rows[values[rows].argmax()]]
    return np.unique(kept)
