"""Reads a model's settings, and keeps track of which keys have been accounted for."""

import json
from pathlib import Path
from typing import Any

from ..errors import GanglionError
from .hub import CONFIG, GENERATION
from .texts import read_json

MOST_BLOCKS = 4096
ACTIVATIONS = {name: name for name in ("gelu", "relu", "silu")} | {"swish": "silu"}
ACTIVATIONS |= dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), "gelu_tanh")


class Config:
    """A model's config.json. As in transformers, a key that is left out has its family's default,
    and a key that is null does not."""

    def __init__(self, folder: Path, name: str = CONFIG) -> None:
        self.path = folder / name
        self.keys = read_json(self.path)
        self.defaults: dict[str, Any] = {}
        self.accounted: set[str] = set()

    def get(self, key: str) -> Any:
        self.accounted.add(key)
        return self.keys.get(key, self.defaults.get(key))

    def refuse(self, key: str, remedy: str) -> GanglionError:
        left_out = "" if key in self.keys else "left out, which means "
        return GanglionError(
            f"{self.path}: {key} is {left_out}{json.dumps(self.get(key))}, but {remedy}"
        )

    def prefer(self, alias: str, key: str) -> str:
        """Of two names for one setting, the one to read. `alias` wins if the file has it."""
        self.accounted.add(key)
        return alias if alias in self.keys else key

    def count(self, key: str, if_null: int | None = None, most: int = 2**24) -> int:
        value = if_null if self.get(key) is None else self.get(key)
        if type(value) is not int or not 0 < value <= most:
            raise self.refuse(key, f"it must be a whole number from 1 to {most:,}")
        return value

    def counts(self, key: str, most: int = 2**24) -> list[int]:
        values = self.get(key)
        is_list = isinstance(values, list) and values
        if not is_list or any(type(each) is not int or not 0 < each <= most for each in values):
            raise self.refuse(key, f"it must be a list of whole numbers from 1 to {most:,}")
        return list(values)

    def number(self, key: str) -> float:
        if not is_positive(self.get(key)):
            raise self.refuse(key, "it must be a number above 0")
        return float(self.get(key))

    def flag(self, key: str) -> bool:
        if self.get(key) not in (True, False, None):
            raise self.refuse(key, "it must be true or false")
        return bool(self.get(key))

    def activation(self, key: str) -> str:
        if (name := str(self.get(key))) not in ACTIVATIONS:
            raise self.refuse(key, f"Ganglion has only {', '.join(ACTIVATIONS)}")
        return ACTIVATIONS[name]

    def require(self, **settings: Any) -> None:
        """Each of these keys is left out, or has this value. Null may stand for false or empty."""
        for key, supported in settings.items():
            self.accounted.add(key)
            value = self.keys.get(key, supported)
            if value != supported and (supported or value is not None):
                raise self.refuse(key, f"Ganglion has only {json.dumps(supported)}")

    def refuse_unknown(self, harmless: set[str]) -> None:
        """Call this once every key that is used has been read."""
        if unknown := sorted(self.keys.keys() - self.accounted - harmless):
            kind = (
                f", for the model_type {self.keys['model_type']}" if self.get("model_type") else ""
            )
            raise GanglionError(
                f"{self.path}: Ganglion does not know the key {', nor '.join(unknown)}{kind}; if a "
                "key has no effect on the model's outputs, delete it in a copy of the model's "
                "folder"
            )


def is_positive(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < 1e30


def end_tokens(config: Config, vocabulary: int) -> list[int]:
    """The tokens at which transformers stops generating. It looks in config.json only where there
    is no generation_config.json. A token outside the vocabulary is never drawn."""
    path, ends = config.path, config.get("eos_token_id")
    if (generation := path.with_name(GENERATION)).exists():
        path, ends = generation, read_json(generation).get("eos_token_id")
    tokens = ends if isinstance(ends, list) else [] if ends is None else [ends]
    if any(type(token) is not int for token in tokens):
        raise GanglionError(
            f"{path}: eos_token_id is {json.dumps(ends)}, "
            "but it must be a whole number or a list of them"
        )
    return [token for token in dict.fromkeys(tokens) if 0 <= token < vocabulary]
