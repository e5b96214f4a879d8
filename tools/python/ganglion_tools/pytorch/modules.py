"""PyTorch's forms of the layers that torch.nn has no module for. A sequence is [batch, positions,
features], and the parameters are those of the checkpoint, in its order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..errors import GanglionError
from ..layers import Keys


def patches(x: torch.Tensor, size: int) -> torch.Tensor:
    axes = x.dim() - 2
    for axis in range(2, 2 + axes):
        x = x.unfold(axis, size, size)
    return x.movedim(1, 1 + axes).flatten(1 + axes).flatten(1, axes)


def pad(x: torch.Tensor, before: Any, after: Any, mode: str) -> torch.Tensor:
    sides = np.transpose([np.broadcast_to(each, x.dim() - 2) for each in (before, after)])
    return functional.pad(x, sides[::-1].ravel().tolist(), mode.replace("zeros", "constant"))


def sequence_pool(x: torch.Tensor, mode: str) -> torch.Tensor:
    return x.mean(1) if mode == "mean" else x[:, 0 if mode == "first" else -1]


class Rearrange(nn.Module):  # type: ignore[misc]
    def __init__(self, keys: Keys) -> None:
        super().__init__()
        index = torch.tensor(keys["offset"])
        for size, stride in zip(keys["sizes"], keys["strides"], strict=True):
            index = index[..., None] + stride * torch.arange(size)
        self.register_buffer("index", index.reshape(*keys["shape"], -1), persistent=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.flatten(1)[:, self.index].sum(-1)


class Learned(nn.Module):  # type: ignore[misc]
    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(*shape))

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        return self.weight.expand(len(batch), *self.weight.shape)


class UnitDropout(nn.Module):  # type: ignore[misc]
    """Drops whole channels or whole samples."""

    def __init__(self, rate: float, unit: str) -> None:
        super().__init__()
        self.rate, self.unit, self.channels = rate, unit, 1

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        drawn = (0, self.channels) if self.unit == "channel" else (0,)
        ones = x.new_ones([size if axis in drawn else 1 for axis, size in enumerate(x.shape)])
        return x * functional.dropout(ones, self.rate, self.training)


class Embedding(nn.Embedding):  # type: ignore[misc]
    """Also takes tokens that are stored as floats."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x.long())


class PositionEmbedding(nn.Module):  # type: ignore[misc]
    def __init__(self, keys: Keys) -> None:
        super().__init__()
        self.first, self.step = keys.get("first", 0), 0 if keys.get("constant") else 1
        self.weight = nn.Parameter(torch.zeros(keys["vocabulary"], keys["size"]))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows = self.weight[self.first + self.step * torch.arange(x.shape[1])]
        return x + rows if x.dim() == 3 else rows.expand(len(x), -1, -1)


class Attention(nn.Module):  # type: ignore[misc]
    """Attention without its projections, which a checkpoint has as dense layers."""

    def __init__(self, keys: Keys) -> None:
        super().__init__()
        if keys.get("rotary_base"):
            raise GanglionError(f"layer {keys['name']} has rotary positions; use ganglion-export")
        self.groups, self.size = keys["kv_heads"], keys["head_size"]
        self.causal, self.window = keys["causal"], keys.get("window")
        self.dropout = nn.Dropout(keys["dropout"])

    def by_head(self, x: torch.Tensor) -> torch.Tensor:
        """Gives [batch, group, head in the group, position, feature]."""
        return x.reshape(*x.shape[:2], self.groups, -1, self.size).permute(0, 2, 3, 1, 4)

    def forward(self, x: torch.Tensor, memory: torch.Tensor | None = None) -> torch.Tensor:
        queries = self.by_head(x)[:, :, : -2 if memory is None else None]
        keys, values = self.by_head(x if memory is None else memory)[:, :, -2:].chunk(2, 2)
        scores = queries @ keys.transpose(-1, -2) / self.size**0.5
        if self.causal:
            places = torch.arange(x.shape[1], device=x.device)
            back = places[:, None] - places
            is_hidden = (back < 0) | (back >= (self.window or len(places)))
            scores = scores.masked_fill(is_hidden, -torch.inf)
        return (self.dropout(scores.softmax(-1)) @ values).permute(0, 3, 1, 2, 4).flatten(2)


class Recurrent(nn.Module):  # type: ignore[misc]
    """An LSTM or a GRU, whose input has been through its dense layer already."""

    def __init__(self, keys: Keys) -> None:
        super().__init__()
        size, self.gates = keys["size"], 4 if keys["type"] == "lstm" else 3
        self.reverse = keys["reverse"]
        self.weight = nn.Parameter(torch.zeros(self.gates * size, size))
        self.bias = nn.Parameter(torch.zeros(size, self.gates))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = (x.flip(1) if self.reverse else x).reshape(*x.shape[:2], -1, self.gates)
        output = cell = torch.zeros_like(x[:, 0, :, 0])
        outputs = []
        for given in x.unbind(1):
            own = (output @ self.weight.T).reshape(given.shape)
            own = own if self.bias is None else own + self.bias
            gates = (given + own).sigmoid().unbind(-1)
            if self.gates == 4:
                cell = gates[1] * cell + gates[0] * (given + own)[..., 2].tanh()
                output = gates[3] * cell.tanh()
            else:
                fresh = (given[..., 2] + gates[0] * own[..., 2]).tanh()
                output = (1 - gates[1]) * fresh + gates[1] * output
            outputs.append(output)
        return torch.stack(outputs[::-1] if self.reverse else outputs, 1)
