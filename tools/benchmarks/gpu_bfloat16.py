#!/usr/bin/env python3
"""Times GPT-2 and ResNet-18 in bfloat16 on a GPU, beside compiled PyTorch, and profiles each.

`tools/gpu-check bfloat16` launches it. Without a PyTorch that can use the GPU, it times only
Ganglion.
"""

import argparse
import json
import math
import subprocess
import sys
import time
import tomllib
from dataclasses import dataclass

from gpu_speed import peer_version, shown
from launch import JOBS, print_header, print_row

PROFILE_ROWS = 30


@dataclass
class Case:
    job: str
    batch: int
    shape: object
    optimizer: str

    def settings(self) -> list[str]:
        keys = {
            "model.precision": "bfloat16",
            "model.input": self.shape,
            "train.batch": self.batch,
            "train.optimizer": self.optimizer,
            "data.synthetic": 2 * self.batch,
        }
        return [f"{key}={json.dumps(value)}" for key, value in keys.items()]


CASES = {
    case.job: case
    for case in (Case("gpt2", 16, 1024, "adamw"), Case("resnet18", 256, [3, 224, 224], "sgd"))
}


def time_peer(case: Case, seconds: float) -> None:
    """Compiles, and is timed after a line of input, which says that the GPU is free."""
    from peer_graphs import compiled_step, fastest_seconds

    job = tomllib.loads((JOBS / f"{case.job}.toml").read_text())
    job["model"]["input"] = case.shape
    step = compiled_step(job, case.batch, case.optimizer)
    print("ready", flush=True)
    input()
    print(fastest_seconds(step, seconds))


def peer_seconds(options: argparse.Namespace, deadline: float) -> dict[str, float]:
    """The models compile side by side, each in a process of its own."""
    command = [sys.executable, __file__, options.program, "--seconds", str(options.seconds)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    limit = ["timeout", str(max(1, deadline - time.monotonic()))]
    peers = {
        name: subprocess.Popen([*limit, *command, "--peer", name], text=True, **pipes)  # type: ignore[call-overload]
        for name in options.only
    }
    ready = {name: peer for name, peer in peers.items() if "ready\n" in peer.stdout}
    outputs = {name: peer.communicate("\n")[0] for name, peer in ready.items()}
    return {name: float(text) for name, text in outputs.items() if ready[name].returncode == 0}


def own_output(options: argparse.Namespace, name: str, *command: object) -> str:
    job = options.job or JOBS / f"{name}.toml"
    words = [options.program, *map(str, command), job, *CASES[name].settings(), *options.set]
    return subprocess.check_output(words, text=True, timeout=120)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="gpu_check, as tools/gpu-check builds it")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seconds", type=float, default=1, help="for each figure")
    parser.add_argument("--within", type=float, default=3600, help="seconds, for all")
    parser.add_argument("--job", help="for Ganglion, in place of the workload's")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="for Ganglion")
    parser.add_argument("--peer", choices=CASES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer:
        time_peer(CASES[options.peer], options.seconds)
        return 0
    deadline = time.monotonic() + options.within
    ours = {}
    for name in options.only:
        ours[name] = float(own_output(options, name, "time", options.seconds))
        rows = own_output(options, name, "profile", 2).splitlines()[: 2 + PROFILE_ROWS]
        print(f"{name}, with a wait after each task:\n", *rows, "", sep="\n", flush=True)
    version = peer_version()
    theirs = peer_seconds(options, deadline) if version else {}
    print_header("Workload, batch", "Ganglion, ms", f"Compiled PyTorch {version}, ms", "Ratio")
    for name, seconds in ours.items():
        peer = theirs.get(name, math.nan)
        print_row(
            [
                f"{name}, {CASES[name].batch}",
                *map(shown, (1e3 * seconds, 1e3 * peer, peer / seconds)),
            ]
        )
    return 0 if version is None or theirs.keys() == ours.keys() else 1


if __name__ == "__main__":
    sys.exit(main())
