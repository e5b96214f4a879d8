"""What the commands take from a run, and what a run shows to those it is shared with."""

import os
import signal
from pathlib import Path

import numpy as np
from harness import dense, finish, run, sets, start, train, wait_for, write_arrays, write_job


def test_the_best_step_is_the_runs_model_and_its_test_scores_come_first():
    x, y = np.random.default_rng(0).normal(size=(8, 3)), np.arange(8) % 2
    files = {"train": y, "validation": 1 - y, "test": y[::-1]}
    data = {key: write_arrays(f"{key}.h5", x=x, y=each) for key, each in files.items()}
    keys = {"steps": 9, "lr": 0.5}
    write_job(3, [dense(2)], data=data, train=keys, output={"eval_every": 0})
    result = train("run", ranks=3)
    best, last = (
        run("predict", model, "test.h5", "--out", "out.h5") for model in ("run", "run/latest.h5")
    )
    assert result["best_step"] == 1 and "best.h5" in best["log"]
    assert result["best_test_loss"] == best["loss"] != last["loss"] == result["test_loss"]
    assert result["digest"] == run("inspect", "run/latest.h5")["digest"]
    lines = finish(start("train", "job.toml", "--out", "each", *sets(output={"eval_every": 1})))[0]
    assert [line[:29] for line in lines.splitlines() if "test" in line] == [
        f"{label}: test loss {each['loss']:#.6g}"[:29]
        for label, each in [("best step 1", best), ("last step 9", last)]
    ]


def test_a_checkpoint_has_paths_as_the_job_gave_them(job, tmp_path):
    train("first", "--stop-at", 1, status=75)
    words = sets(train={"init": "first/latest.h5"}, output={"trace_steps": [1]})
    train("run", *words, job=tmp_path / job, ranks=2)
    for file in Path("run").iterdir():
        assert tmp_path.name.encode() not in file.read_bytes(), file
    assert 'train = "data.h5"' in run("inspect", "run")["job"]


def test_a_run_agrees_with_its_shorter_replay_and_with_no_other(job):
    train("long")
    for name, seed in [("short", 1), ("other", 2)]:
        train(name, "--stop-at", 7, *sets(train={"seed": seed}), ranks=2, status=75)
    for pair in [("long", "short"), ("short/latest.h5", "long/latest.h5")]:
        assert run("diff", *pair)["shared_steps"] == 7
    assert "agree as far as both go" in finish(start("diff", "long", "short"))[0]
    assert run("diff", "long", "other", status=1)["first"]["step"] == 1
    # The one loss that they share is the same, but not the weights that follow it.
    train("faster", "--stop-at", 1, *sets(train={"lr": 0.5}), status=75)
    assert not run("diff", "long", "faster", status=1)["identical"]


def test_generate_stops_at_an_end_token():
    write_arrays("data.h5", x=np.arange(65) % 8)
    layers = [{"type": "embedding", "vocabulary": 8, "size": 8}, dense(8)]
    write_job(4, layers, model={"end_tokens": [0, 5]}, train={"steps": 60, "lr": 1})
    train("run")
    greedy = ["generate", "run", "--temperature", 0, "--tokens"]
    result = run(*greedy, "0,2", ranks=2)
    assert result["tokens"] == [3, 4, 5] and result["ended"]
    assert not run(*greedy, "2", "--count", 2)["ended"]


def test_a_signal_is_heard_while_the_data_is_read():
    os.mkfifo("data.csv")
    write_job(1, [dense(2)], data={"train": "data.csv"})
    process = start("train", "job.toml", "--out", "run")
    status = Path(f"/proc/{process.pid}/status")
    wait_for(lambda: int(status.read_text().split("SigCgt:")[1].split()[0], 16) >> 14 & 1, process)
    process.send_signal(signal.SIGTERM)
    assert "while reading the data" in finish(process, 75)[1] and not Path("run").exists()
