"""Spot checks catch a kernel that tests/support/faulty_backend.cpp makes go wrong."""

import re
import socket
from pathlib import Path

import pytest
from harness import dense, refused, run, sets, train, write_data, write_job
from test_cuda import CUDA, EMULATED


@pytest.fixture
def images():
    write_data("data.h5", [2, 6, 6], samples=64)
    conv = {"type": "conv", "filters": 16, "kernel": 3, "padding": 1, "activation": "relu"}
    layers = [conv | {"name": "c1"}, conv | {"name": "c2"}, dense(48, "relu"), dense(10)]
    keys = {"optimizer": "adam", "batch": 16, "steps": 400}
    return write_job([2, 6, 6], layers, train=keys, output={"checkpoint_every": 500})


def failure(fault, *words, ranks=3):
    planted = {"environment": {"FAULTY_KERNEL": fault}, **EMULATED}
    return refused("train", "job.toml", "--out", "run", *words, ranks=ranks, status=4, **planted)


@pytest.mark.parametrize(
    "task",
    [
        "dense_forward",
        "dense_backward",
        "conv_forward",
        "conv_input_gradient",
        "conv_weight_gradient",
        "product",
    ],
)
def test_one_lane_of_any_product_is_caught_within_200_steps(images, task):
    error = failure(f"1 {task} 30", *sets(model={"precision": "bfloat16"}) * (task == "product"))
    found = re.search(r"host (\S+) computes wrongly: .* step (\d+) on rank 1 \(CPU, ", error)
    assert found[1] == socket.gethostname() and 30 <= int(found[2]) <= 230
    assert re.search(rf"in layer \w+, {task}", error) and error.endswith("starts again")


@pytest.mark.parametrize("keep", [1, 2])
def test_the_run_resumes_from_a_trusted_checkpoint_and_ends_on_the_true_digest(images, keep):
    keys = sets(train={"steps": 60}, output={"checkpoint_every": 10, "keep": keep})
    error = failure("2 dense_forward 25", *keys)
    assert "step 31 on rank 2" in error and error.endswith("continues from step 20")
    assert Path("run/checkpoint-00000030.h5.suspect").exists()
    assert Path("run/latest.h5").resolve().name == "checkpoint-00000020.h5"
    assert failure("0 conv_forward 1", "--resume", *keys).endswith("continues from step 20")
    assert train("run", "--resume", *keys, ranks=2)["digest"] == train("true", *keys)["digest"]
    assert len(list(Path("run").glob("checkpoint-*.h5"))) == keep
    longer = ("--resume", *keys, "--set", "train.steps=70")
    assert failure("0 conv_forward 1", *longer).endswith("continues from step 60")


def test_a_gpu_is_named_and_its_save_is_not_published(job):
    keys = sets(output={"checkpoint_every": 4}, run={"gpu_messages": "mpi"})
    error = failure("1 dense_forward 7", *CUDA, *keys, ranks=2)
    assert "step 9 on rank 1 (GPU 1, emulated GPU)" in error
    assert sorted(each.name for each in Path("run").glob("check*")) == ["checkpoint-00000004.h5"]


def test_without_spot_checks_the_fault_is_left_for_a_replay(images):
    keys = sets(train={"steps": 20}, output={"digest_every": 1})
    planted = {"environment": {"FAULTY_KERNEL": "0 conv_weight_gradient 12"}, **EMULATED}
    train("run", *keys, *sets(run={"spot_check": False}), **planted)
    result = run("replay", "run", status=1)
    assert result["first_step"] == 11 and not result["data_differs"]
