"""Reads the records of JSON Lines, of a JSON list or of Parquet, one at a time."""

import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TypeAlias

import pyarrow
import pyarrow.parquet

from ..errors import GanglionError
from .texts import BYTE_ORDER_MARKS, RECORD_KEYS, TEXT_BYTES, decode

Records: TypeAlias = Iterator[tuple[str, object]]
"""Each comes with its place, for messages."""

PARQUET = b"PAR1"
SUFFIXES = (".jsonl", ".ndjson", ".json", ".parquet")
COLUMNS = ("messages", "prompt", "completion", "text", "tools", "label", "text_pair")
# The first record must lie within this, if the file's name does not say that it has records.
PROBE_BYTES = 2**20


class Source:
    """A file, or stdin for `-`, whose first bytes can be looked at before it is read."""

    def __init__(self, name: str) -> None:
        self.name = name
        plain = name.lower().removesuffix(".gz")
        self.is_named_as_records = Path(plain).suffix in SUFFIXES
        self.file: IO[bytes] | gzip.GzipFile = sys.stdin.buffer
        if name != "-":
            unpacks = self.is_named_as_records and plain != name.lower()
            self.file = gzip.open(name) if unpacks else open(name, "rb")  # noqa: SIM115
        self.start = b""
        self.start = self.read(PROBE_BYTES)

    def read(self, count: int) -> bytes:
        """That many bytes from the start on, or all that there are."""
        try:
            return self.start + self.file.read(count - len(self.start))
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise GanglionError(f"{self.name} cannot be unpacked: {error}") from error

    def encoding(self, given: str) -> tuple[bytes, str]:
        """Its byte order mark, and the encoding that holds."""
        mark = next((each for each in BYTE_ORDER_MARKS if self.start.startswith(each)), b"")
        return mark, BYTE_ORDER_MARKS.get(mark, given)

    def first_text(self, encoding: str) -> str:
        mark, encoding = self.encoding(encoding)
        decode(self.name, b"?" * 4, encoding, "replace")  # which refuses an unknown encoding
        return self.start.removeprefix(mark).decode(encoding, "replace").lstrip()

    def has_records(self, encoding: str) -> bool:
        """One JSON object that has no key of a record may be a prompt."""
        if self.is_named_as_records or self.start.startswith(PARQUET + b"\x15"):
            return True
        text = self.first_text(encoding)
        in_list = text.removeprefix("[").lstrip()
        try:
            first, end = json.JSONDecoder().raw_decode(in_list)
        except (ValueError, RecursionError):
            return False
        rest = in_list[end:].lstrip()
        if not isinstance(first, dict) or in_list != text:
            return isinstance(first, dict) and rest[:1] in (",", "]")
        return rest[0] == "{" if rest else bool(first.keys() & RECORD_KEYS)


class Rejoined(io.RawIOBase):
    """A source from its start again."""

    def __init__(self, source: Source, skipped: int) -> None:
        self.parts = [io.BytesIO(source.start[skipped:]), source.file]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        content = self.parts[0].read(len(buffer)) or self.parts[1].read(len(buffer))
        buffer[: len(content)] = content
        return len(content)


def parsed(text: str, source: Source, first_line: int) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + min(error.lineno, text.rstrip().count("\n") + 1) - 1
        raise GanglionError(
            f"{source.name}: line {line} is not JSON: {error.msg} at column {error.colno}"
        ) from error
    except (ValueError, RecursionError) as error:
        raise GanglionError(f"{source.name}: line {first_line} cannot be read: {error}") from error


def json_lines(source: Source, encoding: str) -> Records:
    mark, encoding = source.encoding(encoding)
    # Bytes that do not decode become lone surrogates, so that the error can name their line.
    errors = "surrogatepass" if mark and encoding != "UTF-8" else "surrogateescape"
    lines = io.TextIOWrapper(io.BufferedReader(Rejoined(source, len(mark))), encoding, errors)
    number = 0
    try:
        for number, line in enumerate(iter(lambda: lines.readline(TEXT_BYTES), ""), 1):
            if len(line) >= TEXT_BYTES:
                raise GanglionError(f"{source.name}: line {number} is past the limit of 64 MiB")
            line.encode()
            # Files that were joined may each have had a byte order mark.
            if text := line.lstrip("\ufeff").strip(" \t\n\x1a"):
                yield f"{source.name}: line {number}", parsed(text, source, number)
    except UnicodeError as error:
        line_number = number if isinstance(error, UnicodeEncodeError) else number + 1
        raise GanglionError(
            f"{source.name}: line {line_number} is not {encoding}; mend that line, "
            "or name the file's encoding, as in --encoding cp1252"
        ) from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise GanglionError(f"{source.name} cannot be unpacked: {error}") from error


def json_list(source: Source, encoding: str) -> Records:
    content = source.read(TEXT_BYTES + 1)
    if len(content) > TEXT_BYTES:
        raise GanglionError(
            f"{source.name} is past the limit of 64 MiB for a JSON list; save it as JSON Lines"
        )
    records = parsed(decode(source.name, content, encoding), source, 1)
    for number, record in enumerate(records if isinstance(records, list) else [records], 1):
        yield f"{source.name}: record {number}", record


def parquet_rows(source: Source) -> Records:
    if source.name == "-":
        raise GanglionError("Parquet cannot be read from stdin; name the file")
    try:
        file = pyarrow.parquet.ParquetFile(source.name)
        columns = [name for name in file.schema_arrow.names if name in COLUMNS]
        batches = file.iter_batches(
            256, columns=columns if {*columns} - {"prompt", "label"} else None
        )
        rows = (row for batch in batches for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            yield f"{source.name}: row {number}", row
    except (pyarrow.ArrowException, UnicodeError) as error:
        raise GanglionError(f"{source.name} cannot be read as Parquet: {error}") from error


def read_records(source: Source, encoding: str) -> Records:
    if source.start.startswith(PARQUET) or source.name.lower().endswith(".parquet"):
        return parquet_rows(source)
    is_list = source.first_text(encoding).startswith("[")
    return json_list(source, encoding) if is_list else json_lines(source, encoding)
