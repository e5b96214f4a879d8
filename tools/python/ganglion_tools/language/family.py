"""A model's layers in a job, and where their weights are in its own files."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..digests import Array
from ..errors import GanglionError
from ..layers import Keys
from .config import Config


@dataclass(frozen=True)
class Link:
    """One of Ganglion's tensors, as the rows of some of the family's."""

    path: str
    parts: dict[str, tuple[int, ...]]
    """The shape of each, with a row for each neuron."""
    transposed: bool = False
    groups: tuple[int, int, int] | None = None
    """For queries, keys and values: the groups, the heads of queries in each, and a head's size."""
    stacked: bool = False
    """Whether each part is a vector, and becomes one row."""
    stored: tuple[int, ...] | None = None
    """The shape of its one part in the family's files, if that has other axes."""

    @property
    def layer(self) -> str:
        return self.path.split("/")[1]

    @property
    def shape(self) -> tuple[int, ...]:
        shapes = list(self.parts.values())
        if self.stacked:
            return (len(shapes), *shapes[0])
        return (sum(each[0] for each in shapes), *shapes[0][1:])

    def order(self) -> Array:
        """Ganglion keeps each group's queries, keys and values together."""
        rows = np.arange(self.shape[0])
        if self.groups is None:
            return rows
        groups, heads, size = self.groups
        kinds = np.split(rows, [groups * heads * size, groups * (heads + 1) * size])
        return np.hstack([each.reshape(groups, -1) for each in kinds]).ravel()

    def join(self, parts: list[Array]) -> Array:
        parts = [each.T if self.transposed else each for each in parts]
        for (name, own), part in zip(self.parts.items(), parts, strict=True):
            if part.shape != (shape := self.stored or own):
                raise GanglionError(
                    f"{name} has the shape {list(part.shape)}, but config.json means {list(shape)}"
                )
        if self.stored:
            return parts[0].reshape(self.shape)
        joined = np.concatenate([np.atleast_2d(each) if self.stacked else each for each in parts])
        return np.asarray(joined if self.groups is None else joined[self.order()])

    def split(self, values: Array) -> dict[str, Array]:
        ends = np.cumsum([shape[0] for shape in self.parts.values()])
        ordered = values if self.groups is None else values[np.argsort(self.order())]
        parts = list(values) if self.stacked else np.split(ordered, ends[:-1])
        return {
            name: np.ascontiguousarray(part.T if self.transposed else part)
            for name, part in zip(self.parts, parts, strict=True)
        }


@dataclass
class Family:
    prefix: str
    """Of the names of all tensors but the last layer's."""
    width: int
    blocks: int
    kv_heads: int
    positions: int
    first: list[Keys] = field(default_factory=list)
    block: list[Keys] = field(default_factory=list)
    last: list[Keys] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    buffers: set[str] = field(default_factory=set)
    """Masks and tables of angles that older files hold. transformers computes them afresh."""
    counters: set[str] = field(default_factory=set)
    """How many batches each batch norm has seen. Nothing reads them, but files must have them."""
    vocabulary: int = 0
    embedding: str = ""
    """The name of the embedding's tensor."""
    windows: dict[int, int] = field(default_factory=dict)
    """Of the blocks that have one, if not all do."""

    def full_name(self, name: str) -> str:
        return name if name.startswith("lm_head") else self.prefix + name

    def leaf_heads(self) -> int:
        """The heads in a leaf. If there are 4, 8 or more equal leaves, each of 2, 4 or 8 ranks
        sends one partial sum, as in Megatron."""
        leaves = self.kv_heads & -self.kv_heads
        return self.kv_heads // leaves if leaves >= 4 else 1

    def attention(self, **keys: Any) -> Keys:
        return keys | ({"grain": self.leaf_heads()} if self.leaf_heads() > 1 else {})

    def grain(self, size: int) -> int:
        """Cuts a layer into leaves of up to 256, which ranks can share as they do the heads."""
        leaves = self.kv_heads // self.leaf_heads()
        while size > 256 * leaves:
            leaves *= 2
        return -(-size // leaves)

    def link(
        self, layer: str, modules: dict[str, tuple[int, ...]], bias: bool = False, **how: Any
    ) -> None:
        """Notes a layer's weight and bias. In the names, # stands for the number of each block."""
        for block in range(self.blocks if "#" in layer else 1):
            path = f"layers/{layer.replace('#', str(block + 1))}"
            named = {name.replace("#", str(block)): shape for name, shape in modules.items()}
            self.links.append(
                Link(f"{path}/weight", {f"{n}.weight": s for n, s in named.items()}, **how)
            )
            if bias:
                self.links.append(
                    Link(f"{path}/bias", {f"{n}.bias": s[:1] for n, s in named.items()}, **how)
                )

    def add_ends(self, config: Config, embedding: str, norm: Keys) -> None:
        vocabulary, is_tied = config.count("vocab_size"), config.flag("tie_word_embeddings")
        self.vocabulary, self.embedding = vocabulary, f"{embedding}.weight"
        self.first.insert(
            0, {"name": "tokens", "type": "embedding", "vocabulary": vocabulary, "size": self.width}
        )
        self.link("tokens", {embedding: (vocabulary, self.width)})
        logits = {"name": "logits", **self.dense(vocabulary, bias=False)}
        self.last = [{"name": "norm", **norm}, logits | ({"tied": "tokens"} if is_tied else {})]
        if not is_tied:
            self.link("logits", {"lm_head": (vocabulary, self.width)})

    def dense(self, size: int, **keys: Any) -> Keys:
        return {"type": "dense", "size": size, "grain": self.grain(size), **keys}

    def unrolled(self) -> Iterator[Keys]:
        """The layers with each block written out, under the names that a `repeat` gives."""
        yield from self.first
        before = self.first[-1]["name"]
        for block in range(self.blocks):
            names = {each["name"]: f"block{block + 1}_{each['name']}" for each in self.block}
            names["input"] = before
            for layer in self.block:
                own: Keys = {"name": names[layer["name"]]}
                if "inputs" in layer:
                    own["inputs"] = [names[each] for each in layer["inputs"]]
                if layer["type"] == "attention" and block in self.windows:
                    own["window"] = self.windows[block]
                yield layer | own
            before = names[self.block[-1]["name"]]
        yield from self.last
