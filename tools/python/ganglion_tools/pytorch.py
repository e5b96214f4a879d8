"""Converts checkpoints to torch.nn.Sequential models, and such models to jobs."""

import copy
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from torch import nn

from .files import GanglionError, Layer, PathLike, StoredFile
from .pytorch_checks import check_untied, plain_class

ACTIVATIONS: dict[str, tuple[type[nn.Module], dict[str, Any]]] = {
    "relu": (nn.ReLU, {}),
    "leaky_relu": (nn.LeakyReLU, {"negative_slope": 0.01}),
    "sigmoid": (nn.Sigmoid, {}),
    "tanh": (nn.Tanh, {}),
    "gelu_tanh": (nn.GELU, {"approximate": "tanh"}),
}
WINDOW = {"kernel": "kernel_size", "stride": "stride", "padding": "padding"}
NORM = {"eps": "eps", "momentum": "momentum"}
# For each module class: the type of Ganglion's layer, a map from that layer's keys to the module's
# attributes, and the attributes of which Ganglion supports only one value.
MODULES: dict[type[nn.Module], tuple[str, dict[str, str], dict[str, Any]]] = {
    nn.Linear: ("dense", {"size": "out_features"}, {}),
    nn.Conv2d: (
        "conv",
        {"filters": "out_channels", **WINDOW},
        {"dilation": 1, "groups": 1, "padding_mode": "zeros"},
    ),
    nn.MaxPool2d: (
        "max_pool",
        WINDOW,
        {"dilation": 1, "ceil_mode": False, "return_indices": False},
    ),
    nn.AvgPool2d: (
        "avg_pool",
        WINDOW,
        {"ceil_mode": False, "count_include_pad": True, "divisor_override": None},
    ),
    nn.Dropout: ("dropout", {"rate": "p"}, {}),
    nn.BatchNorm1d: ("batch_norm", NORM, {"track_running_stats": True}),
    nn.BatchNorm2d: ("batch_norm", NORM, {"track_running_stats": True}),
    nn.LayerNorm: ("layer_norm", {"eps": "eps"}, {}),
}
ACTIVATION_NAMES = {kind: name for name, (kind, _) in ACTIVATIONS.items()}
KNOWN = {*MODULES, *ACTIVATION_NAMES, nn.Sequential, nn.Flatten, nn.Identity}
TENSORS = ("weight", "bias", "running_mean", "running_var")


class InputScaling(nn.Module):  # type: ignore[misc]
    """Scales the inputs as `data.scale` or `data.standardize` did in training."""

    def __init__(self, file: StoredFile, axes: int) -> None:
        super().__init__()
        for name, values in (file.scaling() or {}).items():
            self.register_buffer(name, torch.tensor(values).reshape(-1, *[1] * (axes - 1)))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        # A float64 mean is subtracted first, and only the difference is rounded.
        return (x * self.scale - self.mean).to(self.deviation.dtype) / self.deviation


def module_of(layer: Layer, shape: Sequence[int]) -> nn.Module:
    kind = next(each for each, (name, _, _) in MODULES.items() if name == layer.type)
    keys = {theirs: layer.keys[ours] for ours, theirs in MODULES[kind][1].items()}
    sizes: dict[str, list[Any]] = {"layer_norm": [tuple(shape)], "dropout": []}
    leading = [] if layer.type.endswith("pool") else sizes.get(layer.type, [shape[0]])
    if kind is nn.BatchNorm1d and len(shape) == 3:
        kind = nn.BatchNorm2d
    module = kind(*leading, **{k: tuple(v) if isinstance(v, list) else v for k, v in keys.items()})
    for name in TENSORS:
        if (target := getattr(module, name, None)) is not None:
            target.data = torch.tensor(layer.matrix() if name == "weight" else layer[name][()])
    return module


def to_torch(checkpoint: StoredFile, scaling: bool = True) -> nn.Sequential:
    """Returns the model in evaluation mode. With `scaling` it scales its inputs first, as `predict`
    does. A ghost layer becomes a Linear with zeros outside the windows; training would change
    those zeros."""
    x = torch.zeros(1, *np.atleast_1d(checkpoint.job["model"]["input"]), dtype=torch.float32)
    modules = []

    def add(module: nn.Module) -> None:
        nonlocal x
        modules.append(module.eval())
        x = module(x)

    if scaling and checkpoint.scaling():
        add(InputScaling(checkpoint, x.dim() - 1))
    with torch.no_grad():
        for layer in checkpoint.layers.values():
            if layer.type == "dense" and x.dim() > 2:
                add(nn.Flatten())
            add(module_of(layer, x.shape[1:]))
            if layer.keys["activation"] != "identity":
                kind, keys = ACTIVATIONS[layer.keys["activation"]]
                add(kind(**keys))
    return nn.Sequential(*modules).eval()


@contextmanager
def errors_named(name: str, module: nn.Module) -> Iterator[None]:
    """Puts the module's name and class in front of any error about it."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        raise GanglionError(f"{name}, a {type(module).__name__}: {error}") from error


def leaves(model: nn.Module, name: str) -> Iterator[tuple[str, nn.Module, type[nn.Module]]]:
    """The modules inside nested Sequentials in order, each with its name and its plain class."""
    with errors_named(name, model):
        if isinstance(model, InputScaling):
            raise GanglionError("scaling belongs in [data]; call to_torch with scaling=False")
        plain = plain_class(model, KNOWN)
    if plain is not nn.Sequential:
        yield name, model, plain
        return
    # named_children would give a module that is used twice only once.
    for own, child in model._modules.items():
        yield from leaves(child, f"{name}.{own}")


def setting(module: nn.Module, key: str) -> Any:
    """A module's attribute, with NumPy's numbers and arrays turned into Python's."""
    return np.asarray(getattr(module, key)).tolist()


def require(module: nn.Module, settings: dict[str, Any]) -> None:
    for key, value in settings.items():
        if setting(module, key) not in (value, [value], [value, value]):
            raise GanglionError(f"Ganglion has only {key}={value!r}")


def layer_of(
    module: nn.Module, plain: type[nn.Module], shape: Sequence[int], flattened: bool
) -> dict[str, Any]:
    kind, names, fixed = MODULES[plain]
    require(module, fixed)
    keys = {ours: setting(module, theirs) for ours, theirs in names.items()}
    if kind == "dense" and len(shape) > 1:
        raise GanglionError("its input is an image; put a Flatten before it")
    if flattened and kind not in ("dense", "dropout"):
        raise GanglionError("Ganglion flattens an image only for a dense layer")
    if kind == "layer_norm" and tuple(module.normalized_shape) != tuple(shape):
        raise GanglionError("Ganglion normalises all of a sample's values together")
    if isinstance(keys.get("padding"), str):
        if keys["padding"] == "same" and any(size % 2 == 0 for size in keys["kernel"]):
            raise GanglionError("Ganglion pads both sides alike")
        keys["padding"] = [size // 2 * (keys["padding"] == "same") for size in keys["kernel"]]
    if None in keys.values():
        raise GanglionError("Ganglion has no momentum=None")
    return {"type": kind, **keys}


def tensors_of(module: nn.Module, kind: str, shape: Sequence[int]) -> dict[str, Any]:
    """The tensors to store. A missing bias becomes zeros, and a missing weight becomes ones."""
    if kind not in ("dense", "conv", "batch_norm", "layer_norm"):
        return {}
    each = shape if kind == "layer_norm" else shape[0]
    held = {name: getattr(module, name, None) for name in TENSORS}
    stored = {name: t.detach().cpu().float().numpy() for name, t in held.items() if t is not None}
    return {"weight": np.ones(each, "f4"), "bias": np.zeros(each, "f4"), **stored}


def convert(model: nn.Module, sizes: list[int]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The job's layers, and their tensors by path. A sample of zeros tracks the shapes."""
    x = torch.zeros(1, *sizes, dtype=torch.float32)
    layers: list[dict[str, Any]] = []
    tensors: dict[str, Any] = {}
    flattened = False
    modules = list(leaves(model, "model"))
    for name, module, plain in modules:
        with errors_named(name, module), torch.no_grad():
            if plain is nn.Flatten:
                require(module, {"start_dim": 1, "end_dim": -1})
                flattened, x = flattened or x.dim() > 2, module(x)
            elif plain in ACTIVATION_NAMES:
                require(module, ACTIVATIONS[ACTIVATION_NAMES[plain]][1])
                if not layers or "activation" in layers[-1]:
                    raise GanglionError("an activation must follow a layer that has none")
                layers[-1]["activation"] = ACTIVATION_NAMES[plain]
            elif plain is not nn.Identity:
                layers.append(layer_of(module, plain, x.shape[1:], flattened))
                flattened = flattened and layers[-1]["type"] != "dense"
                x = copy.deepcopy(module).cpu().float().eval()(x)
                for tensor, values in tensors_of(module, layers[-1]["type"], x.shape[1:]).items():
                    tensors[f"layers/layer{len(layers)}/{tensor}"] = values
    check_untied((name, module) for name, module, _ in modules)
    if not layers:
        raise GanglionError("the model has no layers")
    return layers, tensors


def from_torch(model: nn.Sequential, input_shape: int | Sequence[int], folder: PathLike) -> Path:
    """Writes job.toml, and the weights.h5 that it starts from. Returns the path of the job, which
    still needs its [data]. What Ganglion cannot do is refused by name, and nothing is written."""
    sizes = [int(size) for size in np.atleast_1d(input_shape)]
    if len(sizes) not in (1, 3):
        raise GanglionError(f"input_shape is a width or [channels, rows, columns], not {sizes}")
    layers, tensors = convert(model, sizes)

    Path(folder).mkdir(parents=True, exist_ok=True)
    job = Path(folder) / "job.toml"
    if job.exists() or job.with_name("weights.h5").exists():
        raise GanglionError(f"{folder} already has a job.toml or a weights.h5")
    with h5py.File(job.with_name("weights.h5"), "w") as file:
        file.update(tensors)
    lines = ["[model]", f"input = {sizes if len(sizes) > 1 else sizes[0]}"]
    for layer in layers:
        lines += ["", "[[layer]]", *(f"{key} = {json.dumps(item)}" for key, item in layer.items())]
    job.write_text("\n".join([*lines, "", "[train]", 'init = "weights.h5"', ""]))
    return job
