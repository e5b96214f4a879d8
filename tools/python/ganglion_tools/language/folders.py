"""Writes a folder whole, or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..files import GanglionError, PathLike


@contextmanager
def new_files_in(folder: PathLike) -> Iterator[Path]:
    """Gives an empty folder. Its files then move into `folder`, unless one is already there."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as draft:
        yield Path(draft)
        files = sorted(Path(draft).iterdir())
        for file in files:
            if Path(folder, file.name).exists():
                raise GanglionError(f"{folder} already has a {file.name}; choose another folder")
        for file in files:
            file.rename(Path(folder, file.name))
