#!/usr/bin/env python3
"""Times each workload's step on the CPU in bfloat16 and in float32, and prints a Markdown table."""

import argparse
import re
import tempfile
from functools import partial
from pathlib import Path

from launch import ganglion, in_turn, milliseconds, print_header, print_row
from workloads import WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="such as 'medium, 64$'")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5)
    options = parser.parse_args()
    print_header("Workload, batch", "float32, ms", "bfloat16, ms", "Ratio", "Ratio of activations")
    for workload in WORKLOADS:
        if not re.search(options.only, str(workload)):
            continue
        with tempfile.TemporaryDirectory() as folder:
            job = Path(folder, "job.toml")
            job.write_text(workload.job_text())
            bench = partial(
                ganglion, "bench", job, "--seconds", options.seconds, threads=options.threads
            )
            settings = [
                workload.settings() | {"model.precision": each} for each in ("float32", "bfloat16")
            ]
            wide, narrow = in_turn(
                [partial(bench, settings=each) for each in settings], options.rounds
            )
        times = [each["step_seconds"] for each in (wide, narrow)]
        memory = narrow["activation_bytes"] / wide["activation_bytes"]
        print_row(
            [workload, *map(milliseconds, times), f"{times[1] / times[0]:.1f}", f"{memory:.2f}"]
        )


if __name__ == "__main__":
    main()
