"""Writes a checkpoint of an imported model as a folder that transformers or peft can load."""

import argparse
import json
import shutil
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import ml_dtypes
import numpy as np

from ..digests import Array
from ..errors import GanglionError
from ..files import PathLike, StoredFile, open_checkpoint
from ..folders import matching, new_files_in
from ..standalone import write_standalone
from ..terminal import exiting_on_errors, printable
from .adapters import Adapters
from .classifier import OUTPUT, Classifier, distinct, labels_in, unnamed, with_head
from .config import Config, end_tokens
from .families import family_of
from .family import Family, Link
from .fitting import check_fits
from .hub import (
    ADAPTER,
    CONFIG,
    DESCRIPTION,
    GENERATION,
    PREPROCESSOR,
    TOKENIZER,
    WEIGHTS,
    folder_of,
)
from .preprocessor import write_preprocessor
from .pretrained import Pretrained
from .rotary import rotary_keys
from .tensor_files import Tensors, write_safetensors, write_shards
from .texts import read_json

# Any of these in the output folder could be loaded with the export, or in its place.
OTHER_MODEL = [
    *(CONFIG, GENERATION, PREPROCESSOR, *TOKENIZER, *WEIGHTS, *ADAPTER),
    *("*.safetensors", "pytorch_model*", "tf_model*", "flax_model*"),
]


def precision_of(file: StoredFile) -> str:
    return str(file.job["model"].get("precision", "float32"))


def rounded(values: Array) -> Array:
    return np.asarray(values.astype(ml_dtypes.bfloat16))


def tensors_of(file: StoredFile, family: Family, adapters: Adapters, link: Link) -> Tensors:
    """In bfloat16, if that changes nothing that the model computes. Products round their weights
    anyway, while biases and norms that have been trained need float32."""
    precision, stored = precision_of(file), file.hdf5[link.path]
    kind = file.layers[link.layer].type
    is_factor = link.path.endswith("/weight") and kind in ("dense", "embedding")
    if precision != "float32" and not is_factor and np.any(rounded(stored[()]) != stored[()]):
        precision = "float32"

    def compute() -> list[Array]:
        values = adapters.merged(link, stored[()])
        return list(link.split(values if precision == "float32" else rounded(values)).values())

    shapes = {
        family.full_name(name): link.stored or (shape[::-1] if link.transposed else shape)
        for name, shape in link.parts.items()
    }
    return Tensors(shapes, precision, compute)


def write_weights(file: StoredFile, family: Family, folder: Path) -> None:
    adapters = Adapters(file)
    if tied := adapters.adapted - {link.layer for link in family.links}:
        raise GanglionError(
            f"{file.path} has an adapter on layer {min(tied)}, whose weights are the embedding's, "
            "so it cannot be merged; export it with --adapter"
        )
    groups = [tensors_of(file, family, adapters, link) for link in family.links]
    for name in sorted(family.counters):
        groups.append(Tensors({family.full_name(name): ()}, "int64", lambda: [np.zeros(1, "i8")]))
    write_shards(folder, groups)


def check_base_is_unchanged(file: StoredFile, record: Pretrained) -> None:
    for path, values in record.first_values.items():
        first = np.array(values, "f4")
        stored = file.hdf5[path]
        found = np.ravel(stored[: -(-first.size * len(stored) // stored.size)])[: first.size]
        if not np.array_equal(found, first) and not np.array_equal(found, rounded(first)):
            raise GanglionError(
                f"{file.path}:/{path} is no longer that of {record.name}, so an adapter for that "
                "model would give other outputs; export merged weights, without --adapter"
            )


def write_adapter(file: StoredFile, family: Family, base: str, folder: Path) -> None:
    if isinstance(family, Classifier):
        raise GanglionError(
            "--adapter is for models that write text; export merged weights, without it"
        )
    adapters = Adapters(file)
    if not adapters.adapted:
        raise GanglionError(f"{file.path} has no adapter; train with model.lora")
    if record := Pretrained.stored_in(file.hdf5):
        check_base_is_unchanged(file, record)
    modules = list(adapters.modules(family))
    tensors = {
        f"base_model.model.{name}.lora_{which}.weight": values
        for name, *pair in modules
        for which, values in zip("AB", pair, strict=True)
    }
    shapes = {name: values.shape for name, values in tensors.items()}
    write_safetensors(
        folder / ADAPTER[1], [Tensors(shapes, "float32", lambda: [*tensors.values()])]
    )
    settings = adapters.peft_config(family, [name for name, *_ in modules], base)
    (folder / ADAPTER[0]).write_text(json.dumps(settings, indent=2))


def classes_of(file: StoredFile) -> int | None:
    return file.layers[OUTPUT].keys.get("size") if OUTPUT in file.layers else None


def labels_of(file: StoredFile, config: Config) -> list[str]:
    """The names of the checkpoint's classes, in the model's own spelling if they are its own."""
    count = classes_of(file) or 0
    names = file.names("classes") or file.job.get("data", {}).get("classes", [])
    own = labels_in(config)
    if len(own) == count and names in ([], distinct(own)):
        return own
    return [*names, *unnamed(count)[len(names) :]] if len(names) <= count else unnamed(count)


def write_settings(file: StoredFile, config: Config, family: Family, folder: Path) -> None:
    settings = config.keys | {
        key: precision_of(file) for key in ("dtype", "torch_dtype") if key in config.keys
    }
    if isinstance(family, Classifier):
        loss = file.job["train"].get("loss", "cross_entropy")
        settings = with_head(settings, family, labels_of(file, config), loss)
        if family.image:
            write_preprocessor(file, folder)
    if "rope_parameters" in settings:
        # Before version 5, transformers reads the base and the scaling only here.
        rotary = rotary_keys(config)
        settings["rope_theta"] = rotary["rotary_base"]
        if "rotary_scaling" in rotary and not settings.get("rope_scaling"):
            settings["rope_scaling"] = settings["rope_parameters"]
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


def description_of(
    file: StoredFile, like: PathLike | None
) -> tuple[str, AbstractContextManager[Path]]:
    """The name of the model that was imported, and a folder with its files."""
    if like is not None:
        return str(like), nullcontext(folder_of(like, DESCRIPTION))
    if record := Pretrained.stored_in(file.hdf5):
        return record.name, record.folder()
    raise GanglionError(
        f"{file.path} has no record of a pretrained model; name that model with --like"
    )


def export_model(
    checkpoint: PathLike, out: PathLike, like: PathLike | None = None, adapter: bool = False
) -> tuple[Path, int]:
    """The settings and the tokenizer are those that the import recorded, or else those of `like`.
    Returns the checkpoint that was taken, and its step."""
    with open_checkpoint(checkpoint) as file:
        base, description = description_of(file, like)
        with description as source:
            config = Config(source)
            family = family_of(config, classes_of(file))
            check_fits(file, family, base)
            check_tokenizer_fits(file, source, base)
            names = [name for name in matching(source, DESCRIPTION) if (source / name).is_file()]
            inputs = [file.path, *(source / name for name in names)]
            with new_files_in(out, inputs, OTHER_MODEL) as folder:
                for name in set(names) - {Path(CONFIG)}:
                    (folder / name).parent.mkdir(exist_ok=True)
                    shutil.copyfile(source / name, folder / name)
                if adapter:
                    write_adapter(file, family, base, folder)
                else:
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
        "--like", metavar="MODEL", help="take the settings and the tokenizer from this model"
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--adapter", action="store_true", help="write only LoRA's adapter, for peft")
    form.add_argument(
        "--standalone",
        action="store_true",
        help="write the file OUT, as a checkpoint that holds its frozen weights itself",
    )
    options = parser.parse_args()
    if options.standalone:
        path, step = write_standalone(options.checkpoint, options.out)
    else:
        path, step = export_model(options.checkpoint, options.out, options.like, options.adapter)
    print(f"exported step {step}, from {printable(path)}", file=sys.stderr)
    print(printable(options.out))


if __name__ == "__main__":
    main()
