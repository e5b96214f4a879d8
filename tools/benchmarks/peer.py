#!/usr/bin/env python3
"""Times PyTorch's training step on a job's model, and prints the median seconds.

With --ranks 2 it is DTensor tensor parallel over gloo; otherwise eager. speed.py and
gpu-check launch it. On a GPU, each step brings its batch from host memory, as Ganglion's does.
"""

import argparse
import statistics
import tempfile
import time
import tomllib
from pathlib import Path
from typing import Any

import torch
from torch import distributed, nn


def build(job: dict[str, Any], example: torch.Tensor) -> nn.Sequential:
    model = nn.Sequential()
    for layer in job["layer"]:
        shape = model(example).shape[1:]
        if layer["type"] == "conv":
            model.append(
                nn.Conv2d(shape[0], layer["filters"], layer["kernel"], padding=layer["padding"])
            )
        elif layer["type"] == "max_pool":
            model.append(nn.MaxPool2d(layer["kernel"]))
        else:
            model.extend(
                [nn.Flatten()] * (len(shape) > 1) + [nn.Linear(shape.numel(), layer["size"])]
            )
        if layer.get("activation") == "relu":
            model.append(nn.ReLU(inplace=True))
    return model


def split_tensors(model: nn.Sequential, ranks: int) -> None:
    """Columns and rows in turn, which needs one all-reduce for each pair of layers."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import parallel

    names = [name for name, layer in model.named_children() if isinstance(layer, nn.Linear)]
    styles = (parallel.ColwiseParallel, parallel.RowwiseParallel)
    plan = {name: styles[position % 2]() for position, name in enumerate(names)}
    for layer in model:
        layer.inplace = False  # DTensor's outputs are views that may not be changed
    parallel.parallelize_module(model, init_device_mesh("cpu", (ranks,)), plan)


def time_steps(rank: int, options: argparse.Namespace, meeting_place: str) -> None:
    torch.set_num_threads(options.cores // options.ranks)
    torch.manual_seed(0)
    job = tomllib.loads(Path(options.job).read_text())
    x = torch.rand(options.batch, *torch.tensor(job["model"]["input"]).reshape(-1)) * 2 - 1
    y = torch.randint(job["layer"][-1]["size"], (options.batch,))
    model = build(job, x[:1])
    if x.dim() == 4:
        model = model.to(memory_format=torch.channels_last)
        x = x.contiguous(memory_format=torch.channels_last)
    on_gpu = options.device == "cuda"
    if on_gpu:
        torch.backends.cudnn.benchmark = True
        model, x, y = model.cuda(), x.pin_memory(), y.pin_memory()
    if options.ranks > 1:
        distributed.init_process_group("gloo", meeting_place, rank=rank, world_size=options.ranks)
        split_tensors(model, options.ranks)
    kind = torch.optim.Adam if options.optimizer == "adam" else torch.optim.SGD
    extra = {"momentum": 0.9} if options.optimizer == "momentum" else {}
    fused = options.ranks == 1  # DTensor has no fused SGD
    optimizer = kind(model.parameters(), lr=job["train"]["lr"], fused=fused, **extra)

    def step() -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        inputs, targets = (each.cuda(non_blocking=True) for each in (x, y)) if on_gpu else (x, y)
        nn.functional.cross_entropy(model(inputs), targets).backward()
        optimizer.step()
        if on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    count = torch.tensor(max(3, int(options.seconds / min(step() for _ in range(3)))))
    if options.ranks > 1:
        distributed.broadcast(count, 0)
    median = statistics.median(step() for _ in range(count))
    if rank == 0:
        print(median)
    if options.ranks > 1:
        distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--optimizer", choices=["sgd", "momentum", "adam"], default="sgd")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1)
    options = parser.parse_args()
    if options.ranks == 1:
        return time_steps(0, options, "")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(time_steps, (options, f"file://{folder}/meet"), options.ranks)


if __name__ == "__main__":
    main()
