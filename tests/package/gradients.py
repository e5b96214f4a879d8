"""Run under mpirun by test_launches.py. It prints a hash of what must not depend on the ranks."""

import hashlib

import pytest
import torch
from mpi4py import MPI  # MPI is started before Ganglion is imported

# isort: split
from ganglion import InputError, RunError, autograd

torch.set_default_dtype(torch.float64)
torch.set_num_threads(1)
torch.manual_seed(0)
RANK, RANKS = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LAST = RANKS - 1
ROWS = 4
COUNTS = [(rank + 1) ** 2 * ROWS // RANKS**2 - rank**2 * ROWS // RANKS**2 for rank in range(RANKS)]
FIRST = sum(COUNTS[:RANK])
OWN = slice(FIRST, FIRST + COUNTS[RANK])
seen = hashlib.sha256()


class Once(torch.autograd.Function):
    """Gives rank 0's copy of a shared value the whole gradient, or all ranks that of rank 0's."""

    @staticmethod
    def forward(ctx, x, is_input):
        ctx.is_input = is_input
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return MPI.COMM_WORLD.allreduce(gradient) if ctx.is_input else gradient * (RANK == 0), None


def whole(function):
    """The function of all ranks' rows that gives all ranks' results, which gradcheck can vary."""
    return lambda x: Once.apply(
        autograd.all_gather(function(Once.apply(x, True)[OWN]).reshape(-1)), False
    )


def check(function, expected, x):
    """`expected` takes the list of all ranks' rows, and gives that of their results."""
    wanted = torch.cat([each.reshape(-1) for each in expected(list(x.split(COUNTS)))])
    assert torch.allclose(whole(function)(x), wanted)
    assert torch.autograd.gradcheck(whole(function), x, check_undefined_grad=False)


def on_last(value):
    return [torch.zeros(0)] * LAST + [value]


def total(x):
    return x.square().sum(0)


def check_collectives(x):
    def ring(own):
        return autograd.send_receive(own, (RANK + 1) % RANKS, (RANK - 1) % RANKS)

    def halos(parts):
        starts = [sum(COUNTS[:rank]) for rank in range(RANKS)]
        return [
            x[torch.arange(start - 2, start + len(part) + 2) % ROWS]
            for start, part in zip(starts, parts, strict=True)
        ]

    def shares(parts):
        return [
            part[r * len(part) // RANKS : (r + 1) * len(part) // RANKS]
            for r in range(RANKS)
            for part in parts
        ]

    check(
        lambda own: autograd.broadcast(own, LAST),
        lambda parts: [parts[-1]] * RANKS,
        x,
    )
    check(lambda own: autograd.reduce(total(own), LAST), lambda _: on_last(total(x)), x)
    check(lambda own: autograd.all_reduce(total(own)), lambda _: [total(x)] * RANKS, x)
    check(
        lambda own: autograd.scan(total(own)),
        lambda parts: [total(torch.cat(parts[: r + 1])) for r in range(RANKS)],
        x,
    )
    check(
        lambda own: autograd.scatter(autograd.gather(own, LAST).flip(0), LAST),
        lambda _: [x.flip(0)],
        x,
    )
    check(
        lambda own: autograd.reduce_scatter(autograd.all_gather(own), counts=COUNTS),
        lambda _: [RANKS * x],
        x,
    )
    check(autograd.all_to_all, shares, x)
    check(lambda own: autograd.halo_exchange(own, 2, periodic=True), halos, x)
    check(ring, lambda parts: parts[-1:] + parts[:-1], x)


class Compose(autograd.Operator):
    """Of affine maps, which do not commute."""

    def combine(self, a, b):
        return torch.stack([b[0] * a[0], b[0] * a[1] + b[1]])


class WeightedNorm(autograd.Operator):
    def lift(self, x, index):
        return (index + 1) * x * x

    def combine(self, a, b):
        return a + b

    def finish(self, y):
        return y.sqrt()

    def pre(self, y, gradient):
        return gradient / y.sqrt()

    def post(self, x, y, seed, index):
        return (index + 1) * x * seed


def composed(x):
    return torch.stack([x[:, 0].prod(), sum(x[i, 1] * x[i + 1 :, 0].prod() for i in range(ROWS))])


def gradient_of(function, x):
    own = x[OWN].detach().requires_grad_()
    y = function(own)
    (found,) = torch.autograd.grad(y.sum(), own)
    found = autograd.all_gather(found)
    seen.update(y.detach().numpy().tobytes() + found.numpy().tobytes())
    return found


def check_reductions(x):
    for function, expected in [
        (autograd.sum, x.sum(0)),
        (autograd.prod, x.prod(0)),
        (autograd.max, x.amax(0)),
        (autograd.min, x.amin(0)),
        (autograd.logsumexp, x.logsumexp(0)),
        (autograd.norm, x.norm(dim=0)),
        (
            lambda own, **keys: torch.stack(autograd.mean_variance(own, **keys)),
            torch.stack([x.mean(0), x.var(0, unbiased=False)]),
        ),
        (
            lambda own, **keys: torch.stack(autograd.l1_max(own, **keys)),
            torch.stack([x.abs().sum(0), x.abs().amax(0)]),
        ),
        (lambda own, **keys: autograd.fold(own, Compose(), **keys), composed(x)),
        (
            lambda own, **keys: autograd.fold(own, WeightedNorm(), **keys),
            (x * x * torch.arange(1, ROWS + 1)[:, None]).sum(0).sqrt(),
        ),
    ]:
        check(function, lambda _, y=expected: [y] * RANKS, x)
        check(lambda own, f=function: f(own, root=LAST), lambda _, y=expected: on_last(y), x)
        for dtype in (torch.float32, torch.float64):
            gradient_of(lambda own, f=function: f(own, once=True), x.to(dtype))


def check_ties_and_zeros():
    x = torch.tensor([[2.0, 0, 0, 0], [3, 5, 0, 0], [3, 2, 7, 0], [1, 3, 1, 0]])
    assert autograd.argmax(x[OWN]).tolist() == [1, 1, 2, 0]
    assert (
        gradient_of(lambda own: autograd.max(own, once=True), x) == torch.eye(4)[[1, 1, 2, 0]].T
    ).all()
    assert gradient_of(lambda own: autograd.prod(own, once=True), x).T.tolist() == [
        [9, 6, 6, 18],
        [30, 0, 0, 0],
        [0] * 4,
        [0] * 4,
    ]
    assert (gradient_of(lambda own: autograd.norm(own, once=True), x)[:, 3] == 0).all()
    assert torch.autograd.gradcheck(
        whole(autograd.prod), x.requires_grad_(), check_undefined_grad=False
    )


def check_tapes_and_mistakes():
    x = torch.tensor([3.0], requires_grad=RANK == 0)
    with autograd.Tape() as tape:
        y = x if RANK == 0 else autograd.receive(RANK - 1)
        if RANK < LAST:
            autograd.send(2 * y, RANK + 1)
    tape.backward(y if RANK == LAST else None)
    assert RANK > 0 or x.grad == 2**LAST

    x.grad = None
    autograd.broadcast(x if RANK == 0 else None).backward()
    assert RANK > 0 or x.grad == RANKS

    autograd.check_adjoint(WeightedNorm(), torch.rand(5, 2), torch.ones(2))
    wrong = type("Wrong", (WeightedNorm,), {"pre": lambda self, y, gradient: gradient})
    with pytest.raises(InputError, match="row 0"):
        autograd.check_adjoint(wrong(), torch.rand(5, 2), torch.ones(2))
    with pytest.raises(InputError, match="float32 or float64"):
        autograd.all_reduce(x.long() if RANK == LAST else x)
    with pytest.raises(ZeroDivisionError if RANK == 0 else RunError):
        autograd.fold(torch.ones(2), lambda a, b: a * (1 / RANK))
    if RANKS > 1:
        with pytest.raises(InputError, match="but rank 1"):
            autograd.all_reduce(torch.ones(RANK + 1))
        first, second = autograd.all_reduce(x), autograd.scan(x)
        with pytest.raises(InputError, match="the ranks disagree"):
            (first if RANK == 0 else second).backward()


rows = torch.randn(ROWS, 2, requires_grad=True)
check_collectives(rows)
check_reductions(rows)
check_ties_and_zeros()
check_tapes_and_mistakes()
if RANK == 0:
    print(seen.hexdigest())
