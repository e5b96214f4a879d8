"""ganglion-import accounts for every key of a configuration, and every tensor and file."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import transformers
from ganglion_tools import GanglionError
from ganglion_tools.language.config import Config
from ganglion_tools.language.families import family_of
from ganglion_tools.language.importing import import_model
from harness import read
from safetensors.numpy import load_file, save_file
from test_language_models import VOCABULARY, edit_json, saved

WEIGHTS = "theirs/model.safetensors"


def family(**keys):
    Path("config.json").write_text(json.dumps(keys))
    return family_of(Config(Path()))


def add_tensors(tensors):
    save_file(load_file(WEIGHTS) | tensors, WEIGHTS)


def assert_refused(cause):
    with pytest.raises(GanglionError, match=cause):
        import_model("theirs", "ours")
    assert not list(Path().glob("ours/*"))


@pytest.mark.parametrize(
    "given",
    [
        {"model_type": "gpt2"},
        {"model_type": "gpt2", "n_head": 4, "num_attention_heads": 6, "num_hidden_layers": 2},
        {"model_type": "llama"},
        {"model_type": "mistral", "sliding_window": None},
        {"model_type": "mistral", "sliding_window": None, "num_key_value_heads": None},
    ],
)
def test_defaults_and_other_names_of_keys_are_those_of_transformers(given):
    if given.get("num_key_value_heads", 1) is None:
        theirs = transformers.AutoConfig.for_model(**given | {"num_key_value_heads": 32})
    else:
        theirs = transformers.AutoConfig.for_model(**given)
    assert family(**given) == family(**json.loads(theirs.to_json_string(use_diff=False)))


def test_old_and_new_ways_to_write_a_configuration_give_one_model():
    old = {"rope_theta": 5e5, "rope_scaling": None, "torch_dtype": "bfloat16", "_name_or_path": "a"}
    new = {"rope_parameters": {"rope_type": "default", "rope_theta": 5e5}, "dtype": "bfloat16"}
    new |= {"head_dim": 128, "is_causal": True, "layer_types": ["full_attention"] * 32}
    assert family(model_type="llama", **old) == family(model_type="llama", **new)
    assert family(model_type="llama", **old) != family(model_type="llama")


@pytest.mark.parametrize(
    ("kind", "keys", "cause"),
    [
        ("gpt2", {"is_causal": False}, "is_causal is false"),
        ("llama", {"is_causal": False}, "is_causal is false"),
        ("llama", {"is_causal": None}, "is_causal is null"),
        ("gpt2", {"scale_attn_weights": None}, "scale_attn_weights is null"),
        ("gpt2", {"tie_word_embeddings": "false"}, "tie_word_embeddings"),
        ("gpt2", {"rope_theta": 10}, "does not know the key rope_theta"),
        ("llama", {"logit_softcap": 30}, "does not know the key logit_softcap"),
        ("llama", {"auto_map": {"AutoModel": "own.Model"}}, "auto_map"),
        ("llama", {"layer_types": ["sliding_attention"]}, "layer_types"),
        ("llama", {"rope_interleaved": True}, "rope_interleaved"),
        ("llama", {"rope_parameters": {"partial_rotary_factor": 0.5}}, "rope_parameters"),
        ("llama", {"sliding_window": 4}, "sliding_window"),
        ("mistral", {"sliding_window": None, "mlp_bias": True}, "mlp_bias"),
    ],
)
def test_a_key_that_may_change_the_outputs_is_refused_by_name(kind, keys, cause):
    with pytest.raises(GanglionError, match=cause):
        family(model_type=kind, **keys)


def test_a_configuration_is_unicode():
    text = '{"model_type": "gpt2",\n"_name_or_path": "café"}'
    for encoding in ("utf-8-sig", "utf-16"):
        Path("config.json").write_text(text, encoding)
        assert Config(Path()).keys["_name_or_path"] == "café"
    Path("config.json").write_text(text, "cp1252")
    with pytest.raises(GanglionError, match="config.json: line 2 is not UTF-8"):
        Config(Path())


def test_a_tied_head_may_be_stored_only_as_a_copy_of_the_embedding():
    saved("gpt2")
    embedding = load_file(WEIGHTS)["transformer.wte.weight"]
    add_tensors({"lm_head.weight": embedding + 1})
    assert_refused("tie_word_embeddings.*lm_head.weight")
    add_tensors({"lm_head.weight": embedding, "transformer.h.1.attn.bias": np.ones(1, "?")})
    import_model("theirs", "ours")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("other.lm_head.weight", "has the tensor other.lm_head.weight"),
        ("model.layers.0.attn.bias", "has the tensor layers.0.attn.bias"),
        ("norm.weight", "norm.weight twice"),
    ],
)
def test_no_tensor_is_dropped(name, cause):
    saved("llama")
    add_tensors({name: np.ones(24, "f4")})
    assert_refused(cause)


def test_a_single_file_comes_before_the_shards_of_an_older_save():
    saved("llama")
    add_tensors({"model.norm.weight": np.full(24, 7, "f4")})
    shutil.move("theirs", "newer")
    saved("llama", max_shard_size="10KB")
    shutil.copy("newer/model.safetensors", "theirs")
    import_model("theirs", "ours")
    assert (read("ours/weights.h5")["layers/norm/weight"] == 7).all()


@pytest.mark.parametrize("name", ["adapter_config.json", "adapter_model.safetensors"])
def test_an_adapter_is_refused(name):
    saved("llama")
    Path("theirs", name).write_text("{}")
    assert_refused(f"{name}.*merge")


@pytest.mark.parametrize(
    ("in_config", "generation", "expected"),
    [
        ({"eos_token_id": 3}, None, [3]),
        ({"eos_token_id": 3}, {"eos_token_id": [0, VOCABULARY, -1, 5, 5]}, [0, 5]),
        ({"eos_token_id": 3}, {}, None),
        ({"eos_token_id": None}, None, None),
        ({"eos_token_id": VOCABULARY}, None, None),
        ({}, None, [2]),
    ],
)
def test_the_job_has_the_end_tokens_at_which_transformers_stops(in_config, generation, expected):
    saved("llama")
    edit_json("theirs/config.json", in_config, without="eos_token_id")
    Path("theirs/generation_config.json").unlink()
    if generation is not None:
        Path("theirs/generation_config.json").write_text(json.dumps(generation))
    job = tomllib.loads(import_model("theirs", "ours").read_text())
    assert job["model"].get("end_tokens") == expected


def test_an_end_token_is_a_number():
    saved("llama")
    edit_json("theirs/generation_config.json", {"eos_token_id": "</s>"})
    assert_refused("generation_config.json: eos_token_id")


def test_an_edited_job_and_a_link_are_never_replaced():
    saved("llama")
    Path("edited").mkdir()
    Path("edited/job.toml").write_text("mine")
    Path("linked").mkdir()
    Path("linked/weights.h5").symlink_to("elsewhere.h5")
    for out in ("edited", "linked"):
        with pytest.raises(GanglionError, match="already has"):
            import_model("theirs", out)
        assert len(list(Path(out).iterdir())) == 1
    assert Path("edited/job.toml").read_text() == "mine"
