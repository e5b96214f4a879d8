"""Writes a job, and the weights that it starts from, for a model from Hugging Face."""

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
from .classifier import (
    Classes,
    Classifier,
    distinct,
    labels_for,
    labels_in,
    loss_of,
    new_values,
    unnamed,
    with_head,
)
from .config import Config, end_tokens
from .families import CLASSIFIERS, family_of
from .family import Family
from .hub import ADAPTER, CONFIG, GENERATION, PREPROCESSOR, WEIGHTS, folder_of
from .preprocessor import image_keys, input_shape
from .weights import Weights, check_tensors, new_layers

PRECISIONS = ("float32", "bfloat16")


def inline(value: object) -> str:
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    return "{ " + ", ".join(f"{key} = {inline(each)}" for key, each in value.items()) + " }"


def job_text(model: Family, tables: dict[str, Keys]) -> str:
    def lines(layers: list[Keys], indent: str) -> list[str]:
        return [f"{indent}{inline(each)}," for each in layers]

    repeat = f'  {{ name = "block", type = "repeat", times = {model.blocks}, layers = ['
    text = [
        *lines(model.first, "  "),
        repeat,
        *lines(model.block, "    "),
        "  ] },",
        *lines(model.last, "  "),
    ]
    if model.windows or not model.block:  # so its blocks differ
        text = lines(list(model.unrolled()), "  ")
    text = ["layer = [", *text, "]", ""]
    for title, keys in tables.items():
        if keys:
            text += [f"[{title}]", *(f"{key} = {inline(each)}" for key, each in keys.items()), ""]
    return "\n".join(text)


def positions_of(family: Family, positions: int | None, model: PathLike) -> int:
    positions = min(family.positions, 1024) if positions is None else positions
    if not 1 <= positions <= family.positions:
        raise GanglionError(
            f"--positions is {positions}, but {model} takes 1 to {family.positions}"
        )
    return positions


def generator_tables(
    config: Config, family: Family, positions: int | None, model: PathLike
) -> dict[str, Keys]:
    ends = end_tokens(config, family.vocabulary)
    keys: Keys = {"input": positions_of(family, positions, model)}
    return {
        "model": keys | ({"end_tokens": ends} if ends else {}),
        "train": {"init": FIRST_WEIGHTS, "batch": 4, "sample_grain": 1},
    }


def classifier_tables(
    config: Config, family: Classifier, positions: int | None, model: PathLike
) -> dict[str, Keys]:
    if config.get("architectures") != [family.architecture]:
        raise GanglionError(
            f"{model} is not a {family.architecture}, so it has no head that Ganglion can use; "
            "give it a new one with --classes N"
        )
    if family.image and positions is not None:
        raise GanglionError(f"--positions is for text, but {model} takes images")
    data = image_keys(config.path.parent, family)
    shape = input_shape(family, data) if family.image else positions_of(family, positions, model)
    labels, loss = labels_in(config), loss_of(config)
    if loss == "cross_entropy" and labels != unnamed(len(labels)):
        data["classes"] = distinct(labels)
    return {
        "model": {"input": shape},
        "train": {"init": FIRST_WEIGHTS, "batch": 16, "loss": loss},
        "data": data,
    }


def refuse_adapter(model: PathLike, source: Path) -> None:
    if names := matching(source, ADAPTER):
        raise GanglionError(
            f"{model} has an adapter, in {names[0]}, and Ganglion imports only whole weights; "
            "merge it with peft's merge_and_unload, and save the model in an empty folder"
        )


def tensors_of(
    family: Family, weights: Weights, record: pretrained.Pretrained, new: set[str]
) -> Iterator[tuple[str, Array]]:
    for link in family.links:
        is_new = link.layer in new
        values = new_values(link) if is_new else link.join([*map(weights.read, link.parts)])
        record.first_values[link.path] = values.flat[: pretrained.FIRST_VALUES].tolist()
        yield link.path, values
    yield pretrained.PATH, np.array(record.text().encode())


def import_model(
    model: PathLike,
    out: PathLike,
    positions: int | None = None,
    precision: str = "float32",
    classes: Classes | None = None,
) -> Path:
    """`model` is a folder or a name on Hugging Face. `classes` gives it a new head. Returns the
    job, which needs its data."""
    if precision not in PRECISIONS:
        raise GanglionError(f"the precision is {precision}, but must be {' or '.join(PRECISIONS)}")
    source = folder_of(model, [CONFIG, GENERATION, PREPROCESSOR, *ADAPTER])
    refuse_adapter(model, source)
    config = Config(source)
    labels = [] if classes is None else labels_for(classes)
    family = family_of(config, len(labels))
    if isinstance(family, Classifier):
        if labels:
            config.keys = with_head(config.keys, family, labels, None)
        tables = classifier_tables(config, family, positions, model)
    elif labels:
        raise GanglionError(f"--classes is for {', '.join(CLASSIFIERS)}, but {model} writes text")
    else:
        tables = generator_tables(config, family, positions, model)
    if precision != PRECISIONS[0]:
        tables["model"]["precision"] = precision
    weights = Weights(folder_of(model, WEIGHTS), family.prefix)
    new = new_layers(weights, family) if labels and isinstance(family, Classifier) else set()
    check_tensors(weights, family, model, new)
    record = pretrained.Pretrained.of_model(model)
    if new:
        record.files[CONFIG] = json.dumps(config.keys, indent=2)
    tensors = tensors_of(family, weights, record, new)
    return write_job(out, job_text(family, tables), tensors, [config.path, *weights.shards])


def classes_in(text: str) -> Classes:
    try:
        return int(text)
    except ValueError:
        return [name.strip() for name in text.split(",")]


@exiting_on_errors()
def main() -> None:
    parser = argparse.ArgumentParser(prog="ganglion-import", description=__doc__)
    parser.add_argument("model", metavar="MODEL", help="a folder, or a name on Hugging Face")
    parser.add_argument("out", metavar="OUT", help="the folder for job.toml and weights.h5")
    parser.add_argument("--positions", type=int, help="of a sample; by default up to 1,024")
    parser.add_argument("--precision", choices=PRECISIONS, default=PRECISIONS[0], help="of the job")
    parser.add_argument(
        "--classes",
        type=classes_in,
        metavar="N",
        help="put a new head on it, for N classes, or for those of a list such as bad,good",
    )
    print(printable(import_model(**vars(parser.parse_args()))))


if __name__ == "__main__":
    main()
