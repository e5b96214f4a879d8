"""Writes a file of examples for a model that classifies texts. Each example may have a label."""

import json
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..digests import Array
from ..errors import GanglionError
from ..layers import Keys
from .classifier import distinct, unnamed
from .example_file import ExampleMaker
from .examples import Example
from .records import Records
from .tokenizer import encode_with

LABEL_LIMIT = 2**24


def padding_token(config: Keys) -> int | None:
    """That of a RoBERTa, whose positions start just after this number."""
    token = config.get("pad_token_id", 1)
    return token if config.get("model_type") == "roberta" and type(token) is int else None


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e30


def kind_of(label: Any) -> str:
    """All the labels of a file are of one kind."""
    if label is None:
        return "no label"
    if isinstance(label, str) and label and label.isprintable():
        return "a name as its label"
    if is_number(label):
        return "a number as its label"
    if isinstance(label, list) and label and all(map(is_number, label)):
        return f"a list of {len(label)} as its label"
    raise GanglionError("a label must be a name, a number or a list of numbers")


@dataclass
class LabelledMaker(ExampleMaker):
    labels: list[Any] = field(default_factory=list)
    """Of the examples so far."""

    def __post_init__(self) -> None:
        config = self.tokenizer.config
        has_head = "ForSequenceClassification" in str(config.get("architectures"))
        names = (config.get("id2label") or dict(enumerate(unnamed(2)))) if has_head else {}
        self.classes = distinct([str(names[key]) for key in sorted(names, key=int)])
        """Those of the model's head, if it has one."""
        self.has_names = self.classes != unnamed(len(self.classes))
        self.is_regression = len(self.classes) == 1
        self.padding = padding_token(config)

    def check_label(self, label: Any) -> None:
        kind = kind_of(label)
        if self.labels and kind != kind_of(self.labels[0]):
            raise GanglionError(f"it has {kind}, but the first has {kind_of(self.labels[0])}")
        count = len(self.classes)
        if isinstance(label, str) and self.has_names and label not in self.classes:
            raise GanglionError(
                f"the label {json.dumps(label)} is none of the model's classes, which are "
                f"{', '.join(self.classes)[:200]}; for others, import it with --classes"
            )
        if isinstance(label, list) and count not in (0, len(label)):
            raise GanglionError(f"it has {kind}, but the model has {count} outputs")
        is_class = is_number(label) and count > 1
        if is_class and (label != int(label) or not 0 <= label < count):
            raise GanglionError(f"the label is {label}, but the classes are 0 to {count - 1}")

    def tokens_of(self, record: Any) -> tuple[list[int], int]:
        """Also returns how many tokens the tokenizer has put after the text."""
        if not isinstance(record, dict) or not isinstance(record.get("text"), str):
            raise GanglionError("for this model, a record needs a text, and may have a label")
        if record.get("text_pair") is not None:
            raise GanglionError("it has a text_pair, but an example can have only one text")
        self.check_label(record.get("label"))
        encoding = encode_with(self.tokenizer.tokenizer, record["text"])
        if not encoding.ids:
            raise GanglionError("its text has no tokens")
        if self.padding in encoding.ids:
            raise GanglionError("its text has the padding token, which has no position in RoBERTa")
        return list(encoding.ids), [*encoding.special_tokens_mask[::-1], 0].index(0)

    def examples(self, records: Records) -> Iterator[tuple[str, Example]]:
        """One that is cut keeps its closing token, as it does in transformers."""
        for place, record in records:
            try:
                tokens, closing = self.tokens_of(record)
            except GanglionError as error:
                raise GanglionError(f"{place}: {error}") from error
            if self.positions is not None and len(tokens) > self.positions:
                if not self.keeps_long(place, len(tokens)):
                    continue
                del tokens[self.positions - closing : len(tokens) - closing]
            self.labels.append(record.get("label") if isinstance(record, dict) else None)
            yield place, Example(tokens, [])

    def targets(self) -> tuple[Array, list[str]]:
        """The labels as numbers, and the names of the classes if they were given by name."""
        if not isinstance(self.labels[0], str):
            values = np.array(self.labels, "f8")
            is_whole = np.all((values == np.round(values)) & (abs(values) < LABEL_LIMIT))
            are_classes = values.ndim == 1 and is_whole and not self.is_regression
            return values.astype("i4" if are_classes else "f4"), []
        names = sorted({*self.labels})
        if self.has_names or {*names} <= {*self.classes}:
            names = self.classes
        elif 0 < len(self.classes) < len(names):
            raise GanglionError(
                f"the labels have {len(names)} names, but the model has only {len(self.classes)} "
                f"outputs; import it with --classes {len(names)}"
            )
        numbers = {name: number for number, name in enumerate(names)}
        return np.array([numbers[label] for label in self.labels], "i4"), names

    def write(self, path: Path, examples: Iterable[Example]) -> str:
        tokens, starts = array("i"), array("q", [0])
        for example in examples:
            tokens.extend(example.tokens)
            starts.append(len(tokens))
        summary = f"{len(starts) - 1:,} examples have {len(tokens):,} tokens"
        with h5py.File(path, "w") as file:
            file["tokens"], file["starts"] = np.asarray(tokens), np.asarray(starts)
            if self.labels[0] is None:
                return f"{summary}, and no labels"
            file["y"], names = self.targets()
            if not names:
                return f"{summary}, and a label each"
            file["y"].attrs["classes"] = names
        return f"{summary}, and the classes {', '.join(names)[:200]}"

    def shown(self, example: Example) -> tuple[str, str]:
        label = "no label" if self.labels[-1] is None else f"the label {self.labels[-1]}"
        return f"{len(example.tokens)} tokens, and {label}", self.tokenizer.decode(example.tokens)
