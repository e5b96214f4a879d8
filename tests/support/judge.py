"""Repeats a job in PyTorch, in float64, from the same first weights and on the same batches."""

import math
import tomllib
from pathlib import Path

import numpy as np
import torch
from harness import read, sets, train
from torch import nn
from torch.nn import functional

torch.set_default_dtype(torch.float64)
torch.set_num_threads(1)

ACTIVATIONS = {
    "identity": nn.Identity(),
    "relu": nn.ReLU(),
    "leaky_relu": nn.LeakyReLU(),
    "sigmoid": nn.Sigmoid(),
    "tanh": nn.Tanh(),
    "gelu_tanh": nn.GELU(approximate="tanh"),
    "gelu": nn.GELU(),
    "silu": nn.SiLU(),
    "elu": nn.ELU(),
    "softplus": nn.Softplus(),
    "sin": torch.sin,
}
LINEAR = {3: "linear", 4: "bilinear", 5: "trilinear"}
# The layers that have no parameters, as functions of their keys and inputs.
FUNCTIONS = {
    "dropout": lambda _, x: x,
    "activation": lambda _, x: x,
    "add": lambda _, *xs: sum(xs),
    "multiply": lambda _, *xs: math.prod(xs),
    "concat": lambda _, *xs: torch.cat(xs, 1),
    "scale": lambda keys, x: x * keys.get("factor", 1) + keys.get("offset", 0),
    "reshape": lambda keys, x: x.reshape(len(x), *keys["shape"]),
    "global_avg_pool": lambda _, x: x.flatten(2).mean(2),
    "upsample": lambda keys, x: functional.interpolate(
        x,
        scale_factor=keys.get("scale", 2),
        mode=LINEAR[x.dim()] if keys.get("mode") == "linear" else "nearest",
        align_corners=keys.get("align_corners"),
    ),
}


class RmsNorm(nn.Module):
    def __init__(self, shape, eps):
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(shape)), eps

    def forward(self, x):
        rows = x.flatten(1)
        return (rows / (rows.square().mean(1, True) + self.eps).sqrt()).view_as(x) * self.weight


def window_mask(neurons, inputs, blocks, halo):
    mask = np.zeros((neurons, inputs), bool)
    for block in range(blocks):
        seen = np.arange(block * inputs // blocks - halo, (block + 1) * inputs // blocks + halo)
        mask[block * neurons // blocks : (block + 1) * neurons // blocks, seen % inputs] = True
    return mask


def packed(matrix, mask):
    """Each row's window, moved to the left and padded with zeros."""
    rows = np.zeros((len(mask), mask.sum(1).max()))
    for neuron, seen in enumerate(mask):
        rows[neuron, : seen.sum()] = matrix[neuron, seen]
    return rows


class Layer(nn.Module):
    def __init__(self, name, keys, example, first):
        super().__init__()
        self.name, self.keys, self.mask = name, keys, None
        self.inner = self.make(example)
        if keys.get("bias") is False:
            self.inner.bias = None
        self.requires_grad_(not keys.get("frozen"))
        for tensor, values in self.tensors().items():
            stored = first[f"layers/{name}/{tensor}"]
            if tensor == "window_weight":
                values.data.zero_()
                for neuron, seen in enumerate(self.mask):
                    values.data[neuron, seen] = torch.tensor(stored[neuron, : seen.sum()]).double()
                values.register_hook(lambda gradient: gradient * torch.tensor(self.mask))
            else:
                values.data.copy_(torch.tensor(stored))

    def keeps_statistics(self):
        default = "stored" if self.keys.get("frozen") else "batch"
        return self.keys.get("statistics", default) == "stored"

    def train(self, mode=True):
        return super().train(mode and not self.keeps_statistics())

    def make(self, example):
        keys = self.keys
        kind, channels, axes = keys["type"], example.shape[1], max(example.dim() - 2, 1)
        affine = keys.get("affine", True)
        if kind in FUNCTIONS:
            return nn.Identity()
        if kind == "layer_norm":
            return nn.LayerNorm(example.shape[1:], keys.get("eps", 1e-5), affine)
        if kind == "rms_norm":
            return RmsNorm(example.shape[1:], keys.get("eps", 2**-23))
        if kind == "group_norm":
            return nn.GroupNorm(keys["groups"], channels, keys.get("eps", 1e-5), affine)
        if kind == "batch_norm":
            return getattr(nn, f"BatchNorm{axes}d")(channels, affine=affine)
        names = ("stride", "padding", "output_padding", "dilation", "groups", "padding_mode")
        window = {key: keys[key] for key in names if key in keys}
        if kind != "dense":
            leading = [channels, keys["filters"]] if "filters" in keys else []
            module = getattr(nn, f"{kind.title().replace('_', '')}{axes}d")
            return module(*leading, keys["kernel"], **window)
        if "blocks" in keys:
            self.mask = window_mask(keys["size"], example.numel(), keys["blocks"], keys["halo"])
        return nn.Linear(example.numel(), keys["size"])

    def tensors(self):
        prefix = "" if self.mask is None else "window_"
        state = self.inner.state_dict(keep_vars=True)
        state.pop("num_batches_tracked", None)
        return {prefix * (name == "weight") + name: values for name, values in state.items()}

    def stored_form(self, tensor, values):
        values = values.detach().numpy()
        return packed(values, self.mask) if tensor.startswith("window_") else values

    def forward(self, x, *others, trace=None):
        x = FUNCTIONS.get(self.keys["type"], lambda _, x: x)(self.keys, x, *others)
        x = self.inner(x.flatten(1) if self.keys["type"] == "dense" else x)
        if self.keys["type"] == "dropout" and trace:
            kept = torch.tensor(trace[f"layers/{self.name}/activation"] != 0)
            x = x * kept / (1 - self.keys.get("rate", 0.5))
        if "slope" in self.keys:
            return functional.leaky_relu(x, self.keys["slope"])
        return ACTIVATIONS[self.keys.get("activation", "identity")](x)


def inputs_of(keys, outputs):
    return [outputs[name] for name in keys.get("inputs", list(outputs)[-1:])]


def outputs_of(layers, x, trace=None):
    outputs = {"input": x}
    for layer in layers:
        outputs[layer.name] = layer(*inputs_of(layer.keys, outputs), trace=trace) + 0
    return list(outputs.values())[1:]


def make_optimizer(parameters, keys):
    options = {
        key: keys[key] for key in ("lr", "momentum", "betas", "eps", "weight_decay") if key in keys
    }
    kinds = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
    optimizer = kinds[keys.get("optimizer", "sgd")](parameters, **options)
    schedules = torch.optim.lr_scheduler
    if keys.get("schedule") == "cosine":
        return optimizer, schedules.CosineAnnealingLR(
            optimizer, keys["steps"], keys.get("min_lr", 0)
        )
    return optimizer, schedules.StepLR(optimizer, keys.get("step_size", 1), keys.get("gamma", 1))


def parameter_groups(layers, keys):
    return [
        {"params": list(layer.parameters()), "lr": keys["lr"] * layer.keys.get("lr_scale", 1)}
        | {key: layer.keys[key] for key in ["weight_decay"] if key in layer.keys}
        for layer in layers
    ]


def loss_of(keys, output, target, last_activation=None):
    kind, smoothing = keys.get("loss", "cross_entropy"), keys.get("label_smoothing", 0.0)
    weights = torch.tensor(keys["class_weights"]).double() if "class_weights" in keys else None
    if kind == "cross_entropy":
        ignored = keys.get("ignore_class", -100)
        return functional.cross_entropy(
            output, target, weights, ignore_index=ignored, label_smoothing=smoothing
        )
    output, target = output.flatten(1), target.reshape(len(target), -1).double()
    if kind == "l1_lmax":
        gaps = (output - target).abs()
        return (gaps.mean(1) + gaps.max(1).values).mean()
    if kind == "huber":
        return functional.huber_loss(output, target, delta=keys.get("huber_delta", 1))
    if kind != "bce":
        return getattr(functional, f"{kind}_loss")(output, target)
    target = target * (1 - smoothing) + smoothing / 2
    if last_activation == "sigmoid":
        return functional.binary_cross_entropy(output, target)
    no, yes = [1, 1] if weights is None else weights
    return no * functional.binary_cross_entropy_with_logits(
        output, target, pos_weight=torch.as_tensor(yes / no)
    )


def assert_close(name, actual, expected, tolerance=2e-5):
    expected = np.asarray(expected)
    assert actual.shape == expected.shape, name
    gap = np.abs(actual - expected).max()
    assert gap <= tolerance * np.abs(expected).max() + 2e-7, f"{name} is off by {gap}"


def check_step(layers, x, y, keys, trace):
    outputs = outputs_of(layers, x, trace)
    for output in outputs:
        output.retain_grad()
    loss = loss_of(keys, outputs[-1], y, layers[-1].keys.get("activation"))
    loss.backward()
    expected = {"loss": loss.item(), "samples": trace["samples"]}
    for layer, output in zip(layers, outputs, strict=True):
        expected[f"layers/{layer.name}/activation"] = output.detach()
        expected[f"layers/{layer.name}/activation_grad"] = output.grad
        for tensor, values in layer.tensors().items():
            if values.requires_grad:
                expected[f"layers/{layer.name}/{tensor}_grad"] = layer.stored_form(
                    tensor, values.grad
                )
    assert expected.keys() == trace.keys()
    for name, values in expected.items():
        assert_close(name, trace[name], values)


def assert_agrees_with_pytorch(ranks=1, *words):
    """Checks each step's traced tensors, and the last weights. Returns PyTorch's layers."""
    job = tomllib.loads(Path("job.toml").read_text())
    keys = job["train"]
    steps = list(range(1, keys["steps"] + 1))
    train("first", *sets(train={"steps": 0}))
    train("traced", *sets(output={"trace_steps": steps}), *words, ranks=ranks)
    data, first = read("data.h5"), read("first/latest.h5")
    x, y = torch.tensor(data["x"]).double(), torch.tensor(data["y"])
    y = y.double() if y.is_floating_point() else y

    layers, examples = nn.ModuleList(), {"input": x[:1]}
    for position, layer in enumerate(job["layer"]):
        name, inputs = layer.get("name", f"layer{position + 1}"), inputs_of(layer, examples)
        layers.append(Layer(name, layer, inputs[0], first))
        examples[name] = layers[-1].eval()(*inputs)
    optimizer, schedule = make_optimizer(
        parameter_groups(layers.train(), {"lr": 0.001} | keys), keys
    )
    for step in steps:
        trace = read(f"traced/trace-{step:08}.h5")
        optimizer.zero_grad()
        rows = trace["samples"]
        check_step(layers, x[rows].requires_grad_(), y[rows], keys, trace)
        nn.utils.clip_grad_norm_(layers.parameters(), keys.get("clip_norm", np.inf))
        optimizer.step()
        schedule.step()

    last = read("traced/latest.h5")
    for layer in layers:
        for tensor, values in layer.tensors().items():
            name = f"layers/{layer.name}/{tensor}"
            assert_close(name, last[name], layer.stored_form(tensor, values))
            is_frozen = (
                layer.keeps_statistics() if "running" in tensor else bool(layer.keys.get("frozen"))
            )
            assert np.array_equal(last[name], first[name]) == is_frozen, name
    return layers.eval()
