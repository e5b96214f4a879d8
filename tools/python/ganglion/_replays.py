"""Checks stored runs by computing their steps again."""

from pathlib import Path
from typing import Any

from ganglion_tools.files import PathLike

from . import _core
from ._data import training_data
from ._jobs import overrides
from ._ranks import library_call, ranks_of
from ._results import Result


def replay(
    run: PathLike,
    x: Any = None,
    y: Any = None,
    *,
    start: int | None = None,
    to: int | None = None,
    comm: Any = None,
    **settings: Any,
) -> Result:
    """Computes a run's steps again, from the last checkpoint up to `start`, and compares. Give `x`
    and `y` if it was trained on arrays. Keywords set the layout. See `identical` and `cause`."""
    with library_call():
        ranks = ranks_of(comm)
        with ranks.agreed("replay"):
            data, changes = training_data(x, y, None, None), overrides(settings)
        return Result(_core.replay(ranks.context, Path(run), start, to, changes, data))


def bisect(a: PathLike, b: PathLike, *, comm: Any = None, **settings: Any) -> Result:
    """Finds where two runs part. The result has `identical`, `first_step` and `cause`."""
    with library_call():
        ranks = ranks_of(comm)
        with ranks.agreed("bisect"):
            changes = overrides(settings)
        return Result(_core.bisect(ranks.context, Path(a), Path(b), changes))
