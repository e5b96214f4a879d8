#!/usr/bin/env python3
"""Times Ganglion and PyTorch in turn on the same two cores, each at its best."""

import argparse
import math
import os
import re
import statistics
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

from launch import BUILD, JOBS, ganglion, machine, milliseconds, output_of, print_header, print_row

# Without these, PyTorch spends much of a step on page faults.
PEER_ENVIRONMENT = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "17179869184",
    "THP_MEM_ALLOC_ENABLE": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "PYTHONWARNINGS": "ignore",
}


@dataclass
class Workload:
    name: str
    batch: int
    target: float = 1.0
    optimizer: str = "sgd"

    def __str__(self) -> str:
        return f"{self.name}, {self.batch}" + f", {self.optimizer}" * (self.optimizer != "sgd")

    def job_text(self) -> str:
        if self.name.startswith("cnn"):
            return (
                (JOBS / "cnn32.toml")
                .read_text()
                .replace("32, 32]", f"{self.name[3:]}, {self.name[3:]}]")
            )
        if self.name != "odd":
            return (JOBS / f"{self.name}.toml").read_text()
        widths = iter([1001, 3001, 1999, 777, 101])
        return re.sub(
            r"(?<== )(2048|4096)", lambda _: str(next(widths)), (JOBS / "medium.toml").read_text()
        )

    def settings(self) -> dict[str, object]:
        rules: dict[str, dict[str, object]] = {
            "sgd": {},
            "momentum": {"train.momentum": 0.9},
            "adam": {"train.optimizer": "adam"},
        }
        return {"train.batch": self.batch, "data.synthetic": 8 * self.batch} | rules[self.optimizer]


WORKLOADS = [
    Workload("small", 1, 10),
    Workload("small", 64, 2.5),
    Workload("medium", 1, 1.8),
    Workload("medium", 64, 1.7),
    Workload("medium", 256, 1.0),
    Workload("large", 1, 1.5),
    Workload("large", 64, 1.4),
    Workload("cnn32", 1, 4),
    Workload("cnn32", 32, 1.5),
    Workload("cnn200", 1, 1.5),
    Workload("cnn200", 8, 1.5),
    Workload("cnn512", 1, 1.5),
    *(Workload("odd", batch) for batch in (3, 7, 100)),
    Workload("cnn64", 8),
    Workload("cnn75", 7),
    Workload("cnn128", 3),
    Workload("medium", 64, optimizer="momentum"),
    Workload("medium", 64, optimizer="adam"),
    Workload("medium", 1, optimizer="adam"),
]


def least_work(job: Path, batch: int) -> tuple[int, int]:
    """A step's floating-point operations, and the bytes of the weights."""
    model = tomllib.loads(job.read_text())
    shape = model["model"]["input"]
    channels, rows, columns = shape if isinstance(shape, list) else (shape, 1, 1)
    products, weights = [], 0
    for layer in model["layer"]:
        if layer["type"] == "max_pool":
            rows, columns = rows // layer["kernel"], columns // layer["kernel"]
            continue
        if layer["type"] == "dense":
            channels, rows, columns = channels * rows * columns, 1, 1
        outputs = layer.get("size", layer.get("filters"))
        count = channels * outputs * layer.get("kernel", 1) ** 2
        weights += count
        products.append(count * rows * columns * batch)
        channels = outputs
    return 2 * (3 * sum(products) - products[0]), 4 * weights


def race(workload: Workload, job: Path, options: argparse.Namespace) -> dict[str, float]:
    """The median seconds of a step for each way of using two cores."""
    times: dict[str, list[float]] = {}
    peer = [options.python, Path(__file__).with_name("peer.py"), job, "--batch", workload.batch]
    peer += ["--optimizer", workload.optimizer, "--seconds", options.seconds]
    # Tensor parallel takes neither convolutions nor odd widths.
    peers = (
        ["eager", "tensor parallel"] if workload.name in ("small", "medium", "large") else ["eager"]
    )
    for _ in range(options.rounds):
        for ranks in (1, 2):
            result = ganglion(
                "bench",
                job,
                "--seconds",
                options.seconds,
                ranks=ranks,
                threads=2 // ranks,
                settings=workload.settings(),
            )
            times.setdefault(f"{ranks} × {2 // ranks}", []).append(result["step_seconds"])
            if ranks <= len(peers):
                seconds = float(output_of([*peer, "--ranks", ranks], PEER_ENVIRONMENT))
                times.setdefault(peers[ranks - 1], []).append(seconds)
    return {way: statistics.median(seconds) for way, seconds in times.items()}


def plot(ratios: dict[str, tuple[float, float]], file: str) -> None:
    from matplotlib import pyplot

    figure, axis = pyplot.subplots(figsize=(7, 5.5), layout="constrained")
    reached, targets = zip(*ratios.values(), strict=True)
    axis.barh(list(ratios), [math.log2(ratio) for ratio in reached], label="measured")
    for row, pair in enumerate(ratios.values()):
        axis.text(math.log2(max(pair)) + 0.06, row, f"{pair[0]:.2f}", va="center")
    axis.margins(x=0.1)
    axis.plot(
        [math.log2(target) for target in targets], list(ratios), "k|", markersize=14, label="target"
    )
    axis.set_xticks(range(5), [str(2**power) for power in range(5)])
    axis.set_xlabel("PyTorch's step time over Ganglion's")
    axis.invert_yaxis()
    axis.legend()
    figure.savefig(file, dpi=90)


def print_table(
    races: list[tuple[Workload, dict[str, float], tuple[int, int]]],
    flops: float,
    reading: float,
    updating: float,
) -> dict[str, tuple[float, float]]:
    """Returns each workload's ratio and target."""
    print(f"Limits: {flops / 1e9:.0f} GFLOP/s; {reading / 1e9:.1f} GB/s read,")
    print(f"and {updating / 1e9:.1f} GB/s read and written back.")
    print_header(
        "Workload, batch",
        "PyTorch",
        "Ganglion (ranks × threads)",
        "Ratio",
        "Target",
        "Share of the limit",
    )
    ratios = {}
    for workload, times, (operations, weight_bytes) in races:
        (ours, our_way), (theirs, their_way) = (
            min((seconds, way) for way, seconds in times.items() if way[0].isdigit() == own)
            for own in (True, False)
        )
        floors = [(operations / flops, "FMA")]
        if weight_bytes > 2**25:  # more than a cache holds
            arrays = {"sgd": 1, "momentum": 2, "adam": 3}[workload.optimizer]
            floors.append((weight_bytes * (1 / reading + arrays / updating), "memory"))
        floor, limit = max(floors)
        ratios[str(workload)] = (theirs / ours, workload.target)
        print_row(
            [
                workload,
                f"{milliseconds(theirs)} ({their_way})",
                f"{milliseconds(ours)} ({our_way})",
                f"{theirs / ours:.2f}",
                f"{workload.target:g}" + " **missed**" * (theirs / ours < workload.target),
                f"{floor / ours:.0%} of {limit}",
            ]
        )
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python that has a current PyTorch")
    parser.add_argument("--only", default="", metavar="PATTERN", help="such as 'medium, 64$'")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--plot", metavar="FILE", help="also draw the table (needs Matplotlib)")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])

    races, limits = [], []
    for workload in WORKLOADS:
        if not re.search(options.only, str(workload)):
            continue
        print(f"timing {workload}", file=sys.stderr)
        # A shared machine's pace drifts, so its limits are the best seen during the whole run.
        simd, *rates = output_of([BUILD / "tools/machine_limits"]).split()
        limits.append(map(float, rates))
        with tempfile.NamedTemporaryFile(suffix=".toml") as file:
            job = Path(file.name)
            job.write_text(workload.job_text())
            races.append((workload, race(workload, job, options), least_work(job, workload.batch)))
    if not races:
        parser.error("no workload matches --only")
    version = output_of([options.python, "-c", "import torch; print(torch.__version__)"]).strip()
    print(f"{machine()}, {simd}; PyTorch {version}.")
    ratios = print_table(races, *map(max, zip(*limits, strict=True)))
    if options.plot:
        plot(ratios, options.plot)


if __name__ == "__main__":
    main()
