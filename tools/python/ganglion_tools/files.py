"""Runs, their files, and the layers and neurons in those."""

import os
import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from .digests import Array, is_whole
from .errors import GanglionError
from .metrics import read_metrics
from .tables import spread

__all__ = ["GanglionError", "Layer", "Neuron", "PathLike", "Run", "StoredFile", "open_checkpoint"]

PathLike = str | os.PathLike[str]
FORMAT_VERSION = 1


def text_of(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


@dataclass(frozen=True)
class Neuron:
    inputs: Array
    """The global indices of the neuron's inputs; for a filter, of its channels."""
    weights: Array
    bias: float
    owner: int


class Layer:
    """One layer of an open file. `layer["bias"]` is an h5py dataset, and is read when indexed."""

    def __init__(self, file: h5py.File, keys: dict[str, Any], before: str = "input") -> None:
        self.keys = keys
        """The layer's table in the job, with the defaults written out."""
        self.name: str = keys["name"]
        self.type: str = keys["type"]
        self.inputs: list[str] = keys.get("inputs", [before])
        """The names of the layers that it reads; "input" is the model's."""
        self._file = file

    @cached_property
    def _group(self) -> Any:
        return self._file["layers"].get(self.name, {})

    def __contains__(self, tensor: str) -> bool:
        return tensor in self._group

    def __getitem__(self, tensor: str) -> h5py.Dataset:
        if tensor not in self:
            held = ", ".join(self._group) or "nothing"
            raise GanglionError(
                f"layer {self.name} of {self._file.filename} has no {tensor}; it has {held}"
            )
        return self._group[tensor]

    @property
    def is_ghost(self) -> bool:
        return self.keys.get("connectivity") == "ghost"

    @property
    def learned(self) -> list[str]:
        """The tensors that training changes. "weight" stands for a ghost layer's windows too."""
        has_weight = self.is_ghost or ("weight" in self and self.keys.get("affine", True))
        others = [name for name in ("bias", "running_mean", "running_var") if name in self]
        return ["weight", *others] if has_weight else others

    @property
    def weight(self) -> h5py.Dataset:
        """The weights as they are stored. A ghost layer stores only those in its windows, and a
        tied layer has its embedding's."""
        if "tied" in self.keys:
            return self._file["layers"][self.keys["tied"]]["weight"]
        return self["window_weight" if self.is_ghost else "weight"]

    @property
    def owners(self) -> Array:
        """Each rank's first neuron or channel, followed by the number of neurons or channels."""
        return np.asarray(self._file["run/owners"][self.name])

    @property
    def bands(self) -> Array | None:
        """The same for an image's rows, if the layer was split by them."""
        stored = self._file.get(f"run/bands/{self.name}")
        return None if stored is None else np.asarray(stored)

    def _window(self, block: int) -> Array:
        inputs: Array = self["inputs"][block]
        return np.asarray(inputs[inputs >= 0])

    def neuron(self, index: int) -> Neuron:
        """One neuron of a dense layer, or one filter of a convolution, in a checkpoint."""
        if self.type not in ("dense", "conv", "conv_transpose"):
            raise GanglionError(f"layer {self.name} has the type {self.type}, which has no neurons")
        count, groups = int(self.owners[-1]), self.keys.get("groups", 1)
        if not 0 <= index < count:
            raise GanglionError(f"layer {self.name} has neurons 0 to {count - 1}")
        group, place = divmod(index, count // groups)
        if self.type == "conv_transpose":
            seen = len(self.weight) // groups
            weights = self.weight[group * seen : (group + 1) * seen, place]
        else:
            weights = self.weight[index]
        inputs = group * len(weights) + np.arange(len(weights))
        if self.is_ghost:
            inputs = self._window(int(np.searchsorted(self["block_start"], index, "right")) - 1)
        owner = int(np.searchsorted(self.owners, index, "right")) - 1
        bias = float(self["bias"][index]) if "bias" in self else 0.0
        return Neuron(inputs, weights[: len(inputs)], bias, owner)

    def matrix(self) -> Array:
        """All of the weights. A ghost layer's are spread into a full matrix, among zeros."""
        if not self.is_ghost:
            return np.asarray(self.weight)
        starts = self["block_start"][()]
        full = np.zeros((len(self.weight), self["inputs"][()].max() + 1), dtype="f4")
        for block, rows in enumerate(map(slice, starts, starts[1:])):
            window = self._window(block)
            full[rows, window] = self.weight[rows, : len(window)]
        return full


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
        tables = self.job["layer"]
        before = ["input", *(keys["name"] for keys in tables)]
        return {keys["name"]: Layer(self.hdf5, keys, before[i]) for i, keys in enumerate(tables)}

    @property
    def input_shape(self) -> list[int]:
        return [int(size) for size in np.atleast_1d(self.job["model"]["input"])]

    @property
    def positions(self) -> int:
        """The length of a sequence model's samples, or 0 for any other model."""
        return int(self.hdf5["data"].attrs.get("positions", 0))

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

    def tensors(self) -> dict[str, h5py.Dataset]:
        paths: list[str] = []
        self.hdf5.visit(paths.append)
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


def open_checkpoint(path: PathLike) -> StoredFile:
    """Opens a checkpoint to use its model. Of a run folder that is best.h5, or else the newest."""
    if os.path.lexists(best := Path(path, "best.h5")):
        path = best
    file = Run(path).checkpoint() if Path(path).is_dir() else StoredFile(path)
    if file.kind != "checkpoint":
        file.close()
        raise GanglionError(f"{path} is a trace, not a checkpoint")
    return file
