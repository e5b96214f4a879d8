"""Seeded random dense, convolutional and transformer models, which no kernel was tuned for."""

import math
from itertools import pairwise
from random import Random

from workloads import Workload, dense_job, gpt_job, job_of

MOST_MULTIPLY_ADDS = 2e9
"""Of a forward pass. A batch is cut to this, so that a sweep takes minutes."""


def log_uniform(draws: Random, least: int, most: int) -> int:
    return round(math.exp(draws.uniform(math.log(least), math.log(most))))


def some_batch(draws: Random, most: int, multiply_adds: float) -> int:
    return max(1, min(log_uniform(draws, 1, most), int(MOST_MULTIPLY_ADDS / multiply_adds)))


def dense_model(draws: Random, seed: int) -> Workload:
    widths = [log_uniform(draws, 64, 4096) for _ in range(draws.randint(3, 6))]
    weights = sum(a * b for a, b in pairwise(widths))
    optimizer = draws.choice(["sgd", "momentum", "adam"])
    batch = some_batch(draws, 1024, weights)
    return Workload(f"dense-{seed}", batch, optimizer, dense_job(*widths))


def convolutional_model(draws: Random, seed: int) -> Workload:
    """Stages of plain, residual or depthwise separable blocks. Each stage halves the image."""
    first_size = size = log_uniform(draws, 24, 160)
    channels = 3
    has_norms = draws.random() < 0.6
    layers: list[dict[str, object]] = []
    multiply_adds = 0

    def add_conv(filters: int, kernel: int, stride: int = 1, groups: int = 1) -> None:
        nonlocal channels, size, multiply_adds
        window = {"filters": filters, "kernel": kernel, "padding": kernel // 2, "stride": stride}
        layers.append({"type": "conv", **window, "groups": groups, "bias": not has_norms})
        if has_norms:
            layers.append({"type": "batch_norm"})
        layers[-1] |= {"name": f"part{len(layers)}", "activation": "relu"}
        size = (size - 1) // stride + 1
        multiply_adds += size**2 * kernel**2 * filters * channels // groups
        channels = filters

    filters = log_uniform(draws, 12, 64)
    add_conv(filters, draws.choice([3, 5, 7]))
    for _ in range(draws.randint(2, 4)):
        filters = round(filters * draws.uniform(1.2, 2.2))
        if draws.random() < 0.5:
            layers.append({"type": "max_pool", "kernel": 2})
            size //= 2
            add_conv(filters, draws.choice([1, 3, 3, 5]))
        else:
            add_conv(filters, 3, stride=2)
        start = layers[-1]["name"]
        block = draws.choice(["plain", "residual", "separable"])
        add_conv(filters, 3, groups=filters if block == "separable" else 1)
        if block != "plain":
            add_conv(filters, 1 if block == "separable" else 3)
        if block == "residual":
            del layers[-1]["activation"]
            inputs = [layers[-1]["name"], start]
            layers.append({"type": "add", "inputs": inputs, "activation": "relu"})
    layers += [{"type": "global_avg_pool"}, {"type": "dense", "size": log_uniform(draws, 10, 1000)}]
    text = job_of([3, first_size, first_size], layers)
    return Workload(f"conv-{seed}", some_batch(draws, 64, multiply_adds), "momentum", text)


def transformer(draws: Random, seed: int) -> Workload:
    heads = draws.randint(2, 8)
    width = heads * draws.choice([16, 32, 48, 64])
    vocabulary = log_uniform(draws, 64, 16384)
    for_a_token = width * (48 * width + vocabulary)
    positions = min(log_uniform(draws, 16, 768), int(MOST_MULTIPLY_ADDS / for_a_token))
    batch = some_batch(draws, 32, positions * for_a_token)
    return Workload(f"gpt-{seed}", batch, text=gpt_job(positions, width, heads, vocabulary))


def random_workloads(count: int) -> list[Workload]:
    kinds = (dense_model, convolutional_model, transformer)
    return [kinds[seed % len(kinds)](Random(seed), seed) for seed in range(count)]
