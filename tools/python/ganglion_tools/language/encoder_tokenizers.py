"""Builds the tokenizers of BERT and RoBERTa as transformers does. Their settings come before
tokenizer.json, which older models do not have at all."""

import json
from pathlib import Path

from tokenizers.implementations import BertWordPieceTokenizer
from tokenizers.models import WordPiece

from ..errors import GanglionError
from ..layers import Keys

WORDS_FILE = "vocab.txt"
ADDED_FILE = "added_tokens.json"
TOKENIZER_CLASSES = {
    "bert": "BertTokenizer",
    "distilbert": "DistilBertTokenizer",
    "roberta": "RobertaTokenizer",
}
SPECIAL_TOKENS = ("unk_token", "sep_token", "cls_token", "pad_token", "mask_token")


def class_of(config: Keys, settings: Keys) -> str:
    """The tokenizer's class in transformers, or "" if the model is no encoder of text."""
    if (usual := TOKENIZER_CLASSES.get(str(config.get("model_type")))) is None:
        return ""
    named = settings.get("tokenizer_class") or config.get("tokenizer_class") or usual
    return str(named).removesuffix("Fast").removeprefix("Distil")


def from_words(folder: Path, kind: str, settings: Keys, named_tokens: Keys) -> Keys | None:
    """What tokenizer.json would hold, if vocab.txt and the usual settings say it all."""
    special = {key: named_tokens[key] for key in SPECIAL_TOKENS if key in named_tokens}
    added = (settings.get("added_tokens_decoder") or {}).values()
    if (
        kind != "BertTokenizer"
        or not (folder / WORDS_FILE).exists()
        or (folder / ADDED_FILE).exists()
        or settings.get("additional_special_tokens")
        or any(each.get("content") not in special.values() for each in added)
    ):
        return None
    try:
        words = WordPiece.read_file(str(folder / WORDS_FILE))
        return dict(json.loads(BertWordPieceTokenizer(words, **special).to_str()))
    except Exception as error:  # the library raises nothing narrower
        raise GanglionError(f"{folder / WORDS_FILE} cannot be read: {error}") from error


def with_settings(description: Keys, kind: str, settings: Keys) -> Keys:
    if kind == "BertTokenizer" and description.get("normalizer"):
        part, changes = (
            "normalizer",
            {
                "lowercase": settings.get("do_lower_case", True),
                "strip_accents": settings.get("strip_accents"),
                "handle_chinese_chars": settings.get("tokenize_chinese_chars", True),
            },
        )
    elif kind == "RobertaTokenizer" and description.get("pre_tokenizer"):
        part = "pre_tokenizer"
        changes = {"add_prefix_space": settings.get("add_prefix_space", False)}
    else:
        return description
    return description | {part: description[part] | changes}
