"""PyTorch's whole training step, captured as a CUDA graph and replayed.

Its batch stays on the GPU and nothing reads its loss, so it never waits for the host or the bus.
"""

import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any

import torch
from peer import OPTIMIZERS, model_and_batch


def captured(step: Callable[[], None]) -> torch.cuda.CUDAGraph:
    # Plain steps come first, in which cuDNN chooses its kernels and the optimiser makes its state.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph


def step_seconds(step: Callable[[], None], seconds: float) -> float:
    def mean_of(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            step()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    count = max(2, int(seconds / 5 / mean_of(2)))
    return statistics.median(mean_of(count) for _ in range(5))


def fastest_seconds(step: Callable[[], None], seconds: float) -> float:
    """As it is, or as a graph, if it can be captured."""
    plain = step_seconds(step, seconds)
    try:
        return min(plain, step_seconds(captured(step).replay, seconds))
    except RuntimeError:
        return plain


def on_gpu(job: dict[str, Any], batch: int, rule: str) -> tuple[Any, Any, Any, Any]:
    """The model, its inputs, their targets and the optimiser."""
    torch.backends.cudnn.benchmark = True
    with torch.device("cuda"):
        model, x, y = model_and_batch(job, batch)
    has_counter = {"capturable": True} if rule.startswith("adam") else {}
    optimizer = OPTIMIZERS[rule](
        model.parameters(), lr=job["train"]["lr"], fused=True, **has_counter
    )
    return model, x, y, optimizer


def compiled_step(job: dict[str, Any], batch: int, rule: str) -> Callable[[], None]:
    """Autocast to bfloat16, with the model and its loss compiled together."""
    model, x, y, optimizer = on_gpu(job, batch, rule)
    loss_of = torch.compile(lambda x, y: torch.nn.functional.cross_entropy(model(x), y))

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            loss = loss_of(x, y)
        loss.backward()
        optimizer.step()

    for _ in range(3):
        step()
    torch.cuda.synchronize()
    return step


def graph_seconds(
    job: dict[str, Any], batch: int, rule: str, precisions: Iterable[str], seconds: float
) -> list[float]:
    """The seconds of a step in each precision. bfloat16 is autocast, with float32 weights."""
    model, x, y, optimizer = on_gpu(job, batch, rule)

    def seconds_in(precision: str) -> float:
        torch.backends.cuda.matmul.allow_tf32 = precision != "float32"
        torch.backends.cudnn.allow_tf32 = precision != "float32"

        def step() -> None:
            optimizer.zero_grad()
            with torch.autocast(
                "cuda", torch.bfloat16, precision == "bfloat16", cache_enabled=False
            ):
                loss = torch.nn.functional.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()

        return step_seconds(captured(step).replay, seconds)

    return [seconds_in(precision) for precision in precisions]
