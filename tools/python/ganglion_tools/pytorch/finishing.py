"""Turns the layers that a recording noted into those of a job, and names them."""

import re
from collections import Counter
from dataclasses import dataclass

from ..errors import GanglionError
from .draft import Draft
from .values import DraftLayer, Value


@dataclass
class Recording:
    """A model's only input or output has the name ""."""

    inputs: dict[str, DraftLayer]
    layers: list[DraftLayer]
    outputs: dict[str, DraftLayer]


def needed_part(
    draft: Draft, inputs: dict[str, DraftLayer], results: dict[str, Value]
) -> Recording:
    outputs: dict[str, DraftLayer] = {}
    for name, result in results.items():
        layer = draft.shaped(result, result.layer.is_sequence and len(result.shape) == 2)
        if name and (layer.is_input or layer in outputs.values()):
            layer = draft.add("scale", [layer], layer.shape)
        outputs[name] = layer
    needed = set(outputs.values())
    for layer in reversed(draft.layers):
        if layer in needed:
            needed.update(layer.inputs)
    layers = [layer for layer in draft.layers if layer in needed]
    if not layers:
        raise GanglionError("the model has no layers")
    for layer in layers:
        if layer.keys["type"] != "embedding" and draft.tokens.intersection(layer.inputs):
            raise GanglionError(f"{layer.origin}: it reads tokens, which only an embedding can")
    return Recording(inputs, layers, outputs)


def in_both_modes(recording: Recording) -> list[tuple[DraftLayer, object]]:
    """Each layer, with what it must have alike in training and in evaluation."""
    places: dict[DraftLayer, object] = {layer: name for name, layer in recording.inputs.items()}
    found: list[tuple[DraftLayer, object]] = []
    for layer in recording.layers:
        inputs = [places[each] for each in layer.inputs]
        places[layer] = inputs[0] if layer.is_only_in_training else len(found)
        if not layer.is_only_in_training:
            keys = layer.keys | {"statistics": None, "dropout": None}
            constant = None if layer.constant is None else layer.constant.tobytes()
            found.append((layer, (keys, inputs, layer.tensors, constant)))
    outputs = {name: places[layer] for name, layer in recording.outputs.items()}
    return [*found, (recording.layers[-1], outputs)]


def fold_activations(recording: Recording) -> None:
    """Moves each activation function into the layer before it, if nothing else reads that."""
    readers = Counter(source for layer in recording.layers for source in layer.inputs)
    readers.update(recording.outputs.values())
    moved: dict[DraftLayer, DraftLayer] = {}
    for layer in recording.layers:
        layer.inputs = [moved.get(each, each) for each in layer.inputs]
        if layer.keys["type"] != "activation":
            continue
        (source,) = layer.inputs
        if source.inputs and readers[source] == 1 and "activation" not in source.keys:
            source.keys |= {key: value for key, value in layer.keys.items() if key != "type"}
            moved[layer] = source
    recording.layers = [layer for layer in recording.layers if layer not in moved]
    recording.outputs = {name: moved.get(each, each) for name, each in recording.outputs.items()}


def name_layers(recording: Recording, numbered: bool) -> None:
    """Names each layer after its module, or else leaves it the name that its position gives."""
    taken, counts = {"input", *recording.inputs}, Counter[str]()
    before = "input" if "" in recording.inputs else ""
    for position, layer in enumerate(recording.layers, 1):
        kind, words = layer.keys["type"], layer.origin.path.split(".")[1:]
        if kind == "learned" and layer.tensors:
            words = layer.tensors["", "weight"].names[0].split(".")[1:]
        elif not (words and layer.origin.is_leaf) or kind in ("reshape", "rearrange"):
            words.append(kind)
        stem = (
            f"layer{position}" if numbered else re.sub(r"[^\w-]", "_", "_".join(words), flags=re.A)
        )
        suffixes = {"", *(suffix for suffix, _ in layer.tensors)}
        suffixes |= {"_heads"} if kind == "attention" else set()
        layer.name = stem
        while any(layer.name + suffix in taken for suffix in suffixes):
            counts[stem] += 1
            layer.name = f"{stem}_{counts[stem] + 1}"
        taken.update(layer.name + suffix for suffix in suffixes)
        inputs = [each.name for each in layer.inputs]
        head = {"type": kind} | ({} if numbered else {"name": layer.name})
        layer.keys = head | ({} if inputs in ([], [before]) else {"inputs": inputs}) | layer.keys
        before = layer.name
