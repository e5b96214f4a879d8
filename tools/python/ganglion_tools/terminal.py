"""Printing for the commands. Paths and names from users' files may hold any bytes."""

import re
import sys
from typing import NoReturn

# Control characters other than the newline, and Python's stand-ins for bytes that are not UTF-8.
UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\udc80-\udcff]")


def printable(text: object) -> str:
    """Writes each unsafe byte as an escape such as \\x1B, as the program `ganglion` does."""

    def escape(found: re.Match[str]) -> str:
        return "".join(f"\\x{byte:02X}" for byte in found[0].encode(errors="surrogateescape"))

    return UNSAFE.sub(escape, str(text))


def fail(cause: object) -> NoReturn:
    """Prints an error, and exits with the status for bad input."""
    print(f"error: {printable(cause)}", file=sys.stderr)
    sys.exit(2)
