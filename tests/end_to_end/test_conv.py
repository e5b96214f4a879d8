import random

import numpy as np
import pytest
import torch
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

KEYS = {"lr": 0.05, "momentum": 0.5, "batch": 7, "sample_grain": 2, "steps": 3}
NORM = {"type": "batch_norm"}


def split(way):
    return sets(run={"conv_split": way})


def conv(filters, kernel, activation="tanh", **keys):
    return {"type": "conv", "filters": filters, "kernel": kernel, "activation": activation, **keys}


def pool(kind, kernel, **keys):
    return {"type": f"{kind}_pool", "kernel": kernel, **keys}


NETWORKS = {
    "classic": (
        [3, 12, 10],
        [
            conv(16, 5, "relu", padding=2),
            pool("max", 2),
            conv(9, 3, "relu", padding=1),
            pool("avg", 2),
        ],
    ),
    "rectangles": (
        [2, 13, 9],
        [
            conv(5, [2, 3], "gelu_tanh", stride=[1, 2]),
            conv(20, [4, 1], stride=[3, 1], padding=[2, 1]),
        ],
    ),
    "overlapping pools": (
        [2, 11, 9],
        [conv(6, 2), pool("max", 3, stride=2, padding=1), pool("avg", [3, 2], stride=1, padding=1)],
    ),
    "gaps": (
        [1, 11, 11],
        [pool("avg", 2, stride=1), conv(4, 1), pool("max", 1, stride=2), conv(3, 2, stride=3)],
    ),
    "many taps": ([2, 6, 5], [conv(40, 1), conv(70, 3, padding=1, grain=3)]),
    "norms": (
        [3, 7, 5],
        [
            NORM,
            conv(6, 3),
            NORM | {"activation": "relu"},
            {"type": "layer_norm"},
            pool("max", 2),
            dense(9, "tanh"),
            NORM,
        ],
    ),
    "dropout": (
        [2, 7, 5],
        [{"type": "dropout"}, conv(6, 3), {"type": "dropout", "rate": 0.2}, conv(4, 2)],
    ),
}


@pytest.mark.parametrize("way", ["rows", "filters"])
@pytest.mark.parametrize("name", NETWORKS)
def test_pytorch_agrees(name, way):
    shape, layers = NETWORKS[name]
    x = read(write_data("data.h5", shape, samples=19))["x"]
    write_job(shape, [*layers, dense(10)], train=KEYS | {"clip_norm": 1})
    network = assert_agrees_with_pytorch(3, *split(way))
    expected = outputs_of(network, torch.tensor(x).double())[-1].detach()
    run("predict", "traced", "data.h5", "--out", "out.h5", ranks=2)
    assert_close("output", read("out.h5")["output"], expected)


def random_layers(draws, rows, columns):
    """Kernels 1 to 5, strides 1 to 3 and padding 0 to 2, as far as the image allows."""
    layers, size = [conv(draws.randint(1, 18), 1)], np.array([rows, columns])
    for kind in draws.choices(["conv", "conv", "max", "avg"], k=3):
        kernel = np.array(
            [draws.randint(1, min(5, extent + 4 * (kind == "conv"))) for extent in size]
        )
        stride = np.array([draws.choice([1, 1, 2, 3]) for _ in size])
        least, most = (
            np.maximum(kernel - size + 1, 0) // 2,
            [2, 2] if kind == "conv" else kernel // 2,
        )
        padding = np.array([draws.randint(*bounds) for bounds in zip(least, most, strict=True)])
        size = (size + 2 * padding - kernel) // stride + 1
        keys = {"kernel": kernel.tolist(), "stride": stride.tolist(), "padding": padding.tolist()}
        layers.append(
            conv(draws.randint(1, 20), activation="relu", **keys)
            if kind == "conv"
            else pool(kind, **keys)
        )
        layers += [NORM] * (draws.random() < 0.2)
    return layers


@pytest.mark.parametrize("seed", range(16))
def test_a_sweep_of_shapes_gives_the_same_bits(seed):
    draws = random.Random(seed)
    shape = [2, 7, 5] if seed % 2 else [3, draws.randint(8, 30), draws.randint(3, 20)]
    write_data("data.h5", shape, samples=10)
    write_job(
        shape,
        [*random_layers(draws, *shape[1:]), dense(10)],
        train=KEYS,
        output={"trace_steps": [2]},
    )
    ranks = seed % 7 + 2
    assert_same_runs(
        [
            (1,),
            (ranks, *split("rows")),
            (10 - ranks, *split("filters")),
            (3, "--backend", "reference"),
        ]
    )


def test_threads_resuming_and_verify_on_images_of_some_size():
    write_data("data.h5", [3, 40, 36], samples=20)
    layers = [
        conv(16, 5, "relu", padding=2),
        NORM,
        pool("max", 2),
        conv(32, 3, "relu"),
        pool("avg", 3),
    ]
    write_job([3, 40, 36], layers, train={"optimizer": "adam", "batch": 8, "steps": 3})
    assert_same_runs([(1, "--threads", 3), (2, "--threads", 2)])
    train("run", "--stop-at", 1, *split("rows"), ranks=3, status=75)
    train("run", "--resume", *split("filters"), ranks=2)
    assert_same_bits("serial/latest.h5", "run/latest.h5")
    first = sets(train={"init": "run/latest.h5", "steps": 0})
    assert train("copy", *first, ranks=3)["digest"] == run("inspect", "serial")["digest"]
    assert run("verify", "job.toml", "--steps", 2, ranks=5)["identical"]
    # The first four messages are the subtrees of the norm's two sums.
    fault = run("verify", "job.toml", *split("rows"), ranks=2, fault="1 corrupt 5", status=1)[
        "first"
    ]
    assert (fault["layer"], fault["tensor"], fault["rank"]) == ("layer4", "activation", 1)


@pytest.mark.parametrize("way", ["rows", "filters"])
def test_overlapping_max_pools_lose_no_winner_on_a_constant_image(way):
    write_arrays("data.h5", x=np.ones((2, 1, 9, 9)), y=[0, 1])
    layers = [conv(2, 1), pool("max", 3, stride=2), dense(2)]
    write_job([1, 9, 9], layers, train={"steps": 1}, output={"trace_steps": [1]})
    train("run", *split(way), ranks=4)
    trace = read("run/trace-00000001.h5")
    expected = np.zeros((2, 2, 9, 9), "f4")
    expected[..., :8:2, :8:2] = trace["layers/layer2/activation_grad"]
    assert expected.any() and (trace["layers/layer1/activation_grad"] == expected).all()


def test_bands_divide_the_activations():
    layers = [
        conv(16, 3, padding=1),
        pool("max", 2),
        conv(16, 3, padding=1),
        pool("avg", 8),
        dense(10),
    ]
    write_job([3, 256, 32], layers, data={"synthetic": 2})
    one, two, eight = (
        run("bench", "job.toml", "--seconds", 0, *split("rows"), ranks=ranks)["activation_bytes"]
        for ranks in (1, 2, 8)
    )
    assert eight < 1.2 * two / 4
    # A band is copied together with its ghost rows. A whole image needs no such copy.
    assert two < one < 2 * two


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        ([pool("max", 2), conv(4, 5, name="deep")], ["layer.deep.kernel", "5x5", "2x3x2"]),
        ([dense(5), conv(4, 1)], ["layer.layer2", "an image"]),
        ([pool("max", 2, padding=2)], ["layer.layer1.padding", "half"]),
        ([{"type": "conv", "kernel": 3}], ["layer.layer1.filters is missing"]),
    ],
)
def test_an_impossible_shape_names_its_layer(layers, words):
    message = refused("train", write_job([2, 7, 5], layers))
    assert all(word in message for word in ["job.toml:", *words])
