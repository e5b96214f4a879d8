"""Printing for the commands. Paths and names from users' files may hold any bytes."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .errors import GanglionError

# Control characters other than the newline, and Python's stand-ins for bytes that are not UTF-8.
UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\udc80-\udcff]")


def printable(text: object) -> str:
    """Writes each unsafe byte as an escape such as \\x1B, as the program `ganglion` does."""

    def escape(found: re.Match[str]) -> str:
        return "".join(f"\\x{byte:02X}" for byte in found[0].encode(errors="surrogateescape"))

    return UNSAFE.sub(escape, str(text))


@contextmanager
def exiting_on_errors() -> Iterator[None]:
    """Prints an error about the input or a file, and exits with the status for bad input."""
    try:
        yield
    except (GanglionError, OSError) as error:
        print(f"error: {printable(error)}", file=sys.stderr)
        sys.exit(2)
