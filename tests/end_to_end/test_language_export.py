"""The folder that ganglion-export writes is the checkpoint's model, whole and alone."""

import json
import os
import shutil
import stat
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from ganglion_tools import GanglionError, Run
from ganglion_tools.language import exporting
from ganglion_tools.language.exporting import export_model
from ganglion_tools.language.importing import import_model
from harness import sets, train, write_arrays
from safetensors.numpy import load_file
from test_language_models import edit_json, saved


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A Llama in `theirs`, and a `run` of it with dropout, whose best step is not its last."""
    with chdir(folder := tmp_path_factory.mktemp("trained")):
        saved("llama")
        edit_json("theirs/generation_config.json", {"eos_token_id": 4})
        job = import_model("theirs", "ours", positions=4)
        last, dropout = '{ name = "sum"', '{ name = "drop", type = "dropout", rate = 0.1 }, '
        text = job.read_text().replace(last, dropout + last)
        job.write_text(text.replace('["middle", "down"]', '["middle", "drop"]'))
        x = np.ones((4, 4), int)
        write_arrays("train.h5", x=x, y=2 * x)
        write_arrays("validation.h5", x=x, y=3 * x)
        data = {"train": "train.h5", "validation": "validation.h5"}
        train("run", *sets(data=data, train={"steps": 6, "lr": 0.1}), job=job)
    return folder


@pytest.fixture(autouse=True)
def copy_of_trained(own_folder, trained):
    shutil.copytree(trained, ".", symlinks=True, dirs_exist_ok=True)


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_refused(cause, checkpoint="run"):
    with pytest.raises(GanglionError, match=cause):
        export_model(checkpoint, "tuned", "theirs")
    assert not files_in("tuned")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rope_parameters": {"rope_theta": 5e5}}, "rotary_base = 50 .* 500000.*rope_theta"),
        ({"rms_norm_eps": 1e-5}, "eps = 1e-06 .* 1e-05"),
        ({"hidden_act": "gelu"}, 'activation = "silu" .* "gelu"'),
        ({"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 12}, "head"),
        ({"is_causal": False}, "is_causal"),
        ({"model_type": "mistral", "sliding_window": 3}, "window"),
    ],
)
def test_a_model_of_the_same_shapes_and_other_settings_is_refused(change, cause):
    edit_json("theirs/config.json", change)
    assert_refused(cause)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('["middle", "drop"]', '["norm2", "drop"]', "inputs = .* block1_sum"),
        ('type = "dropout", rate = 0.1', 'type = "scale", factor = 2', "block1_drop"),
        ("rate = 0.1", 'rate = 0.1, activation = "relu"', "block1_drop"),
    ],
)
def test_a_job_that_was_edited_into_another_model_is_refused(old, new, cause):
    job = Path("ours/job.toml")
    job.write_text(job.read_text().replace(old, new))
    train("edited", *sets(data={"train": "train.h5"}, train={"steps": 0}), job=job)
    assert_refused(cause, "edited")


def test_a_run_on_characters_is_not_given_another_tokenizer():
    Path("text.txt").write_text("some characters of a text")
    data = {"train": "text.txt", "text": "chars"}
    train("chars", *sets(data=data, train={"steps": 0}), job="ours/job.toml")
    Path("theirs/tokenizer.json").write_text("{}")
    assert_refused("data.text.*tokenizer.json", "chars")


def test_all_that_the_model_needs_comes_along_and_follows_the_umask():
    needed = ["tokenizer.model", "tekken.json", "chat_template.jinja", "chat_template.json"]
    needed += ["additional_chat_templates/tools.jinja", "vocab.txt", "LICENSE"]
    stale = ["pytorch_model.bin", "model-00001-of-00002.safetensors", "adapter_config.json"]
    Path("theirs/additional_chat_templates").mkdir()
    for name in needed + stale:
        Path("theirs", name).write_text(name)
        Path("theirs", name).chmod(0o400)
    before = os.umask(0o027)
    try:
        export_model("run", "tuned", "theirs")
    finally:
        os.umask(before)
    written = {str(path.relative_to("tuned")) for path in files_in("tuned")}
    assert written == {*needed, "config.json", "generation_config.json", "model.safetensors"}
    assert all(Path("tuned", name).read_text() == name for name in needed)
    for path in (Path("tuned"), *Path("tuned").rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o750 if path.is_dir() else 0o640), path


def test_the_end_tokens_are_the_checkpoints():
    edit_json("theirs/generation_config.json", {"eos_token_id": 9, "top_k": 3})
    export_model("run", "tuned", "theirs")
    settings = json.loads(Path("tuned/generation_config.json").read_text())
    assert settings["eos_token_id"] == [4] and settings["top_k"] == 3
    Path("theirs/generation_config.json").unlink()
    export_model("run", "bare", "theirs")
    assert json.loads(Path("bare/config.json").read_text())["eos_token_id"] == [4]


@pytest.mark.parametrize(
    "name",
    [
        "model.safetensors.index.json",
        "model-00001-of-00002.safetensors",
        "pytorch_model.bin",
        "adapter_config.json",
        "chat_template.jinja",
    ],
)
def test_a_folder_with_a_part_of_another_model_is_refused(name):
    Path("tuned").mkdir()
    Path("tuned", name).write_text("older")
    with pytest.raises(GanglionError, match=f"already has a {name}"):
        export_model("run", "tuned", "theirs")
    assert files_in("tuned") == {Path("tuned", name): b"older"}


def test_the_model_in_like_is_not_replaced_through_a_link():
    Path("link").symlink_to("theirs")
    before = files_in("theirs")
    with pytest.raises(GanglionError, match="already has"):
        export_model("run", "link", "theirs")
    assert files_in("theirs") == before


def test_a_run_folder_gives_its_best_step_and_the_command_says_so(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["ganglion-export", "run", "tuned", "--like", "theirs"])
    exporting.main()
    printed = capsys.readouterr()
    with Run("run").best() as best:
        assert best.step < 6
        exported = load_file("tuned/model.safetensors")["lm_head.weight"]
        assert (exported == best.layers["logits"].weight[()]).all()
        assert printed.out == "tuned\n" and f"step {best.step}, from run/best.h5" in printed.err
