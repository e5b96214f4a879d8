#!/usr/bin/env python3
"""Measures the `large` model's memory on each rank, and the time to save it and to compare it."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from launch import BUILD, JOBS, ganglion, launcher, machine, mebibytes, output_of, step_ends

LARGE = JOBS / "large.toml"


def peak_of(command: list[str]) -> int:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command} failed")
    return usage.ru_maxrss * 1024


def measure_memory(folder: Path, ranks: int) -> None:
    itself = [sys.executable, __file__, "--peak-of", BUILD / "ganglion"]
    words = ["train", LARGE, "--set", "train.steps=2", "--quiet", "--out", folder / "a"]
    peaks = [int(line) for line in output_of([*launcher(ranks), *itself, *words]).split()]
    share = (folder / "a/latest.h5").stat().st_size / ranks
    print(
        f"training and saving on {ranks} ranks: at most {mebibytes(max(peaks))} a rank, for "
        f"{mebibytes(share)} of weights"
    )
    ganglion("train", LARGE, "--out", folder / "b", ranks=2, settings={"train.steps": 2})
    peak = peak_of([str(BUILD / "ganglion"), "diff", str(folder / "a"), str(folder / "b")])
    print(f"diff of two such checkpoints: {mebibytes(peak)}")


def save_seconds(folder: Path, ranks: int) -> float:
    """What a checkpoint adds to the time between two steps."""
    settings: dict[str, object] = {"train.steps": 4, "train.batch": 1, "output.checkpoint_every": 2}
    ends = step_ends(LARGE, settings, ranks, 2 // ranks, folder)
    return (ends[2] - ends[1]) - (ends[3] - ends[2])


def dd_seconds(folder: Path) -> float:
    count = (folder / "a/latest.h5").stat().st_size >> 22
    start = time.perf_counter()
    output_of(
        f"dd if=/dev/zero bs=4M count={count} conv=fsync status=none".split() + [f"of={folder}/dd"]
    )
    seconds = time.perf_counter() - start
    (folder / "dd").unlink()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", default=".", help="on the disk to measure; it needs 6 GB")
    parser.add_argument("--peak-of", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peak_of:
        os.write(1, b"%d\n" % peak_of(options.peak_of))
        return
    print(machine())
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        measure_memory(folder, 4)
        rounds = [
            (dd_seconds(folder), save_seconds(folder, 1), save_seconds(folder, 2)) for _ in range(3)
        ]
    plain, *saves = (statistics.median(times) for times in zip(*rounds, strict=True))
    for ranks, seconds in enumerate(saves, 1):
        print(f"save on {ranks}: {seconds:.2f} s, {seconds / plain:.2f} times dd's {plain:.2f} s")


if __name__ == "__main__":
    main()
