#!/usr/bin/env python3
"""Times PyTorch's CPU step on a job's model, and prints its median time and memory as JSON.

With --ranks 2 it is DTensor tensor parallel over gloo; otherwise eager. speed.py launches it.
peer_graphs.py times the step on a GPU.
"""

import argparse
import json
import resource
import statistics
import tempfile
import time
import tomllib
from functools import partial
from pathlib import Path
from typing import Any

import torch
from peer_models import Bert, Gpt, Graph
from peer_products import use_fastest_products
from torch import distributed, nn

OPTIMIZERS = {
    "sgd": torch.optim.SGD,
    "momentum": partial(torch.optim.SGD, momentum=0.9),
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
}


def model_and_batch(
    job: dict[str, Any], batch: int
) -> tuple[nn.Module, torch.Tensor, torch.Tensor]:
    shape = (batch, *torch.tensor(job["model"]["input"]).reshape(-1).tolist())
    classes = job["layer"][-1]["size"]
    if any(layer["type"] == "sequence_pool" for layer in job["layer"]):
        tokens = torch.randint(job["layer"][0]["vocabulary"], shape)
        return Bert(job), tokens, torch.randint(classes, (batch,))
    if job["layer"][0]["type"] == "embedding":
        return Gpt(job), torch.randint(classes, shape), torch.randint(classes, shape).flatten()
    x = torch.rand(shape) * 2 - 1
    model = Graph(job, x[:2])
    if x.dim() == 4:
        model = model.to(memory_format=torch.channels_last)
        x = x.contiguous(memory_format=torch.channels_last)
    return model, x, torch.randint(classes, (batch,))


def split_tensors(model: nn.Module, ranks: int) -> None:
    """Columns and rows in turn, which needs one all-reduce for each pair of layers."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import parallel

    names = [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]
    styles = (parallel.ColwiseParallel, parallel.RowwiseParallel)
    plan = {name: styles[position % 2]() for position, name in enumerate(names)}
    model.in_place = False  # DTensor's outputs are views that may not be changed
    parallel.parallelize_module(model, init_device_mesh("cpu", (ranks,)), plan)


def time_steps(rank: int, options: argparse.Namespace, meeting_place: str) -> None:
    torch.set_num_threads(options.cores // options.ranks)
    torch.manual_seed(0)
    job = tomllib.loads(Path(options.job).read_text("utf-8"))
    model, x, y = model_and_batch(job, options.batch)
    if options.ranks > 1:
        distributed.init_process_group("gloo", meeting_place, rank=rank, world_size=options.ranks)
        split_tensors(model, options.ranks)
    elif options.tuned:
        use_fastest_products(lambda: model(x))
    fused = options.ranks == 1  # DTensor has no fused SGD
    optimizer = OPTIMIZERS[options.optimizer](
        model.parameters(), lr=job["train"]["lr"], fused=fused
    )
    if options.compile:
        model = torch.compile(model)

    def step() -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
        return time.perf_counter() - start

    count = torch.tensor(max(3, int(options.seconds / min(step() for _ in range(3)))))
    if options.ranks > 1:
        distributed.broadcast(count, 0)
    median = statistics.median(step() for _ in range(count))
    if rank == 0:
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(json.dumps({"step_seconds": median, "peak_rank_bytes": peak}))
    if options.ranks > 1:
        distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--optimizer", choices=OPTIMIZERS, default="sgd")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--compile", action="store_true", help="with torch.compile")
    parser.add_argument("--tuned", action="store_true", help="with the fastest products")
    options = parser.parse_args()
    if options.ranks == 1:
        return time_steps(0, options, "")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(time_steps, (options, f"file://{folder}/meet"), options.ranks)


if __name__ == "__main__":
    main()
