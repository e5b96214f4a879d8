"""Writes a checkpoint of an imported model as a folder that transformers can load."""

import argparse
import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from ..digests import Array
from ..errors import GanglionError
from ..files import PathLike, StoredFile, open_checkpoint
from ..folders import matching, new_files_in
from ..terminal import exiting_on_errors, printable
from .config import Config, end_tokens
from .families import Family, family_of, rotary_base
from .fitting import check_fits
from .hub import ADAPTER, CONFIG, GENERATION, INDEX, SINGLE_FILE, TOKENIZER, WEIGHTS, folder_of
from .texts import read_json

SHARD_BYTES = 2**32
COPIED = [*TOKENIZER, GENERATION, "custom_generate/*", "LICENSE*", "NOTICE*"]
# Any of these in the output folder could be loaded with the export, or in its place.
OTHER_MODEL = [
    *(CONFIG, GENERATION, *TOKENIZER, *WEIGHTS, *ADAPTER),
    *("*.safetensors", "pytorch_model*", "tf_model*", "flax_model*"),
]


def precision_of(file: StoredFile) -> str:
    return str(file.job["model"].get("precision", "float32"))


def tensor_of(file: StoredFile, path: str) -> Array:
    """In bfloat16, if that changes nothing that the model computes. Products round their weights
    anyway, while biases and norms that have been trained need float32."""
    values: Array = file.hdf5[path][()]
    if precision_of(file) == "float32":
        return values
    *_, layer, tensor = path.split("/")
    kind = next(keys["type"] for keys in file.job["layer"] if keys["name"] == layer)
    narrow: Array = values.astype(ml_dtypes.bfloat16)
    is_factor = tensor == "weight" and kind in ("dense", "embedding")
    return narrow if is_factor or np.array_equal(narrow.astype(np.float32), values) else values


def shards_of(file: StoredFile, family: Family) -> Iterator[dict[str, Array]]:
    shard: dict[str, Array] = {}
    for link in family.links:
        if sum(each.nbytes for each in shard.values()) >= SHARD_BYTES:
            yield shard
            shard = {}
        for name, values in link.split(tensor_of(file, link.path)).items():
            shard[name if name.startswith("lm_head") else family.prefix + name] = values
    yield shard


def write_weights(file: StoredFile, family: Family, folder: Path) -> None:
    places: dict[str, str] = {}
    for number, shard in enumerate(shards_of(file, family), 1):
        path = folder / f"model-{number:05}.safetensors"
        # safetensors makes a file that only its owner can read, so it gets an ordinary file's mode.
        path.touch()
        mode = path.stat().st_mode
        save_file(shard, path, {"format": "pt"})
        path.chmod(mode)
        places |= dict.fromkeys(shard, path.name)
    if number == 1:
        path.rename(folder / SINGLE_FILE)
    else:
        (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": places}))


def write_settings(file: StoredFile, config: Config, family: Family, folder: Path) -> None:
    settings = config.keys | {
        key: precision_of(file) for key in ("dtype", "torch_dtype") if key in config.keys
    }
    if "rope_parameters" in settings:
        # Before version 5, transformers reads the base only here.
        settings["rope_theta"] = rotary_base(config)
    ends = file.job["model"].get("end_tokens", [])
    ends = ends if isinstance(ends, list) else [ends]
    if ends and ends != end_tokens(config, family.vocabulary):
        if (path := folder / GENERATION).exists():
            # With this mark, transformers may make the settings again from config.json.
            own = {"eos_token_id": ends, "_from_model_config": False}
            path.write_text(json.dumps(read_json(path) | own, indent=2))
        else:
            settings["eos_token_id"] = ends
    (folder / CONFIG).write_text(json.dumps(settings, indent=2))


def check_tokenizer_fits(file: StoredFile, source: Path, like: PathLike) -> None:
    if "text" in file.job.get("data", {}) and (names := matching(source, TOKENIZER)):
        raise GanglionError(
            f"{file.path} was trained with data.text, so its tokens are not those of {names[0]} in "
            f"{like}; train on tokens from ganglion-tokenize, or give --like a folder that has "
            f"only the {CONFIG}"
        )


def export_model(checkpoint: PathLike, out: PathLike, like: PathLike) -> tuple[Path, int]:
    """`like` is the model that was imported. It supplies the settings and the tokenizer.
    Returns the checkpoint that was taken, and its step."""
    source = folder_of(like, [CONFIG, *COPIED])
    config = Config(source)
    family = family_of(config)
    copied = [name for name in matching(source, COPIED) if (source / name).is_file()]
    with open_checkpoint(checkpoint) as file:
        check_fits(file, family, like)
        check_tokenizer_fits(file, source, like)
        inputs = [file.path, config.path, *(source / name for name in copied)]
        with new_files_in(out, inputs, OTHER_MODEL) as folder:
            for name in copied:
                (folder / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(source / name, folder / name)
            write_settings(file, config, family, folder)
            write_weights(file, family, folder)
        return file.path, file.step


@exiting_on_errors()
def main() -> None:
    parser = argparse.ArgumentParser(prog="ganglion-export", description=__doc__)
    parser.add_argument(
        "checkpoint", metavar="CHECKPOINT", help="or a run folder, for its best or else last step"
    )
    parser.add_argument("out", metavar="OUT", type=Path)
    parser.add_argument(
        "--like", metavar="MODEL", required=True, help="the model that was imported"
    )
    options = parser.parse_args()
    path, step = export_model(options.checkpoint, options.out, options.like)
    print(f"exported step {step}, from {printable(path)}", file=sys.stderr)
    print(printable(options.out))


if __name__ == "__main__":
    main()
