"""Recovers the conductivities of a ring of two metals from one temperature reading. It is heat.cpp
with no backward pass written by hand, and prints the same digits on any number of ranks.

    mpirun -n 3 python tools/examples/heat.py
"""

import ganglion
import torch
from ganglion import autograd

CELLS, TIME_STEPS = 48, 30
RANK, RANKS = ganglion.rank(), ganglion.ranks()
OWN = torch.arange(RANK * CELLS // RANKS, (RANK + 1) * CELLS // RANKS)


def solve(conductivities: torch.Tensor) -> torch.Tensor:
    """Explicit finite volumes. Face i lies between cells i and i + 1."""
    of_cell = autograd.spread(conductivities, len(OWN))[torch.arange(len(OWN)), OWN * 2 // CELLS]
    heat = (OWN % 24 // 6 == 1).double()
    for _ in range(TIME_STEPS):
        flux = of_cell * autograd.halo_exchange(heat, periodic=True)[1:].diff()
        heat = heat + autograd.halo_exchange(flux, periodic=True)[:-1].diff()
    return heat


def main() -> None:
    reading = solve(torch.tensor([0.12, 0.37], dtype=torch.float64))
    guess = torch.tensor([0.25, 0.25], dtype=torch.float64, requires_grad=True)
    for turn in range(71):
        total, largest = autograd.l1_max(solve(guess) - reading, once=True)
        misfit = total / CELLS + largest
        if RANK == 0 and turn % 10 == 0:
            print(f"round {turn:3}  misfit {misfit:.3e}  conductivities", *guess.tolist())
        (slope,) = torch.autograd.grad(misfit, guess)
        # This misfit is steep right up to its minimum, so the steps must shrink by themselves.
        with torch.no_grad():
            guess -= 0.04 * 0.85**turn * slope / slope.norm().clamp(min=1e-300)


if __name__ == "__main__":
    main()
