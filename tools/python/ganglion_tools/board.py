"""Writes the curves and histograms of some runs as event files that TensorBoard reads."""

import argparse
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py
import numpy as np
from tensorboardX import SummaryWriter

from .digests import Array, pieces
from .files import PathLike, Run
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


def write_run(run: Run, folder: Path) -> None:
    metrics = run.metrics()
    for earlier in folder.glob(f"events.out.tfevents.*{SUFFIX}"):
        refuse_to_replace(earlier, [run.folder / "metrics.csv"])
        earlier.unlink()
    start = (run.folder / "metrics.csv").stat().st_mtime - np.max(metrics["seconds"], initial=0)
    with SummaryWriter(str(folder), filename_suffix=SUFFIX) as writer:
        for column, values in metrics.items():
            tag = column.replace("_", "/", 1) if "_" in column else f"train/{column}"
            for row in (
                rows_to_draw(values, MOST_POINTS) if column not in ("step", "seconds") else []
            ):
                writer.add_scalar(
                    tag, values[row], int(metrics["step"][row]), start + metrics["seconds"][row]
                )
        for kind, open_file in (("checkpoint", run.checkpoint), ("trace", run.trace)):
            for step in run.steps(kind):
                with open_file(step) as stored:
                    for path, tensor in stored.tensors().items():
                        if path.startswith("/layers/") and tensor.dtype.kind == "f":
                            write_histogram(writer, path.removeprefix("/layers/"), tensor, step)


def write_board(folders: Sequence[PathLike], out: PathLike) -> list[Path]:
    """Gives each run a folder in `out`, in which it replaces what it has written before."""
    runs = [Run(Path(folder).resolve()) for folder in folders]
    top = os.path.commonpath([run.folder.parent for run in runs])
    targets = [Path(out, run.folder.relative_to(top)) for run in runs]
    for folder in (Path(out), *targets):
        refuse_to_replace(folder, [run.folder / "metrics.csv" for run in runs])
    for run, target in zip(runs, targets, strict=True):
        target.mkdir(parents=True, exist_ok=True)
        write_run(run, target)
    return targets


@exiting_on_errors()
def main() -> None:
    parser = argparse.ArgumentParser(prog="ganglion-board", description=__doc__)
    parser.add_argument("runs", metavar="RUN", nargs="+")
    parser.add_argument("--out", metavar="DIR", required=True, help="for tensorboard --logdir")
    options = parser.parse_args()
    print(*map(printable, write_board(options.runs, options.out)), sep="\n")


if __name__ == "__main__":
    main()
