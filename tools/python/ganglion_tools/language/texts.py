"""Reads plain text and JSON. A file that holds something else is refused by name."""

import codecs
import json
from pathlib import Path
from typing import Any

from ..errors import GanglionError

# The tokenizer needs about a hundred bytes of memory for each byte of a text.
TEXT_BYTES = 2**26

# One mark of UTF-32 starts with one of UTF-16, so it comes first.
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32-LE",
    codecs.BOM_UTF32_BE: "UTF-32-BE",
    codecs.BOM_UTF16_LE: "UTF-16-LE",
    codecs.BOM_UTF16_BE: "UTF-16-BE",
    codecs.BOM_UTF8: "UTF-8",
}
UNPACK = "unpack it first"
EXTRACT = "save its text as a plain file"
# The first bytes of a format, with its name and the way on.
SIGNATURES = {
    b"ARROW1\0": ("an Arrow table", "save it as Parquet or JSON Lines"),
    b"\x1f\x8b": ("compressed with gzip", UNPACK),
    b"\x28\xb5\x2f\xfd": ("compressed with zstd", UNPACK),
    b"\xfd7zXZ\0": ("compressed with xz", UNPACK),
    b"BZh91AY&SY": ("compressed with bzip2", UNPACK),
    b"PK\x03\x04": ("a zip archive or an office document", EXTRACT),
    b"%PDF-": ("a PDF document", EXTRACT),
    b"{\\rtf": ("an RTF document", EXTRACT),
    b"\x93NUMPY": ("a NumPy array", "if it holds tokens, use --decode"),
    b"\x89HDF": ("an HDF5 file", "if it holds tokens, use --decode"),
}
TABLE_SUFFIXES = (".csv", ".tsv", ".arrow")
RECORD_KEYS = {"text", "messages", "prompt", "conversations", "instruction"}


def line_of(error: UnicodeDecodeError) -> int:
    return error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except UnicodeDecodeError as error:
        raise GanglionError(
            f"{path}: line {line_of(error)} is not {error.encoding.upper()}; save it as UTF-8"
        ) from error
    except (ValueError, RecursionError) as error:
        raise GanglionError(f"{path} is not JSON: {error}") from error
    if not isinstance(content, dict):
        raise GanglionError(f"{path} is not a JSON object")
    return content


def decode(source: str, content: bytes, encoding: str, errors: str = "strict") -> str:
    """A byte order mark comes before `encoding`."""
    if len(content) > TEXT_BYTES:
        raise GanglionError(
            f"{source} is past the limit of 64 MiB; tokenize it in parts, and join the arrays"
        )
    mark = next((each for each in BYTE_ORDER_MARKS if content.startswith(each)), b"")
    encoding = BYTE_ORDER_MARKS.get(mark, encoding)
    try:
        return content.removeprefix(mark).decode(encoding, errors)
    except LookupError as error:
        raise GanglionError(
            f"--encoding is {encoding}, which is no encoding of text; cp1252 is an example"
        ) from error
    except UnicodeDecodeError as error:
        remedy = (
            "its byte order mark says that it is, whatever --encoding says, so mend that line"
            if mark
            else "mend that line, or name the file's encoding, as in --encoding cp1252"
        )
        raise GanglionError(
            f"{source}: line {line_of(error)} is not {encoding}; {remedy}"
        ) from error


def plain_text(source: str, content: bytes, encoding: str) -> str:
    """As `decode`, but refuses a file whose characters are not the text that it holds."""
    for signature, (kind, remedy) in SIGNATURES.items():
        if content.startswith(signature):
            raise GanglionError(f"{source} is {kind}, not plain text; {remedy}")
    if Path(source).suffix.lower() in TABLE_SUFFIXES:
        raise GanglionError(
            f"{source} is a table, not plain text; save it as Parquet or JSON Lines, "
            "or give --plain to tokenize every character of it"
        )
    text = decode(source, content, encoding)
    if (zero := text.find("\0")) >= 0:
        line = text.count("\n", 0, zero) + 1
        raise GanglionError(
            f"{source}: line {line} has a zero byte, so this is not plain text in {encoding}; "
            "if it is text, name its encoding, as in --encoding utf-16-le, or give --plain"
        )
    return text
