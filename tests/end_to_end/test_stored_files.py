"""What must never change: the arithmetic's digests, and files that earlier releases wrote."""

import h5py
import numpy as np
import pytest
from harness import ROOT, assert_same_bits, finish, read, run, start, train

STORED = ROOT / "tests/stored"
GOLDEN = dict(line.split() for line in (STORED / "golden.txt").read_text().splitlines())
RUNS = [line.split() for line in (STORED / "version-1-runs.txt").read_text().splitlines()[2:]]


@pytest.mark.parametrize("name", GOLDEN)
def test_golden_digests(name):
    assert train("run", job=STORED / f"{name}.toml", ranks=2)["digest"] == GOLDEN[name]


@pytest.mark.parametrize("name", GOLDEN)
def test_the_program_of_cross_check_gives_them_too(name):
    out, _ = finish(start(STORED / f"{name}.toml", program="tools/digests"))
    assert {line.split()[1] for line in out.splitlines()} == {GOLDEN[name]}


def test_version_1_files_open_and_resume():
    old = STORED / "version-1"
    for path in old.glob("*.h5"):
        assert run("inspect", path)["sound"]
    job = STORED / "tiny.toml"
    train("new", "--set", "output.checkpoint_every=2", job=job)
    assert run("diff", old / "trace-00000002.h5", "new")["identical"]
    assert run("diff", old / "checkpoint-00000002.h5", "new")["identical"]
    train("resumed", "--from", old / "checkpoint-00000002.h5", job=job, ranks=2)
    assert_same_bits("new/latest.h5", "resumed/latest.h5")


@pytest.mark.parametrize("row", RUNS, ids=[row[0] for row in RUNS])
def test_every_layer_and_optimiser_of_version_1_resumes(row):
    name, digest, *settings = row
    job, old = STORED / "every_layer.toml", STORED / f"version-1/{name}.h5"
    words = [word for setting in settings for word in ("--set", setting)]
    assert train("resumed", "--from", old, *words, job=job, ranks=3)["digest"] == digest
    saves = ["--set", "output.checkpoint_every=2", "--set", "output.keep=3"]
    fresh = train("new", *words, *saves, "--set", "output.trace_steps=2", job=job)
    assert fresh["digest"] == digest
    assert_same_bits(old, "new/checkpoint-00000002.h5")
    if name == "sgd":
        assert_same_bits(STORED / "version-1/trace.h5", "new/trace-00000002.h5")


def test_the_manual_recomputes_every_digest():
    manual = (ROOT / "docs/files.md").read_text()
    names = {}
    exec(manual.split("```python")[1].split("```")[0], names)
    for path in (STORED / "version-1").glob("*.h5"):
        with h5py.File(path) as file:
            for name, values in read(path).items():
                assert names["digest"](np.asarray(values)) == file[name].attrs["digest"], name
