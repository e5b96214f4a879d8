"""A model that gives a score for each class: its head, and the names of its classes."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..digests import Array
from ..errors import GanglionError
from ..layers import Keys
from .config import Config
from .family import Family, Link

Classes = int | Sequence[str]
"""How many there are, or their names."""

OUTPUT = "logits"
MOST_CLASSES = 2**20
NEW_HEAD_STD = 0.02
LOSSES = {
    "single_label_classification": "cross_entropy",
    "multi_label_classification": "bce",
    "regression": "mse",
}
HEAD_KEYS = ("id2label", "label2id", "num_labels", "_num_labels", "problem_type", "finetuning_task")
# The tensors of heads, for any task, start with these.
HEADS = (
    *("classifier.", "pre_classifier.", "pooler.", "cls.", "lm_head.", "qa_outputs."),
    *("vocab_transform.", "vocab_layer_norm.", "vocab_projector."),
)


@dataclass
class Classifier(Family):
    architecture: str = ""
    """The class of transformers that has this head."""
    image: list[int] = field(default_factory=list)
    """The shape of its input, if that is not text."""
    head: set[str] = field(default_factory=set)
    """The layers that can start afresh."""

    def full_name(self, name: str) -> str:
        return name if name.startswith(("classifier.", "pre_classifier.")) else self.prefix + name

    def add_head_layer(self, name: str, module: str, size: int, **keys: Any) -> None:
        self.last.append({"name": name, "type": "dense", "size": size, **keys})
        self.link(name, {module: (size, self.width)}, bias=True)
        self.head.add(name)


def unnamed(count: int) -> list[str]:
    """What transformers calls classes that have no names."""
    return [f"LABEL_{number}" for number in range(count)]


def labels_in(config: Config) -> list[str]:
    """The names of the classes of the model's own head."""
    names = config.get("id2label")
    if names is None:
        return unnamed(config.count("num_labels", 2, MOST_CLASSES))
    if not isinstance(names, dict) or not names or names.keys() != {*map(str, range(len(names)))}:
        raise GanglionError(f"{config.path}: id2label must name each class, counted from 0")
    return [str(names[str(number)]) for number in range(len(names))]


def labels_for(classes: Classes) -> list[str]:
    count = classes if isinstance(classes, int) else len(classes)
    if not 1 <= count <= MOST_CLASSES:
        raise GanglionError(f"--classes is {count}, but must be from 1 to {MOST_CLASSES:,}")
    if isinstance(classes, int):
        return unnamed(classes)
    if count < 2 or distinct(classes) != list(classes):
        raise GanglionError(
            "--classes must be a number, or two or more different names with commas between them"
        )
    return list(classes)


def distinct(labels: Sequence[str]) -> list[str]:
    """Names that `data.classes` takes. ImageNet has two classes that are called `crane`."""
    names: dict[str, None] = {}
    for number, label in enumerate(labels):
        name = label.replace("\n", " ")
        while not name or name in names:
            name = f"{name} ({number})".lstrip()
        names[name] = None
    return list(names)


def loss_of(config: Config) -> str:
    """As transformers chooses it."""
    if (problem := config.get("problem_type")) is None:
        return "mse" if len(labels_in(config)) == 1 else "cross_entropy"
    if str(problem) not in LOSSES:
        raise config.refuse("problem_type", f"Ganglion knows only {', '.join(LOSSES)}")
    return LOSSES[problem]


def with_head(settings: Keys, model: Classifier, labels: list[str], loss: str | None) -> Keys:
    """The keys of a config.json, changed to describe another head."""
    problems = {each: problem for problem, each in LOSSES.items()}
    return {key: value for key, value in settings.items() if key not in HEAD_KEYS} | {
        "architectures": [model.architecture],
        "id2label": {str(number): name for number, name in enumerate(labels)},
        "label2id": {name: number for number, name in enumerate(labels)},
        "problem_type": problems.get(loss, "regression") if loss else None,
    }


def new_values(link: Link) -> Array:
    """The first weights of a new head. This generator is the same in every release of NumPy."""
    if link.path.endswith("/bias"):
        return np.zeros(link.shape, "f4")
    random = np.random.RandomState(zlib.crc32(link.path.encode()))
    return np.asarray(random.normal(0, NEW_HEAD_STD, link.shape), "f4")
