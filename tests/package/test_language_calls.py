"""The calls of Network for language models."""

from pathlib import Path

import ganglion
import numpy as np
import pytest
import transformers
from chat_models import logprobs_of, loss_of, saved, write_examples
from ganglion_tools.language.importing import import_model
from harness import ROOT, finish, sets, start_python, train
from judge import assert_close

SETTINGS = {"positions": 64, "lora": {"rank": 2}, "optimizer": "adamw", "lr": 0.01}
ON_RANKS = f"""
import ganglion
net = ganglion.Network.from_pretrained("theirs", **{SETTINGS})
for seed in range(2):
    prompts = ["ab", [{{"role": "user", "content": "c"}}]]
    samples = net.generate(prompts, count=9, samples=3, seed=seed)
    for sample, again in zip(samples, net.logprobs(samples), strict=True):
        assert (again == sample.logprobs).all()
    net.step(samples, [len(each.text) - 4 for each in samples])
net.save_pretrained(f"tuned{{net.ranks}}")
if net.rank == 0:
    print(net.digest)
"""


@pytest.fixture
def model():
    return saved("qwen2")


def test_a_step_is_that_of_the_program(model):
    examples = write_examples("data.h5", [9, 30, 2])
    net = ganglion.Network.from_pretrained("theirs", **SETTINGS)
    tokens, weights = zip(*examples, strict=True)
    assert net.step(tokens, weights) == pytest.approx(loss_of(model, examples).item(), rel=1e-5)
    keys = {"steps": 1, "batch": 3, "shuffle": False, "optimizer": "adamw", "lr": 0.01}
    words = sets(model={"lora": {"rank": 2}}, data={"train": "data.h5"}, train=keys)
    job = import_model("theirs", "ours", positions=64)
    assert train("run", *words, job=job)["digest"] == net.digest

    net.save_pretrained("tuned")
    tuned = transformers.AutoModelForCausalLM.from_pretrained("tuned")
    assert_close("logprobs", net.logprobs(tokens)[1][1:], logprobs_of(tuned, tokens[1]).detach())
    net.save_pretrained("adapter", adapter=True)
    assert Path("adapter/adapter_config.json").exists()


def test_sampling_and_learning_give_one_model_on_any_ranks(model):
    (digest,) = {finish(start_python("-c", ON_RANKS, ranks=ranks))[0] for ranks in (1, 3)}
    assert len(digest.strip()) == 16
    assert len({Path(f"tuned{n}/model.safetensors").read_bytes() for n in (1, 3)}) == 1


def test_bad_examples_are_refused_and_change_nothing(model):
    net = ganglion.Network.from_pretrained("theirs", **SETTINGS)
    digest = net.digest
    for examples, weights, cause in [
        ([[2, 3]], [1, 1], "1 examples but 2 weights"),
        ([[2, 3]], [[1, 1, 1]], "example 0 has 2 tokens but 3 weights"),
        ([[2, 3], [2, 999]], None, "example 1.*999"),
        ([[2, 3.5]], None, "whole numbers"),
        ([[2] * 65], None, "65 tokens"),
        ([[2, 3]], [np.nan], "example 0"),
    ]:
        with pytest.raises(ganglion.InputError, match=cause):
            net.step(examples, weights)
    assert net.digest == digest and net.steps == 0


def test_the_reward_rises_in_the_grpo_example(model):
    words = ["theirs", "--largest", 1, "--steps", 40, "--lr", 0.01]
    out, _ = finish(start_python(ROOT / "tools/examples/grpo.py", *words))
    rewards = [float(line.split()[-1]) for line in out.splitlines() if "reward" in line]
    assert len(rewards) == 40 and np.mean(rewards[-10:]) > 2 * np.mean(rewards[:3]) > 0
