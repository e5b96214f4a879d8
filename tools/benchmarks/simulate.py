#!/usr/bin/env python3
"""Replays the message schedule of `ganglion plan` in SimGrid, for `large` on 33 to 1,025 ranks.

It needs smpirun, from Debian's libsimgrid-dev. docs/clusters.md has the assumptions.
"""

import argparse
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from launch import JOBS, ganglion, milliseconds, print_header, print_row, save_figure

# On x86, adding a finished leaf to its tree takes as long as this many multiply-adds.
LEAF_COST = 2.5


@dataclass(frozen=True)
class Machine:
    """A rank is one core. Rates are a core's share when all of a node's cores are busy."""

    name: str
    cores: int
    multiply_adds: float
    memory: float
    message_seconds: float  # of software, at each end
    nodes: int
    network: str

    def seconds(self, multiply_adds: float, leaves: float, traffic: float) -> float:
        return max((multiply_adds + LEAF_COST * leaves) / self.multiply_adds, traffic / self.memory)

    def platform(self) -> str:
        # A message within a node is read once and written once.
        return f"""<?xml version='1.0'?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="all" prefix="node" suffix="" radical="0-{self.nodes - 1}" core="{self.cores}"
    speed="1Gf" loopback_bw="{self.memory / 2}Bps" loopback_lat="0.2us"
    sharing_policy="SPLITDUPLEX" {self.network}/>
</platform>
"""


TORUS = 'topology="TORUS" topo_parameters="2,4,4,2,2" bw="1.8GBps" lat="0.1us"'
FAT_TREE = 'topology="FAT_TREE" topo_parameters="2;8,4;1,8;1,1" bw="25GBps" lat="0.3us"'
MACHINES = [
    Machine("Blue Gene/Q-like torus", 16, 3.2e9, 1.75e9, 1.5e-6, 128, TORUS),
    Machine("modern fat tree", 64, 30e9, 6.25e9, 0.3e-6, 32, FAT_TREE),
]


@dataclass(frozen=True)
class Layout:
    name: str
    job: str
    settings: dict[str, object]
    group: int = 0  # the ranks of a replica, if there are replicas

    def counts(self) -> list[int]:
        return [2**power + (0 if self.group else 1) for power in range(5, 11)]


LAYOUTS = [
    Layout("ghost, batch 64", "large-1024-ghost", {}),
    Layout(
        "ghost but for the last layer, batch 64",
        "large-1024-ghost",
        {"layer.fc4.connectivity": "broadcast"},
    ),
    Layout("broadcast on grids, batch 64", "large", {"run.dense_split": "auto"}),
    Layout("broadcast by neurons, batch 64", "large-1024", {}),
    Layout("broadcast, replicas of 32 ranks, batch 8,192", "large", {"train.batch": 8192}, 32),
    Layout("broadcast, replicas of 16 ranks, batch 32,768", "large", {"train.batch": 32768}, 16),
]

Schedule = dict[int, list[list[str]]]


def schedule_of(job: str, settings: dict[str, object], ranks: int) -> Schedule:
    schedule: Schedule = defaultdict(list)
    with tempfile.NamedTemporaryFile("r") as file:
        words = ("--ranks", ranks, "--schedule", file.name)
        ganglion("plan", JOBS / f"{job}.toml", *words, settings={"data.synthetic": 0} | settings)
        for line in file:
            rank, *action = line.split()
            schedule[int(rank)].append(action)
    return schedule


def work_seconds(machine: Machine, actions: list[list[str]], only_products: bool = False) -> float:
    work = [[float(word) for word in action[1:]] for action in actions if action[0] == "work"]
    return sum(machine.seconds(*each) for each in work if each[0] > 0 or not only_products)


def trace_of(machine: Machine, actions: list[list[str]], rank: int, ranks: int) -> list[str]:
    """Messages move only while a rank waits for them, as in an MPI with no progress thread.

    Those between stages are the exception, since their receivers fetch them.
    """
    lines = ["init"]
    held: list[tuple[str, str]] = []
    counts: Counter[tuple[int, int]] = Counter()

    def message(sends: bool, peer: int, size: str) -> tuple[str, str]:
        """The lines that start a message and wait for it. Its tag is its number in its pair."""
        pair = (rank, peer) if sends else (peer, rank)
        counts[pair] += 1
        start = f"{'isend' if sends else 'irecv'} {peer} {counts[pair]} {size}"
        return start, f"wait {pair[0]} {pair[1]} {counts[pair]}"

    def wait() -> None:
        lines.append(f"compute {len(held) * machine.message_seconds * 1e9}")
        lines.extend([start for start, _ in held] + [end for _, end in held])
        held.clear()

    for verb, *words in actions:
        if verb == "work":
            lines.append(f"compute {work_seconds(machine, [[verb, *words]]) * 1e9}")
        elif verb == "wait":
            wait()
        elif verb == "post":
            lines.append(f"compute {machine.message_seconds * 1e9}")
            lines.append(message(True, int(words[0]), words[1])[0])
        elif verb == "agree":
            for gap in (1 << power for power in range((ranks - 1).bit_length())):
                held.append(message(False, (rank - gap) % ranks, "8"))
                held.append(message(True, (rank + gap) % ranks, "8"))
                wait()
        else:
            held.append(message(verb == "send", int(words[0]), words[1]))
    return [f"{rank} {line}\n" for line in [*lines, "waitall", "finalize"]]


def replay(machine: Machine, schedule: Schedule) -> float:
    """The seconds of a step."""
    ranks = len(schedule)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for rank, actions in schedule.items():
            (folder / f"{rank}.txt").write_text("".join(trace_of(machine, actions, rank, ranks)))
        (folder / "traces").write_text("".join(f"{rank}.txt\n" for rank in range(ranks)))
        (folder / "hosts").write_text("".join(f"node{r // machine.cores}\n" for r in range(ranks)))
        (folder / "platform.xml").write_text(machine.platform())
        # Plain links: no TCP window, no acknowledgements and no correction factors.
        model = ["network/model:CM02", "network/TCP-gamma:0", "network/crosstraffic:0"]
        model += ["surf/precision:1e-10", "smpi/send-is-detached-thresh:0"]
        command = ["smpirun", "-np", str(ranks), "-platform", "platform.xml", "-hostfile", "hosts"]
        command += ["-replay", "traces", *(f"--cfg={setting}" for setting in model)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    found = re.search(r"Simulation time (\S+)", done.stderr + done.stdout)
    if found is None:
        raise RuntimeError(f"SimGrid failed:\n{done.stderr[-2000:]}")
    return float(found[1])


@dataclass(frozen=True)
class Point:
    ranks: int
    seconds: float
    speed_up: float
    communication: float


def simulate(layout: Layout, machine: Machine, ranks: int) -> Point:
    # One rank has no need of the fine grains that many do, and is faster without them.
    alone = layout.job if "ghost" in layout.job else "large"
    serial = work_seconds(machine, schedule_of(alone, layout.settings, 1)[0])
    replicas = max(1, ranks // layout.group) if layout.group else 1
    schedule = schedule_of(layout.job, layout.settings | {"run.replicas": replicas}, ranks)
    seconds = replay(machine, schedule)
    busiest = max(work_seconds(machine, each, only_products=True) for each in schedule.values())
    return Point(ranks, seconds, serial / seconds, 1 - busiest / seconds)


def plot(results: dict[tuple[str, str], list[Point]], file: str) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(2, 2, figsize=(10, 7.5), sharex=True, layout="constrained")
    for (speed, share), machine in zip(axes.T, MACHINES, strict=True):
        speed.loglog([32, 1025], [32, 1025], color="0.7", linestyle=":", label="ideal")
        for layout in LAYOUTS:
            points = results[machine.name, layout.name]
            ranks = [point.ranks for point in points]
            speed.loglog(ranks, [point.speed_up for point in points], "o-", label=layout.name)
            share.semilogx(ranks, [100 * point.communication for point in points], "o-")
        speed.set(title=f"Simulated: {machine.name}", ylabel="speed-up over one rank")
        share.set(xlabel="ranks", ylabel="communication, % of a step", ylim=(0, 100))
        counts = [2**power for power in range(5, 11)]
        share.set_xticks(counts, map(str, counts))
        speed.set_yticks(counts, map(str, counts))
        for each in (speed, share):
            each.minorticks_off()
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="center", bbox_to_anchor=(0.5, 0.04), ncols=3
    )
    figure.get_layout_engine().set(rect=(0, 0.08, 1, 0.92))
    save_figure(figure, file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", help="a PNG file to write")
    parser.add_argument("--most", type=int, default=1025, help="the most ranks")
    options = parser.parse_args()
    results = {}
    print_header("Machine", "Layout", "Ranks", "Step", "Efficiency", "Communication")
    for machine in MACHINES:
        for layout in LAYOUTS:
            counts = [ranks for ranks in layout.counts() if ranks <= options.most]
            points = [simulate(layout, machine, ranks) for ranks in counts]
            results[machine.name, layout.name] = points
            last = points[-1]
            shares = f"{last.speed_up / last.ranks:.0%}", f"{last.communication:.1%}"
            print_row([machine.name, layout.name, last.ranks, milliseconds(last.seconds), *shares])
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
