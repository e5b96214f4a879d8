"""Reads a model's tensors from safetensors files, and accounts for each of them."""

from pathlib import Path

import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
import numpy as np
from safetensors import SafetensorError, safe_open

from ..digests import Array
from ..errors import GanglionError
from ..files import PathLike
from .classifier import HEADS, OUTPUT, Classifier
from .family import Family
from .hub import CONFIG, INDEX, SINGLE_FILE
from .texts import read_json

FLOATS = ("F64", "F32", "F16", "BF16")
HEAD = "lm_head.weight"
OLD_ENDINGS = {"LayerNorm.gamma": "LayerNorm.weight", "LayerNorm.beta": "LayerNorm.bias"}


def shards_in(folder: Path) -> list[Path]:
    """A single file comes before an index, as it does for transformers."""
    if (folder / SINGLE_FILE).exists():
        return [folder / SINGLE_FILE]
    if not (folder / INDEX).exists():
        raise GanglionError(f"{folder} has no {SINGLE_FILE}; save the model with save_pretrained")
    shards = read_json(folder / INDEX).get("weight_map")
    if not isinstance(shards, dict):
        raise GanglionError(f"{folder / INDEX} has no weight_map")
    return sorted({folder / Path(str(name)).name for name in shards.values()})


class Weights:
    """A model's tensors, by their names without `prefix`. Each is read when it is asked for."""

    def __init__(self, folder: Path, prefix: str) -> None:
        self.shards = shards_in(folder)
        self.places: dict[str, tuple[Path, str]] = {}
        for shard in self.shards:
            try:
                with safe_open(shard, "np") as file:
                    stored_names = file.keys()
            except SafetensorError as error:
                raise GanglionError(f"{shard} cannot be read: {error}") from error
            for stored_name in stored_names:
                name = stored_name.removeprefix(prefix)
                for old, new in OLD_ENDINGS.items():
                    name = name.replace(old, new)
                if name in self.places:
                    first_shard, first_name = self.places[name]
                    raise GanglionError(
                        f"{folder} has {name} twice, as {first_name} in {first_shard.name} and as "
                        f"{stored_name} in {shard.name}; save the model again in an empty folder"
                    )
                self.places[name] = (shard, stored_name)

    def read(self, name: str) -> Array:
        shard, stored_name = self.places[name]
        with safe_open(shard, "np") as file:
            if (kind := file.get_slice(stored_name).get_dtype()) not in FLOATS:
                raise GanglionError(
                    f"{shard}: {stored_name} is {kind}, and Ganglion has no quantized weights"
                )
            return np.asarray(file.get_tensor(stored_name), np.float32)


def new_layers(weights: Weights, model: Classifier) -> set[str]:
    """The layers of a new head that start afresh: the last, and any that the model lacks."""
    found = {link.layer for link in model.links if link.parts.keys() & weights.places.keys()}
    return model.head - found | {OUTPUT}


def check_tensors(weights: Weights, family: Family, model: PathLike, new: set[str]) -> None:
    """Every tensor is used, is computed from the settings, is a copy of one that is used, or
    belongs to a head that a classifier does not use. The `new` layers need none."""
    needed = {name for link in family.links if link.layer not in new for name in link.parts}
    if missing := needed - weights.places.keys():
        raise GanglionError(f"{model} has no tensor {min(missing)}")
    spare = weights.places.keys() - needed - family.buffers - family.counters
    if isinstance(family, Classifier):
        spare = {name for name in spare if not name.startswith(HEADS if new else "pooler.")}
    if extra := spare - ({HEAD} if family.embedding else set()):
        raise GanglionError(f"{model} has the tensor {min(extra)}, for which Ganglion has no layer")
    # Versions of transformers disagree on which of two different tensors such a model has.
    if HEAD in spare and not np.array_equal(weights.read(HEAD), weights.read(family.embedding)):
        raise GanglionError(
            f"{model} has tie_word_embeddings, but its {HEAD} differs from {family.embedding}; "
            f'to use both, set "tie_word_embeddings": false in its {CONFIG}'
        )
