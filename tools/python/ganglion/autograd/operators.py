"""Reductions by an operator of your own."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from ganglion_tools.digests import Array
from torch import Tensor

from .._ranks import library_call
from .._results import InputError
from .common import Part, as_array
from .reductions import Reducing


class Operator:
    """The base of an operator. It must be associative, and need not commute. A row, a state and the
    result are each one tensor. Tensors that the operator holds itself get no gradient.

    With `combine` alone, the adjoint is derived from it. With `pre` and `post`, the backward pass
    calls those instead, and the forward pass keeps no states.
    """

    def lift(self, x: Tensor, index: int) -> Tensor:
        """Turns the row with this global index into a state."""
        return x

    def combine(self, a: Tensor, b: Tensor) -> Tensor:
        """Joins the states of two neighbouring runs of rows."""
        raise NotImplementedError

    def finish(self, y: Tensor) -> Tensor:
        """Turns the last state into the result."""
        return y

    def pre(self, y: Tensor, gradient: Tensor) -> Any:
        """Makes a seed from the last state and the result's gradient."""
        return gradient

    def post(self, x: Tensor, y: Tensor, seed: Any, index: int) -> Tensor:
        """One row's gradient."""
        raise NotImplementedError


class FunctionOperator(Operator):
    def __init__(self, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        self.function = function

    def combine(self, a: Tensor, b: Tensor) -> Tensor:
        return self.function(a, b)


def pull_back(
    function: Callable[..., Tensor], inputs: Sequence[Tensor], gradient: Tensor
) -> list[Tensor]:
    """The gradients of a function's inputs, given that of its result."""
    with torch.enable_grad():
        leaves = [each.detach().requires_grad_() for each in inputs]
        y = function(*leaves)
        found = (
            torch.autograd.grad(y, leaves, gradient, allow_unused=True)
            if y.requires_grad
            else [None] * len(leaves)
        )
    return [
        torch.zeros_like(leaf) if each is None else each
        for leaf, each in zip(leaves, found, strict=True)
    ]


def fold_rows(op: Operator, rows: Tensor, first: int) -> Tensor:
    state = op.lift(rows[0], first)
    for place in range(1, len(rows)):
        state = op.combine(state, op.lift(rows[place], first + place))
    return state


def written_adjoint(op: Operator, x: Tensor, first: int, state: Tensor, gradient: Tensor) -> Tensor:
    seed, found = op.pre(state, gradient), torch.zeros_like(x)
    for place, row in enumerate(x):
        found[place] = op.post(row, state, seed, first + place)
    return found


class Folding:
    """One reduction. The tree's messages go on even if the operator raises, and then all ranks
    do."""

    def __init__(self, call: Reducing, x: Tensor, op: Operator) -> None:
        self.call, self.x, self.op, self.first = call, x.detach().clone(), op, call.tree.first()
        self.is_derived = type(op).post is Operator.post
        self.operands: list[tuple[Tensor, Tensor]] = []
        self.failure: Exception | None = None
        with call.ranks.agreed("lifting a row"):
            own = Part.of(op.lift(self.x[0], self.first) if len(x) else None)
        parts = map(Part.decoded, call.ranks.context.all_gather(own.encoded()))
        self.form = next(part for part in parts if part.dtype is not None)

    def guarded(self, work: Callable[..., None]) -> Callable[..., None]:
        def run(*arguments: Any) -> None:
            try:
                if self.failure is None:
                    work(*arguments)
            except Exception as error:
                self.failure = error

        return run

    def state_in(self, values: Array) -> Tensor:
        return torch.tensor(values, dtype=self.form.dtype).view(self.form.shape)

    def store(self, state: Tensor, values: Array) -> None:
        if tuple(state.shape) != self.form.shape:
            raise InputError(
                f"a state has the shape {list(state.shape)}, but the first has "
                f"{list(self.form.shape)}"
            )
        values[:] = as_array(state)

    def rows(self, begin: int, end: int) -> slice:
        return slice(begin - self.first, end - self.first)

    def forward(self) -> Tensor:
        def fold_leaf(begin: int, end: int, to: Array) -> None:
            self.store(fold_rows(self.op, self.x[self.rows(begin, end)], begin), to)

        def join(left: Array, right: Array) -> None:
            pair = self.state_in(left), self.state_in(right)
            if self.is_derived and self.call.needs_gradient:
                self.operands.append(pair)
            self.store(self.op.combine(*pair), left)

        width = torch.Size(self.form.shape).numel()
        self.state = self.state_in(
            self.call.tree.reduce_states(width, self.guarded(fold_leaf), self.guarded(join))
        )
        self.call.ranks.share_failure(self.failure)
        with self.call.ranks.agreed("finishing a reduction"):
            return self.op.finish(self.state.clone())

    def backward(self, gradient: Tensor) -> Tensor:
        with self.call.ranks.agreed("starting an adjoint"):
            if not self.is_derived:
                return written_adjoint(self.op, self.x, self.first, self.state, gradient)
            seed = pull_back(self.op.finish, [self.state], gradient)[0]
        found, operands = torch.zeros_like(self.x), list(self.operands)

        def unfold(begin: int, end: int, values: Array) -> None:
            rows = self.rows(begin, end)
            found[rows] = pull_back(
                lambda leaf: fold_rows(self.op, leaf, begin), [self.x[rows]], self.state_in(values)
            )[0]

        def unjoin(left: Array, right: Array) -> None:
            left[:], right[:] = map(
                as_array, pull_back(self.op.combine, operands.pop(), self.state_in(left))
            )

        self.call.tree.reverse_states(
            as_array(seed.double()), self.guarded(unfold), self.guarded(unjoin)
        )
        self.call.ranks.share_failure(self.failure)
        return found


def fold(
    x: Tensor,
    op: Operator | Callable[[Tensor, Tensor], Tensor],
    *,
    root: int | None = None,
    grain: int = 1,
    once: bool = False,
    comm: Any = None,
) -> Tensor:
    """Reduces all ranks' rows by an Operator, or by a function that combines two. The order of the
    calls depends only on the rows' global indices. The other arguments are as for `sum`."""
    with library_call():
        call = Reducing("fold", x, root, grain, once, comm)
        with torch.no_grad():
            folding = Folding(call, x, op if isinstance(op, Operator) else FunctionOperator(op))
            y = folding.forward()
        return call.deliver(y, folding.backward)


def check_adjoint(op: Operator, x: Tensor, gradient: Tensor, tolerance: float = 1e-5) -> None:
    """Raises an InputError unless `pre` and `post` agree with the derived adjoint on these rows,
    within `tolerance` times (1 + its magnitude). It runs on one rank."""
    x = x.detach()
    derived = pull_back(lambda rows: op.finish(fold_rows(op, rows, 0)), [x], gradient)[0]
    written = written_adjoint(op, x, 0, fold_rows(op, x, 0), gradient)
    for row, (got, expected) in enumerate(zip(written, derived, strict=True)):
        if not torch.allclose(got, expected, tolerance, tolerance):
            raise InputError(
                f"pre and post give {got.tolist()} for row {row}, but the derived adjoint is "
                f"{expected.tolist()}"
            )
