"""Copies a checkpoint together with the frozen weights that it links to."""

from pathlib import Path

import h5py

from .errors import GanglionError
from .files import FROZEN_FILE, PathLike, StoredFile, open_checkpoint
from .folders import new_files_in


def write_standalone(checkpoint: PathLike, out: PathLike) -> tuple[Path, int]:
    """Returns the checkpoint that was taken, and its step."""
    name = Path(out).name
    with open_checkpoint(checkpoint) as file, new_files_in(Path(out).parent, [file.path]) as draft:
        with h5py.File(draft / name, "w", libver=("v108", "v108")) as copy:
            copy.attrs.update({k: v for k, v in file.hdf5.attrs.items() if k != FROZEN_FILE})
            for member in file.hdf5:
                file.hdf5.copy(member, copy, expand_external=True)
            # These lead from the checkpoint's own folder to the job's files.
            for key in [key for key in copy["run"].attrs if key.startswith("start_of_")]:
                del copy["run"].attrs[key]
        with StoredFile(draft / name) as written:
            if damaged := written.damaged():
                raise GanglionError(f"{file.path}:{damaged[0]} fails its digest")
        return file.path, file.step
