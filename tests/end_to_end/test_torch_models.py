"""The models that people bring compute and train as they do in PyTorch.

With ALL_TORCH_MODELS=1, each runs on every number of ranks and every back end, and there are more
random modules.
"""

import os
import random
import tomllib
from pathlib import Path

import ganglion
import pytest
import torch
import torch_models
from ganglion_tools import GanglionError
from ganglion_tools.pytorch import from_torch, load_into, to_torch
from harness import dense, read, run, sets, train, write_arrays, write_job
from torch import nn
from torch.nn import functional
from torch_judge import Trial, assert_near
from torch_models import MODELS, Forward, parameter

IS_THOROUGH = bool(os.environ.get("ALL_TORCH_MODELS"))
RANKS = [2, 3, 5]


@pytest.mark.parametrize("name", MODELS)
def test_a_model_follows_pytorch_and_has_one_digest(name):
    torch.manual_seed(0)
    shapes, model = MODELS[name]()
    trial = Trial(model.float(), shapes, from_torch(model, shapes, "model"), steps=3)
    digest = trial.train("run")
    trial.check_training("run")
    trial.check_outputs("run")
    for ranks in RANKS if IS_THOROUGH else [RANKS[list(MODELS).index(name) % 3]]:
        assert trial.train(f"run{ranks}", ranks) == digest


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", MODELS if IS_THOROUGH else ["named"])
def test_the_back_ends_agree_in_both_precisions(name, precision):
    torch.manual_seed(0)
    shapes, model = MODELS[name]()
    trial = Trial(model.float(), shapes, from_torch(model, shapes, "model"), steps=2)
    words = [*trial.settings, *sets(model={"precision": precision}), "--backend"]
    digest = train("serial", *words, "reference", job=trial.job)["digest"]
    assert train("split", *words, "openmp", job=trial.job, ranks=3)["digest"] == digest
    emulated = {"job": trial.job, "program": "tests/ganglion_emulated"}
    assert train("gpu", *words, "cuda", **emulated)["digest"] == digest


def test_a_network_is_made_from_a_module_with_named_inputs():
    shapes, model = MODELS["named"]()
    trial = Trial(model.float(), shapes, from_torch(model, shapes, "model"), steps=1)
    found = ganglion.Network.from_torch(model, shapes).predict(trial.inputs)
    for name, expected in trial.reference(**trial.inputs).items():
        assert_near(name, found[name], expected.detach())


def layers_of(shapes, model):
    return tomllib.loads(from_torch(model, shapes, "model").read_text())["layer"]


def test_stochastic_depth_drops_samples_and_leaves_the_outputs_alone():
    shapes, model = torch_models.efficient_net(rate=0.3)
    layers = layers_of(shapes, model.float())
    drops = [(each["rate"], each.get("unit")) for each in layers if each["type"] == "dropout"]
    assert drops == [(0.1, "sample"), (0.2, "sample"), (0.3, None)]
    trial = Trial(model, shapes, "model/job.toml", steps=1)
    trial.train("run")
    load_into(model, "run")
    trial.check_outputs("run")


def test_a_transformer_is_rearranged_only_once():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    layers = layers_of([5, 8], nn.TransformerEncoder(layer, 2))
    assert [each["type"] for each in layers].count("rearrange") == 1
    assert [each["dropout"] for each in layers if each["type"] == "attention"] == [0.1, 0.1]


def test_each_output_may_have_its_own_loss():
    shapes, model = MODELS["named"]()
    trial = Trial(model.float(), shapes, from_torch(model, shapes, "model"), steps=1)
    classes, price = torch.arange(6), trial.targets["price"]
    write_arrays("data.h5", **read("data.h5") | {"y/hidden": classes.numpy()})
    keys = sets(model={"outputs.hidden.loss": "cross_entropy", "outputs.price.weight": 0.5})
    outputs = trial.reference(**trial.inputs)
    loss = functional.cross_entropy(outputs["hidden"], classes)
    loss += 0.5 * functional.mse_loss(outputs["price"], price)
    assert_near("loss", train("run", *trial.settings, *keys, job=trial.job)["loss"], loss.item())


@pytest.mark.parametrize("has_tokens", [False, True])
def test_to_torch_takes_the_layers_that_from_torch_does_not_write(has_tokens):
    start = {"type": "embedding", "vocabulary": 5} if has_tokens else {"type": "patches"}
    layers = [
        start | {"name": "start", "size": 8 if has_tokens else 2},
        {"type": "position_embedding", "first": 2},
        {"type": "position_embedding", "constant": True},
        {"type": "attention", "heads": 4, "kv_heads": 2, "causal": True, "window": 3},
        {"type": "rms_norm"},
        dense(5, **({"tied": "start"} if has_tokens else {})),
        {"type": "sequence_pool", "mode": "last"},
    ]
    x = torch.randint(5, (4, 6)) if has_tokens else torch.randn(4, 2, 4, 6).float()
    write_arrays("data.h5", x=x.numpy(), y=range(4))
    train("run", job=write_job(list(x.shape[1:]), layers, train={"steps": 1}))
    run("predict", "run", "data.h5", "--out", "out.h5")
    assert_near("output", to_torch("run")(x).detach(), read("out.h5")["output"])


def random_step(draw, x, parts):
    """A function of a tensor like `x`, and of the tensors before it. Its weights join `parts`."""
    axis, other = (draw.randrange(draw.random() > 0.1, x.dim()) for _ in range(2))
    start, step, width = draw.randrange(x.shape[axis]), draw.randint(1, 2), x.shape[-1]
    back, keep, name = draw.randint(1, 3), draw.random() < 0.5, f"part{len(parts)}"
    part = (slice(None),) * axis + (slice(start, None, step),)
    factor = [draw.choice([1, size]) for size in x.shape[draw.randint(1, x.dim()) :]]
    mode = draw.choice(["constant", "reflect", "replicate", "circular"])
    recurrent = draw.choice([nn.LSTM, nn.GRU])
    plain = [
        lambda x, _: x.transpose(axis, other),
        lambda x, _: x.movedim(other, axis).contiguous(),
        lambda x, _: x[part],
        lambda x, _: x.select(axis, start),
        lambda x, _: x.chunk(2, axis)[-1],
        lambda x, _: x.flip(axis),
        lambda x, _: x.flatten(min(axis, other), max(axis, other)),
        lambda x, _: x.unflatten(axis, (2, -1)),
        lambda x, _: x.unsqueeze(axis).repeat_interleave(2, axis),
        lambda x, _: x.mean(axis, keep),
        lambda x, _: x.sum(list({axis, other}), keep),
        lambda x, _: x - x.mean(axis, True),
        lambda x, _: functional.hardswish(x),
        lambda x, _: functional.relu6(3 * x, inplace=True),
        lambda x, _: functional.pad(x, [1, 0] * (x.dim() - 2), mode),
        lambda x, _: functional.pixel_shuffle(x, 2),
        lambda x, _: (y := x + 1, y[part].mul_(2))[keep],
        lambda x, _: (y := x + 1, y.transpose(axis, other).mul_(2))[keep],
        lambda x, before: x + before[-back],
        lambda x, before: before[-back].transpose(axis, other).tanh() * x,
        lambda x, before: torch.cat([x, before[-back].sin()], axis),
        lambda x, before: torch.stack([before[-back], x.sigmoid()], axis),
    ]
    weighted = [
        (lambda: nn.Linear(width, 4), lambda m, x: m(x)),
        (lambda: nn.Linear(width, width), lambda m, x: x + m(x)),
        (lambda: nn.LayerNorm(x.shape[max(axis, 1) :], 0.1), lambda m, x: m(x)),
        (lambda: nn.Conv1d(x.shape[1], 4, 2), lambda m, x: m(x)),
        (lambda: nn.Conv2d(x.shape[1], 4, 2), lambda m, x: m(x)),
        (lambda: parameter(*factor), lambda m, x: m * x),
        (lambda: parameter(*factor), lambda m, x: torch.cat([m.expand_as(x), x], axis)),
        (lambda: recurrent(width, 3, batch_first=keep), lambda m, x: m(x)[0]),
        (lambda: nn.MultiheadAttention(width, step, batch_first=keep), lambda m, x: m(x, x, x)[0]),
    ]
    if draw.random() < 0.6:
        return draw.choice(plain)
    make, use = draw.choice(weighted)
    parts[name] = make()
    return name, use


def random_module(seed):
    draw = random.Random(seed)
    shape = [draw.choice([1, 2, 3, 4, 6]) for _ in range(draw.randint(1, 3))]
    parts, steps = {"first": parameter(*shape)}, []

    def forward(m, x):
        tensors = [x * m.first]
        for step in steps:
            x = tensors[-1]
            tensors.append(step(x, tensors) if callable(step) else step[1](getattr(m, step[0]), x))
        return tensors[-1]

    while len(steps) < 6:
        count = len(steps)
        x = Forward(forward, **parts)(torch.zeros(6, *shape))
        try:
            steps.append(random_step(draw, x, parts))
            outputs = [Forward(forward, **parts)(torch.zeros(n, *shape)) for n in (2, 3, 6)]
            assert all(each.dim() > 1 and 0 < each.numel() < 5000 for each in outputs)
            outputs[0].sum().backward()
        except (RuntimeError, IndexError, AssertionError, ValueError, NotImplementedError):
            del steps[count:]  # PyTorch itself does not take it
    return shape, Forward(forward, **parts).float()


@pytest.mark.parametrize("first", range(0, 600, 30) if IS_THOROUGH else [0])
def test_random_modules_are_right_or_refused(first, monkeypatch):
    taken, home = 0, Path.cwd()
    for seed in range(first, first + 30):
        print("seed", seed)
        (home / str(seed)).mkdir()
        monkeypatch.chdir(home / str(seed))
        torch.manual_seed(seed)
        shape, model = random_module(seed)
        try:
            job = from_torch(model, shape, "model")
        except GanglionError as refusal:
            print(refusal)
            continue
        trial = Trial(model, shape, job, steps=1)
        trial.train("run", ranks=3 if seed % 10 == 0 else 1)
        trial.check_training("run")
        trial.check_outputs("run")
        taken += 1
    assert taken >= 12
