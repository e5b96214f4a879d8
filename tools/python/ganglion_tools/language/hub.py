"""Finds a Hugging Face model's files, and reads them."""

import json
from pathlib import Path
from typing import Any

import huggingface_hub
import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
import numpy as np
from safetensors import SafetensorError, safe_open

from ..digests import Array
from ..files import GanglionError, PathLike

INDEX = "model.safetensors.index.json"
WEIGHTS = ["model.safetensors", "model-*.safetensors", INDEX]
TOKENIZER = [
    "tokenizer*",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
]


def folder_of(model: PathLike, files: list[str]) -> Path:
    """`model` is a folder, or else the name of a model, whose `files` are then downloaded."""
    if Path(model).is_dir():
        return Path(model)
    try:
        return Path(huggingface_hub.snapshot_download(str(model), allow_patterns=files))
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise GanglionError(
            f"{model} is neither a folder nor a model on Hugging Face: {cause}"
        ) from error


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise GanglionError(f"{path} is not JSON: {error}") from error
    if not isinstance(content, dict):
        raise GanglionError(f"{path} is not a JSON object")
    return content


def shards_of(folder: Path) -> list[Path]:
    if not (folder / INDEX).exists():
        if not (folder / "model.safetensors").exists():
            raise GanglionError(
                f"{folder} has no model.safetensors; save the model with save_pretrained"
            )
        return [folder / "model.safetensors"]
    shards = read_json(folder / INDEX).get("weight_map")
    if not isinstance(shards, dict):
        raise GanglionError(f"{folder / INDEX} has no weight_map")
    return sorted({folder / Path(str(name)).name for name in shards.values()})


class Weights:
    """A model's tensors, by their names without `prefix`. Each is read when it is asked for."""

    def __init__(self, folder: Path, prefix: str) -> None:
        self.places: dict[str, tuple[Path, str]] = {}
        for shard in shards_of(folder):
            try:
                with safe_open(shard, "np") as file:
                    names = file.keys()
                self.places |= {name.removeprefix(prefix): (shard, name) for name in names}
            except SafetensorError as error:
                raise GanglionError(f"{shard} cannot be read: {error}") from error

    def read(self, name: str) -> Array:
        shard, stored_name = self.places[name]
        with safe_open(shard, "np") as file:
            if (kind := file.get_slice(stored_name).get_dtype()) not in (
                "F64",
                "F32",
                "F16",
                "BF16",
            ):
                raise GanglionError(
                    f"{shard}: {stored_name} is {kind}, and Ganglion has no quantized weights"
                )
            return np.asarray(file.get_tensor(stored_name), np.float32)
