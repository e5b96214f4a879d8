"""Models with several inputs and outputs, and examples that have labels."""

from pathlib import Path

import ganglion
import numpy as np
import pytest
import torch
from ganglion_tools import StoredFile
from harness import assert_same_runs, read, refused, run, sets, train, write_arrays, write_job
from judge import assert_close
from test_python import command
from torch.nn import functional

JOB = """
layer = [
  { name = "seen", type = "conv", inputs = ["photo"], filters = 4, kernel = 1, activation = "sin" },
  { name = "mask", type = "conv", filters = 3, kernel = 1 },
  { name = "pooled", type = "global_avg_pool", inputs = ["seen"] },
  { name = "words", type = "embedding", inputs = ["text"], vocabulary = 9, size = 6 },
  { name = "tags", type = "dense", size = 4 },
  { name = "said", type = "sequence_pool", inputs = ["words"] },
  { name = "both", type = "concat", inputs = ["pooled", "said"] },
  { name = "last", type = "dense", size = 2 },
]
model.inputs = { photo = [2, 5, 4], text = 3 }
model.outputs.mask = { weight = 0.5 }
model.outputs.price = { layer = "last", loss = "mse", weight = 2 }
model.outputs.tags = {}
data = { train = "data.h5", test = "data.h5" }
train = { lr = 0.2, batch = 10, sample_grain = 2, steps = 4, ignore_class = 1 }
output.trace_steps = [2]
"""


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    x = {
        "photo": random.normal(size=(10, 2, 5, 4)).astype("f4"),
        "text": random.integers(9, size=(10, 3)),
    }
    y = {
        "mask": random.integers(3, size=(10, 5, 4)),
        "price": random.normal(size=(10, 2)).astype("f4"),
        "tags": random.integers(4, size=(10, 3)),
    }
    arrays = {f"x/{name}": x[name] for name in x} | {f"y/{name}": y[name] for name in y}
    write_arrays("data.h5", **arrays)
    np.savez("data.npz", **arrays)
    Path("job.toml").write_text(JOB)
    return x, y


def weights_in(path):
    stored = read(path)
    return {
        name.removeprefix("layers/"): torch.tensor(values).double().requires_grad_()
        for name, values in stored.items()
        if name.startswith("layers/")
    }


def outputs_of(weights, x):
    def of(name):
        return weights[f"{name}/weight"], weights[f"{name}/bias"]

    seen = functional.conv2d(torch.tensor(x["photo"]).double(), *of("seen")).sin()
    words = weights["words/weight"][torch.tensor(x["text"])]
    both = torch.cat([seen.mean((2, 3)), words.mean(1)], 1)
    return {
        "mask": functional.conv2d(seen, *of("mask")),
        "price": functional.linear(both, *of("last")),
        "tags": functional.linear(words, *of("tags")),
    }


def losses_of(outputs, y):
    mask, price, tags = (torch.tensor(y[name]) for name in sorted(y))
    return {
        "mask": functional.cross_entropy(outputs["mask"], mask, ignore_index=1),
        "price": functional.mse_loss(outputs["price"], price.double()),
        "tags": functional.cross_entropy(outputs["tags"].transpose(1, 2), tags, ignore_index=1),
    }


def weighted(losses):
    return 0.5 * losses["mask"] + 2 * losses["price"] + losses["tags"]


def test_training_scores_and_predictions_follow_pytorch(data):
    x, y = data
    train("start", "--set", "train.steps=0")
    weights = weights_in("start/latest.h5")
    optimizer = torch.optim.SGD(weights.values(), 0.2)
    history = []
    for _ in range(4):
        optimizer.zero_grad()
        loss = weighted(losses_of(outputs_of(weights, x), y))
        loss.backward()
        optimizer.step()
        history.append(loss.item())
    result = train("run", ranks=3)
    assert_close("losses", read("run/latest.h5")["history/loss"], history)
    for name, values in weights_in("run/latest.h5").items():
        assert_close(name, values.detach().numpy(), weights[name].detach())

    outputs = outputs_of(weights, x)
    losses = losses_of(outputs, y)
    scores = run("predict", "run", "data.npz", "--out", "out.h5", "--keep-shape", ranks=2)
    assert scores["loss"] == result["test_loss"] == pytest.approx(weighted(losses).item(), 1e-5)
    found = read("out.h5")
    for name, expected in outputs.items():
        assert_close(name, found[f"output/{name}"], expected.detach())
        assert scores["outputs"][name]["loss"] == pytest.approx(losses[name].item(), 1e-5)
    assert (found["class/mask"] == found["output/mask"].argmax(1)).all()
    assert (found["class/tags"] == found["output/tags"].argmax(2)).all()
    run("predict", "run", "data.h5", "--out", "price.npy", "--output", "price")
    assert (np.load("price.npy") == found["output/price"]).all()
    assert "--output mask" in refused("predict", "run", "data.h5", "--out", "all.csv")
    assert train("run", "--resume")["test_outputs"] == result["test_outputs"]
    with StoredFile("run/trace-00000002.h5") as trace:
        assert trace.is_sequence("words") and not trace.is_sequence("said")
    assert command("report", "run").returncode == 0
    assert "photo<tspan" in Path("run/report.html").read_text()


def test_every_layout_gives_the_same_bits(data):
    stages = sets(run={"stages": 2, "microbatch": 2, "recompute": True})
    assert_same_runs([(2, *stages), (3, "--set", "run.replicas=3"), (5,)])


def test_python_takes_and_gives_dicts(data):
    x, y = data
    network = ganglion.Network("job.toml")
    network.fit(x, y, dir="python")
    assert network.digest == train("run")["digest"]
    found = network.predict(x)
    for name, expected in outputs_of(weights_in("run/latest.h5"), x).items():
        assert_close(name, found[name], expected.detach())
    assert (network.predict_classes(x, output="tags") == found["tags"].argmax(2)).all()
    assert network.evaluate(x, y).outputs.keys() == y.keys()
    with pytest.raises(ganglion.InputError, match="has the key 'text'"):
        network.predict({"photo": x["photo"]})


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("x/text", None, "data.h5 has no /x/text"),
        ("y/tags", None, "no targets for the model's output tags"),
        ("x/text", np.zeros((9, 3)), "/x/text has 9 samples, but"),
        ("x/text", np.full((10, 3), 9), "/x/text: position 0 of sample 0 has the token 9"),
        ("y/price", np.zeros((10, 3)), "/y/price has 3 targets"),
    ],
)
def test_data_that_does_not_fit_is_named(data, name, values, message):
    arrays = read("data.h5") | {name: values}
    write_arrays("data.h5", **{key: each for key, each in arrays.items() if each is not None})
    assert message in refused("train", "job.toml", "--out", "run")


def test_padding_changes_no_output_of_a_labelled_example():
    random = np.random.default_rng(1)
    starts = np.cumsum([0, 3, 11, 1, 20, 7])
    tokens, labels = random.integers(9, size=starts[-1]), [0, 2, 1, 1, 0]
    write_arrays("data.h5", tokens=tokens, starts=starts, y=labels)
    layers = [
        {"type": "embedding", "vocabulary": 9, "size": 8},
        {"type": "attention", "heads": 2, "causal": False},
        {"type": "lstm", "size": 5, "reverse": True},
        {"type": "gru", "size": 6},
        {"type": "sequence_pool"},
        {"type": "dense", "size": 3},
    ]
    write_job(24, layers, train={"steps": 3, "batch": 5, "sample_grain": 1})
    digest = assert_same_runs([(2, "--set", "run.replicas=2"), (3,)])["digest"]
    assert run("predict", "serial", "data.h5", "--out", "all.h5")["scored_samples"] == 5
    write_arrays("one.h5", tokens=tokens[:3], starts=[0, 3])
    run("predict", "serial", "one.h5", "--out", "alone.h5")
    assert read("alone.h5")["output"].tobytes() == read("all.h5")["output"][0].tobytes()
    assert "has no labels" in refused("train", "job.toml", *sets(data={"train": "one.h5"}))
    assert "an output at each position" in refused("train", "job.toml", "--set", "data.pack=true")
    write_arrays("data.h5", tokens=tokens, starts=starts, y=labels[::-1])
    assert train("other")["digest"] != digest
    assert "data" in refused("train", "job.toml", "--out", "serial", "--resume")
