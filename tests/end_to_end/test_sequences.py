"""Sequence models on text and on tokens."""

import csv
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from ganglion_tools.files import text_of
from harness import (
    assert_same_bits,
    assert_same_runs,
    dense,
    read,
    refused,
    run,
    sets,
    train,
    write_arrays,
    write_job,
)
from judge import assert_close
from test_cuda import CUDA, GPU
from test_graphs import layer

TEXT = "Über den Fluß, über die Höhen:\nzwölf € für 7 Äpfel.\n" * 4
ALPHABET = sorted(set(TEXT))
KEYS = {"optimizer": "adamw", "lr": 0.01, "batch": 5, "sample_grain": 1, "steps": 6}
BLOCK = [
    layer("layer_norm"),
    layer(
        "attention",
        name="attention",
        heads=4,
        kv_heads=2,
        causal=True,
        rotary_base=100,
        dropout=0.1,
    ),
    layer("add", "input", "attention", name="middle"),
    dense(40, "relu", name="up"),
    dense(16, name="down"),
    layer("dropout", name="drop", rate=0.1),
    layer("add", "middle", "drop"),
]
GPT = [
    layer("embedding", name="tokens", vocabulary=32, size=16, init_std=0.3),
    layer("position_embedding", vocabulary=12),
    layer("repeat", name="block", times=2, layers=BLOCK),
    dense(32, name="logits", tied="tokens"),
]


@pytest.fixture
def text():
    Path("text.txt").write_text(TEXT)
    data = {"train": "text.txt", "text": "chars", "validation_fraction": 0.2}
    write_job(8, GPT, data=data, train=KEYS | {"validate_every": 4}, output={"trace_steps": [2]})


def test_every_split_and_back_end_has_the_same_bits_and_resumes(text):
    grid, replicas = sets(run={"dense_split": "grid"}), sets(run={"replicas": 3})
    serial = assert_same_runs([(2,), (3, *grid), (5,), (6, *replicas)])
    train("gpu", *CUDA, "--stop-at", 4, status=75, ranks=2, **GPU)
    resumed = train("gpu", "--resume", ranks=17)
    assert_same_bits("serial/latest.h5", "gpu/latest.h5")
    assert resumed["validation_loss"] == serial["validation_loss"]
    assert serial["validation_perplexity"] == pytest.approx(np.exp(serial["validation_loss"]))
    rows = list(csv.DictReader(Path("gpu/metrics.csv").read_text().splitlines()))
    assert [row["step"] for row in rows if row["validation_loss"]] == ["4", "6"]
    assert run("verify", "job.toml", "--steps", 2, ranks=3)["identical"]
    planned = run("plan", "job.toml", "--ranks", 3)["plans"][0]["bytes_sent_per_step"]
    words = sets(data={"validation_fraction": 0.04})  # leaves whole batches
    assert (
        run("bench", "job.toml", "--seconds", 0, *words, ranks=3)["bytes_sent_per_step"] == planned
    )


def test_a_text_is_cut_into_windows_and_its_end_validates(text):
    tokens = np.array([ALPHABET.index(each) for each in TEXT])
    x, y = (tokens[first : first + 25 * 8].reshape(25, 8) for first in (0, 1))
    assert (len(tokens) - 1) // 8 == 25
    write_arrays("train.h5", x=x[:20], y=y[:20])
    write_arrays("end.h5", x=x[20:], y=y[20:])
    np.save("flat.npy", tokens.astype("u2"))
    expected = train("text")
    for name, data in {
        "arrays": {"train": "train.h5", "validation": "end.h5"},
        "flat": {"train": "flat.npy", "validation_fraction": 0.2},
    }.items():
        result = train(name, job=write_job(8, GPT, "other.toml", data=data, train=KEYS))
        assert (result["digest"], result["validation_loss"]) == (
            expected["digest"],
            expected["validation_loss"],
        )
    assert (
        run("predict", "text", "end.h5", "--out", "out.h5")["loss"] == expected["validation_loss"]
    )
    assert "data.validation" in refused("train", "other.toml", "--out", "arrays", "--resume")

    # A text with fewer characters keeps the numbers of the run that it starts from.
    Path("less.txt").write_text("zwölf Äpfel " * 9)
    train("tuned", *sets(data={"train": "less.txt"}, train={"init": "text/latest.h5"}))
    with h5py.File("tuned/latest.h5") as file:
        assert text_of(file["data"].attrs["alphabet"]) == "".join(ALPHABET)


def test_generated_logits_are_those_of_the_whole_pass(text):
    train("run")
    words = ["generate", "run", "--prompt", "über", "--count", 12, "--top-k", 9, "--logits"]
    result = run(*words)
    assert result["text"] == "".join(ALPHABET[each] for each in result["tokens"])
    for other in (
        run(*words, ranks=3),
        run(*words, *CUDA, **GPU),
        run(*words, "--backend", "reference"),
    ):
        assert (other["tokens"], other["logits"]) == (result["tokens"], result["logits"])
    assert run(*words, "--seed", 2)["tokens"] != result["tokens"]
    # Past its 12 positions, the model sees the latest 12 tokens.
    tokens = [ALPHABET.index(each) for each in "über"] + result["tokens"]
    write_arrays("made.h5", x=[tokens[first : first + 12] for first in range(4)])
    run("predict", "run", "made.h5", "--out", "out.npy", ranks=2)
    whole = np.load("out.npy")
    assert np.array_equal(np.vstack([whole[0, 3:], whole[1:, -1]]), np.float32(result["logits"]))


def test_bytes_are_tokens(text):
    write_job(
        8, [GPT[0] | {"vocabulary": 256}, dense(256)], data={"train": "text.txt", "text": "bytes"}
    )
    train("run")
    run("predict", "run", "text.txt", "--out", "out.csv", "--neurons", "0")
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert bytes(int(row["token"]) for row in rows) == TEXT.encode()[: len(rows)]
    assert len(run("generate", "run", "--prompt", "é", "--count", 30)["tokens"]) == 30


def test_a_neuron_is_followed_token_by_token_and_diff_finds_it(text):
    train("run", ranks=3)
    trace = "run/trace-00000002.h5"
    activation = read(trace)["layers/block1_up/activation"]
    assert activation.shape == (5, 8, 40)
    shown = run("inspect", trace, "--neuron", "block1_up:33")["neuron"]
    assert np.array_equal(np.float32(shown["activation"]), activation[:, :, 33].ravel())
    shutil.copy(trace, "changed.h5")
    with h5py.File("changed.h5", "r+") as file:
        file["layers/block1_up/activation"][2, 1, 33] += 1
    first = run("diff", trace, "changed.h5", status=1)["first"]
    assert (first["index"], first["rank"]) == ([2, 1, 33], shown["owner"])
    feature = run("inspect", "run", "--neuron", "tokens:3")["neuron"]["weight"]
    assert np.array_equal(np.float32(feature), read("run/latest.h5")["layers/tokens/weight"][:, 3])
    tied = run("inspect", "run", "--neuron", "logits:3")["neuron"]["weight"]
    assert np.array_equal(np.float32(tied), read("run/latest.h5")["layers/tokens/weight"][3])


def test_full_attention_and_values_as_targets_agree_with_pytorch():
    random = np.random.default_rng(0)
    x, y = random.integers(9, size=(3, 70)), random.normal(size=(3, 70, 6)).astype("f4")
    write_arrays("data.h5", x=x, y=y)
    layers = [
        layer("embedding", name="e", vocabulary=9, size=6),
        layer("attention", name="a", heads=2),
    ]
    write_job(
        70, layers, train={"loss": "mse", "lr": 0, "shuffle": False}, output={"trace_steps": [1]}
    )
    train("run", ranks=2)
    stored, trace = read("run/latest.h5"), read("run/trace-00000001.h5")
    attention = torch.nn.MultiheadAttention(6, 2, batch_first=True)
    by_head = np.arange(18).reshape(2, 3, 3).transpose(1, 0, 2).ravel()
    pairs = [("a_qkv/weight", by_head), ("a_qkv/bias", by_head), ("a/weight", ...), ("a/bias", ...)]
    for (name, rows), parameter in zip(pairs, attention.parameters(), strict=True):
        parameter.data = torch.tensor(stored[f"layers/{name}"][rows]).double()
    table = torch.tensor(stored["layers/e/weight"]).double().requires_grad_()
    output = attention(*[table[torch.tensor(x)]] * 3)[0]
    torch.nn.functional.mse_loss(output, torch.tensor(y).double()).backward()
    assert_close("output", trace["layers/a/activation"], output.detach())
    assert_close("embedding", trace["layers/e/weight_grad"], table.grad)
    for (name, rows), parameter in zip(pairs, attention.parameters(), strict=True):
        assert_close(name, trace[f"layers/{name}_grad"][rows], parameter.grad)
    np.save("flat.npy", x.ravel() % 6)
    flat = sets(data={"train": "flat.npy"}, train={"loss": "cross_entropy"})
    assert "causal must be true" in refused(
        "train", "job.toml", "--out", "cheating", *flat, ranks=2
    )
    assert "a_heads is not causal" in refused("generate", "run", "--tokens", 1)


def test_bad_tokens_texts_and_settings_are_named(text):
    train("run")
    x = np.ones((4, 8), int)
    write_arrays("ones.h5", x=x, y=x)
    x[2, 5] = 32
    write_arrays("bad.h5", x=x, y=x)
    write_arrays("long.h5", x=np.ones((2, 13), int))
    Path("new.txt").write_text("über\nQuark und Äpfel")
    Path("tiny.txt").write_text("über")
    again, predict = ["train", "job.toml", "--out", "no"], ["predict", "run", "--out", "out.h5"]
    cases = {
        "position 5 of sample 2 has the token 32": [*again, *sets(data={"train": "bad.h5"})],
        "sample 0 has 13 positions": [*predict, "long.h5"],
        "new.txt: line 2 has the character 'Q'": [*predict, "new.txt"],
        "tiny.txt has 4 tokens": [*again, *sets(data={"train": "tiny.txt"})],
        "only 12 positions": [*again, *sets(model={"input": 13})],
        "data.standardize": [*again, *sets(data={"standardize": True})],
        "whose weights are [32, 16]": [*again, *sets(layer={"logits.size": 31})],
        "must divide the 4 heads": [*again, *sets(layer={"block1_attention.kv_heads": 3})],
        'are "chars"': [*again, *sets(data={"text": "bytes"}, train={"init": "run/latest.h5"})],
        "leaves no target": [*again, *sets(data={"train": "ones.h5"}, train={"ignore_class": 1})],
        "the prompt: position 1": ["generate", "run", "--tokens", "1,32"],
        "--prompt has 13 tokens": ["generate", "run", "--prompt", "e" * 13],
        "--temperature": ["generate", "run", "--prompt", "e", "--temperature", "nan"],
    }
    for number, (cause, words) in enumerate(cases.items()):
        assert cause in refused(*words, ranks=2 if number % 4 == 0 else 1)
