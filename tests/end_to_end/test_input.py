import gzip
import struct
from pathlib import Path

import numpy as np
import pytest
from harness import dense, finish, read, refused, run, sets, start, train, write_arrays, write_job

both_launches = pytest.mark.parametrize("ranks", [1, 3])
X = np.arange(20 * 6).reshape(20, 2, 3) % 101
Y = np.arange(20) % 3


def idx(values, code=0x08, dtype="u1"):
    header = struct.pack(f">HBB{values.ndim}I", 0, code, values.ndim, *values.shape)
    return header + values.astype(dtype).tobytes()


@pytest.fixture
def small_job():
    write_arrays("data.h5", x=X.astype("f4"), y=Y)
    Path("y.idx").write_bytes(idx(Y))
    return write_job([1, 2, 3], [dense(3)], data={"train": "data.h5", "scale": 0.01})


def pair(x, y="y.idx"):
    return ["--set", f'data.train={{x="{x}", y="{y}"}}']


def test_every_format_gives_the_same_run(small_job):
    write_arrays(
        "named.h5", **{"in/a": X.astype(">f8"), "b": X.astype("u1"), "c": Y[:, None] * 1.0}
    )
    Path("x.gz").write_bytes(gzip.compress(idx(X)))
    sources = [pair("x.gz"), pair("named.h5:/in/a", "named.h5:/c"), pair("named.h5:/b")]
    for code, dtype in [
        (0x08, "u1"),
        (0x09, "i1"),
        (0x0B, ">i2"),
        (0x0C, ">i4"),
        (0x0D, ">f4"),
        (0x0E, ">f8"),
    ]:
        Path(f"x{code}").write_bytes(idx(X, code, dtype))
        sources.append(pair(f"x{code}"))
    expected = train("clean")["digest"]
    for number, words in enumerate(sources):
        assert train(f"run{number}", *words)["digest"] == expected, words


@both_launches
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (idx(X)[:-7], "header says 20 samples, and it holds 18"),
        (gzip.compress(idx(X), mtime=0)[:-20], "truncated"),
    ],
    ids=["missing", "truncated", "truncated gzip"],
)
def test_a_missing_or_truncated_file(small_job, ranks, content, cause):
    if content is not None:
        Path("x.idx").write_bytes(content)
    message = refused("train", small_job, *pair("x.idx"), ranks=ranks)
    assert "x.idx" in message and cause in message
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\x89PNG\r\n", "neither"),
        (idx(X) + b"x", "longer"),
        (idx(X)[:9], "inside its header"),
        (b"\0\0\x08\x03" + b"\xff" * 12, "shorter than its header says"),
    ],
    ids=["empty", "foreign", "too long", "no header", "huge"],
)
def test_other_broken_files(small_job, content, cause):
    Path("x.idx").write_bytes(content)
    assert cause in refused("train", small_job, *pair("x.idx"))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        (
            {"x": X, "y": np.arange(20) % 4},
            "sample 3 has the class 3, but the last layer has classes 0 to 2. The data has 4",
        ),
        ({"x": X, "y": Y % 2 - 1}, "sample 0 has the class -1"),
        ({"x": X, "y": Y / 2}, "sample 1 has the class 0.5"),
        ({"x": X, "y": Y[1:]}, "19 targets for the 20 samples"),
        ({"x": X, "y": X}, "6 targets for a sample"),
        ({"x": np.where(X == 20, np.nan, X), "y": Y}, "sample 3, feature 2 is not finite"),
        ({"x": X.reshape(20, 3, 2), "y": Y}, "model.input is 1x2x3"),
        ({"x": X[:0], "y": Y[:0]}, "no samples"),
        ({"x": X.astype("S3"), "y": Y}, "does not hold numbers"),
        ({"x": X}, "no targets"),
        ({"images": X}, "it holds /images"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_data_that_does_not_fit(small_job, arrays, cause):
    write_arrays("data.h5", **arrays)
    message = refused("train", small_job)
    assert "data.h5" in message and cause in message
    if "class" in cause:
        assert refused("train", small_job, ranks=3) == message


@both_launches
def test_bad_jobs_and_usage(small_job, ranks):
    assert "not enough memory" in refused(
        "train",
        small_job,
        *sets(data={"train": "data.h5"}),
        *sets(layer={"layer1.size": 2_000_000_000}),
        ranks=ranks,
    )
    assert "--bogus" in refused("train", small_job, "--bogus", ranks=ranks)
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    error = refused("train", small_job, "--backend", "cuda", ranks=ranks, environment=hidden)
    assert "no CUDA back end" in error or "no usable GPU" in error
    Path(small_job).write_text("[model]\ninput = 6\n[train]\nepohcs = 1\n")
    message = refused("train", small_job, ranks=ranks)
    assert "job.toml:4" in message and "'epochs'" in message


@both_launches
def test_a_loss_that_is_not_finite_names_its_step(small_job, ranks):
    last_only = {"layers/layer1/weight": np.zeros((3, 6)), "layers/layer1/bias": [0, 0, np.nan]}
    write_arrays("init.h5", **last_only)
    words = sets(train={"init": "init.h5"})
    assert "at step 1;" in refused("train", small_job, *words, "--out", "a", status=3, ranks=ranks)
    words = sets(train={"lr": 1e30, "loss": "mse", "steps": 9})
    assert "at step 2;" in refused("train", small_job, *words, "--out", "b", status=3, ranks=ranks)


def test_a_failure_on_one_rank_ends_all(job):
    assert "on rank 2: MPI_Irecv" in refused("train", job, fault="2 throw 40", ranks=3, status=3)


def test_init_takes_what_fits_and_names_what_does_not(job):
    train("first")
    words = [*sets(train={"init": "first/latest.h5", "steps": 0}), "--set", "layer.out.size=12"]
    message = refused("train", job, *words, ranks=3)
    assert "/layers/out/weight has the shape [10, 19]" in message and "init_skip" in message
    train("second", *words, *sets(train={"init_skip": ["out"]}), ranks=3)
    name = "layers/fc2/weight"
    assert (read("first/latest.h5")[name] == read("second/latest.h5")[name]).all()


def test_the_log_shows_owners_once_and_the_fix_for_idle_ranks(job):
    log = train("run", "--set", "layer.fc1.grain=32", ranks=3)["log"]
    assert log.count("3 ranks x ") == 1 and "0: 0-31  1: 32-36" in log
    assert "layer fc1 leaves 1 of 3 ranks idle" in log and "--set layer.fc1.grain=16" in log
    assert "samples/s" in log and "left" in log


def test_help_and_bench(job):
    assert "--stop-at" in finish(start("train", "--help"))[0]
    result = run("bench", job, "--seconds", 0.05, ranks=2)
    assert result["mean_step_seconds"] >= result["step_seconds"] / 2
    assert result["step_seconds"] > 0 and 0 < result["comm_fraction"] < 1
    assert result["peak_rank_bytes"] > 1e6
    # fc2 gathers its 37 inputs on both ranks, and as many gradients go back.
    assert result["layers"][2]["bytes_sent"] >= 2 * 37 * 10 * 4
    assert result["bytes_sent_per_step"] > sum(layer["bytes_sent"] for layer in result["layers"])


def test_a_profile_has_each_instruction_and_the_limit_that_binds_it(job):
    result = run("bench", job, "--seconds", 0.05, "--profile", ranks=2)
    limits, instructions = result["limits"], result["instructions"]
    assert min(limits.values()) > 1e6
    assert {"dense_forward", "dense_backward", "wait"} <= {each["name"] for each in instructions}
    plan = run("plan", job, "--ranks", 2)["plans"][0]["each_rank"][0]
    assert sum(each["multiply_adds"] for each in instructions) == plan["multiply_adds"]
    for each in (each for each in instructions if each["limit"]):
        floors = {
            "FMA": each["multiply_adds"] / limits["multiply_adds"],
            "memory": sum(each[way] / limits[way] for way in ("bytes_read", "bytes_written")),
        }
        assert floors[each["limit"]] == max(floors.values())
        assert each["share_of_limit"] == pytest.approx(floors[each["limit"]] / each["seconds"])
    text = finish(start("bench", job, "--seconds", 0, "--profile", "--backend", "reference"))[0]
    assert "forward of fc1" in text and "of FMA" not in text
    assert "instructions" not in run("bench", job, "--seconds", 0)
