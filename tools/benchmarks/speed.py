#!/usr/bin/env python3
"""Times Ganglion and PyTorch in turn on the same two cores, each at its best."""

import argparse
import json
import os
import re
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from launch import (
    Result,
    ganglion,
    machine,
    machine_limits,
    mebibytes,
    milliseconds,
    output_of,
    print_header,
    print_row,
)
from random_models import random_workloads
from workloads import WORKLOADS, Workload

# Without these, PyTorch spends much of a step on page faults.
PEER_ENVIRONMENT = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "17179869184",
    "THP_MEM_ALLOC_ENABLE": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "PYTHONWARNINGS": "ignore",
}
PEER_SIMD = {
    "auto": {},
    "avx2": {
        "ATEN_CPU_CAPABILITY": "avx2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "OPENBLAS_CORETYPE": "Haswell",
    },
}


@dataclass(order=True)
class Time:
    seconds: float
    way: str

    def __str__(self) -> str:
        return f"{milliseconds(self.seconds)} ({self.way})"


@dataclass
class Race:
    workload: Workload
    ours: Time
    theirs: Time
    multiply_adds: float
    weights: int
    memory: tuple[int, int]
    """The peak bytes of one process: Ganglion's, and PyTorch's."""

    @property
    def ratio(self) -> float:
        return self.theirs.seconds / self.ours.seconds


def race(workload: Workload, job: Path, options: argparse.Namespace) -> Race:
    """Times each way of using two cores in turn, and keeps each program's best median."""
    settings = workload.settings() | {"run.simd": options.simd}
    peer = [options.python, Path(__file__).with_name("peer.py"), job, "--batch", workload.batch]
    peer += ["--optimizer", workload.rule, "--seconds", options.seconds]
    peer_ways: dict[str, list[object]] = {"eager": [], "tuned": ["--tuned"]}
    # Tensor parallel takes neither convolutions nor odd widths.
    if workload.name in ("small", "medium", "large", "mlp") and not options.quick:
        peer_ways["tensor parallel"] = ["--ranks", 2]
    if options.compile:
        peer_ways["compiled"] = ["--compile", "--tuned"]
    our_ways = {"1 × 2": 1} if options.quick else {"1 × 2": 1, "2 × 1": 2}

    results: dict[str, list[Result]] = {way: [] for way in our_ways | peer_ways}
    for _ in range(options.rounds):
        for way, ranks in our_ways.items():
            words = ("bench", job, "--seconds", options.seconds)
            results[way].append(
                ganglion(*words, ranks=ranks, threads=2 // ranks, settings=settings)
            )
        for way, flags in peer_ways.items():
            output = output_of([*peer, *flags], PEER_ENVIRONMENT | PEER_SIMD[options.simd])
            results[way].append(json.loads(output))
    ours, theirs = (
        min(
            Time(statistics.median(each["step_seconds"] for each in results[way]), way)
            for way in ways
        )
        for ways in (our_ways, peer_ways)
    )
    plan = ganglion("plan", job, "--ranks", 1, settings=settings)["plans"][0]["each_rank"][0]
    alone, eager = results["1 × 2"][0], results["eager"][0]
    memory = alone["peak_rank_bytes"], eager["peak_rank_bytes"]
    return Race(workload, ours, theirs, plan["multiply_adds"], alone["weights"], memory)


def print_table(races: list[Race], flops: float, reading: float, updating: float) -> None:
    print(f"Limits: {flops / 1e9:.0f} GFLOP/s; {reading / 1e9:.1f} GB/s read,")
    print(f"and {updating / 1e9:.1f} GB/s read and written back.")
    print_header(
        "Workload, batch",
        "PyTorch",
        "Ganglion (ranks × threads)",
        "Ratio",
        "Share of the peak",
    )
    for each in races:
        floors = [(2 * each.multiply_adds / flops, "FMA")]
        if (weight_bytes := 4 * each.weights) > 2**25:  # more than a cache holds
            arrays = {"sgd": 1, "momentum": 2}.get(each.workload.rule, 3)
            floors.append((weight_bytes * (1 / reading + arrays / updating), "memory"))
        floor, limit = max(floors)
        share = f"{floor / each.ours.seconds:.0%} of {limit}"
        print_row([each.workload, each.theirs, each.ours, f"{each.ratio:.2f}", share])
    ratios = [each.ratio for each in races]
    print(f"The geometric mean is {statistics.geometric_mean(ratios):.2f},", end=" ")
    print(f"and the worst ratio is {min(ratios):.2f}.")
    for each in races:
        if each.workload.name in ("resnet18", "gpt2"):
            ours, theirs = each.memory
            share = f"{ours / theirs:.2f} of PyTorch's"
            print(f"Peak memory on {each.workload}: {mebibytes(ours)}, {share}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python that has a current PyTorch")
    parser.add_argument("--only", default="", metavar="PATTERN", help="such as 'medium, 64$'")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--simd", choices=PEER_SIMD, default="auto", help="for both programs")
    parser.add_argument("--compile", action="store_true", help="also try torch.compile")
    parser.add_argument("--quick", action="store_true", help="try only one process of each")
    parser.add_argument("--sweep", type=int, metavar="N", help="time N random models instead")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])

    races: list[Race] = []
    limits = []
    for workload in random_workloads(options.sweep) if options.sweep else WORKLOADS:
        if not re.search(options.only, str(workload)):
            continue
        print(f"timing {workload}", file=sys.stderr)
        if len(races) % 4 == 0:  # a shared machine's pace drifts, so the limits are medians
            simd, *rates = machine_limits(options.simd)
            limits.append(rates)
        with tempfile.NamedTemporaryFile(suffix=".toml") as file:
            job = Path(file.name)
            job.write_text(workload.job_text())
            races.append(race(workload, job, options))
    if not races:
        parser.error("no workload matches --only")
    version = output_of([options.python, "-c", "import torch; print(torch.__version__)"]).strip()
    print(f"{machine()}, {simd}; PyTorch {version}.")
    print_table(races, *map(statistics.median, zip(*limits, strict=True)))


if __name__ == "__main__":
    main()
