#!/usr/bin/env python3
"""Imports the published ResNet-18 into FOLDER, compares its logits with PyTorch's, and fine-tunes
it for a few steps on 1, 2, 3 and 5 ranks. It needs timm and ganglion-tools."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import timm
import torch
from ganglion_tools.pytorch import from_torch, load_into

ROOT = Path(__file__).resolve().parents[2]


def ganglion(ranks: int, *words: object) -> Any:
    command = ["mpirun", "--oversubscribe", "-n", ranks, ROOT / "build/ganglion", *words]
    return json.loads(subprocess.check_output([*map(str, command), "--json", "--quiet"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    folder = parser.parse_args().folder
    if folder.exists() and any(folder.iterdir()):
        parser.error(f"{folder} is not empty; choose a new folder")
    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    from_torch(model, [3, 224, 224], folder)
    random = np.random.default_rng(1)
    x, data = random.normal(size=(16, 3, 224, 224)).astype("f4"), folder / "data.h5"
    with h5py.File(data, "w") as file:
        file.update(x=x, y=random.integers(1000, size=len(x)))

    def train(ranks: int, steps: int) -> Any:
        out = folder / f"steps-{steps}-ranks-{ranks}"
        keys = [f"train.init={folder / 'weights.h5'}", f"train.steps={steps}"]
        words = [word for key in keys for word in ("--set", key)]
        return ganglion(ranks, "train", ROOT / "jobs/resnet18.toml", "--out", out, *words)

    def gap(checkpoint: str) -> float:
        ganglion(2, "predict", checkpoint, data, "--out", folder / "logits.npy")
        with torch.no_grad():
            expected = model(torch.from_numpy(x)).numpy()
        return float(np.abs(np.load(folder / "logits.npy") - expected).max())

    published = gap(train(1, 0)["checkpoint"])
    print(f"The published weights give PyTorch's logits within {published:.1e}.")
    runs = {ranks: train(ranks, 4) for ranks in (1, 2, 3, 5)}
    for ranks, run in runs.items():
        print(f"Digest after 4 steps on {ranks} ranks: {run['digest']}")
    load_into(model, runs[5]["checkpoint"])
    tuned = gap(runs[5]["checkpoint"])
    print(f"With the new weights in the module, the logits agree within {tuned:.1e}.")
    digests = {run["digest"] for run in runs.values()}
    sys.exit(0 if published < 1e-3 and tuned < 1e-3 and len(digests) == 1 else 1)


if __name__ == "__main__":
    main()
