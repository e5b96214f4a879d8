"""Models that are not chains, on signals, images and volumes."""

import h5py
import numpy as np
import pytest
import torch
from ganglion_tools import Run, report
from ganglion_tools.pytorch import to_torch
from harness import (
    assert_same_bits,
    assert_same_runs,
    dense,
    read,
    refused,
    run,
    sets,
    train,
    write_arrays,
    write_data,
    write_job,
)
from judge import assert_agrees_with_pytorch, assert_close, outputs_of
from test_conv import KEYS, NORM, conv, pool, split
from test_cuda import CUDA, GPU


def layer(kind, *inputs, **keys):
    return {"type": kind, **({"inputs": list(inputs)} if inputs else {}), **keys}


def up(filters, kernel, **keys):
    return layer("conv_transpose", filters=filters, kernel=kernel, **keys)


CIRCULAR = {"padding": "same", "padding_mode": "circular"}
U_NET = [
    conv(6, 3, "elu", padding="same", name="skip"),
    pool("max", 2),
    conv(8, 2, "gelu", padding="same", dilation=[1, 3], groups=2),
    up(4, 3, stride=2, padding=1, output_padding=1, name="up"),
    layer("concat", "up", "skip"),
    layer("group_norm", groups=5, activation="softplus"),
]
GRAPHS = {
    "residual": (
        [3, 9, 8],
        [
            conv(10, 3, "relu", padding=1, name="stem"),
            conv(10, 3, "identity", padding=1, stride=2, bias=False),
            NORM | {"name": "main"},
            conv(10, 1, "identity", stride=2, inputs=["stem"], name="short", init_std=0.2),
            layer("add", "main", "short", activation="leaky_relu", slope=0.2, name="sum"),
            layer("global_avg_pool"),
            dense(10, "sigmoid"),
            layer("reshape", shape=[-1, 1, 1]),
            layer("upsample", scale=[5, 4], name="gate"),
            layer("multiply", "sum", "gate"),
        ],
    ),
    "u-net": ([2, 10, 8], U_NET),
    "signal": (
        [4, 23],
        [
            conv(4, 4, "sin", dilation=2, groups=4, name="waves", **CIRCULAR),
            layer("add", "input", "waves"),
            pool("avg", 3, stride=2, padding=1),
            up(6, 3, stride=3, dilation=2, groups=2, name="up", activation="tanh"),
            NORM | {"affine": False},
            layer("upsample", mode="linear", align_corners=True),
            layer("rms_norm"),
        ],
    ),
    "volume": (
        [2, 6, 4, 5],
        [
            conv(5, 3, "silu", stride=[2, 1, 1], padding=1, padding_mode="circular"),
            NORM,
            layer("upsample", scale=[2, 1, 2], mode="linear"),
            pool("max", 2, stride=[1, 1, 2], padding=[1, 0, 0]),
            up(3, [2, 2, 1], bias=False),
            layer("activation", activation="tanh"),
            layer("scale", factor=-2, offset=0.5),
            pool("avg", 2),
        ],
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_pytorch_agrees_and_every_split_has_the_same_bits(name):
    shape, layers = GRAPHS[name]
    x = torch.tensor(read(write_data("data.h5", shape, samples=19))["x"])
    keys, traced = KEYS | {"clip_norm": 1}, {"trace_steps": [2]}
    write_job(shape, [*layers, dense(10)], train=keys, output=traced)
    expected = outputs_of(assert_agrees_with_pytorch(2), x.double())[-1].detach()
    run("predict", "traced", "data.h5", "--out", "out.h5")
    assert_close("output", read("out.h5")["output"], expected)
    with Run("traced").checkpoint() as file:
        assert_close("to_torch", to_torch(file)(x).detach().numpy(), expected)
    replicas = sets(run={"replicas": 2})
    assert_same_runs([(3, *split("filters")), (5, *split("rows")), (4, *replicas)])
    train("gpu", *CUDA, "--stop-at", 2, status=75, **GPU)
    train("gpu", "--resume", ranks=11 if name == "u-net" else 1)
    assert_same_bits("serial/latest.h5", "gpu/latest.h5")


@pytest.fixture
def segmentation():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(19, 2, 10, 8)).astype("f4"), random.integers(3, size=(19, 10, 8))
    write_arrays("data.h5", x=x, y=y)
    data = {"train": "data.h5", "test": "data.h5"}
    write_job([2, 10, 8], [*U_NET, conv(3, 1, "identity")], train=KEYS, data=data)
    return torch.tensor(x).double(), torch.tensor(y)


def test_a_class_for_each_pixel(segmentation):
    x, y = segmentation
    logits = outputs_of(assert_agrees_with_pytorch(3), x)[-1].detach()
    scored = run("predict", "traced", "data.h5", "--out", "out.h5", ranks=2)
    assert scored["loss"] == pytest.approx(torch.nn.functional.cross_entropy(logits, y), rel=1e-5)
    assert scored["accuracy"] == pytest.approx((logits.argmax(1) == y).double().mean().item())
    flat = read("out.h5")
    assert_close("output", flat["output"], logits.flatten(1))
    assert list(flat["shape"]) == [3, 10, 8] and (flat["class"] == logits.argmax(1).numpy()).all()
    run("predict", "traced", "data.h5", "--out", "out.npy", "--keep-shape")
    assert np.array_equal(np.load("out.npy"), flat["output"].reshape(19, 3, 10, 8))

    with h5py.File("data.h5", "r+") as file:
        file["y"][4, 2, 1] = 3
    assert "data.h5" in refused("train", "job.toml", "--out", "bad", ranks=2)


def test_augmented_pixels_keep_their_bits_and_verify(segmentation):
    plain = train("plain")["digest"]
    augment = sets(data={"augment": {"flip": True, "shift": 2}})
    launches = [("a", 1, []), ("b", 3, split("rows")), ("c", 4, sets(run={"replicas": 2}))]
    digests = {
        train(out, *augment, *words, ranks=ranks)["digest"] for out, ranks, words in launches
    }
    digests.add(train("gpu", *augment, *CUDA, **GPU)["digest"])
    assert len(digests) == 1 and plain not in digests
    assert run("verify", "job.toml", *augment, ranks=5)["identical"]


def test_ignored_pixels_do_not_count(segmentation):
    x, y = segmentation
    y[:9, 3:] = 255
    write_arrays("data.h5", x=x.float().numpy(), y=y.numpy())
    write_job([2, 10, 8], [conv(3, 3, padding=1)], train=KEYS | {"ignore_class": 255})
    logits = outputs_of(assert_agrees_with_pytorch(2), x)[-1].detach()
    scored = run("predict", "traced", "data.h5", "--out", "out.h5")
    loss = torch.nn.functional.cross_entropy(logits, y, ignore_index=255)
    assert scored["loss"] == pytest.approx(loss.item(), rel=1e-5)
    assert scored["accuracy"] == pytest.approx(
        (logits.argmax(1) == y)[y < 3].double().mean().item()
    )


def test_image_targets_move_with_their_inputs():
    x = np.random.default_rng(0).normal(size=(9, 1, 6, 5)).astype("f4")
    write_arrays("data.h5", x=x, y=x)
    write_arrays("same.h5", **{"layers/layer1/weight": np.ones((1, 1, 1, 1), "f4")})
    data = {"train": "data.h5", "augment": {"flip": True, "shift": 1}}
    keys = {"loss": "mse", "init": "same.h5", "steps": 1, "shuffle": False}
    layers = [conv(1, 1, "identity", bias=False)]
    write_job([1, 6, 5], layers, data=data, train=keys, output={"trace_steps": [1]})
    assert train("run", ranks=2)["loss"] == 0
    seen, moves = read("run/trace-00000001.h5")["layers/layer1/activation"], set()
    for image, changed in zip(x[:, 0], seen[:, 0], strict=True):
        (move,) = [
            (step, down, across)
            for step in (1, -1)
            for down, across in np.ndindex(3, 3)
            if (np.pad(image[:, ::step], 1)[down : down + 6, across : across + 5] == changed).all()
        ]
        moves.add(move)
    assert len(moves) > 4 and {move[0] for move in moves} == {1, -1}


def test_neurons_of_grouped_and_transposed_layers_and_the_drawn_graph():
    shape, layers = GRAPHS["signal"]
    write_data("data.h5", shape, samples=7)
    train("run", job=write_job(shape, [*layers, dense(10)]), ranks=2)
    with Run("run").checkpoint() as file:
        for name, index, inputs in [("waves", 2, [2]), ("up", 4, [2, 3])]:
            shown = run("inspect", "run", "--neuron", f"{name}:{index}")["neuron"]
            neuron = file.layers[name].neuron(index)
            assert list(neuron.inputs()) == shown["inputs"] == inputs
            assert np.array_equal(neuron.weights(), np.float32(shown["weight"]))
            assert neuron.owner == shown["owner"]
    page = report.page(Run("run"))
    assert page.count("<circle") == len(layers) + 2 and page.count("<path") == len(layers) + 2
