"""A model's tokenizer, with its end tokens and its chat template."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from tokenizers import Encoding, Tokenizer

from ..errors import GanglionError
from .chat import ChatTemplate, Message
from .config import Config, end_tokens
from .encoder_tokenizers import ADDED_FILE, WORDS_FILE, class_of, from_words, with_settings
from .hub import CONFIG, GENERATION
from .texts import read_json

TOKENIZER_FILE = "tokenizer.json"
SETTINGS = ("special_tokens_map.json", "tokenizer_config.json")
TEMPLATE_FILE = "chat_template.jinja"
FILES = [TOKENIZER_FILE, CONFIG, GENERATION, *SETTINGS, TEMPLATE_FILE, WORDS_FILE, ADDED_FILE]


def encode_with(tokenizer: Tokenizer, text: str) -> Encoding:
    try:
        return tokenizer.encode(text)
    except Exception as error:  # the library raises nothing narrower
        raise GanglionError(f"the tokenizer cannot take the text: {error}") from error


class ModelTokenizer:
    """It reads all that it needs of the folder at once."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / TOKENIZER_FILE
        self.config = Config(folder).keys if (folder / CONFIG).exists() else {}
        self.settings: dict[str, Any] = {}
        for name in SETTINGS:
            self.settings |= read_json(folder / name) if (folder / name).exists() else {}
        if (folder / TEMPLATE_FILE).exists():
            self.settings["chat_template"] = (folder / TEMPLATE_FILE).read_text("utf-8-sig")
        self.named_tokens = {
            key: value.get("content") if isinstance(value, dict) else value
            for key, value in self.settings.items()
            if key.endswith("_token") and isinstance(value, str | dict)
        }
        self.encoder_class = class_of(self.config, self.settings)
        """Empty unless the model is an encoder, such as BERT."""
        self.description = self.describe(folder) | {"truncation": None, "padding": None}
        self.tokenizer = self.build({})
        own_end = self.tokenizer.token_to_id(self.named_tokens.get("eos_token") or "")
        self.ends = [] if own_end is None else [own_end]
        """The first is the one that ends a plain text."""
        if self.config:
            self.ends += end_tokens(Config(folder), self.vocabulary)

    def describe(self, folder: Path) -> dict[str, Any]:
        found = (
            read_json(self.path)
            if self.path.exists()
            else from_words(folder, self.encoder_class, self.settings, self.named_tokens)
        )
        if found is None:
            raise GanglionError(
                f"{folder} has no {TOKENIZER_FILE}; "
                "save the model's AutoTokenizer with save_pretrained"
            )
        return with_settings(found, self.encoder_class, self.settings)

    def build(self, changes: dict[str, Any]) -> Tokenizer:
        try:
            return Tokenizer.from_str(json.dumps(self.description | changes))
        except Exception as error:  # the library raises nothing narrower
            raise GanglionError(f"{self.path} cannot be read: {error}") from error

    @cached_property
    def bare(self) -> Tokenizer:
        """It adds no token of its own, and its offsets are exact. A template writes all itself."""
        return self.build({"post_processor": None})

    @cached_property
    def vocabulary(self) -> int:
        """A model may have spare tokens past its tokenizer's. It can draw them, but they have no
        text."""
        known: int = max(self.tokenizer.get_vocab().values(), default=0) + 1
        size = self.config.get("vocab_size")
        return max(known, size) if type(size) is int else known

    @cached_property
    def special(self) -> set[int]:
        added = self.description.get("added_tokens") or []
        return {each["id"] for each in added if each.get("special")}

    @cached_property
    def template(self) -> ChatTemplate:
        return ChatTemplate(self.settings.get("chat_template"), self.named_tokens)

    def encode(self, text: str) -> list[int]:
        return list(encode_with(self.tokenizer, text).ids)

    def encode_prompt(self, messages: list[Message]) -> list[int]:
        """Up to where the assistant's answer starts."""
        return list(encode_with(self.bare, self.template.render(messages, prompts=True)).ids)

    def decode(self, tokens: list[int], special: bool = True) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=not special))
