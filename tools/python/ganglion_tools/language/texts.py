"""Reads plain text and JSON. A file that holds something else is refused by name."""

import codecs
import json
import sys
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
    b"PAR1\x15": ("Parquet", "save its column of text as a plain file"),
    b"ARROW1\0": ("an Arrow table", "save its column of text as a plain file"),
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
JSON_LINES = ("JSON Lines", "if each record has a `text`, take that out with `jq -r .text`")
JSON = ("JSON", "if each record has a `text`, take that out with `jq -r '.[].text'`")
TABLE = ("a table", "save its column of text as a plain file")
SUFFIXES = {
    ".jsonl": JSON_LINES,
    ".ndjson": JSON_LINES,
    ".json": JSON,
    ".csv": TABLE,
    ".tsv": TABLE,
    ".arrow": TABLE,
}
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


def first_bytes(source: str) -> bytes:
    """One byte more than a text may have. `source` is a path, or - for stdin."""
    with sys.stdin.buffer if source == "-" else open(source, "rb") as file:
        return file.read(TEXT_BYTES + 1)


def decode(source: str, content: bytes, encoding: str) -> str:
    """A byte order mark comes before `encoding`."""
    if len(content) > TEXT_BYTES:
        raise GanglionError(
            f"{source} is past the limit of 64 MiB; tokenize it in parts, and join the arrays"
        )
    mark = next((each for each in BYTE_ORDER_MARKS if content.startswith(each)), b"")
    encoding = BYTE_ORDER_MARKS.get(mark, encoding)
    try:
        return content.removeprefix(mark).decode(encoding)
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


def read_text(source: str, encoding: str) -> str:
    return decode(source, first_bytes(source), encoding)


def records_in(text: str) -> tuple[str, str] | None:
    """Whether a text is JSON records. One object that has no key of a record may be a prompt."""
    text = text.strip()
    try:
        first, end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return None
    rest = text[end:].lstrip()
    if isinstance(first, dict) and (rest[0] == "{" if rest else first.keys() & RECORD_KEYS):
        return JSON_LINES
    is_list = isinstance(first, list) and first and all(type(each) is dict for each in first)
    return JSON if is_list and not rest else None


def refuse_records(source: str, found: tuple[str, str] | None) -> None:
    if found:
        kind, remedy = found
        raise GanglionError(
            f"{source} is {kind}, not plain text; {remedy}, "
            "or give --plain to tokenize every character of it"
        )


def read_plain_text(source: str, encoding: str) -> str:
    """As `read_text`, but refuses a file whose characters are not the text that it holds."""
    content = first_bytes(source)
    for signature, (kind, remedy) in SIGNATURES.items():
        if content.startswith(signature):
            raise GanglionError(f"{source} is {kind}, not plain text; {remedy}")
    refuse_records(source, SUFFIXES.get(Path(source).suffix.lower()))
    text = decode(source, content, encoding)
    refuse_records(source, records_in(text))
    if (zero := text.find("\0")) >= 0:
        line = text.count("\n", 0, zero) + 1
        raise GanglionError(
            f"{source}: line {line} has a zero byte, so this is not plain text in {encoding}; "
            "if it is text, name its encoding, as in --encoding utf-16-le, or give --plain"
        )
    return text
