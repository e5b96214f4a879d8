"""What all operations share: agreeing on shapes, and joining PyTorch's graph."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import torch
from ganglion_tools.digests import Array
from torch import Tensor

from .._ranks import Ranks, library_call, ranks_of, shared
from .._results import InputError

Shape = tuple[int, ...]
MOST_AXES = 9
TYPES = {4: torch.float32, 8: torch.float64}

_tapes: list["Tape"] = []


class Tape:
    """Notes the operations that are made inside a `with`, so that `backward` runs all of their
    adjoints, even those whose results this rank has not used."""

    def __init__(self) -> None:
        self.handles: list[Tensor] = []

    def __enter__(self) -> Self:
        _tapes.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _tapes.remove(self)

    def backward(self, objective: Tensor | None = None) -> None:
        """Collective. `objective` is this rank's term of the objective, if it has one."""
        roots, self.handles = self.handles, []
        if objective is not None and objective.requires_grad:
            roots.append(objective.sum())
        if roots:
            torch.autograd.backward(roots, [torch.ones_like(each) for each in roots])


@dataclass(frozen=True)
class Part:
    """What one rank gives to an operation."""

    shape: Shape
    dtype: Any
    """None if it gives no tensor."""
    needs_gradient: bool

    @classmethod
    def of(cls, x: Tensor | None) -> Self:
        if x is None:
            return cls((), None, False)
        if (
            not isinstance(x, Tensor)
            or x.dtype not in TYPES.values()
            or x.device.type != "cpu"
            or x.dim() > MOST_AXES
        ):
            given = (
                f"{x.dtype} on {x.device}, with {x.dim()} axes"
                if isinstance(x, Tensor)
                else type(x).__name__
            )
            raise InputError(
                f"x must be a float32 or float64 tensor on the CPU, of up to {MOST_AXES} axes, "
                f"not {given}"
            )
        return cls(tuple(x.shape), x.dtype, x.requires_grad and torch.is_grad_enabled())

    def encoded(self) -> list[int]:
        size = next((size for size, dtype in TYPES.items() if dtype == self.dtype), 0)
        return [
            size,
            self.needs_gradient,
            len(self.shape),
            *self.shape,
            *[0] * (MOST_AXES - len(self.shape)),
        ]

    @classmethod
    def decoded(cls, numbers: Iterable[float]) -> Self:
        size, needs_gradient, axes, *extents = map(int, numbers)
        return cls(tuple(extents[:axes]), TYPES.get(size), bool(needs_gradient))


def as_array(x: Tensor) -> Array:
    flat: Array = x.detach().resolve_neg().contiguous().view(-1).numpy()
    return flat


class Recorded(torch.autograd.Function):  # type: ignore[misc]
    """Joins a result that is already computed to the graph. The second output is Tape's handle."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        anchor: Tensor,
        result: Callable[[], Tensor],
        adjoint: Callable[[Tensor], Tensor | None],
    ) -> tuple[Tensor, Tensor]:
        ctx.adjoint = adjoint
        return result(), torch.zeros(())

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor | None, None, None, None]:
        with library_call():
            return ctx.adjoint(gradient), None, None, None


def record(
    x: Tensor | None, y: Tensor, adjoint: Callable[[Tensor], Tensor | None], needs_gradient: bool
) -> Tensor:
    """If any rank `needs_gradient`, all must take part in the adjoint, whatever their own `x`."""
    if not needs_gradient:
        return y
    given = torch.zeros(0) if x is None else x
    with torch.enable_grad():
        anchor = torch.zeros(0, requires_grad=not given.requires_grad)
        result, handle = Recorded.apply(given, anchor, lambda: y, adjoint)
    for tape in _tapes:
        tape.handles.append(handle)
    return result


class Call:
    """One collective operation, once the ranks have agreed on it and on each other's shapes."""

    def __init__(self, name: str, x: Tensor | None, comm: Any, root: int | None = None) -> None:
        self.ranks: Ranks = ranks_of(comm)
        self.name = name if root is None else f"{name} with root {root}"
        self.x, self.root = x, root
        with self.ranks.agreed(self.name):
            own = Part.of(x)
        self.parts = [Part.decoded(each) for each in self.ranks.context.all_gather(own.encoded())]
        self.needs_gradient = any(part.needs_gradient for part in self.parts)
        self.ranks.operations += 1
        self.number = self.ranks.operations
        self.require(
            root is None or 0 <= root < self.ranks.size, f"the ranks are 0 to {self.ranks.size - 1}"
        )

    @property
    def is_root(self) -> bool:
        return self.root in (None, self.ranks.rank)

    def require(self, holds: bool, cause: str) -> None:
        """`holds` must be the same on every rank."""
        if not holds:
            raise shared(InputError(f"{self.name}: {cause}"))

    def common_part(self, first_axis: int = 0) -> Part:
        """Rank 0's part. All ranks must have its type, and its extents from `first_axis` on."""
        first = self.parts[0]
        for rank, part in enumerate(self.parts):
            self.require(
                part.dtype is not None and len(part.shape) >= first_axis,
                f"rank {rank} gives "
                f"{'no tensor' if part.dtype is None else 'a tensor with no axes'}",
            )
            self.require(
                (part.dtype, part.shape[first_axis:]) == (first.dtype, first.shape[first_axis:]),
                f"rank 0 gives {first.dtype} of {list(first.shape)}, but rank {rank} {part.dtype} "
                f"of {list(part.shape)}",
            )
        return first

    def rows(self) -> tuple[int, Shape]:
        """The length of a sequence that is spread over the ranks, and the shape of its elements."""
        element = self.common_part(1).shape[1:]
        return sum(part.shape[0] for part in self.parts), element

    def own_size(self) -> int:
        return math.prod(self.parts[self.ranks.rank].shape)

    def record(self, y: Tensor, adjoint: Callable[[Tensor], Tensor | None]) -> Tensor:
        def checked(gradient: Tensor) -> Tensor | None:
            self.ranks.meet(f"the backward pass of operation {self.number}, {self.name}")
            return adjoint(gradient)

        return record(self.x, y, checked, self.needs_gradient)
