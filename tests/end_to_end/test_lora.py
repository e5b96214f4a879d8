"""Adapters and frozen layers, beside peft, and the files of a run that has them."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import peft
import pytest
import torch
import transformers
from chat_models import logprobs_of, loss_of, saved, write_examples
from ganglion_tools import GanglionError, Run, StoredFile
from ganglion_tools.language.exporting import export_model
from ganglion_tools.language.importing import import_model
from harness import assert_same_bits, finish, read, refused, run, sets, start, train
from judge import assert_close
from test_python import command

JOB = "ours/job.toml"
LENGTHS = [9, 2, 17, 5, 24, 11]
LORA = {"rank": 3, "alpha": 5}


def settings(model=None, data=None, **keys):
    own = {"optimizer": "adamw", "lr": 0.01, "batch": 6, "steps": 10, "schedule": "linear"}
    return sets(
        model={"lora": LORA} if model is None else model,
        data={"train": "data.h5"} | (data or {}),
        train=own | {"weight_decay": 0.1, "clip_norm": 0.5} | keys,
    )


def imported(family):
    model = saved(family)
    import_model("theirs", "ours", positions=24)
    return model, write_examples("data.h5", LENGTHS)


def with_adapter(model, folder):
    return peft.PeftModel.from_pretrained(model, folder, is_trainable=True).double().eval()


@pytest.mark.parametrize(
    ("family", "layers"), [("qwen2", None), ("gpt2", ["*.attention", "block2.up"])]
)
def test_ten_steps_follow_peft_and_both_exports_load(family, layers):
    base, examples = imported(family)
    lora = {"lora": LORA | ({"layers": layers} if layers else {})}
    train("start", *settings(lora, steps=0), job=JOB)
    export_model("start", "first", adapter=True)
    model = with_adapter(base, "first")
    trained = {name: each for name, each in model.named_parameters() if each.requires_grad}
    assert len(trained) == (10 if layers else 28)
    assert all(each.any() == ("lora_A" in name) for name, each in trained.items())

    train("run", *settings(lora), job=JOB, ranks=2)
    optimizer = torch.optim.AdamW(trained.values(), 0.01, weight_decay=0.1)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 0, 10)
    losses = []
    for _ in range(10):
        optimizer.zero_grad()
        losses.append(loss_of(model, examples))
        losses[-1].backward()
        norm = torch.nn.utils.clip_grad_norm_(trained.values(), 0.5)
        optimizer.step()
        schedule.step()
    assert_close("losses", read("run/latest.h5")["history/loss"], torch.stack(losses).detach())
    last = Path("run/metrics.csv").read_text().splitlines()
    columns = dict(zip(last[0].split(","), last[-1].split(","), strict=True))
    assert float(columns["gradient_norm"]) == pytest.approx(norm.item(), rel=1e-4)

    export_model("run", "adapter", adapter=True)
    export_model("run", "merged")
    load = transformers.AutoModelForCausalLM.from_pretrained
    expected = logprobs_of(model, examples[4][0]).detach()
    for other in (load("merged"), with_adapter(load("theirs"), "adapter")):
        assert_close("logprobs", logprobs_of(other, examples[4][0]).detach().numpy(), expected)
    assert transformers.AutoTokenizer.from_pretrained("merged").chat_template


@pytest.mark.parametrize(
    ("family", "precision", "packs"), [("qwen3", "float32", False), ("mistral", "bfloat16", True)]
)
def test_every_layout_gives_one_digest(family, precision, packs):
    imported(family)
    write_examples("data.h5", LENGTHS * 4)
    model = {"lora": LORA | {"dropout": 0.1}, "precision": precision}
    words = [*settings(model, {"pack": packs}), *sets(output={"trace_steps": [3]})]
    digest = train("serial", *words, "--backend", "reference", job=JOB)["digest"]
    layouts = [(2, {}), (3, {"stages": 3, "microbatch": 2}), (4, {"replicas": 2}), (5, {})]
    for ranks, keys in [(1, {"microbatch": 4}), *layouts]:
        result = train(f"run{ranks}", *words, *sets(run=keys), job=JOB, ranks=ranks)
        assert result["digest"] == digest, (ranks, keys)
        assert_same_bits("serial/trace-00000003.h5", f"run{ranks}/trace-00000003.h5")
    emulated = {"program": "tests/ganglion_emulated", "ranks": 2}
    assert train("gpu", *words, "--backend", "cuda", job=JOB, **emulated)["digest"] == digest
    assert run("verify", JOB, *words, "--steps", 2, ranks=3)["identical"]
    assert run("replay", "run2", ranks=3)["identical"]


def test_a_packed_batch_has_the_mean_loss_of_its_weighted_tokens():
    model, examples = imported("mistral")
    # The 68 tokens fill three rows of 24.
    for name, packs, batch in [("padded", False, 6), ("packed", True, 3)]:
        words = settings({}, {"pack": packs}, batch=batch, steps=1)
        result = train(name, *words, *sets(run={"microbatch": 2}), job=JOB)
        assert result["loss"] == pytest.approx(loss_of(model, examples).item(), rel=1e-5)


@pytest.fixture
def frozen_run():
    imported("qwen2")
    words = [*settings(steps=4, schedule="constant"), *sets(output={"checkpoint_every": 1})]
    return train("run", *words, job=JOB), words


def test_frozen_weights_are_stored_once_and_a_copied_run_opens_whole(frozen_run):
    _, words = frozen_run
    (frozen,) = Path("run").glob("frozen-*.h5")
    with h5py.File("run/latest.h5") as file:
        assert file["layers/block1_up/weight"].file.filename.endswith(frozen.name)
        assert all("lora" in name for name in file["optimizer"])
    whole = train("whole", *words, *sets(train={"steps": 6}), job=JOB)
    shutil.move("run", "elsewhere")
    Path("ours/weights.h5").unlink()
    with Run("elsewhere").checkpoint() as latest:
        assert not latest.damaged() and latest.layers["block1_up"].weight[()].any()
    more = train("elsewhere", *words, *sets(train={"steps": 6}), "--resume", job=JOB, ranks=3)
    assert more["digest"] == whole["digest"]
    assert list(Path("elsewhere").glob("frozen-*")) == [Path("elsewhere", frozen.name)]


def test_a_checkpoint_without_its_frozen_file_is_refused_and_one_command_mends_that(frozen_run):
    Path("alone").mkdir()
    shutil.copy("run/latest.h5", "alone/bare.h5")
    assert "frozen-" in refused("generate", "alone/bare.h5", "--tokens", "3")
    with pytest.raises(GanglionError, match="frozen-.*same folder"):
        StoredFile("alone/bare.h5")
    assert command("language.exporting", "run", "alone/whole.h5", "--standalone").returncode == 0
    assert run("diff", "run/latest.h5", "alone/whole.h5")["identical"]
    before = run("generate", "run", "--tokens", "3,4", "--count", 5)
    shutil.rmtree("run")
    assert run("generate", "alone/whole.h5", "--tokens", "3,4", "--count", 5) == before


def test_frozen_layers_keep_their_weights_and_have_no_gradient():
    imported("qwen2")
    freeze = ["tokens", "block1.*"]
    train("run", *settings({}, freeze=freeze, steps=2), job=JOB)
    before = read("ours/weights.h5")
    with Run("run").checkpoint() as latest:
        for name, values in before.items():
            is_frozen = name.startswith(("layers/tokens", "layers/block1_"))
            assert np.array_equal(latest.hdf5[name], values) == is_frozen, name
    assert "nothing*" in refused("train", JOB, *settings({}, freeze=["nothing*"]))
    for model, has_gradient in (({}, True), ({"lora": LORA}, False)):
        listing, _ = finish(start("plan", JOB, "--ranks", 1, "--instructions", *settings(model)))
        assert ("block1_up.weight_grad" in listing) == has_gradient


def test_the_opening_table_has_a_repeated_block_once_and_the_progress_has_the_rate(frozen_run):
    log = frozen_run[0]["log"]
    assert "block2_up" not in log and log.count("_gated") == 1
    assert "tokens/s" in log and "norm" in log
