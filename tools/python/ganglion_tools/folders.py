"""Writes a folder whole, or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py

from .digests import Array
from .errors import GanglionError
from .files import PathLike
from .outputs import refuse_to_replace

FIRST_WEIGHTS = "weights.h5"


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


def write_job(
    folder: PathLike, text: str, weights: Iterable[tuple[str, Array]], inputs: Sequence[Path] = ()
) -> Path:
    """Writes a job, and the tensors that it starts from, one at a time. Returns the job's path."""
    with new_files_in(folder, inputs, ["job.toml", FIRST_WEIGHTS]) as draft:
        (draft / "job.toml").write_text(text, "utf-8")
        with h5py.File(draft / FIRST_WEIGHTS, "w") as file:
            file.update(weights)
    return Path(folder, "job.toml")
