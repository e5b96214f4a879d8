#!/usr/bin/env python3
"""Times greedy generation with the published GPT-2, by Ganglion and by transformers in turn.

Run it with a Python that has a current PyTorch, transformers and ganglion-tools. Each time is the
difference between a long and a short continuation, which leaves out the loading and the prompt.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable

import torch
import transformers
from ganglion_tools.language.importing import import_model
from launch import BUILD, machine, machine_limits, output_of

MODEL = "openai-community/gpt2"
PROMPT = list(range(1000, 1016))
COUNTS = (4, 204)


def tokens_a_second(generate: Callable[[int], object]) -> float:
    seconds = []
    for count in COUNTS:
        start = time.perf_counter()
        generate(count)
        seconds.append(time.perf_counter() - start)
    return (COUNTS[1] - COUNTS[0]) / (seconds[1] - seconds[0])


def main() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    torch.set_num_threads(2)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)

    def theirs(count: int) -> object:
        lengths = {"min_new_tokens": count, "max_new_tokens": count}
        return model.generate(torch.tensor([PROMPT]), do_sample=False, pad_token_id=0, **lengths)

    with tempfile.TemporaryDirectory() as folder:
        import_model(MODEL, folder, 16)
        command = [BUILD / "ganglion", "generate", folder, "--tokens", ",".join(map(str, PROMPT))]

        def ours(count: int) -> object:
            return output_of([*command, "--temperature", 0, "--threads", 2, "--count", count])

        theirs(1)
        rounds = [(tokens_a_second(ours), tokens_a_second(theirs)) for _ in range(3)]
    own, other = map(statistics.median, zip(*rounds, strict=True))
    print(f"{machine()}; PyTorch {torch.__version__}, transformers {transformers.__version__}.")
    print(f"{own:.1f} tokens a second, beside {other:.1f}: {own / other:.2f} times as many.")
    weight_bytes = 4 * model.num_parameters()
    _, _, reading, _ = machine_limits()
    share = own * weight_bytes / reading
    print(f"That reads the weights at {share:.0%} of {reading / 1e9:.1f} GB/s.")


if __name__ == "__main__":
    main()
