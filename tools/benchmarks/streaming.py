#!/usr/bin/env python3
"""Measures a rank's peak memory and step on an HDF5 dataset, and on ten times as much."""

import tempfile
from pathlib import Path

import h5py
import numpy as np
from launch import bench, mebibytes, print_header, print_row


def main() -> None:
    random = np.random.default_rng(0)
    block = random.normal(size=(2000, 3, 32, 32)).astype("f4")
    print_header("Data", "Peak memory of a rank", "Step, over the first row's")
    first = None
    for samples in (20_000, 200_000):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "data.h5")
            with h5py.File(path, "w") as file:
                x = file.create_dataset("x", (samples, *block.shape[1:]), "f4")
                for row in range(0, samples, len(block)):
                    x[row : row + len(block)] = block
                file["y"] = random.integers(10, size=samples)
            settings = {"data.synthetic": 0, "data.train": str(path), "train.batch": 32}
            found = bench("cnn32", settings, ranks=2)
            sizes = map(mebibytes, (path.stat().st_size, found["peak_rank_bytes"]))
            first = first or found["step_seconds"]
            print_row([*sizes, f"{found['step_seconds'] / first:.2f}"])


if __name__ == "__main__":
    main()
