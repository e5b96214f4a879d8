"""Names the files of a Hugging Face model, and finds them."""

from pathlib import Path

import huggingface_hub

from ..errors import GanglionError
from ..files import PathLike

CONFIG = "config.json"
PREPROCESSOR = "preprocessor_config.json"
GENERATION = "generation_config.json"
SINGLE_FILE = "model.safetensors"
INDEX = "model.safetensors.index.json"
WEIGHTS = [SINGLE_FILE, "model-*.safetensors", INDEX]
ADAPTER = ["adapter_config.json", "adapter_model.safetensors", "adapter_model.bin"]
TOKENIZER = [
    "tokenizer*",
    "tokenization_*.py",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    "merges.txt",
    "tekken.json",
    "*.model",
    "*.tiktoken",
    "chat_template.*",
    "additional_chat_templates/*",
]
# What an export needs besides the weights.
DESCRIPTION = [
    CONFIG,
    *TOKENIZER,
    PREPROCESSOR,
    GENERATION,
    "custom_generate/*",
    "LICENSE*",
    "NOTICE*",
]


def folder_of(model: PathLike, files: list[str]) -> Path:
    """`model` is a folder, or else the name of a model, whose `files` are then downloaded."""
    if Path(model).is_dir():
        return Path(model)
    try:
        return Path(huggingface_hub.snapshot_download(str(model), allow_patterns=files))
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise GanglionError(
            f"{model} is neither a folder nor a model on Hugging Face: {cause}"
        ) from error
