"""Writes a folder whole, or not at all."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..files import GanglionError, PathLike
from ..outputs import refuse_to_replace


def matching(folder: PathLike, patterns: Sequence[str]) -> list[Path]:
    """What these patterns find in a folder, as paths inside it."""
    found = {path for pattern in patterns for path in Path(folder).glob(pattern)}
    return sorted(path.relative_to(folder) for path in found)


def refuse_present(folder: PathLike, names: list[Path]) -> None:
    for name in names:
        if os.path.lexists(Path(folder, name)):
            raise GanglionError(f"{folder} already has a {name}; choose another folder")


@contextmanager
def new_files_in(
    folder: PathLike, inputs: Sequence[Path], conflicts: Sequence[str] = ()
) -> Iterator[Path]:
    """Gives an empty folder, whose files then move into `folder`. None moves if one would replace
    anything. `conflicts` are patterns of the files that `folder` must not hold at the start."""
    refuse_present(folder, matching(folder, conflicts))
    Path(folder).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as draft:
        yield Path(draft)
        names = matching(draft, ["*"])
        refuse_present(folder, names)
        for name in matching(draft, ["**/*"]):
            refuse_to_replace(Path(folder, name), inputs)
        for name in names:
            Path(draft, name).rename(Path(folder, name))
