#!/usr/bin/env python3
"""Runs clang-tidy on every C++ source in build/'s compilation database.

Nearly all of its time goes on the libraries' headers, so sources that share a folder and their
flags are read as one file. Names in their anonymous namespaces must therefore differ.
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


def sources_in(unit: Path) -> list[Path]:
    """The file itself, or those that it lists if Meson wrote it to compile a folder."""
    if BUILD not in unit.parents:
        return [unit]
    return [Path(name) for name in re.findall("#include<(.*)>", unit.read_text())]


def groups() -> dict[tuple[str, ...], list[Path]]:
    found: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    seen = set()
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags = [word for word in words[: words.index("-MD")] if word.startswith(("-", "/"))]
        for source in sources_in((BUILD / entry["file"]).resolve()):
            if source not in seen:
                seen.add(source)
                place = source if ALONE.search(source.read_text()) else source.parent
                found[(str(place), *flags)].append(source)
    return found


def check(key: tuple[str, ...], sources: list[Path]) -> bool:
    first, *rest = sources
    joined = [word for source in rest for word in ("-include", os.path.relpath(source, BUILD))]
    command = ["clang-tidy-14", "--quiet", str(first), "--", *key[1:], *joined]
    done = subprocess.run(command, cwd=BUILD, capture_output=True, text=True)
    print(done.stdout, re.sub(r".* generated\.\n", "", done.stderr), sep="", end="", flush=True)
    return done.returncode == 0


def main() -> int:
    work = sorted(groups().items(), key=lambda group: -len(group[1]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(lambda group: check(*group), work))) else 1


if __name__ == "__main__":
    sys.exit(main())
