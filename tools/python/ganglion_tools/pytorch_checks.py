"""Finds what would make a PyTorch module behave unlike a plain one of its class. Ganglion would
lose that behaviour, so each check raises an error that names it and says how to remove it."""

import inspect
from collections.abc import Collection, Iterable
from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils import parametrize, prune

from .files import GanglionError

# Methods that a subclass may replace without changing what the module computes.
HARMLESS_METHODS = {"__init__", "__repr__", "extra_repr", "reset_parameters"}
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
        if not parameter.requires_grad:
            raise GanglionError(
                f"its {name} is frozen, and Ganglion trains every parameter; "
                "call model.requires_grad_() to accept that"
            )
        if parameter._backward_hooks or getattr(parameter, "_post_accumulate_grad_hooks", None):
            raise GanglionError(f"Ganglion cannot run the hook on its {name}; remove the hook")


def plain_class(module: nn.Module, known: Collection[type[nn.Module]]) -> type[nn.Module]:
    """The class among `known` that the module behaves as: its own, or a base class."""
    check_parameters(module)
    check_hooks(module)
    base = next((each for each in type(module).__mro__ if each in known), None)
    if base is None:
        raise GanglionError("Ganglion has no such layer")
    additions = [each for each in type(module).__mro__ if each not in base.__mro__]
    for owner in (module, *additions):
        for name in sorted(vars(owner).keys() - HARMLESS_METHODS):
            if inspect.isroutine(getattr(base, name, None)):
                raise GanglionError(
                    f"Ganglion cannot run its own {name}; use a plain {base.__name__}"
                )
    return base


def check_untied(modules: Iterable[tuple[str, nn.Module]]) -> None:
    """Refuses tensors that share memory, as those of a module that is used twice do."""
    spans = []
    for prefix, module in modules:
        for name, tensor in module.state_dict().items():
            if torch.is_tensor(tensor) and tensor.numel() > 0:
                axes = zip(tensor.shape, tensor.stride(), strict=True)
                last = sum((size - 1) * step for size, step in axes) * tensor.element_size()
                start = tensor.data_ptr()
                spans.append((str(tensor.device), start, start + last, f"{prefix}.{name}"))
    for (device, _, last, first), (next_device, start, _, second) in pairwise(sorted(spans)):
        if device == next_device and start <= last:
            raise GanglionError(
                f"{first} and {second} are tied, and Ganglion would train them separately; "
                "give one a copy of its own to accept that"
            )
