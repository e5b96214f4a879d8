"""Groups of ranks, and the agreement between them that keeps a failure from becoming a hang."""

import atexit
import functools
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from . import _core
from ._results import Error, InputError, RunError

LAUNCHER_VARIABLES = ("PMIX_RANK", "PMI_RANK", "PMI_ID", "OMPI_COMM_WORLD_RANK")

_lock = threading.RLock()
_started_mpi = False
_world: "Ranks | None" = None


@contextmanager
def library_call() -> Iterator[None]:
    """Stands round every call of the package. Neither MPI nor HDF5 may be used by two threads at
    once, and Python too must convert numbers in the standard floating-point mode."""
    with _lock, _core.StandardFloatMode():
        yield


def shared(error: Error) -> Error:
    error.on_all_ranks = True
    return error


class Ranks:
    """A private copy of a communicator. Each collective call starts by naming itself, so ranks that
    make different calls get an error."""

    def __init__(self, context: _core.Context) -> None:
        self.context = context
        self.rank, self.size = context.rank, context.size
        self.operations = 0
        """How many differentiable operations these ranks have made."""

    def meet(self, activity: str) -> None:
        if self.size > 1:
            self.context.require_same(activity)

    def wait_for_all(self, activity: str) -> None:
        """Ranks that make any other call meanwhile get an error, until they arrive here too."""
        while True:
            with suppress(InputError):
                return self.meet(activity)

    def share_failure(self, failure: BaseException | None) -> None:
        """If any rank has a failure, all raise: each its own, or else a copy of the lowest
        rank's."""
        lowest = self.size - self.context.max(self.size - self.rank if failure else 0)
        if lowest == self.size:
            return
        kind = "I" if isinstance(failure, ValueError | TypeError) else "R"
        cause = str(failure) if isinstance(failure, Error) else repr(failure)
        text = self.context.broadcast((kind + cause).encode(errors="backslashreplace"), lowest)
        if failure is not None:
            raise shared(failure) if isinstance(failure, Error) else failure
        raise shared((InputError if text[0] == "I" else RunError)(f"{text[1:]} (on rank {lowest})"))

    @contextmanager
    def agreed(self, activity: str) -> Iterator[None]:
        """Starts a collective call with work that does not communicate, and may fail anywhere."""
        self.meet(activity)
        try:
            yield
        except Exception as error:
            self.share_failure(error)
        self.share_failure(None)


def use_mpi() -> bool:
    """Starts MPI if a launcher started this process. A process that is alone does without."""
    global _started_mpi
    if not _core.mpi_is_running() and any(name in os.environ for name in LAUNCHER_VARIABLES):
        _core.start_mpi()
        _started_mpi = True
    return _core.mpi_is_running()


@functools.cache
def attribute_key() -> int:
    return int(sys.modules["mpi4py.MPI"].Comm.Create_keyval())


def ranks_of(comm: Any) -> Ranks:
    """Collective the first time. `comm` is an mpi4py communicator, or None for all ranks."""
    global _world
    mpi = sys.modules.get("mpi4py.MPI")
    if comm is None or (mpi and comm is mpi.COMM_WORLD):
        _world = _world or Ranks(_core.Context.world() if use_mpi() else _core.Context.alone())
        return _world
    if not mpi or not isinstance(comm, mpi.Intracomm) or comm == mpi.COMM_NULL:
        raise InputError(f"comm must be an mpi4py communicator that holds this rank, not {comm!r}")
    if comm.Get_attr(attribute_key()) is None:
        comm.Set_attr(attribute_key(), Ranks(_core.Context.of_handle(comm.py2f())))
    found: Ranks = comm.Get_attr(attribute_key())
    return found


def rank() -> int:
    """This process's rank among all that were launched, counted from 0."""
    use_mpi()
    return _core.place_in_world()[0]


def ranks() -> int:
    """The number of ranks that were launched."""
    use_mpi()
    return _core.place_in_world()[1]


@atexit.register
def leave() -> None:
    if not _core.mpi_is_running():
        return
    uncaught = getattr(sys, "last_value", None)
    if uncaught and ranks() > 1 and not getattr(uncaught, "on_all_ranks", False):
        sys.stdout.flush()
        _core.abort(1)  # the other ranks may be waiting for this one
    if _world:
        _world.wait_for_all("the end of the program")
    if _started_mpi:
        _core.end_mpi()
