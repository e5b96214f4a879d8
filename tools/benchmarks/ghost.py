#!/usr/bin/env python3
"""Trains jobs/fashion-deep.toml under broadcast and ghost connectivity, and compares the two."""

import argparse
import statistics
import tempfile
from dataclasses import dataclass

from launch import (
    JOBS,
    bench,
    ganglion,
    machine,
    milliseconds,
    print_header,
    print_row,
    save_figure,
)

JOB = JOBS / "fashion-deep.toml"
SEEDS = (1, 2, 3)
# (blocks, halo); None is broadcast.
CHOICES = [None, (8, 0), (8, 1), (8, 16), (32, 0), (32, 1), (32, 16), (128, 0), (128, 1), (128, 16)]
TRAFFIC_RANKS = 8


@dataclass
class Row:
    choice: tuple[int, int] | None
    accuracies: list[float]
    weights: int
    bytes_sent: int
    ghost_bytes: int
    seconds: float


def measure(choice: tuple[int, int] | None) -> Row:
    model: dict[str, object] = {}
    if choice:
        model = {"model.connectivity": "ghost", "model.blocks": choice[0], "model.halo": choice[1]}
    accuracies = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as run:
            result = ganglion(
                "train", JOB, "--out", run, ranks=2, settings=model | {"train.seed": seed}
            )
        accuracies.append(100 * result["test_accuracy"])
    timed = bench(JOB.stem, model, 2, seconds=2)
    wide = bench(JOB.stem, model, TRAFFIC_RANKS, seconds=0)
    inner = sum(layer["bytes_sent"] for layer in wide["layers"][1:-1])
    return Row(
        choice,
        accuracies,
        timed["weights"],
        wide["bytes_sent_per_step"],
        inner,
        timed["step_seconds"],
    )


def plot(rows: list[Row], file: str) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(1, 3, figsize=(10, 3.2), sharey=True, layout="constrained")
    titles = [
        "weights (thousands)",
        f"KiB sent a step on {TRAFFIC_RANKS} ranks",
        "step on 2 ranks (ms)",
    ]
    for blocks in dict.fromkeys(row.choice and row.choice[0] for row in rows):
        group = [row for row in rows if (row.choice and row.choice[0]) == blocks]
        costs = [(row.weights / 1e3, row.bytes_sent / 1024, row.seconds * 1e3) for row in group]
        for axis, title, x in zip(axes, titles, zip(*costs, strict=True), strict=True):
            axis.errorbar(
                x,
                [statistics.mean(row.accuracies) for row in group],
                [statistics.stdev(row.accuracies) for row in group],
                marker="o",
                label=f"{blocks} blocks; halo 0, 1, 16" if blocks else "broadcast",
            )
            axis.set_xlabel(title)
    axes[0].set_ylabel("test accuracy (%)")
    axes[0].legend(fontsize="small", loc="lower right")
    save_figure(figure, file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", metavar="FILE", help="also draw the table (needs Matplotlib)")
    options = parser.parse_args()
    print(machine())
    print_header(
        "Blocks", "Halo", "Accuracy", "Weights", "Sent a step", "Of that, for fc2 to fc4", "Step"
    )
    rows = []
    for choice in CHOICES:
        rows.append(row := measure(choice))
        accuracy = (
            f"{statistics.mean(row.accuracies):.2f}% ± {statistics.stdev(row.accuracies):.2f}"
        )
        sent = [f"{count / 1024:,.0f} KiB" for count in (row.bytes_sent, row.ghost_bytes)]
        print_row(
            [
                *(choice or ("broadcast", "")),
                accuracy,
                f"{row.weights:,}",
                *sent,
                milliseconds(row.seconds),
            ]
        )
    if options.plot:
        plot(rows, options.plot)


if __name__ == "__main__":
    main()
