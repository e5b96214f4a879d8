"""The models and batches that speed.py times."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from launch import JOBS


def job_of(shape: object, layers: Sequence[Mapping[str, object]]) -> str:
    tables = ("\n".join(f"{key} = {json.dumps(v)}" for key, v in each.items()) for each in layers)
    return "\n[[layer]]\n".join([f"model.input = {shape}\ntrain.lr = 0.001", *tables])


def dense_job(first: int, *widths: int) -> str:
    hidden = [{"type": "dense", "size": width, "activation": "relu"} for width in widths[:-1]]
    return job_of(first, [*hidden, {"type": "dense", "size": widths[-1]}])


def wide_job(size: int) -> str:
    layers: list[Mapping[str, object]] = []
    for filters in (64, 128, 256):
        conv = {"type": "conv", "filters": filters, "kernel": 3, "padding": 1, "bias": False}
        layers += [conv, {"type": "batch_norm", "activation": "relu"}] * 2
        layers.append({"type": "max_pool", "kernel": 2})
    return job_of([3, size, size], [*layers, {"type": "dense", "size": 10}])


def mobilenet_job() -> str:
    """MobileNetV2, without its dropout."""
    layers: list[dict[str, object]] = []

    def add_conv(filters: int, kernel: int, linear: bool = False, **keys: int) -> None:
        window = {"filters": filters, "kernel": kernel, "padding": kernel // 2, "bias": False}
        layers.append({"type": "conv", **window, **keys})
        layers.append({"type": "batch_norm", **({} if linear else {"activation": "relu6"})})

    add_conv(32, 3, stride=2)
    before = 32
    # Each stage's width, its number of blocks, and the stride of its first.
    stages = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for width, blocks, stride in stages:
        for block in range(blocks):
            start = layers[-1]["name"] = f"start{len(layers)}"
            inner = before if width == 16 else 6 * before
            if inner > before:
                add_conv(inner, 1)
            add_conv(inner, 3, stride=1 if block else stride, groups=inner)
            add_conv(width, 1, linear=True)
            if block:
                end = layers[-1]["name"] = f"end{len(layers)}"
                layers.append({"type": "add", "inputs": [end, start]})
            before = width
    add_conv(1280, 1)
    layers += [{"type": "global_avg_pool"}, {"type": "dense", "size": 1000}]
    return job_of([3, 224, 224], layers)


def gpt_job(positions: int, width: int, heads: int, vocabulary: int) -> str:
    """jobs/gpt-long.toml, with other sizes."""
    text = (JOBS / "gpt-long.toml").read_text()
    sizes = iter([width, 4 * width, width, vocabulary])
    text = re.sub(r"(?<=size = )\d+", lambda _: str(next(sizes)), text)
    for key, value in {"input": positions, "heads": heads, "vocabulary": vocabulary}.items():
        text = re.sub(rf"\b{key} = \d+", f"{key} = {value}", text)
    return text


@dataclass
class Workload:
    name: str
    batch: int
    optimizer: str = ""
    """By default AdamW for a transformer, and otherwise plain SGD."""
    text: str = ""
    """The job, if the name does not stand for one."""

    def __str__(self) -> str:
        return ", ".join(filter(None, [self.name, str(self.batch), self.optimizer]))

    @property
    def rule(self) -> str:
        return self.optimizer or ("adamw" if self.name.startswith(("gpt", "bert")) else "sgd")

    def job_text(self) -> str:
        if self.text:
            return self.text
        if self.name.startswith("cnn"):
            size = self.name.removeprefix("cnn")
            return (JOBS / "cnn32.toml").read_text().replace("32, 32]", f"{size}, {size}]")
        if self.name.startswith("wide"):
            return wide_job(int(self.name.removeprefix("wide")))
        made = {
            "odd": dense_job(1001, 3001, 1999, 777, 101),
            "mlp": dense_job(768, 3072, 768, 3072, 768),
            "mobilenet": mobilenet_job(),
            "gpt-char": gpt_job(64, 128, 4, 65),
            "gpt-odd": gpt_job(77, 200, 5, 1001),
        }
        return made.get(self.name) or (JOBS / f"{self.name}.toml").read_text()

    def settings(self) -> dict[str, object]:
        rule: dict[str, object] = {"train.optimizer": self.rule}
        if self.rule == "momentum":
            rule = {"train.momentum": 0.9}
        return {"train.batch": self.batch, "data.synthetic": 8 * self.batch} | rule


WORKLOADS = [
    Workload("small", 1),
    Workload("small", 64),
    Workload("medium", 1),
    Workload("medium", 64),
    Workload("medium", 256),
    Workload("large", 1),
    Workload("large", 64),
    Workload("mlp", 256),
    Workload("mlp", 1024),
    Workload("cnn32", 1),
    Workload("cnn32", 32),
    Workload("cnn200", 1),
    Workload("cnn200", 8),
    Workload("cnn512", 1),
    Workload("wide32", 32),
    Workload("resnet18", 8),
    Workload("mobilenet", 16),
    Workload("bert", 8),
    Workload("gpt2", 4),
    Workload("gpt-char", 12),
    Workload("gpt-long", 2),
    *(Workload("odd", batch) for batch in (3, 7, 100, 333)),
    Workload("cnn75", 7),
    Workload("cnn128", 3),
    Workload("wide45", 5),
    Workload("gpt-odd", 3),
    Workload("medium", 64, optimizer="momentum"),
    Workload("medium", 64, optimizer="adam"),
    Workload("medium", 1, optimizer="adam"),
]
