"""What must never change: the arithmetic's digests, and files that earlier releases wrote."""

import h5py
import numpy as np
import pytest
from harness import ROOT, assert_same_bits, finish, read, run, start, train

STORED = ROOT / "tests/stored"
GOLDEN = dict(line.split() for line in (STORED / "golden.txt").read_text().splitlines())


@pytest.mark.parametrize("name", GOLDEN)
def test_golden_digests_of_arithmetic_version_1(name):
    assert train("run", job=STORED / f"{name}.toml", ranks=2)["digest"] == GOLDEN[name]


@pytest.mark.parametrize("name", GOLDEN)
def test_the_program_of_cross_check_gives_them_too(name):
    out, _ = finish(start(STORED / f"{name}.toml", program="tools/digests"))
    assert {line.split()[1] for line in out.splitlines()} == {GOLDEN[name]}


def test_version_1_files_open_and_resume():
    old = STORED / "version-1"
    for path in old.iterdir():
        assert run("inspect", path)["sound"]
    job = STORED / "tiny.toml"
    train("new", "--set", "output.checkpoint_every=2", job=job)
    assert run("diff", old / "trace-00000002.h5", "new")["identical"]
    assert run("diff", old / "checkpoint-00000002.h5", "new")["identical"]
    train("resumed", "--from", old / "checkpoint-00000002.h5", job=job, ranks=2)
    assert_same_bits("new/latest.h5", "resumed/latest.h5")


def test_the_manual_recomputes_every_digest():
    manual = (ROOT / "docs/files.md").read_text()
    names = {}
    exec(manual.split("```python")[1].split("```")[0], names)
    for path in (STORED / "version-1").iterdir():
        with h5py.File(path) as file:
            for name, values in read(path).items():
                assert names["digest"](np.asarray(values)) == file[name].attrs["digest"], name
