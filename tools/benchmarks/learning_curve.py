#!/usr/bin/env python3
"""Plots a run's metrics.csv: each step's loss, and the test loss and accuracy."""

import argparse
import csv
from pathlib import Path

from launch import save_figure
from matplotlib import pyplot


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("metrics")
    parser.add_argument("picture")
    options = parser.parse_args()
    with open(options.metrics, encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    tests = [row for row in rows if row["test_loss"]]

    figure, axes = pyplot.subplots(figsize=(7, 3.6), layout="constrained")
    axes.plot([int(r["step"]) for r in rows], [float(r["loss"]) for r in rows], label="batch")
    points = [(int(row["step"]), float(row["test_loss"])) for row in tests]
    axes.plot(*zip(*points, strict=True), "o", label="test set, with its accuracy")
    for point, row in zip(points, tests, strict=True):
        text = f"{float(row['test_accuracy']):.1%}"
        axes.annotate(text, point, (0, 28), textcoords="offset points", ha="center")
    axes.set(xlabel="step", ylabel="loss", ylim=(0, None))
    axes.legend()
    save_figure(figure, options.picture, [Path(options.metrics)])


if __name__ == "__main__":
    main()
