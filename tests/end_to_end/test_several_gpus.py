"""One model on several emulated GPUs: the choice of what carries the messages, and its failures.

With GANGLION_TEST_GPU=1, the tests of digests run on real GPUs instead.
"""

import os
import re
from pathlib import Path

import pytest
from harness import (
    BUILD,
    ROOT,
    assert_same_bits,
    dense,
    finish,
    refused,
    run,
    sets,
    start,
    train,
    write_data,
    write_job,
)
from test_cuda import CUDA, EMULATED, GPU
from test_stored_files import STORED

EIGHT_GPUS = {"EMULATED_GPUS": "8"}
NCCL = (*CUDA, *sets(run={"gpu_messages": "nccl"}))
LAYOUTS = {
    2: {"stages": 2},
    3: {"conv_split": "rows"},
    4: {"replicas": 2, "recompute": True},
    8: {"replicas": 2, "stages": 2},
}


def planted(fault):
    return {"environment": {"EMULATED_NCCL_FAULT": fault}, **EMULATED}


@pytest.mark.parametrize("model", ["images", "sequences"], ids=["resnet", "gpt"])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_each_transport_gives_the_serial_digest(model, precision):
    """CI gives each rank count one transport. EVERY_TRANSPORT=1 runs both, and more layouts."""
    job = STORED / f"bfloat16_{model}.toml"
    keys = sets(model={"precision": precision}, train={"steps": 4}, data={"synthetic": 64})
    digest = train("serial", *keys, job=job)["digest"]
    transports = ["nccl", "mpi"] if precision == "float32" else ["mpi", "nccl"]
    ways = [(ranks, LAYOUTS[ranks], transports[n % 2]) for n, ranks in enumerate(LAYOUTS)]
    if os.environ.get("EVERY_TRANSPORT") == "1":
        ways = [(n, each, way) for n in LAYOUTS for each in ({}, LAYOUTS[n]) for way in transports]
    for number, (ranks, layout, transport) in enumerate(ways):
        words = (*keys, *CUDA, *sets(run=layout | {"gpu_messages": transport}))
        result = train(f"run{number}", *words, job=job, ranks=ranks, environment=EIGHT_GPUS, **GPU)
        assert result["digest"] == digest, (ranks, layout, transport)
        assert re.search(f"Messages go .*through {transport.upper()}", result["log"])
        assert "could not be captured" not in result["log"]


def test_nccl_is_the_default_and_all_ranks_stop_capturing_together(job):
    digest = train("serial")["digest"]
    only_rank_1 = 'EMULATED_GRAPHS=$((OMPI_COMM_WORLD_RANK != 1)) exec "$@"'
    words = ("-c", only_rank_1, "-", BUILD / EMULATED["program"], "train", job, *CUDA)
    result = run(*words, program="/bin/sh", ranks=3)
    assert "Messages go from GPU to GPU through NCCL 2." in result["log"]
    assert re.search(r"note: the step could not be captured.*\(on rank 1\)", result["log"])
    assert result["digest"] == digest


def test_ranks_that_each_see_one_gpu_are_told_apart(job):
    hiding = 'EMULATED_GPUS=1 EMULATED_FIRST_GPU=$((OMPI_COMM_WORLD_RANK + 4)) exec "$@"'
    words = ("-c", hiding, "-", BUILD / EMULATED["program"], "train", job, *NCCL)
    log = run(*words, *sets(train={"steps": 1}), program="/bin/sh", ranks=2)["log"]
    assert "rank 0 has GPU 0 (GPU-04000000), rank 1 has GPU 0 (GPU-05000000)" in log


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        ({"GANGLION_NCCL": "/nowhere/libnccl.so.2"}, "NCCL cannot be loaded (/nowhere/"),
        ({"EMULATED_GPUS": "2"}, "NCCL cannot connect ranks that share a GPU"),
        ({"EMULATED_NCCL_FAULT": "2 refuse"}, "(a planted fault) (on rank 2)"),
        ({"EMULATED_NCCL_FAULT": "1 corrupt 1"}, "rank 1 received wrong bytes from rank 0"),
        ({"EMULATED_NCCL_FAULT": "1 absent"}, "NCCL did not connect the ranks within 1.5 s"),
        ({"EMULATED_NCCL_FAULT": "1 lose 1"}, "the start-up test within 1.5 s"),
    ],
    ids=["missing", "shared", "refused", "corrupt", "absent", "lost"],
)
def test_without_a_working_nccl_auto_takes_mpi_and_nccl_is_refused(job, environment, cause):
    keys = sets(train={"steps": 3}, run={"stall_timeout": "3s"})
    how = {"ranks": 3, "environment": environment, **EMULATED}
    result = train("auto", *keys, *CUDA, **how)
    (note,) = re.findall("note: messages go through MPI.*", result["log"])
    assert cause in note and "Messages go through MPI" in result["log"]
    assert result["digest"] == train("serial", *keys)["digest"]
    error = refused("train", job, "--out", "run", *keys, *NCCL, **how)
    assert 'run.gpu_messages is "nccl", but' in error and cause in error
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("2 error 100", r"rank 2: NCCL: .* \(a planted fault\), in .*\(step \d+\)"),
        ("2 freeze 100", r"stalled in .*waiting for .* no answer from rank 2:"),
        ("2 kill 100", r"NCCL: .*connection to rank 2 was closed.* no answer from rank 2:"),
    ],
    ids=["error", "stalled", "killed"],
)
def test_a_failure_is_one_message_and_the_run_resumes(job, fault, message):
    """The launcher is told to leave the other ranks running when one dies, as srun does."""
    keys = sets(output={"checkpoint_every": 10})
    limit = sets(run={"stall_timeout": "2s" if "freeze" in fault else "30s"})
    how = planted(fault)
    if "kill" in fault:
        how["environment"]["OMPI_MCA_orte_enable_recovery"] = "1"
    process = start("train", job, "--out", "run", *keys, *limit, *NCCL, ranks=3, **how)
    log = finish(process, status=None if "kill" in fault else 3)[1]
    errors = re.findall("^error.*", log, re.MULTILINE)
    assert len(errors) == 1 and re.search(message, errors[0]), log
    resumed = train("run", "--resume", *keys)
    assert "Resuming from" in resumed["log"] and "damaged" not in resumed["log"]
    assert resumed["digest"] == train("serial")["digest"]


def test_saves_that_overlap_with_steps_hold_the_state_of_their_own_step():
    write_data("data.h5", 600, samples=24)
    keys = {"optimizer": "adam", "batch": 2, "sample_grain": 1, "steps": 9}
    output = {"checkpoint_every": 2, "keep": 9}
    write_job(600, [dense(1000, "relu"), dense(10)], train=keys, output=output)
    train("cpu")
    train("copied", *NCCL, *sets(run={"replicas": 2}), ranks=2, **EMULATED)
    train("no_room", *CUDA, environment={"EMULATED_BYTES": str(1 << 26)}, **EMULATED)
    names = sorted(file.name for file in Path("cpu").glob("checkpoint-*"))
    assert len(names) == 5
    for folder in ("copied", "no_room"):
        assert sorted(file.name for file in Path(folder).glob("checkpoint-*")) == names
        for name in names:
            assert_same_bits(f"cpu/{name}", f"{folder}/{name}")


def test_plan_prices_the_llama_on_nodes_of_eight_gpus():
    job = ROOT / "jobs/llama-8b.toml"
    short = sets(layer={"block.times": 2}, run={"replicas": 16})
    (plan,) = run("plan", job, "--ranks", 16, "--simulate", *short)["plans"]
    (spread,) = run("plan", job, "--ranks", 16, "--node-ranks", 1, *short)["plans"]
    assert plan["time"]["simulated"] and not spread["time"]["simulated"]
    assert 0 < plan["time"]["waiting"] < spread["time"]["waiting"] < 1
    best = run("plan", job, "--ranks", 8, "--best", *short[:2], *sets(train={"batch": 8}))
    assert all(layout["rank_bytes"] <= 72 << 30 for layout in best["layouts"])
    cpu = ("--backend", "openmp")
    assert "needs --backend cuda" in refused("plan", job, "--ranks", 16, "--simulate", *cpu)
