"""Writes the curves and histograms of some runs as event files that TensorBoard reads."""

import argparse
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import h5py
import numpy as np
from tensorboardX import SummaryWriter

from .digests import Array, pieces
from .errors import GanglionError
from .files import PathLike, Run, StoredFile
from .metrics import rows_to_draw
from .outputs import refuse_to_replace
from .terminal import exiting_on_errors, printable

SUFFIX = ".ganglion"
BINS = 64
MOST_POINTS = 10_000  # of a curve; TensorBoard by default shows 1,000


def finite_pieces(tensor: h5py.Dataset) -> Iterator[Array]:
    for _, part in pieces(tensor):
        if (finite := part[np.isfinite(part)].astype("f8")).size:
            yield finite


def write_histogram(writer: SummaryWriter, tag: str, tensor: h5py.Dataset, step: int) -> None:
    """It reads the tensor twice, a few MiB at a time."""
    totals = np.array([[x.min(), x.max(), x.size, x.sum(), x @ x] for x in finite_pieces(tensor)])
    if not totals.size:
        return
    low, high = totals[:, 0].min(), totals[:, 1].max()
    edges = np.linspace(low, high, BINS + 1 if high > low else 2)
    counts = sum(np.histogram(x, edges)[0] for x in finite_pieces(tensor))
    writer.add_histogram_raw(
        tag, low, high, *totals[:, 2:].sum(axis=0), list(edges[1:]), list(np.asarray(counts)), step
    )


class Board:
    """Writes one run's events. Each call of `catch_up` adds what is new."""

    def __init__(self, run: Run, folder: Path) -> None:
        for earlier in folder.glob(f"events.out.tfevents.*{SUFFIX}"):
            refuse_to_replace(earlier, [run.folder / "metrics.csv"])
            earlier.unlink()
        folder.mkdir(parents=True, exist_ok=True)
        self.run = run
        self.writer = SummaryWriter(str(folder), filename_suffix=SUFFIX, flush_secs=1)
        self.last_steps: dict[str, int] = {}
        """Of each curve, and of each kind of file. A resumed run repeats its steps bit for bit."""

    def add_curves(self) -> None:
        metrics = self.run.metrics()
        steps, seconds = metrics.pop("step"), metrics.pop("seconds")
        start = (self.run.folder / "metrics.csv").stat().st_mtime - np.max(seconds, initial=0)
        for column, values in metrics.items():
            is_score = column.startswith(("test_", "validation_"))
            tag = column.replace("_", "/", 1) if is_score else f"train/{column}"
            first = int(np.searchsorted(steps, self.last_steps.get(tag, -1), "right"))
            for row in first + rows_to_draw(values[first:], MOST_POINTS):
                self.last_steps[tag] = int(steps[row])
                self.writer.add_scalar(tag, values[row], int(steps[row]), start + seconds[row])

    def add_histograms(self, kind: str, open_file: Callable[[int], StoredFile]) -> None:
        for step in self.run.steps(kind):
            if step <= self.last_steps.get(kind, -1):
                continue
            try:
                stored = open_file(step)
            except GanglionError:
                if step in self.run.steps(kind):
                    raise
                continue  # the run has just removed it
            with stored:
                for path, tensor in stored.tensors(linked=False).items():
                    if path.startswith("/layers/") and tensor.dtype.kind == "f":
                        write_histogram(self.writer, path.removeprefix("/layers/"), tensor, step)
            self.last_steps[kind] = step

    def catch_up(self) -> None:
        self.add_curves()
        self.add_histograms("checkpoint", self.run.checkpoint)
        self.add_histograms("trace", self.run.trace)
        self.writer.flush()


def targets_of(folders: Sequence[PathLike], out: PathLike) -> dict[Path, Path]:
    """Gives each run's folder one in `out`."""
    runs = [Path(folder).resolve() for folder in folders]
    top = os.path.commonpath([run.parent for run in runs])
    targets = {run: Path(out, run.relative_to(top)) for run in runs}
    for folder in (Path(out), *targets.values()):
        refuse_to_replace(folder, [run / "metrics.csv" for run in runs])
    return targets


def follow(targets: dict[Path, Path]) -> None:
    """Keeps the events up to date until it is interrupted. A run need not have begun."""
    boards: dict[Path, Board] = {}
    try:
        while True:
            began = time.monotonic()
            for folder, target in targets.items():
                if (folder / "metrics.csv").exists():
                    if folder not in boards:
                        boards[folder] = Board(Run(folder), target)
                    boards[folder].catch_up()
            # A long run's metrics take a while to read, and its cores may be needed.
            time.sleep(max(1, 10 * min(time.monotonic() - began, 6)))
    except KeyboardInterrupt:
        for board in boards.values():
            board.writer.close()


def write_board(folders: Sequence[PathLike], out: PathLike) -> list[Path]:
    """Gives each run a folder in `out`, in which it replaces what it has written before."""
    runs = [Run(Path(folder).resolve()) for folder in folders]
    targets = targets_of(folders, out)
    for run in runs:
        run.metrics()  # so that a run which cannot be read keeps its earlier events
        board = Board(run, targets[run.folder])
        with board.writer:
            board.catch_up()
    return list(targets.values())


@exiting_on_errors()
def main() -> None:
    parser = argparse.ArgumentParser(prog="ganglion-board", description=__doc__)
    parser.add_argument("runs", metavar="RUN", nargs="+")
    parser.add_argument("--out", metavar="DIR", required=True, help="for tensorboard --logdir")
    parser.add_argument(
        "--follow", action="store_true", help="go on adding what the runs write, until Ctrl-C"
    )
    options = parser.parse_args()
    if options.follow:
        targets = targets_of(options.runs, options.out)
        print(*map(printable, targets.values()), sep="\n", flush=True)
        return follow(targets)
    print(*map(printable, write_board(options.runs, options.out)), sep="\n")


if __name__ == "__main__":
    main()
