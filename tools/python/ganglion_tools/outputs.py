"""The guard that every writer passes: no tool replaces one of its inputs, or a file of a run."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from .errors import GanglionError
from .metrics import HEADER_START

RUN_NAMES = re.compile(
    r"(latest|best|checkpoint-\d+|trace-\d+)\.h5|metrics\.csv|\.lock|\.ganglion-files"
)
MOST_LINKS = 40  # that Linux follows in one path


def is_same_file(a: Path, b: Path) -> bool:
    try:
        return a.samefile(b)
    except OSError:
        return os.path.realpath(a) == os.path.realpath(b)


def is_checkpoint_or_trace(path: Path) -> bool:
    """The weights that an importer writes have no `format`, so they are neither."""
    if not path.is_file():
        return False
    try:
        with h5py.File(path, "r", locking=False) as file:
            kind = file.attrs.get("format")
    except OSError:
        return False
    kind = kind.decode(errors="replace") if isinstance(kind, bytes) else str(kind)
    return kind in ("ganglion-checkpoint", "ganglion-trace")


def is_metrics(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(len(HEADER_START)) == HEADER_START


def names_of_run(folder: Path) -> set[str]:
    """The names of a run's files in this folder. Empty if it holds no run."""
    try:
        names = {name for name in os.listdir(folder) if RUN_NAMES.fullmatch(name)}
    except OSError:
        return set()
    if (listing := folder / ".ganglion-files").is_file():
        return names | set(os.fsdecode(listing.read_bytes()).split())
    # The first release kept no list.
    holds_run = is_metrics(folder / "metrics.csv") or any(
        is_checkpoint_or_trace(folder / name) for name in names
    )
    return names if holds_run else set()


def link_chain(path: Path) -> list[Path]:
    """The path, and each one that its symbolic links lead to in turn."""
    chain = [path]
    while chain[-1].is_symlink() and len(chain) <= MOST_LINKS:
        chain.append(chain[-1].parent / chain[-1].readlink())
    return chain


def is_file_of_run(output: Path, inputs: list[Path]) -> bool:
    for path in link_chain(output):
        names = names_of_run(path.parent)
        if path.name in names or (names and RUN_NAMES.fullmatch(path.name)):
            return True
    if not output.is_file() or output.stat().st_nlink == 1:
        return False
    # A hard link does not say where its other names are, so look in the folders at hand.
    folders = {output.parent, *(path if path.is_dir() else path.parent for path in inputs)}
    files = (folder / name for folder in folders for name in names_of_run(folder))
    return is_metrics(output) or any(is_same_file(output, file) for file in files)


def refuse_to_replace(output: Path, inputs: Iterable[Path]) -> None:
    """Raises GanglionError if `output` is, by any path or link, one of the inputs, a checkpoint,
    a trace, or a name that belongs to the run in its folder."""
    output, sources = Path(output), [Path(path) for path in inputs]
    advice = "choose another name for the output"
    if output.is_file() or output.is_dir() or not output.exists():  # a device holds nothing
        for path in sources:
            if is_same_file(output, path):
                raise GanglionError(f"writing {output} would replace the input {path}; {advice}")
    if is_checkpoint_or_trace(output):
        raise GanglionError(f"{output} is a checkpoint or a trace of a run; {advice}")
    if is_file_of_run(output, sources):
        raise GanglionError(f"{output} belongs to a run; {advice}")


@contextmanager
def writing(output: Path, inputs: Iterable[Path]) -> Iterator[Path]:
    """Applies the guard, and gives a path to write to. That file becomes `output` once it is
    whole. It lies in a new folder until then, so it takes the name of no other file."""
    refuse_to_replace(output, inputs)
    if output.is_dir():
        raise GanglionError(f"{output} is a folder; give the name of a file")
    if output.exists() and not output.is_file():  # such as /dev/stdout
        yield output
        return
    target = Path(os.path.realpath(output))
    if not target.parent.is_dir():
        raise GanglionError(f"{output} cannot be written: there is no folder {target.parent}")
    with tempfile.TemporaryDirectory(prefix=".ganglion-", dir=target.parent) as folder:
        draft = Path(folder, target.name)
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
