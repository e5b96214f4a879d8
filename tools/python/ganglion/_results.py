"""What calls return and raise."""

import json
from typing import Any


class Error(Exception):
    """The base of Ganglion's exceptions."""

    on_all_ranks = False
    """True if every rank has raised it, so that they may all carry on."""


class InputError(Error, ValueError):
    """A bad argument, job or file."""


class RunError(Error, RuntimeError):
    """A failure while running."""


class HardwareError(RunError):
    """A spot check has found that a core or a GPU computes wrongly."""


class Result(dict[str, Any]):
    """What the program's `--json` gives, as keys and as attributes. It prints as the program
    does."""

    def __init__(self, printed: tuple[str, str]) -> None:
        super().__init__(json.loads(printed[1]))
        self._text = printed[0]

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the result has no {name}; it has {', '.join(self)}")
        return self[name]

    def __str__(self) -> str:
        return self._text
