"""Small random models of transformers, through import, training, generation and export."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from ganglion_tools import GanglionError, Run, report
from ganglion_tools.language.exporting import export_model
from ganglion_tools.language.importing import import_model
from harness import read, refused, run, sets, train, write_arrays
from judge import assert_close
from test_python import command
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

VOCABULARY = 37
CONFIGS = {
    "gpt2": transformers.GPT2Config(
        vocab_size=VOCABULARY,
        n_positions=16,
        n_embd=24,
        n_layer=2,
        n_head=3,
        bos_token_id=0,
        eos_token_id=None,
        resid_pdrop=0,
        embd_pdrop=0,
        attn_pdrop=0,
    ),
    "llama": transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=24,
        intermediate_size=41,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=16,
        rope_theta=50.0,
        eos_token_id=None,
    ),
}


def saved(family, dtype=torch.float32, **options):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(CONFIGS[family])
    for parameter in model.parameters():
        parameter.data.copy_((parameter + 0.2 * torch.randn_like(parameter)).to(dtype))
    copy.deepcopy(model).to(dtype).save_pretrained("theirs", **options)
    return model.double()


def edit_json(path, change, without=None):
    keys = json.loads(Path(path).read_text())
    keys.pop(without, None)
    Path(path).write_text(json.dumps(keys | change))


@pytest.mark.parametrize(("family", "dtype"), [("gpt2", torch.float16), ("llama", torch.bfloat16)])
def test_steps_logits_greedy_tokens_and_the_export_are_those_of_transformers(family, dtype):
    model = saved(family, dtype, max_shard_size="10KB")
    assert len(list(Path("theirs").glob("*.safetensors"))) > 1
    job = import_model("theirs", "ours", positions=9)
    x, y = np.random.default_rng(0).integers(VOCABULARY, size=(2, 5, 9))
    y[1, 3:] = y[4, 0] = -100
    write_arrays("data.h5", x=x, y=y)
    keys = {
        "steps": 2,
        "batch": 5,
        "lr": 0.1,
        "weight_decay": 0.1,
        "decay": "matrices",
        "ignore_class": -100,
        "clip_norm": 0.5,
    }
    words = sets(data={"train": "data.h5"}, train=keys, output={"trace_steps": [1]})
    digest = train("run", *words, job=job, ranks=3)["digest"]
    assert train("other", *words, *sets(run={"replicas": 2}), job=job, ranks=4)["digest"] == digest

    def loss_of(logits):
        return torch.nn.functional.cross_entropy(logits.double().transpose(1, 2), torch.tensor(y))

    matrices, others = (
        [each for each in model.parameters() if each.dim() == dims] for dims in (2, 1)
    )
    optimizer = torch.optim.SGD(
        [{"params": matrices, "weight_decay": 0.1}, {"params": others}], 0.1
    )
    trace = read("run/trace-00000001.h5")
    for step, ours in enumerate(read("run/latest.h5")["history/loss"]):
        optimizer.zero_grad()
        logits = model(torch.tensor(x)).logits
        logits.retain_grad()
        loss_of(logits).backward()
        assert ours == pytest.approx(loss_of(logits).item(), rel=1e-5)
        if step == 0:
            assert_close(
                "logits", trace["layers/logits/activation"], logits.detach()[trace["samples"]]
            )
            assert_close(
                "their gradient",
                trace["layers/logits/activation_grad"],
                logits.grad[trace["samples"]],
            )
            assert_close(
                "tokens",
                trace["layers/tokens/weight_grad"],
                model.get_input_embeddings().weight.grad,
            )
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()

    export_model("run", "exported", "theirs")
    exported, loading = transformers.AutoModelForCausalLM.from_pretrained(
        "exported", output_loading_info=True
    )
    assert not any(loading.values())
    for name, values in exported.state_dict().items():
        assert_close(name, values.numpy(), model.state_dict()[name])

    scores = run("predict", "run", "data.h5", "--out", "out.h5", ranks=2)
    logits = model(torch.tensor(x)).logits.detach()
    assert_close("output", read("out.h5")["output"], logits)
    assert scores["perplexity"] == pytest.approx(loss_of(logits).exp().item(), rel=1e-5)
    assert scores["accuracy"] == (logits.argmax(2).numpy() == y)[y >= 0].mean()
    tokens = [5, 3, 8]
    for _ in range(13):
        tokens.append(model(torch.tensor([tokens])).logits[0, -1].argmax().item())
    ours = run("generate", "run", "--tokens", "5,3,8", "--count", 13, "--temperature", 0, ranks=2)
    assert ours["tokens"] == tokens[3:] and ours["text"] is None
    assert "block2_attention_heads" in report.page(Run("run"))


@pytest.mark.parametrize(
    ("family", "change", "cause"),
    [
        ("llama", {"rope_scaling": {"type": "linear", "factor": 2}}, "rope_scaling"),
        ("llama", {"hidden_act": "mish"}, "hidden_act"),
        ("llama", {"model_type": "bert"}, "model_type"),
        ("llama", {"intermediate_size": 40}, "gate_proj.weight has the shape"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ("gpt2", {"n_layer": 1}, "has the tensor h.1"),
        ("gpt2", {"n_layer": 3}, "has no tensor h.2"),
        ("gpt2", {"n_head": "3"}, "n_head"),
    ],
)
def test_what_ganglion_lacks_is_refused_by_name(family, change, cause):
    saved(family)
    edit_json("theirs/config.json", change)
    with pytest.raises(GanglionError, match=cause):
        import_model("theirs", "ours")
    assert not list(Path().glob("ours/*"))


def test_the_commands_go_from_a_text_to_a_run_and_back_and_overwrite_nothing():
    saved("gpt2")
    tokenizer = Tokenizer(
        models.BPE({each: i for i, each in enumerate("abcdefghijklmnopqrstuvwxyzĠĊÃ©")}, [])
    )
    tokenizer.pre_tokenizer, tokenizer.decoder = (
        pre_tokenizers.ByteLevel(False),
        decoders.ByteLevel(),
    )
    tokenizer.save("theirs/tokenizer.json")
    text = "the quick brown fox\nin a café\n" * 5
    Path("text.txt").write_text(text)
    assert command("language.importing", "theirs", "ours", "--positions", "8").returncode == 0
    for name in ("tokens.npy", "tokens.h5", "tokens.csv"):
        assert command("language.tokenizing", "theirs", "text.txt", name).returncode == 0
        assert command("language.tokenizing", "theirs", name, "-", "--decode").stdout == text
    digests = {
        train(each[7:], *sets(data={"train": each}), job="ours/job.toml")["digest"]
        for each in ("tokens.npy", "tokens.h5")
    }
    assert len(digests) == 1
    assert command("language.exporting", "npy", "exported", "--like", "theirs").returncode == 0
    assert Path("exported/tokenizer.json").exists()
    for words in (
        ["importing", "theirs", "ours"],
        ["tokenizing", "theirs", "text.txt", "tokens.npy"],
        ["exporting", "npy", "theirs", "--like", "theirs"],
    ):
        failed = command(f"language.{words[0]}", *words[1:])
        assert failed.returncode == 2 and "already has" in failed.stderr
    assert len(run("generate", "npy", "--prompt", "the", "--count", 3)["tokens"]) == 3
    no_tools = {"environment": {"PATH": "/usr/bin"}}
    assert "ganglion-tokenize" in refused("generate", "npy", "--prompt", "the", **no_tools)

    other = copy.deepcopy(CONFIGS["gpt2"])
    other.n_layer = 1
    other.save_pretrained("shorter")
    with pytest.raises(GanglionError, match="block2_attention/bias"):
        export_model("npy", "wrong", "shorter")
