"""Runs a module on a small batch, and notes a layer for each function that it calls.

This sees all that torch.fx does, and also `+=`, views that share memory, and branches on a shape.
"""

import copy
import inspect
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from ..errors import GanglionError
from . import layer_operations, value_operations  # noqa: F401 (they fill OPERATIONS)
from .checks import check_modules, errors_named, tensors_of
from .draft import Draft, DraftLayer, Origin, Shape, Value
from .operations import OPERATIONS

# What a module may ask of a tensor without depending on its values.
QUESTIONS = {"shape", "size", "dim", "ndim", "ndimension", "len", "numel", "dtype", "device"}
QUESTIONS |= {
    "is_contiguous",
    "is_floating_point",
    "is_cuda",
    "is_nested",
    "requires_grad",
    "layout",
}
ADVICE = {
    "softmax": "; remove it from the end of a model, since cross entropy takes logits",
    "with_indices": "; it has only return_indices=False",
    "embedding": "; for sequence models, see ganglion-import, or write the job by hand",
    "hardtanh": ", which ReLU6 calls too",
    "bool": "; a model cannot branch on its data",
}


def memory_of(tensor: torch.Tensor) -> Any:
    """The tensor that a view was taken from. Its attribute `ganglion_layer` is the layer whose
    output it holds now, so that an operation in place changes every view."""
    return tensor if tensor._base is None else tensor._base


def separated(result: torch.Tensor) -> torch.Tensor:
    """Copies a result that shares its input's memory. PyTorch would have passed a later change of
    either on to the other, so the two get one list of the copies that have been changed."""
    original, copied = memory_of(result), result.clone()
    original.ganglion_changes = copied.ganglion_changes = getattr(original, "ganglion_changes", [])
    copied.ganglion_seen = getattr(original, "ganglion_seen", 0)
    return copied


def note_change(memory: Any) -> None:
    if hasattr(memory, "ganglion_changes"):
        memory.ganglion_changes.append(id(memory))
        memory.ganglion_seen = len(memory.ganglion_changes)


def is_outdated(memory: Any) -> bool:
    return getattr(memory, "ganglion_seen", 0) < len(getattr(memory, "ganglion_changes", ()))


def name_of(function: Any) -> str:
    is_property = function.__name__ == "__get__"
    name: str = (function.__self__ if is_property else function).__name__
    return name.strip("_")


class Recorder(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, draft: Draft, batch: int) -> None:
        super().__init__()
        self.draft, self.batch = draft, batch
        self.callers = [draft.origin]

    def follow(self, module: nn.Module, origin: Origin) -> None:
        module.register_forward_pre_hook(lambda *_: self.callers.append(origin))
        module.register_forward_hook(lambda *_: self.callers.__delitem__(-1))

    def described(self, argument: Any, read: list[torch.Tensor]) -> Any:
        """Puts a Value in the place of each tensor that depends on the input, and lists those."""
        if type(argument) in (list, tuple):
            return type(argument)(self.described(each, read) for each in argument)
        if torch.is_tensor(argument) and hasattr(memory_of(argument), "ganglion_layer"):
            if is_outdated(memory_of(argument)):
                raise GanglionError(
                    "it reads a tensor that was changed in place through the result of a dropout "
                    "or an expand, which PyTorch does not always copy; use inplace=False"
                )
            read.append(argument)
            return Value(memory_of(argument).ganglion_layer, tuple(argument.shape[1:]))
        return argument

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Iterable[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        read: list[torch.Tensor] = []
        values = self.described(tuple(args), read)
        keywords = {key: self.described(each, read) for key, each in kwargs.items()}
        name = name_of(function)
        if not read or name in QUESTIONS:
            return function(*args, **kwargs)
        if name not in OPERATIONS:
            advice = "".join(text for end, text in ADVICE.items() if name.endswith(end))
            raise GanglionError(f"Ganglion has no such layer or function to import: {name}{advice}")
        if not torch.is_grad_enabled():
            raise GanglionError(f"its {name} runs without gradients, or with a backward of its own")
        try:
            inspect.signature(OPERATIONS[name]).bind(self.draft, *values, **keywords)
        except TypeError as error:
            raise GanglionError(f"Ganglion cannot take this call of {name}: {error}") from error

        version = read[0]._version
        result = function(*args, **kwargs)
        if result.shape[:1] != (self.batch,) or result.dtype != torch.float32:
            raise GanglionError(
                f"its {name} must give float32, and keep the batch as the first axis"
            )
        self.draft.origin, self.draft.result = self.callers[-1], tuple(result.shape[1:])
        layer = OPERATIONS[name](self.draft, *values, **keywords)
        # A new layer needs memory of its own, unless the function worked in place.
        held = getattr(memory_of(result), "ganglion_layer", layer)
        if read[0]._version != version:
            note_change(memory_of(result))
        elif held is not layer:
            result = separated(result)
        memory_of(result).ganglion_layer = layer
        return result


def is_held_still(module: nn.Module) -> bool:
    """Whether it is a batch norm that is frozen and in evaluation mode, and so changes nothing."""
    trained = [each.requires_grad for each in module.parameters(recurse=False)]
    is_batch_norm = isinstance(module, nn.modules.batchnorm._BatchNorm)
    return is_batch_norm and not module.training and bool(trained) and not any(trained)


def record_once(model: nn.Module, shape: Shape, training: bool) -> list[DraftLayer]:
    twin = copy.deepcopy(model).cpu().float().requires_grad_()
    twin.train(training)
    for original, module in zip(model.modules(), twin.modules(), strict=True):
        if is_held_still(original):
            module.eval()
    origins = {
        module: Origin(path, type(module).__name__, not module._modules)
        for path, module in twin.named_modules(prefix="model")
    }
    draft = Draft(shape, origins[twin], training)
    draft.names = {id(tensor): name for name, tensor in reversed(tensors_of(twin).items())}
    # The two passes differ in their batches too, to find a model that depends on the batch's size.
    recorder = Recorder(draft, 2 if training else 3)
    for module, origin in origins.items():
        recorder.follow(module, origin)
    x = torch.zeros(recorder.batch, *shape, dtype=torch.float32)
    x.ganglion_layer = draft.input
    keep_nothing = torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda _: None)
    with errors_named(lambda: recorder.callers[-1]):
        with keep_nothing, recorder:
            result = twin(x)
        output = recorder.described(result, [])
        if not isinstance(output, Value):
            raise GanglionError("it must return one tensor, computed from its input")
        for (name, before), after in zip(model.named_parameters(), twin.parameters(), strict=True):
            if not torch.allclose(before.cpu().float(), after, 0, 0, equal_nan=True):
                raise GanglionError(f"its forward changes {name}, which Ganglion would not")
    is_plain_chain = all(isinstance(m, nn.Sequential) or not m._modules for m in origins)
    draft.origin = origins[twin]
    return draft.finish(output, numbered=is_plain_chain and isinstance(twin, nn.Sequential))


def in_both_modes(layer: DraftLayer) -> object:
    """What a layer must have alike in training and in evaluation."""
    return layer.keys | {"statistics": None}, layer.tensors


def record(model: nn.Module, shape: Shape) -> list[DraftLayer]:
    """The layers that do what the module does. The module itself is left as it is."""
    check_modules(model)
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
        training, evaluation = (record_once(model, shape, mode) for mode in (True, False))
    for one, other in zip_longest(training, evaluation):
        if not (one and other and in_both_modes(one) == in_both_modes(other)):
            raise GanglionError(
                f"{(one or other).origin}: what it computes depends on train() and eval(), "
                "on the size of the batch or on chance"
            )
    return training
