"""Writes a job, and the weights that it starts from, for a model of the GPT-2 or Llama family."""

import argparse
import json
from pathlib import Path

import h5py

from ..files import GanglionError, PathLike
from ..terminal import fail, printable
from .families import Config, Family, Keys, family_of
from .folders import new_files_in
from .hub import WEIGHTS, Weights, folder_of

# Files may hold these too: masks, tables of angles, and a second copy of a tied weight.
REDUNDANT = (".attn.bias", ".attn.masked_bias", ".inv_freq", "lm_head.weight")


def job_text(model: Family, positions: int) -> str:
    def lines(layers: list[Keys], indent: str) -> list[str]:
        tables = (
            ", ".join(f"{key} = {json.dumps(v)}" for key, v in each.items()) for each in layers
        )
        return [f"{indent}{{ {table} }}," for table in tables]

    repeat = f'  {{ name = "block", type = "repeat", times = {model.blocks}, layers = ['
    layers = [
        *lines(model.first, "  "),
        repeat,
        *lines(model.block, "    "),
        "  ] },",
        *lines(model.last, "  "),
    ]
    train = ["[train]", 'init = "weights.h5"', "batch = 4", "sample_grain = 1"]
    return "\n".join(
        ["layer = [", *layers, "]", "", "[model]", f"input = {positions}", "", *train, ""]
    )


def import_model(model: PathLike, out: PathLike, positions: int | None = None) -> Path:
    """`model` is a folder or a name on Hugging Face. Returns the job, which needs its [data]."""
    family = family_of(Config(folder_of(model, ["config.json"])))
    positions = min(family.positions, 1024) if positions is None else positions
    if not 1 <= positions <= family.positions:
        raise GanglionError(
            f"--positions is {positions}, but {model} takes 1 to {family.positions}"
        )
    weights = Weights(folder_of(model, WEIGHTS), family.prefix)
    needed = {name for link in family.links for name in link.parts}
    if missing := needed - weights.places.keys():
        raise GanglionError(f"{model} has no tensor {min(missing)}")
    if extra := [name for name in weights.places.keys() - needed if not name.endswith(REDUNDANT)]:
        raise GanglionError(f"{model} has the tensor {min(extra)}, for which Ganglion has no layer")
    with new_files_in(out) as folder:
        (folder / "job.toml").write_text(job_text(family, positions))
        with h5py.File(folder / "weights.h5", "w") as file:
            for link in family.links:
                file[link.path] = link.join([weights.read(name) for name in link.parts])
    return Path(out, "job.toml")


def main() -> None:
    parser = argparse.ArgumentParser(prog="ganglion-import", description=__doc__)
    parser.add_argument("model", metavar="MODEL", help="a folder, or a name on Hugging Face")
    parser.add_argument("out", metavar="OUT", help="the folder for job.toml and weights.h5")
    parser.add_argument("--positions", type=int, help="of a sample; by default up to 1,024")
    options = parser.parse_args()
    try:
        print(printable(import_model(options.model, options.out, options.positions)))
    except (GanglionError, OSError) as error:
        fail(error)


if __name__ == "__main__":
    main()
