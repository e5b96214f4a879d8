"""Writes the tokens of a UTF-8 text, as a model's tokenizer makes them, or the text of some tokens.

Tokens are a .npy file, an .h5 file with /x, or else numbers with commas between them, which is what
`ganglion generate` takes and prints. In place of either file, - is stdin or stdout.
"""

import argparse
import sys
from pathlib import Path

import h5py
import numpy as np
from tokenizers import Tokenizer

from ..digests import Array
from ..files import GanglionError, PathLike
from ..terminal import fail, printable
from .folders import new_files_in
from .hub import folder_of

# The tokenizer needs about a hundred bytes of memory for each byte of a text.
TEXT_BYTES = 2**26


def tokenizer_of(model: PathLike) -> Tokenizer:
    path = folder_of(model, ["tokenizer.json"]) / "tokenizer.json"
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # the library raises nothing narrower
        raise GanglionError(f"{path} cannot be read: {error}") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def read_text(source: str) -> str:
    with sys.stdin.buffer if source == "-" else open(source, "rb") as file:
        content = file.read(TEXT_BYTES + 1)
    if len(content) > TEXT_BYTES:
        raise GanglionError(
            f"{source} is past the limit of 64 MiB; tokenize it in parts, and join the arrays"
        )
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise GanglionError(
            f"{source}: line {line} is not UTF-8; convert the file with iconv"
        ) from error


def read_tokens(source: str, vocabulary: int) -> Array:
    try:
        if source.endswith(".h5"):
            with h5py.File(source) as file:
                tokens = np.ravel(file["x"])
        elif source.endswith(".npy"):
            tokens = np.ravel(np.load(source))
        else:
            tokens = np.array(read_text(source).replace(",", " ").split(), np.int64)
    except (KeyError, ValueError, OverflowError, EOFError) as error:
        raise GanglionError(f"{source} does not hold tokens: {error}") from error
    if (wrong := np.flatnonzero(~np.isin(tokens, np.arange(vocabulary)))).size:
        raise GanglionError(
            f"{source}: position {wrong[0]} has the token {tokens[wrong[0]]}, "
            f"but the vocabulary has the tokens 0 to {vocabulary - 1}"
        )
    return tokens.astype(np.int64)


def write(out: str, content: str | list[int]) -> None:
    text = content if isinstance(content, str) else ",".join(map(str, content)) + "\n"
    if out == "-":
        lines = text.removesuffix("\n").split("\n")
        print(*(map(printable, lines) if sys.stdout.isatty() else lines), sep="\n")
        return
    with new_files_in(Path(out).parent) as folder:
        path = folder / Path(out).name
        if isinstance(content, str) or path.suffix not in (".npy", ".h5"):
            path.write_bytes(text.encode())
        elif path.suffix == ".npy":
            np.save(path, np.array(content, np.int32))
        else:
            with h5py.File(path, "w") as file:
                file["x"] = np.array(content, np.int32)


def main() -> None:
    parser = argparse.ArgumentParser(prog="ganglion-tokenize", description=__doc__)
    parser.add_argument("model", metavar="MODEL", help="a folder, or a name on Hugging Face")
    parser.add_argument("source", metavar="TEXT", help="with --decode, the tokens")
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("--decode", action="store_true", help="turn tokens into text")
    options = parser.parse_args()
    try:
        tokenizer = tokenizer_of(options.model)
        if options.decode:
            tokens = read_tokens(options.source, tokenizer.get_vocab_size())
            write(options.out, tokenizer.decode(tokens.tolist(), skip_special_tokens=False))
        else:
            write(options.out, tokenizer.encode(read_text(options.source)).ids)
    except (GanglionError, OSError) as error:
        fail(error)


if __name__ == "__main__":
    main()
