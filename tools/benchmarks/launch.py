"""What the benchmarks share: launching the program, and printing tables."""

import csv
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
JOBS = ROOT / "jobs"
CORES = len(os.sched_getaffinity(0))

Result = dict[str, Any]
Settings = dict[str, object]


def output_of(command: Sequence[object], environment: dict[str, str] | None = None) -> str:
    allow_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    return subprocess.run(
        [str(word) for word in command],
        env=os.environ | allow_root | (environment or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout


def save_figure(figure: Any, file: str, inputs: Iterable[Path] = ()) -> None:
    """Saves it through the guard of this checkout's ganglion_tools, which need not be installed."""
    sys.path.insert(0, str(ROOT / "tools/python"))
    from ganglion_tools.outputs import writing
    from ganglion_tools.terminal import exiting_on_errors

    with exiting_on_errors(), writing(Path(file), inputs) as draft:
        figure.savefig(draft, format=Path(file).suffix[1:] or "png", dpi=90)


def launcher(ranks: int, threads: int = 1) -> list[object]:
    if ranks == 1:
        return []
    if ranks * threads > CORES:
        return ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", ranks]
    return ["mpirun", "--use-hwthread-cpus", "--map-by", f"slot:PE={threads}", "-n", ranks]


def ganglion(
    command: str,
    job: Path,
    *words: object,
    ranks: int = 1,
    threads: int = 1,
    settings: Settings | None = None,
) -> Result:
    """Runs a command that takes a job, with `settings` as --set."""
    line = [*launcher(ranks, threads), BUILD / "ganglion", command, job, *words]
    for key, value in (settings or {}).items():
        line += ["--set", f"{key}={json.dumps(value)}"]
    result: Result = json.loads(output_of([*line, "--threads", threads, "--quiet", "--json"]))
    return result


def bench(
    job: str, settings: Settings, ranks: int = 1, threads: int = 1, seconds: float = 1
) -> Result:
    """Times a job of the folder `jobs`."""
    words = ("bench", JOBS / f"{job}.toml", "--seconds", seconds)
    return ganglion(*words, ranks=ranks, threads=threads, settings=settings)


def machine_limits(simd: str = "auto") -> tuple[str, float, float, float]:
    """The SIMD target, and two cores' FLOP/s, bytes read a second and bytes written a second."""
    words = ("bench", JOBS / "small.toml", "--seconds", 0, "--profile")
    result = ganglion(*words, threads=2, settings={"run.simd": simd})
    limits = result["limits"]
    return (
        result["target"],
        2 * limits["multiply_adds"],
        limits["bytes_read"],
        limits["bytes_written"],
    )


def in_turn(benches: Sequence[Callable[[], Result]], rounds: int = 3) -> list[Result]:
    """Each one's median round. They take turns, so that a drift in the machine's pace touches all
    alike."""
    results = zip(*([each() for each in benches] for _ in range(rounds)), strict=True)
    return [sorted(each, key=lambda one: one["step_seconds"])[rounds // 2] for each in results]


def step_ends(
    job: Path, settings: Settings, ranks: int, threads: int = 1, folder: Path | None = None
) -> list[float]:
    """Trains in a temporary folder inside `folder`, and returns when each step ended."""
    with tempfile.TemporaryDirectory(dir=folder) as run:
        ganglion("train", job, "--out", run, ranks=ranks, threads=threads, settings=settings)
        with open(f"{run}/metrics.csv") as file:
            return [float(row["seconds"]) for row in csv.DictReader(file)]


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    fields = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    return f"{CORES} cores of {fields.get('model name')}, CPU family {fields.get('cpu family')}"


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    """Starts a Markdown table."""
    print_row(titles)
    print("|" + "---|" * len(titles))


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f} ms" if seconds >= 0.1 else f"{seconds * 1e3:#.3g} ms"


def mebibytes(count: float) -> str:
    return f"{count / 2**20:,.0f} MiB"
