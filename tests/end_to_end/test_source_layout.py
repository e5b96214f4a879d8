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
    registered = " ".join(path.read_text() for path in sources("src/layers"))
    names = re.findall(r'LayerRegistration::of<.*?>\(\s*"(\w+)"', registered, re.DOTALL)
    assert len(names) == (ROOT / "src/layers/built_in.cpp").read_text().count("  BUILT_IN(")
    header = (ROOT / "include/ganglion/layers.hpp").read_text()
    structs = re.findall(r"struct (\w+) \{[^}]*?\bname\b", header)
    structs += re.findall(r"using (\w+) = Pool<", header)
    assert len(structs) >= len(names)
    assert matches(rf"[<(](const )?({'|'.join(structs)})[>&{{]", outside="src/layers") == []
    names.remove("activation")  # which is also a tensor of a trace
    assert matches(rf'[=!]= "({"|".join(names)})"', outside="src/layers") == []
