#!/usr/bin/env python3
"""Times LoRA training and batched generation on SmolLM2-135M, beside transformers with peft.

Run it with a Python that has a current PyTorch, transformers, peft and ganglion-tools. Both get
the same two cores and the same examples, first in batches that are padded to their longest, and
then packed. The peer is tried in several ways, and its best figure counts. The argument is the
number of rounds.
"""

import csv
import json
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from launch import BUILD, Settings, ganglion, machine, mebibytes, output_of, print_header, print_row

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BATCH, STEPS, WARM_STEPS = 4, 2, 1
POSITIONS, PACKED_ROWS = 256, 3  # a step then has about as many tokens as a padded one
PROMPTS, COUNTS = 16, (4, 68)
LORA = "{rank = 8, alpha = 16}"
KEPT_PAGES = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "17179869184",
    "THP_MEM_ALLOC_ENABLE": "1",
}
# The first way takes the least memory, and one of the others the least time.
WAYS = {"default": {}, "kept pages": KEPT_PAGES, "kept pages, oneDNN": KEPT_PAGES}


def examples(count: int, shortest: int, longest: int) -> list[list[int]]:
    random = np.random.default_rng(0)
    lengths = random.integers(shortest, longest + 1, size=count)
    lengths[0] = longest  # so that the first step takes all the memory that is needed
    return [random.integers(100, 40_000, size=each).tolist() for each in lengths]


TRAINING = examples(BATCH * STEPS, 64, POSITIONS)
PROMPT_TOKENS = examples(PROMPTS, 16, 48)


def training_rate(step_ends: Sequence[float], steps: int) -> float:
    """Over one epoch of that many steps, after the first few."""
    return sum(map(len, TRAINING)) / (step_ends[WARM_STEPS + steps - 1] - step_ends[WARM_STEPS - 1])


def generating_rate(generate: Callable[[int], object]) -> float:
    """From the difference between a long and a short continuation."""
    seconds = []
    for count in COUNTS:
        start = time.perf_counter()
        generate(count)
        seconds.append(time.perf_counter() - start)
    return PROMPTS * (COUNTS[1] - COUNTS[0]) / (seconds[1] - seconds[0])


def peak_bytes(of: int) -> int:
    return 1024 * resource.getrusage(of).ru_maxrss


def use_onednn() -> None:
    """PyTorch's products go to MKL, which is slow on some of AMD's processors."""
    import torch

    def product(x: Any, weight: Any, bias: Any = None) -> Any:
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    class FrozenProduct(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, x: Any, weight: Any) -> Any:
            context.weight = weight
            return product(x, weight)

        @staticmethod
        def backward(context: Any, gradient: Any) -> Any:
            return product(gradient.contiguous(), context.weight.T), None

    plain = torch.nn.Linear.forward
    torch.nn.Linear.forward = lambda self, x: (
        plain(self, x) if self.weight.requires_grad else FrozenProduct.apply(x, self.weight)
    )


def peer(way: str, batches: str) -> dict[str, float]:
    import peft
    import torch
    import transformers

    def padded(rows: list[list[int]], side: str) -> dict[str, Any]:
        tensors = [torch.tensor(each) for each in rows]
        tokens = torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_side=side)
        return {"input_ids": tokens, "attention_mask": (tokens > 0).long()}

    torch.set_num_threads(2)
    if "oneDNN" in way:
        use_onednn()
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)

    def generate(count: int) -> object:
        lengths = {"min_new_tokens": count, "max_new_tokens": count, "pad_token_id": 0}
        return model.generate(**padded(PROMPT_TOKENS, "left"), do_sample=False, **lengths)

    def training_batch(rows: list[list[int]]) -> dict[str, Any]:
        if batches == "packed":
            return dict(transformers.DataCollatorWithFlattening()([{"input_ids": r} for r in rows]))
        batch = padded(rows, "right")
        return batch | {"labels": batch["input_ids"].masked_fill(batch["input_ids"] == 0, -100)}

    if batches == "generating":
        model.requires_grad_(False)
        generate(2)
        return {"rate": generating_rate(generate)}
    adapters = peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")
    model = peft.get_peft_model(model, adapters)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], fused=True)
    ends = []
    for step in range(WARM_STEPS + STEPS):
        first = step % STEPS * BATCH
        model(**training_batch(TRAINING[first : first + BATCH]), use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        ends.append(time.perf_counter())
    return {"rate": training_rate(ends, STEPS), "memory": peak_bytes(resource.RUSAGE_SELF)}


def ours(folder: str, batches: str) -> dict[str, float]:
    def generate(count: int) -> None:
        words = ["--prompts", f"{folder}/prompts.jsonl", "--temperature", 0, "--count", count]
        output_of([BUILD / "ganglion", "generate", f"{folder}/model", *words, "--threads", 2])

    if batches == "generating":
        return {"rate": generating_rate(generate)}
    keys: Settings = {"data.train": f"{folder}/data.h5", "data.pack": batches == "packed"}
    keys |= {"train.optimizer": "adamw", "train.lr": 0.001, "train.shuffle": False}
    keys |= {"train.batch": PACKED_ROWS if batches == "packed" else BATCH}
    keys |= {"train.steps": WARM_STEPS + STEPS + 1}
    with tempfile.TemporaryDirectory() as run:
        words = ["--out", run, "--set", f"model.lora={LORA}"]
        ganglion("train", Path(folder, "model/job.toml"), *words, threads=2, settings=keys)
        with open(f"{run}/metrics.csv") as file:
            rows = list(csv.DictReader(file))
    rate = training_rate([float(r["seconds"]) for r in rows], sum(r["epoch"] == "1" for r in rows))
    return {"rate": rate, "memory": peak_bytes(resource.RUSAGE_CHILDREN)}


def prepare(folder: Path) -> None:
    from ganglion_tools.language.importing import import_model

    job = import_model(MODEL, folder / "model", POSITIONS)
    # Without its end token, every sequence has the same length as the peer's.
    lines = job.read_text().splitlines(keepends=True)
    job.write_text("".join(line for line in lines if not line.startswith("end_tokens")))
    with h5py.File(folder / "data.h5", "w") as file:
        file["tokens"] = np.concatenate(TRAINING)
        file["starts"] = np.cumsum([0, *map(len, TRAINING)])
    prompts = (json.dumps({"tokens": each}) + "\n" for each in PROMPT_TOKENS)
    (folder / "prompts.jsonl").write_text("".join(prompts))


def in_process(*words: str, environment: dict[str, str] | None = None) -> Any:
    """Each side has a process of its own, for the sake of its peak of memory."""
    return json.loads(output_of([sys.executable, __file__, *words], environment))


def compare(folder: str, batches: str, rounds: int) -> None:
    figures: dict[str, list[dict[str, float]]] = {name: [] for name in ("ours", *WAYS)}
    for _ in range(rounds):
        figures["ours"].append(in_process("ours", folder, batches))
        for way, environment in WAYS.items():
            figures[way].append(in_process("peer", way, batches, environment=environment))
    for key, best, show in (("rate", max, "{:.0f} tokens/s".format), ("memory", min, mebibytes)):
        if key in figures["ours"][0]:
            own, *others = (statistics.median(one[key] for one in f) for f in figures.values())
            print_row([batches, *map(show, (own, *others)), f"{own / best(others):.2f}"])


def main() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    if sys.argv[1:2] in (["ours"], ["peer"]):
        return print(json.dumps((ours if sys.argv[1] == "ours" else peer)(*sys.argv[2:])))
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder))
        print(machine())
        print_header("", "Ganglion", *(f"Peer, {way}" for way in WAYS), "Over the peer's best")
        for batches in ("padded", "packed", "generating"):
            compare(folder, batches, int(sys.argv[1]) if sys.argv[1:] else 3)


if __name__ == "__main__":
    main()
