"""Run folders, and their checkpoints and traces."""

import os
import tomllib
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from .digests import Array, is_whole
from .errors import GanglionError
from .file_source import FileSource, is_sequence
from .layers import Layer, layers_in
from .metrics import read_metrics
from .tables import spread

PathLike = str | os.PathLike[str]
FORMAT_VERSION = 1
FROZEN_FILE = "frozen_file"


def text_of(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


class StoredFile:
    """A checkpoint or a trace. Close it, or use it in a `with`."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        try:
            # With no lock, so that a run that is going on is never held up.
            self.hdf5 = h5py.File(self.path, "r", locking=False)
        except OSError as error:
            raise GanglionError(f"{path} cannot be read as HDF5: {error}") from error
        attributes = dict(self.hdf5.attrs)
        self.kind = text_of(attributes.get("format", "")).removeprefix("ganglion-")
        """Either "checkpoint" or "trace"."""
        if self.kind not in ("checkpoint", "trace"):
            self.close()
            raise GanglionError(f"{path} is not a Ganglion checkpoint or trace")
        if attributes["format_version"] > FORMAT_VERSION:
            self.close()
            raise GanglionError(f"{path} has a newer format; update ganglion-tools")
        self.step = int(attributes["step"])
        frozen = text_of(attributes.get(FROZEN_FILE, ""))
        if frozen and not (self.path.resolve().parent / frozen).exists():
            self.close()
            raise GanglionError(
                f"{path} needs its run's frozen weights, {frozen}, in the same folder"
            )

    def close(self) -> None:
        self.hdf5.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def job(self) -> dict[str, Any]:
        return tomllib.loads(text_of(self.hdf5["job"][()]))

    @cached_property
    def layers(self) -> dict[str, Layer]:
        return layers_in(self.job, lambda keys: FileSource(self.hdf5, keys))

    def owners(self, layer: str) -> Array:
        """Each rank's first neuron or channel, followed by the number of neurons or channels."""
        return np.asarray(self.hdf5["run/owners"][layer])

    def bands(self, layer: str) -> Array | None:
        """The same for an image's rows, if the layer was split by them."""
        stored = self.hdf5.get(f"run/bands/{layer}")
        return None if stored is None else np.asarray(stored)

    @property
    def input_shapes(self) -> dict[str, list[int]]:
        """By the names that layers read them by. A model's only input is called "input"."""
        shapes = self.job["model"].get("inputs") or {"input": self.job["model"]["input"]}
        return {name: np.atleast_1d(shape).tolist() for name, shape in shapes.items()}

    @property
    def input_shape(self) -> list[int]:
        if "inputs" in self.job["model"]:
            raise GanglionError(f"{self.path} has named inputs; see input_shapes")
        return self.input_shapes["input"]

    @property
    def positions(self) -> int:
        """The length of a sequence model's samples, or 0 for any other model."""
        return int(self.hdf5["data"].attrs.get("positions", 0))

    def is_sequence(self, layer: str) -> bool:
        """Whether a layer has an output at each of several positions."""
        return is_sequence(self.hdf5, layer)

    @property
    def launch(self) -> dict[str, str]:
        """The ranks, threads, back end and so on that wrote it."""
        return {key: text_of(value) for key, value in self.hdf5["run"].attrs.items()}

    def names(self, of: str) -> list[str]:
        """The names of the "columns", "labels" or "classes". Empty if the data had none."""
        return text_of(self.hdf5["data"].attrs.get(of, "")).split("\n")[:-1]

    def scaling(self) -> dict[str, Array] | None:
        """The `scale`, `mean` and `deviation` by which a checkpoint's inputs become
        (x * scale - mean) / deviation; None if they are not scaled. The mean is float64 where
        float32 would blur the inputs, and then x must be float64 too."""
        data = self.hdf5["data"]
        if "mean" not in data and np.asarray(data.get("scale", 1)) == 1:
            return None
        defaults = {"scale": 1, "mean": 0, "deviation": 1}
        return {
            name: np.asarray(data.get(name, np.float32(each))) for name, each in defaults.items()
        }

    def categories(self) -> dict[int, list[str]]:
        """The values of each column that is spread, by its position among the columns of inputs."""
        return {int(each): self.names(f"categories_{each}") for each in self.names("categorical")}

    def fill(self) -> Array | None:
        """What takes the place of each missing input, under `data.missing = "mean"`."""
        return np.asarray(self.hdf5["data/fill"]) if "data/fill" in self.hdf5 else None

    def target_scaling(self) -> dict[str, Array] | None:
        """The `mean` and `deviation` by which output * deviation + mean has the targets' units."""
        if "data/target_mean" not in self.hdf5:
            return None
        return {
            name: np.asarray(self.hdf5[f"data/target_{name}"]) for name in ("mean", "deviation")
        }

    def inputs_of(self, table: Any) -> Array:
        """The float64 inputs for a DataFrame, a dict of columns or a list of rows, before scaling.
        Categories are spread, and gaps are filled as in training, or else are NaN."""
        decimal = self.job.get("data", {}).get("decimal", ".")
        inputs = spread(table, self.names("columns"), self.categories(), decimal)
        fill = self.fill()
        return (
            inputs
            if fill is None
            else np.where(np.isnan(inputs), np.repeat(fill, inputs.shape[1] // len(fill)), inputs)
        )

    def scores(self, of: str = "test") -> dict[str, Array]:
        """A checkpoint's latest scores on the "test" or "validation" data, and their `step`."""
        group = self.hdf5.get(f"run/{of}_scores")
        if group is not None:
            found = {name: np.asarray(values) for name, values in group.items()}
            return found | {"step": np.asarray(self.hdf5[f"run/{of}_step"][-1])}
        lists = {
            name: self.hdf5.get(f"run/{of}_{name}", []) for name in ("step", "loss", "accuracy")
        }
        return {
            name: np.asarray(each[-1])
            for name, each in lists.items()
            if len(each) and not np.isnan(each[-1])
        }

    def state_digests(self) -> dict[int, str]:
        """The digests of the parameters and the optimiser's state that the run has recorded, by
        step."""
        group = self.hdf5.get("run/digests")
        if group is None:
            return {}
        digests = group["state"][()].astype(np.int64).view(np.uint64)
        pairs = zip(group["step"][()].tolist(), digests.tolist(), strict=True)
        return {step: f"{digest:016x}" for step, digest in pairs}

    def tensors(self, linked: bool = True) -> dict[str, h5py.Dataset]:
        """All of them by their paths, with or without those that lie in the run's frozen file."""
        paths: list[str] = []
        self.hdf5.visit(paths.append)
        if linked and FROZEN_FILE in self.hdf5.attrs:
            groups = [path for path in paths if isinstance(self.hdf5[path], h5py.Group)]
            paths += [f"{group}/{name}" for group in groups for name in self.hdf5[group]]
        items = {f"/{path}": self.hdf5[path] for path in paths}
        return {path: item for path, item in items.items() if isinstance(item, h5py.Dataset)}

    def damaged(self) -> list[str]:
        """The tensors that fail their digests. It reads the whole file, a little at a time."""
        return [path for path, tensor in self.tensors().items() if not is_whole(tensor)]


class Run:
    """A run folder."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        has_files = self.steps("checkpoint") or self.steps("trace")
        if not has_files and not (self.folder / "metrics.csv").is_file():
            raise GanglionError(f"{folder} is not a folder with checkpoints, traces or metrics.csv")

    def steps(self, kind: str) -> list[int]:
        """The steps that have a file of this kind, which is "checkpoint" or "trace"."""
        numbers = (path.stem.removeprefix(f"{kind}-") for path in self.folder.glob(f"{kind}-*.h5"))
        return sorted(int(number) for number in numbers if number.isdecimal())

    def _open(self, kind: str, step: int | None) -> StoredFile:
        if step is not None and (path := self.folder / f"{kind}-{step:08}.h5").exists():
            return StoredFile(path)
        steps = self.steps(kind)
        if not steps or step not in (None, *steps):
            raise GanglionError(f"{self.folder} has {kind}s of the steps {steps}")
        return StoredFile(self.folder / f"{kind}-{steps[-1] if step is None else step:08}.h5")

    def checkpoint(self, step: int | None = None) -> StoredFile:
        """Opens the checkpoint of a step, by default the newest."""
        return self._open("checkpoint", step)

    def best(self) -> StoredFile:
        """Opens the checkpoint with the best validation score."""
        if not (self.folder / "best.h5").exists():
            raise GanglionError(f"{self.folder} has no best.h5; that needs validation data")
        return StoredFile(self.folder / "best.h5")

    def trace(self, step: int | None = None) -> StoredFile:
        return self._open("trace", step)

    def metrics(self) -> dict[str, Array]:
        """The columns of metrics.csv, with NaN for an empty cell."""
        return read_metrics(self.folder / "metrics.csv")


def open_checkpoint(path: PathLike | StoredFile) -> AbstractContextManager[StoredFile]:
    """Opens a checkpoint to use its model. Of a run folder that is best.h5, or else the newest. A
    file that is open already stays open."""
    if isinstance(path, StoredFile):
        return nullcontext(path)
    if os.path.lexists(best := Path(path, "best.h5")):
        path = best
    file = Run(path).checkpoint() if Path(path).is_dir() else StoredFile(path)
    if file.kind != "checkpoint":
        file.close()
        raise GanglionError(f"{path} is a trace, not a checkpoint")
    return file
