"""What the benchmarks share: launching the program, and printing tables."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
JOBS = ROOT / "jobs"
CORES = len(os.sched_getaffinity(0))

Result = dict[str, Any]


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
    from ganglion_tools import GanglionError
    from ganglion_tools.outputs import writing
    from ganglion_tools.terminal import fail

    try:
        with writing(Path(file), inputs) as draft:
            figure.savefig(draft, format=Path(file).suffix[1:] or "png", dpi=90)
    except GanglionError as error:
        fail(error)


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
    settings: dict[str, object] | None = None,
) -> Result:
    """Runs a command that takes a job, with `settings` as --set."""
    line = [*launcher(ranks, threads), BUILD / "ganglion", command, job, *words]
    for key, value in (settings or {}).items():
        line += ["--set", f"{key}={json.dumps(value)}"]
    result: Result = json.loads(output_of([*line, "--threads", threads, "--quiet", "--json"]))
    return result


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
