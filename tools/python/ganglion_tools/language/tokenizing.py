"""Writes the tokens of a plain text, as a model's tokenizer makes them, or the text of some tokens.

Tokens are a .npy file, an .h5 file with /x, or else numbers with commas between them, which is what
`ganglion generate` takes and prints. In place of either file, - is stdin or stdout.
"""

import argparse
import json
import sys
from pathlib import Path

import h5py
import numpy as np
from tokenizers import Tokenizer

from ..digests import Array
from ..errors import GanglionError
from ..folders import new_files_in
from ..terminal import exiting_on_errors, printable
from .hub import CONFIG, folder_of
from .texts import read_json, read_plain_text, read_text

TOKENIZER_FILE = "tokenizer.json"


def tokenizer_in(folder: Path) -> Tokenizer:
    path = folder / TOKENIZER_FILE
    if not path.exists():
        raise GanglionError(
            f"{folder} has no {TOKENIZER_FILE}; save the model's AutoTokenizer with save_pretrained"
        )
    description = json.dumps(read_json(path))
    try:
        tokenizer = Tokenizer.from_str(description)
    except Exception as error:  # the library raises nothing narrower
        raise GanglionError(f"{path} cannot be read: {error}") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def vocabulary_of(tokenizer: Tokenizer, folder: Path) -> int:
    """A model may have spare tokens past its tokenizer's, which it can draw. They have no text."""
    known: int = max(tokenizer.get_vocab().values(), default=0) + 1
    size = read_json(folder / CONFIG).get("vocab_size") if (folder / CONFIG).exists() else None
    return max(known, size) if type(size) is int else known


def read_tokens(source: str, encoding: str, vocabulary: int) -> Array:
    try:
        if source.endswith(".h5"):
            with h5py.File(source) as file:
                tokens = np.ravel(file["x"])
        elif source.endswith(".npy"):
            tokens = np.ravel(np.load(source))
        else:
            tokens = np.array(read_text(source, encoding).replace(",", " ").split(), np.int64)
    except (KeyError, ValueError, OverflowError, EOFError) as error:
        raise GanglionError(f"{source} does not hold tokens: {error}") from error
    if (wrong := np.flatnonzero(~np.isin(tokens, np.arange(vocabulary)))).size:
        raise GanglionError(
            f"{source}: position {wrong[0]} has the token {tokens[wrong[0]]}, "
            f"but the vocabulary has the tokens 0 to {vocabulary - 1}"
        )
    return tokens.astype(np.int64)


def write(out: str, content: str | list[int], inputs: list[Path]) -> None:
    text = content if isinstance(content, str) else ",".join(map(str, content)) + "\n"
    if out == "-":
        lines = text.removesuffix("\n").split("\n")
        print(*(map(printable, lines) if sys.stdout.isatty() else lines), sep="\n")
        return
    with new_files_in(Path(out).parent, inputs) as folder:
        path = folder / Path(out).name
        if isinstance(content, str) or path.suffix not in (".npy", ".h5"):
            path.write_bytes(text.encode())
        elif path.suffix == ".npy":
            np.save(path, np.array(content, np.int32))
        else:
            with h5py.File(path, "w") as file:
                file["x"] = np.array(content, np.int32)


@exiting_on_errors()
def main() -> None:
    parser = argparse.ArgumentParser(prog="ganglion-tokenize", description=__doc__)
    parser.add_argument("model", metavar="MODEL", help="a folder, or a name on Hugging Face")
    parser.add_argument("source", metavar="TEXT", help="with --decode, the tokens")
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("--decode", action="store_true", help="turn tokens into text")
    parser.add_argument(
        "--encoding", default="UTF-8", help="of a text with no byte order mark; by default UTF-8"
    )
    parser.add_argument(
        "--plain", action="store_true", help="take JSON or a table as text, character by character"
    )
    options = parser.parse_args()
    folder = folder_of(options.model, [TOKENIZER_FILE, CONFIG])
    tokenizer = tokenizer_in(folder)
    inputs = [
        folder / TOKENIZER_FILE,
        *([] if options.source == "-" else [Path(options.source)]),
    ]
    if options.decode:
        tokens = read_tokens(options.source, options.encoding, vocabulary_of(tokenizer, folder))
        write(options.out, tokenizer.decode(tokens.tolist(), skip_special_tokens=False), inputs)
    else:
        read = read_text if options.plain else read_plain_text
        write(options.out, tokenizer.encode(read(options.source, options.encoding)).ids, inputs)


if __name__ == "__main__":
    main()
