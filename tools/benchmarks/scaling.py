#!/usr/bin/env python3
"""Measures Ganglion against itself: back ends, threads, ranks, model size and real training."""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

from launch import (
    JOBS,
    Result,
    Settings,
    bench,
    ganglion,
    in_turn,
    machine,
    mebibytes,
    milliseconds,
    print_header,
    print_row,
    step_ends,
)


def seconds_in(
    result: Result, kind: str, passes: tuple[str, ...] = ("forward", "backward")
) -> float:
    if kind == "total":
        return float(result["step_seconds"])
    return float(
        sum(
            layer[f"{way}_seconds"]
            for layer in result["layers"]
            if layer["type"] == kind
            for way in passes
        )
    )


def convolutions() -> None:
    kinds = ("conv", "max_pool", "dense", "total")
    print("At batch 1: openmp's speed over reference's on 1 thread, and 2 threads' over 1.")
    print_header("Workload", *kinds, "conv backward / forward")
    for job in ("cnn32", "cnn64", "cnn128", "cnn200", "cnn512"):
        plain = bench(job, {"train.batch": 1, "run.backend": "reference"}, seconds=0)
        one, two = in_turn([partial(bench, job, {"train.batch": 1}, threads=n) for n in (1, 2)])
        cells = []
        for kind in kinds:
            slow, serial, threaded = (seconds_in(result, kind) for result in (plain, one, two))
            cells.append(f"{slow / serial:.0f}, {serial / threaded:.2f}")
        forward, backward = (seconds_in(one, "conv", (way,)) for way in ("forward", "backward"))
        print_row([job, *cells, f"{backward / forward:.2f}"])


def bands() -> None:
    print_header("Ranks for cnn512, by rows", "Activations a rank", "Peak memory a rank")
    for ranks in (1, 2, 4, 8):
        result = bench("cnn512", {"run.conv_split": "rows", "data.synthetic": 1}, ranks, seconds=0)
        print_row(
            [ranks, mebibytes(result["activation_bytes"]), mebibytes(result["peak_rank_bytes"])]
        )


def ranks_and_threads() -> None:
    launches: list[tuple[Settings, int]] = [({}, 1), ({}, 2), ({"run.dense_split": "auto"}, 2)]
    one, by_neurons, on_grids = in_turn(
        [partial(bench, "medium", *each, seconds=2) for each in launches]
    )
    for split, two in (("neurons", by_neurons), ("auto", on_grids)):
        gain = one["step_seconds"] / two["step_seconds"]
        print(
            f"medium at batch 64, {split}: 2 ranks are {gain:.2f} times as fast as 1, "
            f"and communicate or wait for {two['comm_fraction']:.1%} of a step"
        )
    tiny: Settings = {f"layer.fc{number}.size": 15 for number in range(1, 5)}
    results = in_turn([partial(bench, "small", tiny, threads=n) for n in (1, 2)])
    serial, threaded = (milliseconds(result["step_seconds"]) for result in results)
    print(f"60 neurons: {serial} on 1 thread, {threaded} on 2")


def two_ranks() -> None:
    for job, batch in (("large", 64), ("gpt2", 4)):
        settings: Settings = {"train.batch": batch}
        one, two = in_turn([partial(bench, job, settings, ranks, seconds=0) for ranks in (1, 2)], 1)
        gain = one["step_seconds"] / two["step_seconds"]
        print(
            f"{job} at batch {batch}: 2 ranks are {gain:.2f} times as fast as 1, "
            f"and communicate or wait for {two['comm_fraction']:.1%} of a step"
        )


def model_size() -> None:
    print_header("Weights", "Step / weight, over medium's", "Peak memory", "Memory / weight")
    first = None
    for width in (4096, 14872):
        result = bench("medium", {f"layer.fc{n}.size": width for n in (1, 2, 3)}, 1, 2, seconds=3)
        weights, seconds, peak = (
            result[key] for key in ("weights", "step_seconds", "peak_rank_bytes")
        )
        first = first or seconds / weights
        pace = f"{seconds / weights / first:.2f}"
        print_row([f"{weights:,}", pace, mebibytes(peak), f"{peak / weights:.2f} bytes"])


def real_training() -> None:
    def epoch() -> float:
        ends = step_ends(JOBS / "fashion.toml", {"train.epochs": 2, "output.eval_every": 0}, 2)
        return (ends[-1] - ends[0]) / (len(ends) - 1)

    ratios = [epoch() / synthetic_step() for _ in range(15)]
    print(f"a Fashion-MNIST step on 2 ranks takes {statistics.median(ratios):.3f} times a bare one")


def synthetic_step() -> float:
    """The same model and optimiser on random data that stays in cache."""
    text = (JOBS / "fashion.toml").read_text()
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as job:
        job.write(
            text[: text.index("[data]")]
            + "[data]\nsynthetic = 256\n"
            + text[text.index("[train]") :]
        )
        job.flush()
        return float(
            ganglion("bench", Path(job.name), "--seconds", 1, ranks=2)["mean_step_seconds"]
        )


def main() -> None:
    parts = {
        each.__name__: each
        for each in (convolutions, bands, ranks_and_threads, two_ranks, model_size, real_training)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    print(machine())
    for name, part in parts.items():
        if options.only in (None, name):
            print()
            part()


if __name__ == "__main__":
    main()
