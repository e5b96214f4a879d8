"""MPI's collectives and reductions as PyTorch functions, so that a whole MPI program has gradients.

Tensors are float32 or float64, on the CPU. A sequence is spread over the ranks along its first
axis, and a rank may hold none of it. A rank that gets no result gets an empty tensor. `comm` is an
mpi4py communicator; by default all ranks take part.

The objective is the sum of what all ranks call `backward` on, and every rank must take part in the
backward pass of every operation. `Tape` sees to that, where a rank does not use some result.
"""

from .collectives import (
    all_gather,
    all_reduce,
    all_to_all,
    broadcast,
    gather,
    halo_exchange,
    receive,
    reduce,
    reduce_scatter,
    scan,
    scatter,
    send,
    send_receive,
)
from .common import Tape
from .operators import Operator, check_adjoint, fold
from .reductions import (
    argmax,
    argmin,
    l1_max,
    logsumexp,
    max,
    mean_variance,
    min,
    norm,
    prod,
    spread,
    sum,
)

__all__ = [
    "Operator",
    "Tape",
    "all_gather",
    "all_reduce",
    "all_to_all",
    "argmax",
    "argmin",
    "broadcast",
    "check_adjoint",
    "fold",
    "gather",
    "halo_exchange",
    "l1_max",
    "logsumexp",
    "max",
    "mean_variance",
    "min",
    "norm",
    "prod",
    "receive",
    "reduce",
    "reduce_scatter",
    "scan",
    "scatter",
    "send",
    "send_receive",
    "spread",
    "sum",
]
