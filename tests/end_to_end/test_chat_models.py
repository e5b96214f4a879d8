"""Each family of chat models, straight after its import: logits, log probabilities and samples."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from chat_models import END, FAMILIES, VOCABULARY, logprobs_of, saved
from ganglion_tools.language import tensor_files
from ganglion_tools.language.exporting import export_model
from ganglion_tools.language.importing import import_model
from harness import finish, read, refused, run, sets, start, train, write_arrays
from judge import assert_close
from safetensors.torch import load_file


def tensors_in(folder):
    files = [load_file(path) for path in Path(folder).glob("*.safetensors")]
    return {name: each.float() for file in files for name, each in file.items()}, len(files)


def write_prompts(prompts):
    Path("prompts.jsonl").write_text("".join(json.dumps(each) + "\n" for each in prompts))
    return "generate", "ours", "--prompts", "prompts.jsonl"


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_comes_from_shards_in_bfloat16_and_goes_back(family, monkeypatch):
    model = saved(family, torch.bfloat16, max_shard_size="8KB")
    job = import_model("theirs", "ours", positions=70)
    x = np.random.default_rng(0).integers(VOCABULARY, size=(2, 70))
    run("predict", "ours", write_arrays("data.h5", x=x, y=x[::-1]), "--out", "out.h5", ranks=3)
    logits = model(torch.tensor(x)).logits.detach().numpy()
    assert np.abs(read("out.h5")["output"] - logits).max() < 2e-4

    train("run", *sets(data={"train": "data.h5"}, train={"steps": 0}), job=job)
    monkeypatch.setattr(tensor_files, "SHARD_BYTES", 10_000)
    export_model("run", "back")
    (theirs, shards), (back, own_shards) = tensors_in("theirs"), tensors_in("back")
    assert shards > 1 and own_shards > 1 and theirs.keys() == back.keys()
    assert all(torch.equal(each, back[name]) for name, each in theirs.items())


@pytest.mark.parametrize(("family", "precision"), [("mistral", "float32"), ("qwen3", "bfloat16")])
def test_log_probabilities_have_the_same_bits_wherever_they_are_computed(family, precision):
    model = saved(family)
    job = import_model("theirs", "ours", positions=96)
    job.write_text(job.read_text().replace("[model]", f'[model]\nprecision = "{precision}"'))
    prompts = [{"tokens": list(range(2, 2 + length))} for length in (1, 7, 35, 3)]
    results = run(*write_prompts(prompts), "--count", 40, "--seed", 3, ranks=2)["results"]
    examples = [each["prompt_tokens"] + each["tokens"] for each in results]
    starts = np.cumsum([0, *map(len, examples)])
    write_arrays("data.h5", tokens=np.concatenate(examples), starts=starts)
    run("predict", "ours", "data.h5", "--logprobs", "--out", "out.h5", ranks=3)
    predicted = np.split(read("out.h5")["logprobs"], starts[1:-1])
    for result, example, values in zip(results, examples, predicted, strict=True):
        assert values[0] == 0
        assert (values[-len(result["tokens"]) :] == np.float32(result["logprobs"])).all()
        if precision == "float32":
            assert_close("logprobs", values[1:], logprobs_of(model, example).detach())

    # With one weighted token, a step's loss is that token's log probability.
    weights = np.zeros(starts[-1], "f4")
    weights[starts[3] - 1] = 1
    write_arrays("one.h5", tokens=np.concatenate(examples), starts=starts, weights=weights)
    for packs in (False, True):
        words = sets(data={"train": "one.h5", "pack": packs}, train={"steps": 1, "batch": 4})
        train(f"run{packs}", *words, job=job)
        assert read(f"run{packs}/latest.h5")["history/loss"][0] == -predicted[2][-1]


@pytest.fixture
def qwen():
    model = saved("qwen2")
    import_model("theirs", "ours")
    return model


def test_a_sequence_depends_on_its_prompt_and_its_seed_alone(qwen):
    messages = [{"role": "user", "content": "a b"}]
    prompts = [{"prompt": "abc"}, {"tokens": [5] * 30}, {"messages": messages}, {"prompt": "é"}]
    options = ["--count", 60, "--samples", 2, "--top-p", 0.95, "--seed", 7]
    results = run(*write_prompts(prompts), *options)["results"]
    assert len({tuple(each["tokens"]) for each in results}) == 8
    assert {each["ended"] for each in results} == {True, False}
    for each in results:
        assert END not in each["tokens"][:-1] and "<end>" not in each["text"]
        assert (each["tokens"][-1] == END) == each["ended"]
        assert each["ended"] or len(each["tokens"]) == 60
    assert run(*write_prompts(prompts), *options, "--batch", 3, ranks=3)["results"] == results
    assert run(*write_prompts(prompts[2:3]), *options)["results"] == results[4:6]
    assert (
        run("generate", "ours", "--chat", "--prompt", "a b", *options, "--logprobs")["results"]
        == results[4:6]
    )

    longest = max(results, key=lambda each: len(each["text"]))
    stop = longest["text"][20:22]
    stopped = run(*write_prompts(prompts), *options, f"--stop={stop}")["results"]
    assert [each["text"] for each in stopped] == [each["text"].split(stop)[0] for each in results]
    assert len(stopped[results.index(longest)]["tokens"]) <= 22


def test_a_conversation_remembers_its_turns(qwen):
    Path("typed").write_text("one\n\ntwo\r\n")
    options = ["--count", 4, "--temperature", 0]
    with open("typed") as typed:
        first, second = run("generate", "ours", "--chat", *options, stdin=typed)["results"]
    turns = [("user", "one"), ("assistant", first["text"]), ("user", "two")]
    messages = [{"role": role, "content": content} for role, content in turns]
    (expected,) = run(*write_prompts([{"messages": messages}]), *options)["results"]
    assert (second["prompt_tokens"], second["tokens"]) == (
        expected["prompt_tokens"],
        expected["tokens"],
    )
    out, _ = finish(start(*write_prompts([{"prompt": "ab"}]), *options))
    assert out.startswith("== prompt 1, sample 1\nab")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"prompt": "a"', "line 2 is not a JSON object"),
        ('{"text": "a"}', "line 2"),
        ('{"tokens": [999]}', "line 2: position 0 has the token 999"),
        ('{"messages": [{"content": "a"}]}', "has no role"),
    ],
)
def test_a_bad_prompt_is_refused_by_its_line(qwen, line, cause):
    Path("prompts.jsonl").write_text(f'\ufeff{{"tokens": [3]}}\r\n{line}\n')
    message = refused("generate", "ours", "--prompts", "prompts.jsonl", ranks=2)
    assert "prompts.jsonl" in message and cause in message
