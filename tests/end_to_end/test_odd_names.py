"""Control characters and bytes that are not UTF-8, in names and paths, through every command."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import h5py
import pytest
from harness import assert_same_bits, dense, finish, start, train, write_job

ODD = "caf\udce9\x1b[2J"  # Python writes \udce9 in a path as the single byte E9


def printed(*words, status=0):
    """Runs a command for text and for JSON. The harness fails on output that is not UTF-8."""
    text = "".join(finish(start(*words), status))
    out, log = finish(start(*words, "--json"), status)
    assert json.loads(out)
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", text + out + log), words
    return text


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_run_under_an_odd_path_stores_a_valid_job_and_resumes(job, ranks):
    train("first")
    Path(ODD).mkdir()
    for name in (job, "data.h5", "test.h5"):
        shutil.copy(name, ODD)
    words = ["-q", "--set", f"train.init={shutil.copy('first/latest.h5', ODD + '.h5')}"]
    train(f"{ODD}/run", *words, "--stop-at", 3, job=f"{ODD}/{job}", status=75, ranks=ranks)
    with h5py.File(f"{ODD}/run/latest.h5") as file:
        assert "caf" in tomllib.loads(file["job"][()].decode())["train"]["init"]
    train(f"{ODD}/run", *words, "--resume", job=f"{ODD}/{job}", ranks=ranks)
    train("unbroken", "--set", "train.init=first/latest.h5")
    assert_same_bits("unbroken/latest.h5", f"{ODD}/run/latest.h5")


def test_no_command_prints_a_control_character():
    Path(ODD).mkdir()
    rows = [f"{row},{row % 3},{'ab'[row % 2]}\x1b[1m" for row in range(12)]
    Path(f"{ODD}/t.csv").write_text("\n".join(["x\x1b[2J,z\x07,kind\x1b", *rows]))
    data = {"train": "t.csv", "label": "kind\x1b"}
    job, run = write_job(2, [dense(2)], f"{ODD}/job.toml", data=data), f"{ODD}/run"
    assert r"caf\xE9\x1B[2J/run" in printed("train", job, "--out", run, "--resume")
    printed("verify", job, "--steps", 1)
    printed("bench", job, "--seconds", 0)
    printed("plan", job, "--ranks", 2)
    printed("predict", run, f"{ODD}/t.csv", "--out", f"{ODD}/p.csv")
    printed("inspect", run)
    with h5py.File(shutil.copy(f"{run}/latest.h5", f"{ODD}/edited.h5"), "r+") as file:
        file["layers/\x1b[2J/bias"] = [1.0]
    assert r"\x1B[2J/bias" in printed("inspect", f"{ODD}/edited.h5", status=2)
    assert r"\x1B[2J/bias" in printed("diff", run, f"{ODD}/edited.h5", "--all", status=1)
    for setting in ("layer.layer1.name", "data.label", "data.train", "train.optimizer"):
        assert r"\x1B" in printed("train", job, "--set", f"{setting}={ODD}", status=2)
    printed(ODD, status=2)


def test_a_key_of_very_many_parts_is_refused(job):
    key = "a." * 60_000 + "a"
    assert len(printed("train", job, "--set", f"{key}=1", status=2)) < 500
    Path(job).write_text(f"{key} = 1")
    assert "job.toml:1: nested past the limit" in printed("train", job, status=2)
