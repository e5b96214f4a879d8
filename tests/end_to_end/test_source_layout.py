"""The source keeps the shape that docs/architecture.md describes."""

import re
from pathlib import Path

from harness import ROOT

FOLDERS = re.findall(
    r"^\| `((?:src/)?\w+)` \|",
    (ROOT / "docs/architecture.md").read_text().split("## The code")[1],
    re.MULTILINE,
)


def sources(folder):
    paths = (ROOT / folder).rglob("*")
    return [path for path in paths if path.suffix in {".cpp", ".hpp", ".cu", ".cuh"}]


def matches(pattern, outside):
    folders = [folder for folder in FOLDERS if folder != outside]
    paths = [path for folder in folders for path in sources(folder)]
    return [path.name for path in paths if re.search(pattern, path.read_text())]


def test_the_manual_lists_every_folder():
    found = [f"src/{path.name}" for path in (ROOT / "src").iterdir() if path.is_dir()]
    assert sorted(FOLDERS) == sorted([*found, "partition"])


def test_includes_point_down_the_table():
    for place, folder in enumerate(FOLDERS):
        allowed = {Path(lower).name for lower in FOLDERS[place:]}
        for path in sources(folder):
            assert set(re.findall(r'#include "(\w+)/', path.read_text())) <= allowed, path


def test_only_comm_calls_mpi():
    assert matches(r"\bMPI_[A-Z][a-z_]+\(|<mpi\.h>", outside="src/comm") == []


def test_only_layers_knows_the_types_of_layer():
    kinds = r"[<(](const )?(Dense|Dropout|LayerNorm|Conv|MaxPool|AvgPool|BatchNorm)[>&]"
    assert matches(kinds, outside="src/layers") == []
