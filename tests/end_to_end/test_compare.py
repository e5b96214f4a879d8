import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import assert_same_bits, finish, read, refused, run, sets, start, train, write_arrays

TRACED = sets(output={"trace_steps": [1, 2, 11]})
TRACE = "trace-00000002.h5"


def edited(source, name, change, target="edited.h5"):
    shutil.copy(source, target)
    with h5py.File(target, "r+") as file:
        values = np.array(file[name])
        change(values)
        file[name][...] = values
    return target


def flip(index):
    def change(values):
        values.view(f"i{values.itemsize}")[index] ^= 1

    return change


def test_tracing_changes_no_bit_and_h5diff_agrees(job):
    train("plain")
    train("one", *TRACED)
    train("five", *TRACED, ranks=5)
    assert_same_bits("plain/latest.h5", "five/latest.h5")
    for name in (TRACE, "trace-00000011.h5", "latest.h5"):
        subprocess.run(["h5diff", f"one/{name}", f"five/{name}", "/layers"], check=True, timeout=60)
    result = run("diff", "one", "five", ranks=2)
    assert result["identical"] and result["first"] is None and result["compared"] > 60
    assert "3 traces" in run("diff", "plain", "five")["notes"][0]


def test_traces_can_be_narrowed(job):
    output = {"trace_steps": [2], "trace_layers": ["fc2"], "trace_tensors": ["bias_grad"]}
    train("run", *sets(output=output))
    assert read(f"run/{TRACE}").keys() == {"samples", "loss", "layers/fc2/bias_grad"}


@pytest.mark.parametrize("name", [TRACE, "latest.h5"])
def test_one_flipped_bit_is_located_in_any_tensor(job, name):
    train("run", *TRACED, ranks=3)
    with h5py.File(f"run/{name}") as file:
        owners = {layer: starts[()] for layer, starts in file["run/owners"].items()}
    random = np.random.default_rng(0)
    for path, values in read(f"run/{name}").items():
        index = tuple(int(random.integers(extent)) for extent in values.shape)
        result = run("diff", f"run/{name}", edited(f"run/{name}", path, flip(index)), status=1)
        first = result["first"]
        assert (first["path"], tuple(first["index"]), first["a"]) == (
            f"/{path}",
            index,
            values[index],
        )
        assert result["damaged"] == [f"edited.h5:/{path}"] and "digest" in result["log"]
        if first["layer"]:
            neuron = index[path.split("/")[2].startswith("activation")]
            assert first["ulps"] == 1 and first["neuron"] == neuron
            assert first["rank"] == np.searchsorted(owners[first["layer"]], neuron, "right") - 1


def test_history_finds_the_step_and_the_job_is_named_as_the_cause(job):
    train("a", *sets(train={"schedule": "constant"}))
    train("b", *sets(train={"schedule": "step", "step_size": 7}))
    result = run("diff", "a", "b", status=1)
    assert result["first"]["step"] == 9 and "train.schedule changes" in result["notes"][0]
    assert finish(start("diff", "a", "b"), 1)[0].startswith("note: the jobs differ")


def test_json_has_the_table_nan_and_missing_tensors(job):
    train("run")
    good, name = "run/latest.h5", "layers/fc1/bias"
    edited(good, name, lambda values: values.__iadd__(0.001))
    assert run("diff", good, "edited.h5", "--atol", 0.0011)["identical"]
    table = run("diff", good, "edited.h5", "--all", status=1)["tensors"]
    (row,) = (row for row in table if row["different"])
    assert row["different"] == 37
    assert [row["maximum"], row["rms"]] == pytest.approx([0.001] * 2, rel=1e-3)
    edited(good, name, lambda values: values.put(5, np.nan))
    first = run("diff", good, "edited.h5", status=1)["first"]
    assert first["index"] == [5] and first["b"] == "nan"
    with h5py.File("edited.h5", "r+") as file:
        del file[name]
    assert "missing from edited.h5" in run("diff", good, "edited.h5", status=1)["first"]["problem"]


def test_nothing_to_compare_is_an_error(job):
    train("run", *TRACED)
    Path("empty").mkdir()
    assert "nothing to compare" in refused("diff", "empty", "empty")
    assert "no checkpoint" in refused("diff", "run", "empty")
    assert "nothing to compare" in refused("diff", "run/latest.h5", f"run/{TRACE}")
    assert "not a Ganglion" in refused("diff", "run", write_arrays("other.h5", a=[1]))


@pytest.mark.parametrize("ranks", [1, 2, 3, 5])
def test_verify(job, ranks):
    result = run("verify", job, "--steps", 12, ranks=ranks)
    assert result["identical"] and result["compared"] > 400
    assert result["digest"] == train("run", "--stop-at", 12, status=75)["digest"]


def test_verify_names_the_layer_and_rank_of_a_faulty_exchange(job):
    first = run("verify", job, ranks=3, fault="2 corrupt 1", status=1)["first"]
    assert (first["step"], first["layer"], first["tensor"], first["rank"]) == (
        1,
        "fc2",
        "activation",
        2,
    )


def test_inspect(job):
    digest = train("run", *TRACED, ranks=2)["digest"]
    result = run("inspect", "run/latest.h5", "--neuron", "fc1:36", ranks=3)
    assert result["sound"] and result["digest"] == digest and result["neuron"]["owner"] == 1
    assert result["neuron"]["weight"] == list(read("run/latest.h5")["layers/fc1/weight"][36])
    activation = run("inspect", f"run/{TRACE}", "--neuron", "fc2:3")["neuron"]["activation"]
    assert activation == list(read(f"run/{TRACE}")["layers/fc2/activation"][:, 3])
    assert "no neuron 37" in refused("inspect", "run", "--neuron", "fc1:37")
    damaged = edited("run/latest.h5", "layers/fc2/bias", flip(4))
    assert "/layers/fc2/bias fails its digest" in refused("inspect", damaged)
    assert "fails its digest" in refused("predict", damaged, "test.h5", "--out", "out.h5")


def test_predict_overwrites_only_predictions(job):
    train("run")
    for out in ("test.h5", "data.h5", "run/latest.h5", "nowhere/out.h5"):
        assert out in refused("predict", "run", "test.h5", "--out", out)
    assert "the layers are" in refused(
        "predict", "run", "test.h5", "--out", "o.h5", "--layer", "x", ranks=2
    )
