"""Writes a checkpoint of an imported model as a folder that transformers can load."""

import argparse
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from safetensors.numpy import save_file

from ..digests import Array, is_whole
from ..files import GanglionError, PathLike, StoredFile, open_checkpoint
from ..terminal import fail, printable
from .families import Config, Family, family_of
from .folders import new_files_in
from .hub import INDEX, TOKENIZER, folder_of

SHARD_BYTES = 2**32
COPIED = [*TOKENIZER, "generation_config.json"]


def check_fits(file: StoredFile, family: Family, like: PathLike) -> None:
    stored = {
        path[1:]: each for path, each in file.tensors().items() if path.startswith("/layers/")
    }
    needed = {link.path: link.shape for link in family.links}
    for path in sorted(stored.keys() | needed.keys()):
        shape = stored[path].shape if path in stored else None
        if shape != needed.get(path):
            has, needs = (list(each) if each else "nothing" for each in (shape, needed.get(path)))
            raise GanglionError(f"{file.path} has {has} for /{path}, but {like} has {needs}")
        if not is_whole(stored[path]):
            raise GanglionError(f"{file.path}:/{path} fails its digest")


def shards_of(file: StoredFile, family: Family) -> Iterator[dict[str, Array]]:
    shard: dict[str, Array] = {}
    for link in family.links:
        if sum(each.nbytes for each in shard.values()) >= SHARD_BYTES:
            yield shard
            shard = {}
        for name, values in link.split(file.hdf5[link.path][()]).items():
            shard[name if name.startswith("lm_head") else family.prefix + name] = values
    yield shard


def export_model(checkpoint: PathLike, out: PathLike, like: PathLike) -> None:
    """`like` is the model that was imported. It supplies the settings and the tokenizer."""
    source = folder_of(like, ["config.json", *COPIED])
    config = Config(source)
    settings = config.keys | {
        key: "float32" for key in ("dtype", "torch_dtype") if key in config.keys
    }
    family = family_of(config)
    with open_checkpoint(checkpoint) as file:
        check_fits(file, family, like)
        with new_files_in(out) as folder:
            places: dict[str, str] = {}
            for number, shard in enumerate(shards_of(file, family), 1):
                name = f"model-{number:05}.safetensors"
                save_file(shard, folder / name, {"format": "pt"})
                places |= dict.fromkeys(shard, name)
            if number == 1:
                (folder / name).rename(folder / "model.safetensors")
            else:
                (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": places}))
            (folder / "config.json").write_text(json.dumps(settings, indent=2))
            for path in (
                path for pattern in COPIED for path in source.glob(pattern) if path.is_file()
            ):
                shutil.copyfile(path, folder / path.name)


def main() -> None:
    parser = argparse.ArgumentParser(prog="ganglion-export", description=__doc__)
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="or a run folder")
    parser.add_argument("out", metavar="OUT", type=Path)
    parser.add_argument(
        "--like", metavar="MODEL", required=True, help="the model that was imported"
    )
    options = parser.parse_args()
    try:
        export_model(options.checkpoint, options.out, options.like)
    except (GanglionError, OSError) as error:
        fail(error)
    print(printable(options.out))


if __name__ == "__main__":
    main()
