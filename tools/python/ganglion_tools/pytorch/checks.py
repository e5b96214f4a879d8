"""Finds behaviour of a PyTorch module that does not show in the functions that it calls. Ganglion
would lose it, so each check raises an error that names it and says how to remove it."""

import inspect
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils import parametrize, prune

from ..errors import GanglionError
from .scaling import InputScaling, TargetUnits

HOOKS = {
    "forward_pre_hooks": "forward pre-hook",
    "forward_hooks": "forward hook",
    "backward_pre_hooks": "backward pre-hook",
    "backward_hooks": "backward hook",
}
# These work through hooks. For each hook's class: its usual name, and the call that removes it.
WEIGHT_HOOKS = {
    "SpectralNorm": ("spectral_norm", "remove_spectral_norm"),
    "WeightNorm": ("weight_norm", "remove_weight_norm"),
}


@contextmanager
def errors_named(module: Callable[[], object]) -> Iterator[None]:
    """Puts the name of the module that is at fault in front of any error."""
    try:
        yield
    except (RuntimeError, ValueError, TypeError, IndexError, AssertionError) as error:
        raise GanglionError(f"{module()}: {error}") from error


def tensors_of(model: nn.Module) -> dict[str, torch.Tensor]:
    """The parameters and buffers, under every name that they have."""
    return {
        f"{path}.{name}": tensor
        for path, module in model.named_modules(prefix="model", remove_duplicate=False)
        for name, tensor in (module._parameters | module._buffers).items()
        if tensor is not None
    }


def refuse_computed_weight(feature: str, remover: str) -> None:
    raise GanglionError(
        f"Ganglion has no {feature}; torch.nn.utils.{remover} turns it into a plain weight"
    )


def check_hooks(module: nn.Module) -> None:
    for attribute, kind in HOOKS.items():
        for hook in getattr(module, f"_{attribute}", {}).values():
            if type(hook).__name__ in WEIGHT_HOOKS:
                refuse_computed_weight(*WEIGHT_HOOKS[type(hook).__name__])
            if isinstance(hook, prune.BasePruningMethod):
                refuse_computed_weight("pruning", "prune.remove")
            name = getattr(hook, "__name__", type(hook).__name__)
            raise GanglionError(f"Ganglion cannot run its {kind} {name}; remove the hook")
        if getattr(nn.modules.module, f"_global_{attribute}", None):
            raise GanglionError(f"Ganglion cannot run the global {kind}; remove the hook")


def check_parameters(module: nn.Module) -> None:
    if parametrize.is_parametrized(module):
        name, steps = next(iter(module.parametrizations.items()))
        feature = f"parametrization ({type(steps[0]).__name__.lstrip('_')} of {name})"
        refuse_computed_weight(feature, "parametrize.remove_parametrizations")
    for name, parameter in module.named_parameters(recurse=False):
        if isinstance(parameter, nn.parameter.UninitializedParameter):
            raise GanglionError(f"its {name} is lazy and has no values yet; run the model once")
        if parameter._backward_hooks or getattr(parameter, "_post_accumulate_grad_hooks", None):
            raise GanglionError(f"Ganglion cannot run the hook on its {name}; remove the hook")


def check_settings(module: nn.Module) -> None:
    if isinstance(module, InputScaling | TargetUnits):
        raise GanglionError("scaling belongs in [data]; call to_torch with scaling=False")
    if isinstance(module, torch.jit.ScriptModule):
        raise GanglionError("Ganglion cannot follow TorchScript; pass the original module")
    if isinstance(module, nn.modules.batchnorm._BatchNorm) and module.momentum is None:
        raise GanglionError("Ganglion has no momentum=None")


def check_each(model: nn.Module, *checks: Callable[[nn.Module], None]) -> None:
    for path, module in model.named_modules(prefix="model"):
        with errors_named(f"{path}, a {type(module).__name__}".__str__):
            for check in checks:
                check(module)


def check_name(name: object) -> str:
    if not (isinstance(name, str) and re.fullmatch(r"[\w-]+", name, re.A)):
        raise GanglionError(f"{name!r} is not a name of letters, digits, _ and -")
    return name


def check_arguments(model: nn.Module, names: Iterable[str]) -> None:
    """Checks that forward takes inputs of these names, or a single one if the name is ""."""
    try:
        signature = inspect.signature(model.forward)
    except ValueError:  # TorchScript has no signature, and check_settings refuses it
        return
    try:
        signature.bind(None) if "" in names else signature.bind(**dict.fromkeys(names))
    except TypeError as error:
        raise GanglionError(
            f"model, a {type(model).__name__}: its forward takes {', '.join(signature.parameters)} "
            f"({error}); for several inputs, make input_shape a dict from their names to shapes"
        ) from error


def check_unchanged(model: nn.Module, twin: nn.Module) -> None:
    """Refuses a model whose copy has changed a tensor as it ran, other than a batch norm's own."""
    now = tensors_of(twin)
    for name, before in tensors_of(model).items():
        if name.endswith(("running_mean", "running_var", "num_batches_tracked")):
            continue
        after = now.get(name, torch.empty(0))
        same = before.to("cpu", after.dtype)
        if same.shape != after.shape or not torch.allclose(same, after, 0, 0, equal_nan=True):
            raise GanglionError(
                f"its forward changes {name.removeprefix('model.')}, which Ganglion would not"
            )


def check_modules(model: nn.Module) -> None:
    check_each(model, check_parameters, check_hooks, check_settings)


def is_frozen(model: nn.Module, tensors: Iterable[str]) -> bool:
    """Whether a layer's parameters, given by their names, are frozen. It must be all or none."""
    held = tensors_of(model)
    parameters = [name for name in tensors if isinstance(held[name], nn.Parameter)]
    frozen = [name for name in parameters if not held[name].requires_grad]
    if 0 < len(frozen) < len(parameters):
        path, _, name = frozen[0].rpartition(".")
        raise GanglionError(
            f"{path}: its {name} is frozen, and Ganglion freezes only whole layers; "
            "call requires_grad_() on the module, with True or False"
        )
    return bool(frozen)


def check_untied(model: nn.Module, used: Iterable[str]) -> None:
    """Refuses tensors that two layers use, and tensors that share memory."""
    held, aliases, uses = tensors_of(model), defaultdict(list), Counter[str]()
    for name, tensor in held.items():
        aliases[id(tensor)].append(name)
    spans = []
    for name in used:
        tensor = held[name]
        names = [*aliases[id(tensor)], f"its use number {uses[name] + 1}"]
        axes = zip(tensor.shape, tensor.stride(), strict=True)
        last = sum((size - 1) * step for size, step in axes) * tensor.element_size()
        start = tensor.data_ptr()
        spans.append(
            (
                str(tensor.device),
                start,
                start + last,
                uses[name],
                names[min(uses[name], len(names) - 1)],
            )
        )
        uses[name] += 1
    for (device, _, last, _, first), (next_device, start, *_, second) in pairwise(sorted(spans)):
        if device == next_device and start <= last:
            raise GanglionError(
                f"{first} and {second} are tied, and Ganglion would train them separately; "
                "give one a copy of its own to accept that"
            )
