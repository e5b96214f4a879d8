#!/usr/bin/env python3
"""Measures the figures of docs/layouts.md on two cores."""

import argparse
import json
from functools import partial
from itertools import combinations

from launch import (
    JOBS,
    Result,
    Settings,
    bench,
    ganglion,
    in_turn,
    mebibytes,
    milliseconds,
    print_header,
    print_row,
)
from simulate import MACHINES, replay, schedule_of, work_seconds

GPT: Settings = {"model.input": 256, "train.batch": 16, "train.sample_grain": 1}


def median_steps(job: str, launches: list[tuple[Settings, int]], rounds: int) -> list[float]:
    benches = [partial(bench, job, *launch, seconds=2) for launch in launches]
    return [result["step_seconds"] for result in in_turn(benches, rounds)]


def best_layouts(job: str, settings: Settings, ranks: int, *words: object) -> list[Result]:
    file = JOBS / f"{job}.toml"
    found: list[Result] = ganglion(
        "plan", file, "--ranks", ranks, "--best", *words, settings=settings
    )["layouts"]
    for layout in found:
        pairs = (setting.split("=") for setting in layout["settings"])
        layout["settings"] = {
            key: value if key.endswith("split") else json.loads(value) for key, value in pairs
        }
    return found


def pipeline(rounds: int) -> None:
    eight = GPT | {"run.microbatch": 2}
    launches = [(GPT, 1), (eight, 1), (eight | {"run.stages": 2}, 2)]
    whole, cut, staged = median_steps("gpt-long", launches, rounds)
    print(f"One rank: {milliseconds(whole)}, or {milliseconds(cut)} in 8 microbatches.")
    print(
        f"Two stages: {milliseconds(staged)}; {whole / staged:.2f} and {cut / staged:.2f} times.\n"
    )


def memory() -> None:
    print_header("Job", "Layout", "Step", "Activations", "Peak memory a rank")
    cases: list[tuple[str, Settings, Settings, int]] = [
        ("gpt-long", GPT, {}, 1),
        ("gpt-long", GPT, {"run.recompute": True}, 1),
        ("gpt-long", GPT, {"run.microbatch": 2}, 1),
        ("gpt-long", GPT, {"run.microbatch": 2, "run.recompute": True}, 1),
        ("medium", {"train.optimizer": "adam", "train.batch": 128}, {"run.replicas": 4}, 4),
    ]
    for job, settings, layout, ranks in cases:
        result = bench(job, settings | layout, ranks, seconds=2)
        sizes = map(mebibytes, (result["activation_bytes"], result["peak_rank_bytes"]))
        print_row([job, layout, milliseconds(result["step_seconds"]), *sizes])


def ranking(job: str, settings: Settings, rounds: int) -> None:
    """Holds the order that `plan --best` finds against that of `bench`."""
    layouts = best_layouts(job, settings, 2, "--count", 20)
    times = median_steps(job, [(settings | each["settings"], 2) for each in layouts], rounds)
    print()
    print_header(job, "Estimate", "Measured")
    for layout, seconds in zip(layouts, times, strict=True):
        print_row([layout["settings"], milliseconds(layout["seconds"]), milliseconds(seconds)])
    in_order = [a <= b for a, b in combinations(times, 2)]
    print(f"{sum(in_order)} of {len(in_order)} pairs are in order.", end=" ")
    print(f"The first takes {times[0] / min(times):.2f} of the least time.")


def seven_billion(given: Settings) -> None:
    """The 32 blocks are alike, so the time is that of 2 blocks plus 15 times what 2 more add."""
    machine = MACHINES[1]
    serial = work_seconds(machine, schedule_of("gpt-7b", {}, 1)[0])
    settings = given or best_layouts("gpt-7b", {}, 1024, "--memory", "4GiB")[0]["settings"]
    if settings.get("run.stages", 1) != 1:
        raise SystemExit("A pipeline's time cannot be extended from a few blocks.")
    plan = ganglion("plan", JOBS / "gpt-7b.toml", "--ranks", 1024, settings=settings)["plans"][0]
    two, four = (
        replay(machine, schedule_of("gpt-7b", settings | {"layer.block.times": blocks}, 1024))
        for blocks in (2, 4)
    )
    seconds = two + 15 * (four - two)
    print(f"{settings}: {seconds:.1f} s a step, {serial / seconds / 1024:.1%} efficient,", end=" ")
    print(f"{mebibytes(plan['peak_rank_bytes'])} a rank.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--simulate",
        nargs="?",
        const={},
        type=json.loads,
        metavar="JSON",
        help="only simulate, under the best layout or else these settings",
    )
    options = parser.parse_args()
    if options.simulate is not None:
        return seven_billion(options.simulate)
    pipeline(options.rounds)
    memory()
    ranking("gpt-long", GPT | {"train.batch": 8}, options.rounds)
    ranking("medium", {"train.batch": 128}, options.rounds)


if __name__ == "__main__":
    main()
