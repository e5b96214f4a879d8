"""The record of an imported model, which its weights and every later checkpoint carry.

It is JSON, with the model's `name`, its `files` but for the weights, and the `first_values` of each
tensor. So a run needs nothing else to tokenize, to generate or to be exported.
"""

import json
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import h5py

from ..errors import GanglionError
from ..files import PathLike, open_checkpoint, text_of
from ..folders import FIRST_WEIGHTS, matching
from .hub import CONFIG, DESCRIPTION, folder_of

PATH = "run/pretrained"
FIRST_VALUES = 16


@dataclass
class Pretrained:
    name: str
    files: dict[str, str]
    first_values: dict[str, list[float]] = field(default_factory=dict)

    @classmethod
    def of_model(cls, model: PathLike) -> Self:
        """A checkpoint may be shared, so of a folder it keeps only the last name."""
        folder = folder_of(model, DESCRIPTION)
        files = {
            name.as_posix(): (folder / name).read_bytes().decode(errors="surrogateescape")
            for name in matching(folder, DESCRIPTION)
            if (folder / name).is_file()
        }
        return cls(Path(model).resolve().name if Path(model).is_dir() else str(model), files)

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            return cls(**json.loads(text))
        except (ValueError, TypeError) as error:
            raise GanglionError(
                f"the record of the pretrained model is damaged: {error}"
            ) from error

    @classmethod
    def stored_in(cls, file: h5py.File) -> Self | None:
        return cls.parse(text_of(file[PATH][()])) if PATH in file else None

    def text(self) -> str:
        return json.dumps(asdict(self))

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """A temporary folder with the model's files."""
        with tempfile.TemporaryDirectory(prefix="ganglion-model-") as temporary:
            for name, content in self.files.items():
                if Path(name).is_absolute() or ".." in Path(name).parts:
                    raise GanglionError(f"the record of the pretrained model has the file {name}")
                path = Path(temporary, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode(errors="surrogateescape"))
            yield Path(temporary)


def is_import(model: PathLike) -> bool:
    return Path(model, "job.toml").is_file() and Path(model, FIRST_WEIGHTS).is_file()


def is_ours(model: PathLike) -> bool:
    """Whether it is an imported folder, a run folder or a checkpoint."""
    if Path(model, CONFIG).exists():
        return False
    return is_import(model) or Path(model).is_file() or any(Path(model).glob("checkpoint-*.h5"))


def record_of(model: PathLike) -> tuple[Pretrained, int]:
    """For a model that `is_ours`: its record, and the `model.input` of its job."""
    if is_import(model):
        with h5py.File(Path(model, FIRST_WEIGHTS), "r", locking=False) as weights:
            record = Pretrained.stored_in(weights)
        try:
            positions = tomllib.loads(Path(model, "job.toml").read_text("utf-8-sig"))["model"][
                "input"
            ]
        except (ValueError, KeyError) as error:
            raise GanglionError(f"{model}/job.toml has no model.input to read: {error}") from error
    else:
        with open_checkpoint(model) as file:
            record, positions = Pretrained.stored_in(file.hdf5), file.positions
    if record is None:
        raise GanglionError(f"{model} has no record of a pretrained model; name that model itself")
    return record, positions
