#!/usr/bin/env python3
"""Runs clang-tidy on every C++ source in build/'s compilation database.

Nearly all of its time goes on the libraries' headers, so the sources of each part of the project
are read as one file. Names in their anonymous namespaces must therefore differ.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
# A program's main, and a file that Highway or Boost.Test compiles in a way of its own.
ALONE = re.compile(r"^int main\(|foreach_target|BOOST_TEST_MODULE", re.MULTILINE)
# The first of these that a source's path starts with is its part. Any other has its folder.
PARTS = {
    "src/backend/cuda/absent": "library",
    "src/backend/cuda/nccl_absent": "library",
    "src/backend/cuda": "cuda",
    "src/backend": "backend",
    "src/cli": "program",
    "src": "library",
    "partition": "backend",
    "tests/unit": "unit tests",
    "tests/fuzz": "unit tests",
    "tests/support/layer_checks": "unit tests",
}


def sources_in(unit: Path) -> list[Path]:
    """The file itself, or those that it lists if Meson wrote it to compile a folder."""
    if BUILD not in unit.parents:
        return [unit]
    return [Path(name) for name in re.findall("#include<(.*)>", unit.read_text())]


def part_of(source: Path) -> str:
    name = str(source.relative_to(ROOT))
    if ALONE.search(source.read_text()):
        return name
    return next(
        (part for start, part in PARTS.items() if name.startswith(start)), str(source.parent)
    )


def groups() -> list[tuple[list[str], list[Path]]]:
    """The sources of each part, with all flags that any of them has."""
    flags: dict[str, dict[str, None]] = defaultdict(dict)
    sources: dict[str, list[Path]] = defaultdict(list)
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].split(" -MD ")[0].replace("-isystem ", "-isystem"))
        for source in map(Path.resolve, sources_in((BUILD / entry["file"]).resolve())):
            if source not in sources[part := part_of(source)]:
                sources[part].append(source)
                flags[part] |= dict.fromkeys(word for word in words if word.startswith("-"))
                flags[part].pop("-fno-loop-unroll-and-jam", None)  # which only GCC knows
    return [(list(flags[part]), sources[part]) for part in sources]


def check(flags: list[str], sources: list[Path]) -> bool:
    first, *rest = sources
    joined = [word for source in rest for word in ("-include", os.path.relpath(source, BUILD))]
    command = ["clang-tidy-14", "--quiet", str(first), "--", *flags, *joined]
    done = subprocess.run(command, cwd=BUILD, capture_output=True, text=True)
    print(done.stdout, re.sub(r".* generated\.\n", "", done.stderr), sep="", end="", flush=True)
    return done.returncode == 0


def main() -> int:
    work = sorted(groups(), key=lambda group: -len(group[1]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(lambda group: check(*group), work))) else 1


if __name__ == "__main__":
    sys.exit(main())
