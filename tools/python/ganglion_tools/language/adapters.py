"""The LoRA adapters of a checkpoint: merged into its weights, or in the form that peft loads."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..digests import Array
from ..errors import GanglionError
from ..files import StoredFile
from ..layers import Keys
from .family import Family, Link

SUFFIX = "_lora"


class Adapters:
    def __init__(self, file: StoredFile) -> None:
        self.file = file
        self.keys: Keys = file.job["model"].get("lora", {})
        names = {layer["name"] for layer in file.job["layer"]} if self.keys else set()
        self.adapted = {name for name in names if name + SUFFIX in names}
        self.own_layers = {name for name in names if name.rpartition(SUFFIX)[0] in self.adapted}

    def model_layers(self) -> list[Keys]:
        """The job's layers as they would be with no adapters."""
        layers = {layer["name"]: dict(layer) for layer in self.file.job["layer"]}
        for name in self.adapted:
            layers[name]["activation"] = layers[name + SUFFIX]["activation"]
        bases = {name + SUFFIX: name for name in self.adapted}
        for layer in layers.values():
            if "inputs" in layer:
                layer["inputs"] = [bases.get(each, each) for each in layer["inputs"]]
        return [layer for name, layer in layers.items() if name not in self.own_layers]

    def pairs(self, layer: str) -> list[tuple[Array, Array]]:
        """The matrices A and B: one pair, or one each for the queries, the keys and the values."""
        name = layer + SUFFIX
        parts = [name] if f"{name}_a" in self.own_layers else [f"{name}_{kind}" for kind in "qkv"]
        tensors = self.file.hdf5["layers"]
        return [(tensors[f"{p}_a/weight"][()], tensors[f"{p}_b/weight"][()]) for p in parts]

    def merged(self, link: Link, values: Array) -> Array:
        if link.layer not in self.adapted or not link.path.endswith("/weight"):
            return values
        pairs = self.pairs(link.layer)
        change = np.concatenate([b.astype("f8") @ a for a, b in pairs])
        change *= self.keys["alpha"] / self.keys["rank"]
        return np.asarray(values + (change[link.order()] if len(pairs) > 1 else change), "f4")

    def modules(self, family: Family) -> Iterator[tuple[str, Array, Array]]:
        """The name of each of transformers' modules that has an adapter, with its A and its B."""
        links = {link.layer: link for link in family.links if link.path.endswith("/weight")}
        for layer in sorted(self.adapted):
            pairs, link = self.pairs(layer), links.get(layer)
            names = list(link.parts) if link else ["lm_head.weight"]
            if len(pairs) > len(names):
                raise GanglionError(
                    f"{self.file.path} has three adapters on layer {layer}, for which peft has one "
                    "module; export merged weights, or train with fused_qkv = true on its attention"
                )
            if link and link.groups and len(pairs) == 1:
                a, b = pairs[0]
                ends = np.cumsum([shape[0] for shape in link.parts.values()])
                pairs = [(a, each) for each in np.split(b[np.argsort(link.order())], ends[:-1])]
            for name, (a, b) in zip(names, pairs, strict=True):
                yield family.full_name(name).removesuffix(".weight"), a, b

    def peft_config(self, family: Family, modules: list[str], base: str) -> dict[str, Any]:
        last_names = {name.rpartition(".")[2] for name in modules}
        with_those_names = {
            family.full_name(module)
            for link in family.links
            for module in (name.rpartition(".")[0] for name in link.parts)
            if module.rpartition(".")[2] in last_names
        }
        return {
            "peft_type": "LORA",
            "task_type": "CAUSAL_LM",
            "base_model_name_or_path": base,
            "r": self.keys["rank"],
            "lora_alpha": self.keys["alpha"],
            "lora_dropout": self.keys.get("dropout", 0.0),
            "target_modules": sorted(last_names if with_those_names == {*modules} else modules),
            "fan_in_fan_out": any(link.transposed for link in family.links),
            "bias": "none",
            "inference_mode": True,
        }
