"""Reductions over the rows of all ranks. Their values and gradients have the same bits however the
rows are spread."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _core
from .._ranks import library_call
from .collectives import apply_maps, make_map
from .common import Call, Shape, as_array


class Reducing(Call):
    """A reduction. Every rank computes the result, and `deliver` hands it to those that get it."""

    def __init__(
        self, name: str, x: Tensor, root: int | None, grain: int, once: bool, comm: Any
    ) -> None:
        super().__init__(f"{name} with grain {grain}{', counted once' * once}", x, comm, root)
        total, self.element = self.rows()
        self.require(total > 0, "no rank has a row")
        self.once = once
        self.tree = _core.ReductionTree.make(self.ranks.context, len(x), grain)

    def deliver(self, y: Tensor, adjoint: Callable[[Tensor], Tensor]) -> Tensor:
        """`adjoint` gets the result's whole gradient, which is the same on every rank."""
        shape, count = y.shape, y.numel()

        def shared_adjoint(gradient: Tensor) -> Tensor:
            if self.root is not None:
                gradient = apply_maps(
                    [make_map(self.ranks, "broadcast", gradient.dtype, count, self.root)],
                    [gradient],
                )[0]
            elif not self.once:
                gradient = apply_maps(
                    [make_map(self.ranks, "all_reduce", gradient.dtype, count)], [gradient]
                )[0]
            return adjoint(gradient.reshape(shape))

        return self.record(y if self.is_root else y.new_zeros(0), shared_adjoint)


def built_in(
    name: str, x: Tensor, root: int | None, grain: int, once: bool, comm: Any
) -> tuple[Tensor, Tensor, Tensor]:
    """The result's first and second number, and its index."""
    with library_call():
        call = Reducing(name, x, root, grain, once, comm)
        flat, adjoint = call.tree.reduce(name, as_array(x), math.prod(call.element))
        numbers = torch.from_numpy(flat.T.reshape(3, *call.element).copy())
        given, dtype = x.shape, x.dtype

        def backward(gradient: Tensor) -> Tensor:
            seeds = np.zeros_like(flat)
            seeds[:, :2] = as_array(gradient).reshape(2, -1).T
            return torch.from_numpy(adjoint(seeds)).view(given)

        both = call.deliver(numbers[:2].to(dtype), backward)
        return (both[0], both[1], numbers[2].long()) if call.is_root else (both, both, both.long())


def sum(
    x: Tensor, *, root: int | None = None, grain: int = 1, once: bool = False, comm: Any = None
) -> Tensor:
    """The sum of all ranks' rows. The other reductions take the same arguments.

    By default every rank gets the result, and each copy counts in the objective. With `once`, the
    result counts once, and every rank must give it the same gradient, as for a loss that all ranks
    compute. `grain` rows make a leaf of the tree, and each rank's first row must start one.
    """
    return built_in("sum", x, root, grain, once, comm)[0]


def prod(
    x: Tensor, *, root: int | None = None, grain: int = 1, once: bool = False, comm: Any = None
) -> Tensor:
    """The product. Its gradient is exact where rows are 0."""
    return built_in("prod", x, root, grain, once, comm)[0]


def max(
    x: Tensor, *, root: int | None = None, grain: int = 1, once: bool = False, comm: Any = None
) -> Tensor:
    """The largest value. In a tie, the first row gets the whole gradient."""
    return built_in("max", x, root, grain, once, comm)[0]


def min(
    x: Tensor, *, root: int | None = None, grain: int = 1, once: bool = False, comm: Any = None
) -> Tensor:
    """The smallest value. In a tie, the first row gets the whole gradient."""
    return built_in("min", x, root, grain, once, comm)[0]


def logsumexp(
    x: Tensor, *, root: int | None = None, grain: int = 1, once: bool = False, comm: Any = None
) -> Tensor:
    """The logarithm of the sum of exponentials, without overflow."""
    return built_in("logsumexp", x, root, grain, once, comm)[0]


def norm(
    x: Tensor, *, root: int | None = None, grain: int = 1, once: bool = False, comm: Any = None
) -> Tensor:
    """The Euclidean norm. Its gradient at 0 is 0."""
    return built_in("norm", x, root, grain, once, comm)[0]


def mean_variance(
    x: Tensor, *, root: int | None = None, grain: int = 1, once: bool = False, comm: Any = None
) -> tuple[Tensor, Tensor]:
    """The mean, and the variance that divides by the number of rows."""
    return built_in("mean_variance", x, root, grain, once, comm)[:2]


def l1_max(
    x: Tensor, *, root: int | None = None, grain: int = 1, once: bool = False, comm: Any = None
) -> tuple[Tensor, Tensor]:
    """The sum and the largest of the magnitudes."""
    return built_in("l1_max", x, root, grain, once, comm)[:2]


def argmax(x: Tensor, *, root: int | None = None, comm: Any = None) -> Tensor:
    """The global index of the first row with the largest value."""
    return built_in("max", x.detach(), root, 1, False, comm)[2]


def argmin(x: Tensor, *, root: int | None = None, comm: Any = None) -> Tensor:
    """The global index of the first row with the smallest value."""
    return built_in("min", x.detach(), root, 1, False, comm)[2]


def spread(x: Tensor, rows: int, *, grain: int = 1, comm: Any = None) -> Tensor:
    """Repeats a parameter that all ranks hold, once for each of this rank's `rows`. Every rank gets
    its whole gradient, which is summed in the tree, and so does not depend on the number of
    ranks."""
    with library_call():
        call = Call("spread", x, comm)
        shape: Shape = call.common_part().shape
        tree = _core.ReductionTree.make(call.ranks.context, rows, grain)

        def adjoint(gradient: Tensor) -> Tensor:
            sums = tree.reduce("sum", as_array(gradient), math.prod(shape))[0][:, 0]
            return torch.from_numpy(sums.copy()).to(gradient.dtype).view(shape)

        return call.record(x.detach().expand(rows, *shape).clone(), adjoint)
