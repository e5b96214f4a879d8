"""Runs a module on a small batch, and notes a layer for each function that it calls.

This sees all that torch.fx does, and also `+=`, views that share memory, and branches on a shape.
"""

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from ..errors import GanglionError
from . import layer_operations, sequence_operations, value_operations  # noqa: F401 (for OPERATIONS)
from .checks import check_modules, check_name, check_unchanged, errors_named, tensors_of
from .draft import Draft
from .finishing import Recording, fold_activations, in_both_modes, name_layers, needed_part
from .memory import is_noted, is_refused, memory_of, note, note_change, separated, value_in
from .operations import ON_PARAMETERS, OPERATIONS, Noise
from .values import DraftLayer, Origin, Shape, Value

# What a module may ask of a tensor without depending on its values.
QUESTIONS = {"shape", "size", "dim", "ndim", "ndimension", "len", "numel", "dtype", "device"}
QUESTIONS |= {"is_contiguous", "is_floating_point", "is_cuda", "is_nested", "requires_grad"}
QUESTIONS |= {"layout", "hash", "new_empty", "new_zeros", "new_ones", "zeros_like", "ones_like"}
# These only choose and order the values of their first argument.
MOVES = {"flatten", "unflatten", "view", "view_as", "reshape", "reshape_as", "squeeze", "unsqueeze"}
MOVES |= {"permute", "transpose", "t", "T", "mT", "swapaxes", "swapdims", "movedim", "moveaxis"}
MOVES |= {"getitem", "narrow", "select", "split", "chunk", "tensor_split", "unbind", "flip"}
MOVES |= {"expand", "expand_as", "broadcast_to", "repeat", "tile", "repeat_interleave"}
MOVES |= {"pixel_shuffle", "pixel_unshuffle", "channel_shuffle", "contiguous", "clone"}
CASTS = {"to", "float", "type_as", "cpu"}
ADVICE = {
    "softmax": "; remove it from the end of a model, since cross entropy takes logits",
    "with_indices": "; it has only return_indices=False",
    "matmul": "; for attention, call scaled_dot_product_attention or MultiheadAttention",
    "bool": "; a model cannot branch on its data",
}


def name_of(function: Any) -> str:
    is_property = function.__name__ == "__get__"
    name: str = (function.__self__ if is_property else function).__name__
    return name.strip("_")


def tensors_in(argument: Any) -> list[torch.Tensor]:
    if isinstance(argument, list | tuple):
        return [tensor for each in argument for tensor in tensors_in(each)]
    return [argument] if torch.is_tensor(argument) else []


class Recorder(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, draft: Draft) -> None:
        super().__init__()
        self.draft = draft
        self.callers = [draft.origin]
        self.refusals: dict[str, dict[Origin, None]] = {}
        """The modules that each cause was found in. The run goes on, so that all are listed."""
        self.copied: set[str] = set()
        """The parameters whose values were read without their gradients."""

    def follow(self, module: nn.Module, origin: Origin) -> None:
        module.register_forward_pre_hook(lambda *_: self.callers.append(origin))
        module.register_forward_hook(lambda *_: self.callers.__delitem__(-1))

    def is_parameter(self, tensor: torch.Tensor) -> bool:
        return isinstance(tensor, nn.Parameter) and id(tensor) in self.draft.names

    def is_value(self, tensor: torch.Tensor) -> bool:
        return is_noted(tensor) and not self.is_parameter(tensor)

    def is_constant(self, argument: Any) -> bool:
        is_plain = torch.is_tensor(argument) and not hasattr(argument, "ganglion_noise")
        return is_plain and not (argument.requires_grad or is_noted(argument))

    def refuse(self, cause: str) -> None:
        self.refusals.setdefault(cause, {})[self.callers[-1]] = None

    def described(self, argument: Any) -> Any:
        """Puts a Value in the place of each tensor that holds a layer's outputs."""
        if type(argument) in (list, tuple):
            return type(argument)(map(self.described, argument))
        if torch.is_tensor(argument) and self.is_value(argument):
            return value_in(argument)
        return getattr(argument, "ganglion_noise", argument)

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Iterable[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs, name = kwargs or {}, name_of(function)
        if name in QUESTIONS:
            return function(*args, **kwargs)
        tensors = tensors_in([args, *kwargs.values()])
        read = [each for each in tensors if self.is_value(each)]
        parameters = [each for each in tensors if self.is_parameter(each)]
        takes_parameters = name in MOVES | CASTS | ON_PARAMETERS and torch.is_grad_enabled()
        if not (read or parameters and takes_parameters):
            return self.call_on_constants(name, function, args, kwargs, parameters)

        self.draft.origin = self.callers[-1]
        self.draft.call += 1
        is_known = name in OPERATIONS or name in MOVES | CASTS
        if not is_known:
            advice = "".join(text for end, text in ADVICE.items() if name.endswith(end))
            self.refuse(f"Ganglion has no such layer or function to import: {name}{advice}")
        version, given = tensors[0]._version, args
        if name.startswith("embedding") and args:  # an input is float32 until it is seen as tokens
            given = (args[0].long(), *args[1:])
        elif args and self.is_constant(args[0]):  # which the function may change in place
            args = (args[0].clone(), *args[1:])
        result = function(*given, **kwargs)
        try:
            if is_known and not any(map(is_refused, read)):
                values = self.values_of(name, function, args, kwargs, result)
                return self.noted(result, values, tensors, tensors[0]._version != version)
        except GanglionError as error:
            self.refuse(str(error))
        for tensor in tensors_in(result):
            note(tensor, None)
        return result

    def call_on_constants(
        self, name: str, function: Any, args: Any, kwargs: Any, parameters: list[torch.Tensor]
    ) -> Any:
        """Calls a function that reads no layer. It follows the mask of stochastic depth."""
        noise = getattr(args[0], "ganglion_noise", None) if args else None
        result = function(*args, **kwargs)
        number = args[1] if len(args) == 2 and isinstance(args[1], float | int) else None
        if name == "bernoulli" and number and not kwargs:
            result.ganglion_noise = Noise(number, 1, tuple(result.shape))
        elif noise and number and name in ("div", "truediv", "itruediv") and not kwargs:
            result.ganglion_noise = Noise(noise.kept, noise.factor / number, noise.shape)
        elif "rand" in name or name == "bernoulli" or noise:
            for tensor in tensors_in(result):
                note(tensor, f"it depends on chance, through {name}")
        elif not any(each.requires_grad for each in tensors_in(result)):
            self.copied.update(self.draft.names[id(each)] for each in parameters)
        return result

    def values_of(self, name: str, function: Any, args: Any, kwargs: Any, result: Any) -> Any:
        """What each tensor of the result holds, or None where it is a view that needs no note."""
        outputs = tensors_in(result)
        if not torch.is_grad_enabled():
            raise GanglionError(f"its {name} runs without gradients, or with a backward of its own")
        is_of_tokens = name == "long" or (name in MOVES and args and args[0].dtype == torch.int64)
        dtype = torch.int64 if is_of_tokens else torch.float32
        if any(each.dtype != dtype for each in outputs):
            raise GanglionError(f"its {name} must give float32")
        if name in MOVES | CASTS:
            return self.moved(name, function, args, kwargs, outputs)
        values = self.described(tuple(args))
        keywords = {key: self.described(each) for key, each in kwargs.items()}
        try:
            inspect.signature(OPERATIONS[name]).bind(self.draft, *values, **keywords)
        except TypeError as error:
            raise GanglionError(f"Ganglion cannot take this call of {name}: {error}") from error
        self.draft.result = tuple(outputs[0].shape[1:])
        made = OPERATIONS[name](self.draft, *values, **keywords)
        if isinstance(made, DraftLayer):
            return [self.draft.output_of(made)]
        return made if isinstance(made, list) else [made]

    def moved(
        self, name: str, function: Any, args: Any, kwargs: Any, outputs: list[torch.Tensor]
    ) -> list[Value | None]:
        if not args:
            raise GanglionError(f"Ganglion takes the input of {name} only by position")
        tensor, others = args[0], tensors_in([args[1:], *kwargs.values()])
        if any(map(self.is_value, others)) and not name.endswith("_as"):
            raise GanglionError(f"its {name} depends on the data")
        if self.is_parameter(tensor) and not is_noted(tensor):
            note(tensor, self.draft.value_of(tensor))
        if not is_noted(tensor) or all(memory_of(each) is memory_of(tensor) for each in outputs):
            return [None] * len(outputs)
        x = value_in(tensor)
        if name in CASTS:
            return [x]
        moved = function(torch.from_numpy(np.array(x.index)), *args[1:], **kwargs)
        return [x.at(each.numpy()) for each in tensors_in(moved)]

    def noted(
        self, result: Any, values: list[Any], read: list[torch.Tensor], is_in_place: bool
    ) -> Any:
        """The result, in which each new value has memory of its own."""
        outputs = tensors_in(result)
        if all(value is None for value in values):
            return result
        for position, (tensor, value) in enumerate(zip(outputs, values, strict=False)):
            if is_in_place:
                note_change(tensor)
            elif any(memory_of(tensor) is memory_of(each) for each in read):
                outputs[position] = separated(tensor)
            else:
                outputs[position] = tensor.clone()
            note(outputs[position], value)
        if torch.is_tensor(result):
            return outputs[0]
        return (*outputs, *[None] * (len(result) - len(outputs)))

    def raise_refusals(self) -> None:
        lines = []
        for cause, (first, *others) in self.refusals.items():
            also = ", ".join(each.path for each in others[:3])
            also += f" and {len(others) - 3} more" if len(others) > 3 else ""
            lines.append(f"{first}: {cause}" + (f" (also in {also})" if others else ""))
        if lines:
            raise GanglionError("\n".join(lines))

    def outputs_in(self, result: Any) -> dict[str, Value]:
        if hasattr(result, "_asdict"):
            result = result._asdict()
        if isinstance(result, list | tuple):
            result = {f"output{number}": each for number, each in enumerate(result, 1)}
        named = {"": result}
        if isinstance(result, Mapping):
            named = {check_name(name): each for name, each in result.items() if each is not None}
        values = {name: self.described(each) for name, each in named.items()}
        if not values or not all(isinstance(v, Value) and not v.is_shared for v in values.values()):
            raise GanglionError(
                "it must return a tensor that is computed from its input, or a dict or a tuple "
                "of such tensors"
            )
        return values


def is_held_still(module: nn.Module) -> bool:
    """Whether it is a batch norm that is frozen and in evaluation mode, and so changes nothing."""
    trained = [each.requires_grad for each in module.parameters(recurse=False)]
    is_batch_norm = isinstance(module, nn.modules.batchnorm._BatchNorm)
    return is_batch_norm and not module.training and bool(trained) and not any(trained)


def twin_of(model: nn.Module, training: bool) -> nn.Module:
    twin = copy.deepcopy(model).cpu().float().requires_grad_()
    twin.train(training)
    for original, module in zip(model.modules(), twin.modules(), strict=True):
        if is_held_still(original):
            module.eval()
    return twin


def record_once(model: nn.Module, shapes: Mapping[str, Shape], training: bool) -> Recording:
    twin = twin_of(model, training)
    origins = {
        module: Origin(path, type(module).__name__, is_leaf(module))
        for path, module in twin.named_modules(prefix="model")
    }
    # The two passes differ in their batches too, to find a model that depends on the batch's size.
    draft = Draft(origins[twin], training, 2 if training else 3)
    draft.names = {id(tensor): name for name, tensor in reversed(tensors_of(twin).items())}
    recorder = Recorder(draft)
    for module, origin in origins.items():
        recorder.follow(module, origin)
    inputs, x = {}, {}
    for name, shape in shapes.items():
        inputs[name] = DraftLayer({}, [], shape, draft.origin, name=name or "input")
        x[name] = torch.zeros(draft.batch, *shape, dtype=torch.float32)
        note(x[name], draft.output_of(inputs[name]))
    keep_nothing = torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda _: None)
    try:
        with errors_named(lambda: recorder.callers[-1]), keep_nothing, recorder:
            result = twin(x[""]) if "" in x else twin(**x)
    finally:
        recorder.raise_refusals()
    draft.origin = origins[twin]
    with errors_named(lambda: draft.origin):
        check_unchanged(model, twin)
        recording = needed_part(draft, inputs, recorder.outputs_in(result))
        sources = [source for layer in recording.layers for source in layer.tensors.values()]
        for name in recorder.copied.intersection(n for each in sources for n in each.names):
            raise GanglionError(f"it also reads {name} as a constant, which training would change")
    return recording


def is_leaf(module: nn.Module) -> bool:
    return not module._modules or isinstance(module, nn.MultiheadAttention)


def record(model: nn.Module, shapes: Mapping[str, Shape]) -> Recording:
    """The layers that do what the module does. The module itself is left as it is."""
    check_modules(model)
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
        training, evaluation = (record_once(model, shapes, mode) for mode in (True, False))
    both = zip_longest(in_both_modes(training), in_both_modes(evaluation), fillvalue=(None, None))
    for (one, its_work), (other, others_work) in both:
        if its_work != others_work and (layer := one or other):
            raise GanglionError(
                f"{layer.origin}: what it computes depends on train() and eval(), "
                "on the size of the batch or on chance"
            )
    fold_activations(training)
    is_chain = all(isinstance(each, nn.Sequential) or not each._modules for each in model.modules())
    name_layers(training, numbered=is_chain and isinstance(model, nn.Sequential))
    return training
