#!/usr/bin/env python3
"""Teaches a small language model to add, by reinforcement learning with GRPO.

For each question the model draws a group of answers, and a step moves it towards those whose reward
is above their group's mean. Other trainers must correct for a sampler whose probabilities differ
from the trainer's. Here they have the same bits, so the policy gradient is exactly a cross entropy
with the advantages as its weights.

It prints the same with `python grpo.py` and with `mpirun -n 2 python grpo.py`.
"""

import argparse
import re
from itertools import product
from typing import Any

import ganglion
import numpy as np

QUESTIONS = 8  # in a step
GROUP = 8  # answers to each
ANSWER_TOKENS = 4

Sum = tuple[int, int]


def answers_to(net: ganglion.Network, sums: list[Sum], **options: Any) -> Any:
    prompts = [f"sum of {a} and {b}:" for a, b in sums]
    return net.generate(prompts, count=ANSWER_TOKENS, batch=QUESTIONS * GROUP, **options)


def reward(answer: str, question: Sum) -> float:
    """An answer must start with the sum. Any other number earns a little, as a step on the way."""
    number = re.match(r"\s*([0-9]+)", answer)
    return 0 if number is None else 1 if int(number[1]) == sum(question) else 0.1


def accuracy(net: ganglion.Network, sums: list[Sum]) -> float:
    answers = answers_to(net, sums, temperature=0)
    return float(np.mean([reward(a.text, s) == 1 for a, s in zip(answers, sums, strict=True)]))


def learn(net: ganglion.Network, sums: list[Sum], seed: int) -> float:
    """Takes one step, and returns the mean reward before it."""
    answers = answers_to(net, sums, samples=GROUP, seed=seed)
    rewards = np.array([reward(each.text, sums[i // GROUP]) for i, each in enumerate(answers)])
    groups = rewards.reshape(-1, GROUP)
    spread = groups.std(axis=1, keepdims=True) + 1e-4
    advantages = ((groups - groups.mean(axis=1, keepdims=True)) / spread).ravel()
    # A group whose answers are equally good teaches nothing.
    useful = np.flatnonzero(np.repeat(np.ptp(groups, axis=1) > 0, GROUP))
    if useful.size:
        net.step([answers[i] for i in useful], advantages[useful])
    return float(rewards.mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--lr", type=float, default=5e-4)
    parser.add_argument("--largest", type=int, default=19, help="of the numbers to add")
    parser.add_argument("--out", help="a folder for the trained adapter")
    options = parser.parse_args()

    net = ganglion.Network.from_pretrained(
        options.model,
        positions=32,
        lora={"rank": 8, "alpha": 16},
        optimizer="adamw",
        lr=options.lr,
        clip_norm=1,
    )

    def say(line: str) -> None:
        if net.rank == 0:
            print(line, flush=True)

    random = np.random.default_rng(1)
    numbers = range(options.largest + 1)
    sums = [(int(a), int(b)) for a, b in random.permutation(list(product(numbers, numbers)))]
    held_out, training = sums[: len(sums) // 4], sums[len(sums) // 4 :]

    say(f"accuracy on held-out sums: {accuracy(net, held_out):.2f}")
    for step in range(1, options.steps + 1):
        questions = [training[i] for i in random.integers(len(training), size=QUESTIONS)]
        say(f"step {step}: reward {learn(net, questions, seed=step):.2f}")
    say(f"accuracy on held-out sums: {accuracy(net, held_out):.2f}")
    if options.out:
        net.save_pretrained(options.out, adapter=True)


if __name__ == "__main__":
    main()
