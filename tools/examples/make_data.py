#!/usr/bin/env python3
"""Makes the data of jobs/unet.toml or jobs/allen-cahn.toml, as FOLDER/KIND.h5."""

import argparse
import os
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

Sample = tuple[NDArray[np.generic], NDArray[np.generic]]


def shapes(random: np.random.Generator, size: int) -> Sample:
    """A noisy image of equally bright discs and squares, and the class of each pixel."""
    rows, columns = np.mgrid[:size, :size]
    classes = np.zeros((size, size), "u1")
    for _ in range(4):
        (row, column), radius = random.uniform(0, size, 2), random.uniform(4, 9)
        down, across = np.abs(rows - row), np.abs(columns - column)
        kind = random.integers(1, 3)
        distance = np.hypot(down, across) if kind == 1 else np.maximum(down, across)
        if not classes[distance < radius + 2].any():
            classes[distance < radius] = kind
    image = (classes > 0) + random.normal(0, 0.3, classes.shape)
    return image[None].astype("f4"), classes


def allen_cahn(random: np.random.Generator, size: int) -> Sample:
    """A smooth random field u, and the same after a time of 1 under du/dt = 0.3 lap u + u - u^3."""
    waves = sum(k**2 for k in np.meshgrid(*[2 * np.pi * np.fft.fftfreq(size)] * 3))
    first = np.fft.ifftn(np.fft.fftn(random.normal(size=(size,) * 3)) * np.exp(-waves / 2)).real
    u = first = 0.5 * first / first.std()
    steps = 20
    for _ in range(steps):
        laplacian = sum(np.roll(u, by, axis) - u for axis in range(3) for by in (-1, 1))
        u = u + (0.3 * laplacian + u - u**3) / steps
    return first[None].astype("f4"), u[None].astype("f4")


KINDS = {"shapes": (shapes, 64), "allen-cahn": (allen_cahn, 16)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--samples", type=int, default=512)
    parser.add_argument("--size", type=int, help="of each axis; by default the job's")
    options = parser.parse_args()
    out = options.folder / f"{options.kind}.h5"
    if os.path.lexists(out):
        parser.error(f"{out} exists already; remove it, or choose another folder")
    make, size = KINDS[options.kind]
    random = np.random.default_rng(1)
    x, y = zip(*(make(random, options.size or size) for _ in range(options.samples)), strict=True)
    options.folder.mkdir(parents=True, exist_ok=True)
    with h5py.File(out, "x") as file:
        file.update(x=np.stack(x), y=np.stack(y))
        print(file.filename)


if __name__ == "__main__":
    main()
