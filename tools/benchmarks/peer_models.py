"""A job's model in PyTorch, written as a practised user would write it for speed."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional

Keys = dict[str, Any]


def module_of(layer: Keys, shape: torch.Size) -> nn.Module:
    window = {key: layer[key] for key in ("stride", "padding", "groups", "bias") if key in layer}
    match layer["type"]:
        case "conv":
            return nn.Conv2d(shape[0], layer["filters"], layer["kernel"], **window)
        case "max_pool":
            return nn.MaxPool2d(layer["kernel"], **window)
        case "batch_norm":
            return nn.BatchNorm2d(shape[0])
        case "global_avg_pool":
            return nn.AdaptiveAvgPool2d(1)
        case "add":
            return nn.Identity()
    return nn.Linear(shape.numel(), layer["size"])


class Graph(nn.Module):  # type: ignore[misc]
    """Dense and convolutional networks, whose only activation functions are ReLU and ReLU6."""

    def __init__(self, job: Keys, example: torch.Tensor) -> None:
        super().__init__()
        self.keys: list[Keys] = job["layer"]
        self.layers = nn.ModuleList()
        self.in_place = True
        self.read_later = {name for layer in self.keys for name in layer.get("inputs", ())}
        with torch.no_grad():
            self(example)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        kept: dict[str, torch.Tensor] = {}
        for position, keys in enumerate(self.keys):
            x, *others = [kept[name] for name in keys["inputs"]] if "inputs" in keys else [x]
            if position == len(self.layers):
                self.layers.append(module_of(keys, x.shape[1:]))
            x = self.layers[position](x.flatten(1) if keys["type"] == "dense" else x)
            for other in others:
                x += other
            if "activation" in keys:
                x = getattr(functional, keys["activation"])(x, self.in_place)
            if keys.get("name") in self.read_later:
                kept[keys["name"]] = x
        return x


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int, bias: bool) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = (nn.LayerNorm(width, bias=bias) for _ in range(2))
        self.qkv, self.out = nn.Linear(width, 3 * width, bias), nn.Linear(width, width, bias)
        self.up, self.down = nn.Linear(width, 4 * width, bias), nn.Linear(4 * width, width, bias)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        qkv = self.qkv(self.norm1(x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        heads = functional.scaled_dot_product_attention(*qkv.unbind(), is_causal=True)
        x = x + self.out(heads.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.norm2(x)), approximate="tanh"))


class Gpt(nn.Module):  # type: ignore[misc]
    """For a job with the layers of jobs/gpt2.toml. Its output has a row for each token."""

    def __init__(self, job: Keys) -> None:
        super().__init__()
        tokens, positions, repeat, *_ = job["layer"]
        attention = repeat["layers"][1]
        width, bias = tokens["size"], attention.get("bias", True)
        self.tokens = nn.Embedding(tokens["vocabulary"], width)
        self.positions = nn.Embedding(positions.get("vocabulary", job["model"]["input"]), width)
        self.blocks = nn.Sequential(
            *(Block(width, attention["heads"], bias) for _ in range(repeat["times"]))
        )
        self.norm = nn.LayerNorm(width, bias=bias)
        for each in self.parameters():
            if each.dim() == 2:
                nn.init.normal_(each, std=0.02)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.blocks(self.tokens(x) + self.positions.weight[: x.shape[1]])
        return functional.linear(self.norm(x), self.tokens.weight).flatten(0, 1)


class Bert(nn.Module):  # type: ignore[misc]
    """For a job with the layers of jobs/bert.toml."""

    def __init__(self, job: Keys) -> None:
        super().__init__()
        tokens, positions, _, repeat, *_, classes = job["layer"]
        width, heads = tokens["size"], repeat["layers"][0]["heads"]
        self.tokens = nn.Embedding(tokens["vocabulary"], width)
        self.positions = nn.Embedding(positions["vocabulary"], width)
        blocks = (
            nn.TransformerEncoderLayer(width, heads, 4 * width, 0, "gelu", batch_first=True)
            for _ in range(repeat["times"])
        )
        self.blocks = nn.Sequential(nn.LayerNorm(width), *blocks)
        self.head = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(inplace=True), nn.Linear(width, classes["size"])
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.blocks(self.tokens(x) + self.positions.weight[: x.shape[1]])[:, 0])
