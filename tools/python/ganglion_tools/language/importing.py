"""Writes a job, and the weights that it starts from, for a language model from Hugging Face."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..digests import Array
from ..errors import GanglionError
from ..files import PathLike
from ..folders import FIRST_WEIGHTS, matching, write_job
from ..layers import Keys
from ..terminal import exiting_on_errors, printable
from . import pretrained
from .config import Config, end_tokens
from .families import family_of
from .family import Family
from .hub import ADAPTER, CONFIG, GENERATION, WEIGHTS, folder_of
from .weights import Weights, check_tensors

PRECISIONS = ("float32", "bfloat16")


def inline(value: object) -> str:
    if not isinstance(value, dict):
        return json.dumps(value)
    return "{ " + ", ".join(f"{key} = {inline(each)}" for key, each in value.items()) + " }"


def job_text(model: Family, positions: int, ends: list[int], precision: str) -> str:
    def lines(layers: list[Keys], indent: str) -> list[str]:
        return [f"{indent}{inline(each)}," for each in layers]

    repeat = f'  {{ name = "block", type = "repeat", times = {model.blocks}, layers = ['
    layers = [
        *lines(model.first, "  "),
        repeat,
        *lines(model.block, "    "),
        "  ] },",
        *lines(model.last, "  "),
    ]
    if model.windows:  # so its blocks differ
        layers = lines(list(model.unrolled()), "  ")
    keys = ["[model]", f"input = {positions}", *([f"end_tokens = {ends}"] if ends else [])]
    keys += [] if precision == PRECISIONS[0] else [f'precision = "{precision}"']
    train = ["[train]", f'init = "{FIRST_WEIGHTS}"', "batch = 4", "sample_grain = 1"]
    return "\n".join(["layer = [", *layers, "]", "", *keys, "", *train, ""])


def refuse_adapter(model: PathLike, source: Path) -> None:
    if names := matching(source, ADAPTER):
        raise GanglionError(
            f"{model} has an adapter, in {names[0]}, and Ganglion imports only whole weights; "
            "merge it with peft's merge_and_unload, and save the model in an empty folder"
        )


def tensors_of(
    family: Family, weights: Weights, record: pretrained.Pretrained
) -> Iterator[tuple[str, Array]]:
    for link in family.links:
        values = link.join([*map(weights.read, link.parts)])
        record.first_values[link.path] = values.flat[: pretrained.FIRST_VALUES].tolist()
        yield link.path, values
    yield pretrained.PATH, np.array(record.text().encode())


def import_model(
    model: PathLike, out: PathLike, positions: int | None = None, precision: str = "float32"
) -> Path:
    """`model` is a folder or a name on Hugging Face. Returns the job, which needs its [data]."""
    if precision not in PRECISIONS:
        raise GanglionError(f"the precision is {precision}, but must be {' or '.join(PRECISIONS)}")
    source = folder_of(model, [CONFIG, GENERATION, *ADAPTER])
    refuse_adapter(model, source)
    config = Config(source)
    family = family_of(config)
    ends = end_tokens(config, family.vocabulary)
    positions = min(family.positions, 1024) if positions is None else positions
    if not 1 <= positions <= family.positions:
        raise GanglionError(
            f"--positions is {positions}, but {model} takes 1 to {family.positions}"
        )
    weights = Weights(folder_of(model, WEIGHTS), family.prefix)
    check_tensors(weights, family, model)
    tensors = tensors_of(family, weights, pretrained.Pretrained.of_model(model))
    text = job_text(family, positions, ends, precision)
    return write_job(out, text, tensors, [config.path, *weights.shards])


@exiting_on_errors()
def main() -> None:
    parser = argparse.ArgumentParser(prog="ganglion-import", description=__doc__)
    parser.add_argument("model", metavar="MODEL", help="a folder, or a name on Hugging Face")
    parser.add_argument("out", metavar="OUT", help="the folder for job.toml and weights.h5")
    parser.add_argument("--positions", type=int, help="of a sample; by default up to 1,024")
    parser.add_argument("--precision", choices=PRECISIONS, default=PRECISIONS[0], help="of the job")
    options = parser.parse_args()
    print(printable(import_model(options.model, options.out, options.positions, options.precision)))


if __name__ == "__main__":
    main()
