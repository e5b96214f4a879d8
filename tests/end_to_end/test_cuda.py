"""The program with the CUDA back end's own source, under the emulator.

With GANGLION_TEST_GPU=1, the tests of results run on a real GPU instead.
"""

import os
import re
from pathlib import Path

import h5py
import pytest
from harness import (
    BUILD,
    ROOT,
    assert_same_bits,
    assert_same_runs,
    dense,
    finish,
    read,
    refused,
    run,
    sets,
    start,
    train,
    write_data,
    write_job,
)
from test_conv import KEYS, NETWORKS, NORM, conv, pool, split
from test_stored_files import GOLDEN

EMULATED = {"program": "tests/ganglion_emulated"}
GPU = {} if os.environ.get("GANGLION_TEST_GPU") == "1" else EMULATED
CUDA = ("--backend", "cuda")
FAST = (*CUDA, "--set", "run.math=fast")
TRACE = {"trace_steps": [2]}


def test_a_rank_takes_the_gpu_that_its_launcher_counts_unless_all_have_one_number(job):
    words = [*CUDA, *sets(train={"steps": 1})]
    alone = train("a", *words, environment={"SLURM_LOCALID": "2"}, **EMULATED)
    assert "rank 0 has GPU 2" in alone["log"]
    inherited = ["-u", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID=0", BUILD / EMULATED["program"]]
    both = run(*inherited, "train", job, *words, program="/usr/bin/env", ranks=2)
    assert "rank 0 has GPU 0, rank 1 has GPU 1" in both["log"]


def test_dense_layers_dropout_and_adam(job):
    assert_same_runs([(ranks, *CUDA) for ranks in (1, 2, 3, 5)], **GPU)


@pytest.mark.parametrize("batch", [1, 3, 70])
def test_layers_of_many_leaves_and_tiles(batch):
    write_data("data.h5", 601, samples=101)
    layers = [dense(777, "gelu_tanh"), dense(301, "leaky_relu", grain=7), dense(10)]
    keys = {"lr": 0.01, "momentum": 0.9, "batch": batch, "steps": 3}
    write_job(601, layers, train=keys, output=TRACE)
    assert_same_runs([(1, *CUDA), (3, *CUDA)], **GPU)


@pytest.mark.parametrize("batch", [2, 9])
def test_ghost_layers(batch):
    write_data("data.h5", 23)
    layers = [dense(41, "relu"), dense(38, "tanh"), dense(29, "relu", halo=0), dense(10)]
    model = {"connectivity": "ghost", "blocks": 5, "halo": 3}
    write_job(23, layers, model=model, train={**KEYS, "batch": batch}, output=TRACE)
    assert_same_runs([(1, *CUDA), (3, *CUDA), (5, *CUDA)], **GPU)


@pytest.mark.parametrize("name", NETWORKS)
def test_convolutional_networks(name):
    shape, layers = NETWORKS[name]
    write_data("data.h5", shape, samples=17)
    write_job(shape, [*layers, dense(10)], train=KEYS, output=TRACE)
    launches = [(1, *CUDA), (3, *CUDA, *split("rows")), (3, *CUDA, *split("filters"))]
    assert_same_runs(launches, **GPU)


@pytest.mark.parametrize("loss", ["mse", "l1_lmax"])
def test_norms_clipping_and_more_ranks_than_neurons(loss):
    write_data("data.h5", [2, 6, 5], samples=17, outputs=2)
    norm = {"type": "layer_norm"}
    layers = [conv(3, 2), NORM, norm, dense(21, "sigmoid"), norm, dense(2)]
    keys = {**KEYS, "loss": loss, "clip_norm": 0.1}
    data = {"train": "data.h5", "test": "data.h5"}
    write_job([2, 6, 5], layers, data=data, train=keys, output=TRACE)
    assert_same_runs([(1, *CUDA), (3, *CUDA), (5, *CUDA)], **GPU)


@pytest.mark.parametrize("name", GOLDEN)
def test_golden_digests(name):
    job = ROOT / f"tests/stored/{name}.toml"
    assert train("run", *CUDA, job=job, ranks=2, **GPU)["digest"] == GOLDEN[name]


def test_a_run_moves_between_cpu_and_gpu(job):
    train("whole")
    train("moved", "--stop-at", 7, status=75)
    train("moved", "--resume", "--stop-at", 20, *CUDA, ranks=3, status=75, **GPU)
    train("moved", "--resume")
    assert_same_bits("whole/latest.h5", "moved/latest.h5")
    run("predict", "whole/latest.h5", "test.h5", "--out", "cpu.csv")
    run("predict", "whole/latest.h5", "test.h5", "--out", "gpu.csv", *CUDA, ranks=2, **GPU)
    assert Path("cpu.csv").read_text() == Path("gpu.csv").read_text()


def test_one_rank_replays_between_scores_saves_and_short_batches(job):
    every = sets(output={"eval_every": 9, "checkpoint_every": 4})
    train("cpu", *every)
    log = train("gpu", *every, *CUDA, **GPU)["log"]
    assert "could not be captured" not in log
    assert_same_bits("cpu/latest.h5", "gpu/latest.h5")
    log = train("plain", *every, *CUDA, environment={"EMULATED_GRAPHS": "0"}, **EMULATED)["log"]
    assert log.count("note: the step could not be captured") == 1
    assert_same_bits("cpu/latest.h5", "plain/latest.h5")


@pytest.mark.parametrize("loss", ["mse", "huber"])
def test_classes_become_targets_on_the_gpu(job, loss):
    keys = sets(train={"loss": loss, "steps": 4})
    digest = train("cpu", *keys)["digest"]
    for ranks in (1, 3):
        assert train(f"gpu{ranks}", *keys, *CUDA, ranks=ranks, **GPU)["digest"] == digest


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("every", [1, 2, 100])
def test_a_loss_that_is_read_late_stops_the_run_before_any_save(ranks, every):
    write_data("data.h5", 9, outputs=3)
    keys = {"loss": "mse", "lr": 1000, "batch": 4, "steps": 50}
    write_job(9, [dense(8), dense(3)], train=keys, output={"checkpoint_every": every})

    def outcome(folder, *words, **how):
        process = start("train", "job.toml", "--out", folder, *words, **how)
        error = re.search("error: .*", finish(process, status=3)[1])[0]
        return error, sorted(file.name for file in Path(folder).rglob("*.h5"))

    expected = outcome("cpu")
    assert "not finite" in expected[0]
    assert outcome("gpu", *CUDA, ranks=ranks, **GPU) == expected


def test_verify_and_bench(job):
    assert run("verify", job, *CUDA, ranks=3, **GPU)["identical"]
    on_gpu = run("bench", job, "--seconds", 0, *CUDA, ranks=3, **GPU)
    on_cpu = run("bench", job, "--seconds", 0, ranks=3)
    assert on_gpu["bytes_sent_per_step"] == on_cpu["bytes_sent_per_step"] > 0


def test_a_cuda_aware_mpi_is_given_device_memory(job):
    told = {"GANGLION_CUDA_AWARE": "1"}
    mpi = (*CUDA, *sets(run={"gpu_messages": "mpi"}))
    aware = {**told, "EMULATED_CUDA_AWARE": "1"}
    assert_same_runs([(3, *mpi)], environment=aware, **EMULATED)
    # An MPI that is not aware faults on it, and is otherwise never given any.
    process = start("train", job, "--out", "x", *mpi, ranks=2, environment=told, **EMULATED)
    assert "Segmentation fault" in finish(process, status=139)[1]
    assert "staged through the host" in train("staged", *mpi, ranks=2, **EMULATED)["log"]


def test_ranks_take_the_gpus_of_their_node_in_turn(job):
    log = train("a", *CUDA, ranks=3, environment={"EMULATED_GPUS": "2"}, **EMULATED)["log"]
    assert "rank 0 has GPU 0, rank 1 has GPU 1, rank 2 has GPU 0" in log
    assert "2 ranks share a GPU" in log
    assert "share" not in train("b", *CUDA, ranks=3, **EMULATED)["log"]


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_gpu_that_is_absent_or_full_is_one_error(job, ranks):
    def error(**environment):
        words = ("train", job, "--out", "run", *CUDA)
        return refused(*words, ranks=ranks, environment=environment, **EMULATED)

    assert "no usable GPU" in error(EMULATED_GPUS="0")
    assert "not enough GPU memory" in error(EMULATED_BYTES="5000")
    assert not Path("run").exists()


def test_a_build_without_nvcc_trains_and_says_what_it_lacks(job):
    plain = {"program": "tests/ganglion_without_cuda"}
    assert train("a", **plain)["digest"] == train("b")["digest"]
    assert "no CUDA back end" in refused("train", job, *CUDA, ranks=2, **plain)


def test_fast_math_is_recorded_for_good(job):
    exact = train("exact")
    train("fast", "--stop-at", 20, *FAST, ranks=2, status=75, **GPU)
    fast = train("fast", "--resume")
    assert fast["digest"] != exact["digest"]
    assert fast["loss"] == pytest.approx(exact["loss"], rel=0.05)
    run("predict", "fast/latest.h5", "test.h5", "--out", "out.h5")
    with h5py.File("fast/latest.h5") as checkpoint, h5py.File("out.h5") as predictions:
        assert checkpoint["run"].attrs["math"] == predictions.attrs["math"]
        assert predictions.attrs["math"] in ("fast", b"fast")
    assert "fast" in " ".join(run("diff", "exact", "fast", status=1)["notes"])
    assert "needs the CUDA back end" in refused("train", job, *sets(run={"math": "fast"}))


@pytest.mark.parametrize("ranks", [1, 3])
def test_verify_holds_fast_math_to_a_tolerance(ranks):
    write_data("data.h5", [2, 8, 8])
    layers = [conv(4, 3, "identity"), NORM, pool("max", 2), dense(50, "relu"), dense(10)]
    write_job([2, 8, 8], layers, train={"optimizer": "adam", "lr": 0.01, "batch": 16})
    result = run("verify", "job.toml", *FAST, ranks=ranks, **GPU)
    assert result["identical"] and "1%" in result["tolerance"] and result["compared"] > 100
    assert not list(Path().glob("ganglion-verify-*"))


def test_verify_refuses_products_that_are_worse_than_tf32(job):
    coarse = {"EMULATED_FRACTION_BITS": "3"}
    result = run("verify", job, *FAST, ranks=2, status=1, environment=coarse, **EMULATED)
    assert (result["first"]["layer"], result["first"]["tensor"]) == ("fc1", "activation")
    (folder,) = Path().glob("ganglion-verify-*")
    assert read(folder / "serial.h5").keys() == read(folder / "parallel.h5").keys()
