"""`replay`, `bisect`, and the digests that they and `diff` read."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from ganglion_tools.digests import digest
from ganglion_tools.files import StoredFile
from harness import finish, refused, run, sets, start_python, train
from test_cuda import CUDA, EMULATED
from test_stored_files import STORED


def files_in(folder):
    return {each.name: (each.stat().st_mtime_ns, each.stat().st_size) for each in folder.iterdir()}


def flip_a_bit(checkpoint, path, index, bit=0, mend_digest=True):
    with h5py.File(checkpoint, "r+") as file:
        values = file[path][()]
        values.view(np.uint32)[index] ^= 1 << bit
        file[path][...] = values
        if mend_digest:
            file[path].attrs.modify("digest", np.uint64(digest(values)))


def change_sample(path, row):
    with h5py.File(path, "r+") as file:
        file["x"][row, 3] += 1


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_run_on_4_ranks_is_confirmed_on_1_and_on_3(job, precision):
    keys = sets(model={"precision": precision}, output={"digest_every": 5})
    train("run", *keys, *sets(train={"sample_grain": 2}, run={"replicas": 2}), ranks=4)
    Path("test.h5").unlink()
    before = files_in(Path("run"))
    ways = [(1, "run", []), (3, "run/latest.h5", sets(run={"stages": 3})), (2, "run", CUDA)]
    for ranks, place, words in ways:
        result = run("replay", place, *words, ranks=ranks, **EMULATED)
        assert result["identical"] and (result["from"], result["to"]) == (0, 33)
        assert result["states"] == 8 and result["first_step"] is None
    assert files_in(Path("run")) == before


def test_ranges_start_from_the_nearest_checkpoint(job):
    train("run", *sets(output={"checkpoint_every": 10, "keep": 9}))
    for words, steps in [((10, 20), (10, 20)), ((25, 33), (20, 33)), ((3, 7), (0, 7))]:
        result = run("replay", "run", "--from", words[0], "--to", words[1])
        assert result["identical"] and (result["from"], result["to"]) == steps
    assert "--to" in refused("replay", "run", "--to", 34)
    assert "--from" in refused("replay", "run", "--from", 9, "--to", 8)
    assert "only the layout" in refused("replay", "run", "--set", "train.lr=1")
    assert "holds no checkpoint" in refused("replay", ".")


def test_a_validated_run_with_damaged_checkpoints(job):
    keys = sets(
        data={"validation_fraction": 0.2},
        train={"monitor": "accuracy", "patience": 9},
        output={"checkpoint_every": 5, "keep": 9},
    )
    train("a", *keys)
    train("b", *keys, "--set", "train.validate_every=4")
    Path("a/checkpoint-00000005.h5").write_bytes(b"cut short")
    with h5py.File("a/checkpoint-00000015.h5", "r+") as file:
        file["run/seconds"][0] += 1
    result = run("replay", "a", "--from", 10)
    assert result["identical"] and result["from"] == 10 and "left out" in result["log"]
    assert run("bisect", "a", "b")["identical"]
    change_sample("data.h5", slice(0, 8))
    train("c", *keys, "--set", "train.validate_every=4")
    assert "the data differs" in run("bisect", "a", "c", status=1)["cause"]


def test_moved_data_and_missing_first_weights(job):
    train("first")
    keys = sets(train={"init": "first/latest.h5"}, output={"checkpoint_every": 20})
    train("run", *keys)
    assert run("replay", "run")["from"] == 0
    shutil.rmtree("first")
    train("first", "--set", "train.seed=9")
    assert run("replay", "run")["from"] == 20
    shutil.rmtree("first")
    Path("data.h5").rename("moved.h5")
    assert "data.h5" in refused("replay", "run")
    result = run("replay", "run", "--set", "data.train=moved.h5")
    assert result["identical"] and result["from"] == 20 and "first weights" in result["log"]


def test_checkpoints_without_digests_are_replayed_against_the_next(job):
    train("run", *sets(output={"checkpoint_every": 20}))
    for checkpoint in Path("run").glob("checkpoint-*"):
        with h5py.File(checkpoint, "r+") as file:
            del file["run/digests"]
    result = run("replay", "run", "--from", 20, ranks=2)
    assert result["identical"] and result["confirmed_state"] == 33
    flip_a_bit("run/latest.h5", "optimizer/out/bias/mean", 7, mend_digest=False)
    result = run("replay", "run", "--from", 20, status=1)
    assert result["first_step"] == 33 and result["first"]["path"] == "/optimizer/out/bias/mean"
    change_sample("data.h5", 50)
    assert run("replay", "run", status=1)["data_differs"]


@pytest.mark.parametrize("name", ["checkpoint-00000002.h5", "adamw.h5"])
def test_a_released_checkpoint_is_confirmed(name):
    assert run("replay", STORED / "version-1" / name)["identical"]


@pytest.mark.parametrize("keep", [1, 9])
def test_a_flipped_bit_is_found_even_if_its_checkpoint_is_gone(job, keep):
    keys = sets(output={"keep": keep})
    train("a", *keys)
    train("b", *keys, "--stop-at", 17, ranks=3, status=75)
    flip_a_bit("b/latest.h5", "layers/fc2/weight", (9, 30))
    train("b", *keys, "--resume", ranks=3)
    found = run("bisect", "a", "b", ranks=2, status=1)
    assert found["first_step"] == 17 and found["replays"] <= 2
    assert "b is not what" in found["cause"]
    assert "/layers/fc2/weight[9, 30], in layer fc2 on rank 1" in found["cause"]
    replayed = run("replay", "b", status=1)
    assert replayed["first_step"] == 17 and replayed["first"] == found["first"]
    assert not replayed["data_differs"]


def test_diff_names_the_step_although_the_losses_are_equal(job):
    keys = sets(output={"digest_every": 3})
    train("a", *keys)
    train("b", *keys, "--stop-at", 15, status=75)
    flip_a_bit("b/latest.h5", "optimizer/out/bias/mean_square", 2)
    train("b", *keys, "--resume", "--stop-at", 18, status=75)
    with StoredFile("a/latest.h5") as a, StoredFile("b/latest.h5") as b:
        assert np.array_equal(a.hdf5["history/loss"][:18], b.hdf5["history/loss"])
    assert run("diff", "a/latest.h5", "b/latest.h5", status=1)["first"]["step"] == 15
    train("short", *keys, "--stop-at", 18, ranks=2, status=75)
    assert run("diff", "a", "short")["shared_steps"] == 18
    twin = run("bisect", "a", "short")
    assert twin["identical"] and twin["first_step"] is None and twin["replays"] == 0


@pytest.mark.parametrize("standardize", [False, True])
def test_a_changed_sample_is_named_although_its_file_was_overwritten(job, standardize):
    keys = sets(train={"shuffle": False}, data={"standardize": standardize})
    train("a", *keys)
    change_sample("data.h5", 57)
    train("b", *keys, ranks=2)
    found = run("bisect", "a", "b", status=1)
    assert found["first_step"] == (1 if standardize else 6)
    assert f"sample 57 of {Path('data.h5').resolve()}" in found["cause"]
    replayed = run("replay", "a", ranks=3, status=1)
    assert replayed["first_step"] == 6 and replayed["data_differs"]
    assert "sample 57 of" in replayed["cause"]


@pytest.mark.parametrize(
    ("setting", "step"), [("train.lr=0.02", 1), ("train.seed=5", 1), ("train.gamma=0.5", 13)]
)
def test_a_changed_setting_is_named_with_the_step_at_which_it_matters(job, setting, step):
    keys = sets(train={"schedule": "step", "step_size": 12})
    train("a", *keys)
    train("b", *keys, "--set", setting)
    found = run("bisect", "a", "b", status=1)
    assert found["first_step"] == step and setting.split("=")[0] in found["cause"]


def test_python_replays_a_run_on_arrays_and_the_report_shows_it(job):
    script = """
import json, h5py, ganglion
x, y = (h5py.File("data.h5")[name][()] for name in "xy")
ganglion.Network("job.toml").fit(x, y, out="run", digest_every=11)
assert ganglion.bisect("run", "run").identical
json.dump(ganglion.replay("run", x, y, to=22, backend="reference"), open("first.json", "w"))
x[5, 0] += 1
assert ganglion.replay("run", x, y).data_differs
"""
    finish(start_python("-c", script))
    assert "names no file" in refused("replay", "run")
    assert json.loads(Path("first.json").read_text())["identical"]
    report = ("-m", "ganglion_tools.report", "run", "--replay")
    finish(start_python(*report, "first.json"))
    page = Path("run/report.html").read_text()
    with StoredFile("run/latest.h5") as file:
        digests = file.state_digests()
    assert list(digests) == [0, 11, 22, 33] and all(each in page for each in digests.values())
    assert "confirm 22 of 33 steps" in page and "reference back end" in page
    assert "not the output of" in finish(start_python(*report, "job.toml"), status=2)[1]
