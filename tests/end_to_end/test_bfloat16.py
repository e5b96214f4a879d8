"""Models in bfloat16: one digest in every layout, errors like those of PyTorch's autocast, and what
is stored in two bytes."""

import copy
import tomllib
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch
from ganglion_tools.language.config import Config
from ganglion_tools.language.exporting import export_model
from ganglion_tools.language.families import family_of
from ganglion_tools.language.importing import import_model
from harness import dense, read, refused, run, sets, train, write_arrays, write_data, write_job
from judge import Layer, inputs_of, outputs_of
from safetensors.numpy import load_file
from test_cuda import CUDA, EMULATED, GPU
from test_language_models import VOCABULARY, saved
from test_stored_files import GOLDEN, STORED

NARROW = ("--set", "model.precision=bfloat16")
RESNET = STORED / "bfloat16_images.toml"


def is_rounded(values):
    return np.array_equal(values.astype(ml_dtypes.bfloat16).astype("f4"), values)


@pytest.mark.parametrize("name", ["bfloat16_images", "bfloat16_sequences"])
def test_every_layout_and_a_resumed_run_give_the_golden_digest(name):
    job = STORED / f"{name}.toml"
    pipeline = {"replicas": 2, "stages": 2} | ({"microbatch": 1} if "sequences" in name else {})
    ways = [(5, sets(run={"backend": "reference"})), (3, []), (4, sets(run=pipeline))]
    for number, (ranks, words) in enumerate(ways):
        assert train(f"run{number}", *words, job=job, ranks=ranks)["digest"] == GOLDEN[name]
    train("halves", "--stop-at", 1, job=job, ranks=2, status=75)
    resumed = train("halves", "--resume", *CUDA, *sets(run=pipeline), job=job, ranks=4, **GPU)
    assert resumed["digest"] == GOLDEN[name]
    assert "ordinary cores" not in resumed["log"]
    assert run("inspect", "halves/latest.h5")["arithmetic_version"] == 2


@pytest.mark.parametrize("name", ["bfloat16_images", "bfloat16_sequences"])
def test_a_gpu_that_sums_as_an_a100_keeps_the_digest_and_says_why_it_is_slow(name):
    a100 = {"environment": {"EMULATED_GENERATION": "8"}, **EMULATED}
    result = train("run", *CUDA, job=STORED / f"{name}.toml", ranks=2, **a100)
    assert result["digest"] == GOLDEN[name]
    assert result["log"].count("ordinary cores") == 2
    assert "on rank 1, this GPU's tensor cores" in result["log"]


def assert_as_near_as_autocast(ours, model, loss_of, gradients_of):
    """`model` is in float64. The error is that of all gradients together."""

    def gradients(module, dtype):
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.float32):
            loss = loss_of(module.to(dtype), dtype)
        loss.backward()
        return gradients_of(module)

    theirs = gradients(copy.deepcopy(model), torch.float32)
    exact = gradients(model, torch.float64)

    def error(found):
        return np.sqrt(sum(((found[name] - each) ** 2).sum() for name, each in exact.items()))

    size = error(dict.fromkeys(exact, 0))
    print(f"ours {error(ours) / size:.4f}, autocast {error(theirs) / size:.4f}")
    assert 1e-4 * size < error(ours) <= 1.5 * error(theirs)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_a_language_model_s_gradients_are_as_near_to_float64_as_autocast_s(family):
    model = saved(family)
    job = import_model("theirs", "ours", positions=16, precision="bfloat16")
    x, y = np.random.default_rng(0).integers(VOCABULARY, size=(2, 32, 16))
    write_arrays("data.h5", x=x, y=y)
    keys = {"steps": 1, "batch": 32}
    train("run", *sets(data={"train": "data.h5"}, train=keys, output={"trace_steps": [1]}), job=job)
    trace = read("run/trace-00000001.h5")
    links = family_of(Config(Path("theirs")))

    def loss_of(module, dtype):
        logits = module(torch.tensor(x)).logits.to(dtype)
        return torch.nn.functional.cross_entropy(logits.transpose(1, 2), torch.tensor(y))

    def gradients_of(module):
        named = module.named_parameters()
        found = {name.removeprefix(links.prefix): each.grad.numpy() for name, each in named}
        return {
            link.path.lstrip("/") + "_grad": link.join([found[name] for name in link.parts])
            for link in links.links
        }

    assert_as_near_as_autocast(trace, model, loss_of, gradients_of)


def test_a_resnet_s_gradients_are_as_near_to_float64_as_autocast_s():
    layers = tomllib.loads(RESNET.read_text())["layer"]
    layers = [{"name": f"layer{i + 1}"} | each for i, each in enumerate(layers)]
    write_data("data.h5", [3, 32, 32], samples=64, classes=5)
    write_job([3, 32, 32], layers, train={"steps": 1, "batch": 64}, output={"trace_steps": [1]})
    train("first", *NARROW, *sets(train={"steps": 0}))
    train("run", *NARROW)
    data, first = read("data.h5"), read("first/latest.h5")
    x, y = torch.tensor(data["x"]).double(), torch.tensor(data["y"])
    model, examples = torch.nn.ModuleList(), {"input": x[:1]}
    for keys in layers:
        inputs = inputs_of(keys, examples)
        model.append(Layer(keys["name"], keys, inputs[0], first))
        examples[keys["name"]] = model[-1].eval()(*inputs)

    def loss_of(module, dtype):
        return torch.nn.functional.cross_entropy(outputs_of(module.train(), x.to(dtype))[-1], y)

    def gradients_of(module):
        return {
            f"layers/{layer.name}/{name}_grad": values.grad.numpy()
            for layer in module
            for name, values in layer.inner.named_parameters()
        }

    assert_as_near_as_autocast(read("run/trace-00000001.h5"), model, loss_of, gradients_of)


def test_residual_sums_and_trained_weights_stay_in_float32():
    train("run", *sets(output={"trace_steps": [1]}), job=STORED / "bfloat16_sequences.toml")
    trace, weights = read("run/trace-00000001.h5"), read("run/latest.h5")
    for layer in ("tokens", "mix", "down", "gate", "start", "first", "third"):
        for tensor in ("activation", "activation_grad"):
            is_sum = layer in ("start", "first", "third")
            assert is_rounded(trace[f"layers/{layer}/{tensor}"]) != is_sum, (layer, tensor)
    assert not is_rounded(trace["layers/up/weight_grad"])
    assert not is_rounded(weights["layers/up/weight"])
    assert is_rounded(weights["layers/down/weight"])  # which is frozen


def test_freezing_a_layer_changes_no_output_and_halves_its_memory():
    layers = [dense(2048, "tanh", name="wide"), dense(10)]
    write_job(4096, layers, data={"synthetic": 4}, train={"steps": 1, "batch": 4})
    frozen = ("--set", "layer.wide.frozen=true")
    assert train("a", *NARROW)["loss"] == train("b", *NARROW, *frozen)["loss"]
    wide, narrow = (
        run("plan", "job.toml", "--ranks", 1, *frozen, *words)["plans"][0] for words in ((), NARROW)
    )
    assert wide["peak_rank_bytes"] - narrow["peak_rank_bytes"] == pytest.approx(2**24, rel=0.02)


def test_sums_have_few_leaves_unless_the_job_sets_them():
    write_job(3000, [dense(3000), dense(10)], data={"synthetic": 4096}, train={"batch": 4096})
    words = ("plan", "job.toml", "--ranks", 1, "--instructions", *NARROW)
    text = run(*words)["instructions"]
    assert "3000x4096 of 3,000 terms in 1 leaf" in text
    assert "3000x3000 of 4,096 terms in 8 leaves" in text
    text = run(*words, *sets(train={"sample_grain": 64}), "--set", "layer.layer1.input_grain=1000")[
        "instructions"
    ]
    assert "3000x4096 of 3,000 terms in 3 leaves" in text
    assert "3000x3000 of 4,096 terms in 64 leaves" in text


def test_a_run_cannot_change_its_precision():
    train("run", "--stop-at", 1, job=RESNET, status=75)
    words = ("train", RESNET, "--out", "run", "--resume", "--set", "model.precision=float32")
    assert 'model.precision changes from "bfloat16" to "float32"' in refused(*words)
    assert "float32, bfloat16" in refused("train", RESNET, "--set", "model.precision=half")


def test_verify_predict_and_generate():
    assert run("verify", RESNET, ranks=3)["identical"]
    job = STORED / "bfloat16_sequences.toml"
    train("run", job=job)
    words = ("generate", "run", "--tokens", "3,1,4", "--count", 5, "--temperature", 0)
    tokens = run(*words)["tokens"]
    assert run(*words, *CUDA, ranks=2, **GPU)["tokens"] == tokens
    # The cache of keys and values gives what the whole sequence does.
    whole = [3, 1, 4, *tokens][-8:]
    write_arrays("x.h5", x=np.array([whole]))
    run("predict", "run", "x.h5", "--out", "y.h5", ranks=2)
    assert read("y.h5")["class"][0, 2:7].tolist() == whole[3:]


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_import_and_export_lose_nothing(family):
    saved(family, torch.bfloat16)
    job = import_model("theirs", "ours", positions=4, precision="bfloat16")
    train("first", *sets(data={"synthetic": 4}, train={"steps": 0}), job=job)
    export_model("first", "same", "theirs")
    before, after = (load_file(f"{each}/model.safetensors") for each in ("theirs", "same"))
    assert before.keys() == after.keys()
    assert all(after[name].tobytes() == each.tobytes() for name, each in before.items())

    # A trained model's export computes what its checkpoint does.
    train("run", *sets(data={"synthetic": 4}, train={"steps": 2, "lr": 0.1}), job=job)
    export_model("run", "tuned", "theirs")
    again = import_model("tuned", "again", positions=4, precision="bfloat16")
    train("copy", *sets(data={"synthetic": 4}, train={"steps": 0}), job=again)
    write_arrays("x.h5", x=np.array([[1, 2, 3, 4]]))
    for name in ("run", "copy"):
        run("predict", name, "x.h5", "--out", f"{name}.h5")
    assert run("diff", "run.h5", "copy.h5")["identical"]
