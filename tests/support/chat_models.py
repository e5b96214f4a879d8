"""Small random models of each family that Ganglion imports, and a tokenizer for them."""

import copy
import json
import math
import string
from pathlib import Path

import numpy as np
import torch
import transformers
from harness import write_arrays
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers.models.llama.modeling_llama import LlamaRMSNorm

SPECIAL = ["<start>", "<end>"]
CHARACTERS = [*string.ascii_lowercase, *string.digits, *"+=ĠĊÃ©"]
VOCABULARY = len(SPECIAL + CHARACTERS)
END = 1
TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<start>' + message.role + '\n' + message.content | trim + '<end>\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<start>assistant\n' }}{% endif %}"
)
LLAMA_3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
SHAPE = {
    "vocab_size": VOCABULARY,
    "hidden_size": 24,
    "intermediate_size": 41,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 96,
    "rope_theta": 50.0,
    "bos_token_id": 0,
    "eos_token_id": END,
}
FAMILIES = {
    "gpt2": {"n_positions": 96, "n_embd": 24, "n_layer": 2, "n_head": 3, "vocab_size": VOCABULARY}
    | {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "bos_token_id": 0, "eos_token_id": END},
    "llama": SHAPE | {"rope_scaling": LLAMA_3},
    "mistral": SHAPE | {"sliding_window": 5},
    "qwen2": SHAPE | {"tie_word_embeddings": True},
    "qwen3": SHAPE | {"head_dim": 6},
}
# Debian's PyTorch is too old for a transformers that has Llama 3 and Qwen 3. With it they are
# made here from Llama 2. Give `tools/test` a newer Python in PYTHON to compare with the real ones.
HAS_ALL_FAMILIES = hasattr(transformers, "Qwen3Config")


def scale_as_llama_3(frequencies):
    turns = LLAMA_3["original_max_position_embeddings"] * frequencies / (2 * math.pi)
    low, high = LLAMA_3["low_freq_factor"], LLAMA_3["high_freq_factor"]
    kept = ((turns - low) / (high - low)).clamp(0, 1)
    frequencies *= kept + (1 - kept) / LLAMA_3["factor"]


def add_head_norm(attention, kind):
    norm = LlamaRMSNorm(attention.head_dim)
    setattr(attention, f"{kind}_norm", norm)
    getattr(attention, f"{kind}_proj").register_forward_hook(
        lambda _, __, heads: norm(heads.unflatten(-1, (-1, attention.head_dim))).flatten(-2)
    )


def made_from_llama_2(family):
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SHAPE))
    for block in model.model.layers:
        if family == "llama":
            scale_as_llama_3(block.self_attn.rotary_emb.inv_freq)
        else:
            add_head_norm(block.self_attn, "q")
            add_head_norm(block.self_attn, "k")
    return model


def save_tokenizer(folder):
    tokenizer = Tokenizer(models.BPE({each: i for i, each in enumerate(SPECIAL + CHARACTERS)}, []))
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(False)
    tokenizer.decoder = decoders.ByteLevel()
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>")
    wrapped.chat_template = TEMPLATE
    wrapped.save_pretrained(folder)
    return wrapped


def saved(family, dtype=torch.float32, **options):
    """Saves a model and its tokenizer in the folder `theirs`, and returns the model in float64."""
    torch.manual_seed(0)
    keys = copy.deepcopy(FAMILIES[family])
    is_made = family in ("llama", "qwen3") and not HAS_ALL_FAMILIES
    if is_made:
        model = made_from_llama_2(family)
    else:
        config = transformers.AutoConfig.for_model(family, **keys)
        model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():
        parameter.data.copy_((parameter + 0.2 * torch.randn_like(parameter)).to(dtype))
    copy.deepcopy(model).to(dtype).save_pretrained("theirs", **options)
    if is_made:
        Path("theirs/config.json").write_text(json.dumps(keys | {"model_type": family}))
    if family == "mistral" and not HAS_ALL_FAMILIES:
        model.config.sliding_window -= 1  # that version sees one token more, which was a fault
    save_tokenizer("theirs")
    return model.double().eval()


def write_examples(path, lengths, seed=0):
    """Returns each example's tokens and weights, of which some are 0 and some negative."""
    random = np.random.default_rng(seed)
    tokens = [random.integers(2, VOCABULARY, size=each) for each in lengths]
    weights = [random.choice([0, 1, 1, 0.5, -0.25], size=each).astype("f4") for each in lengths]
    for each in weights:
        each[-1] = 1
    starts = np.cumsum([0, *lengths])
    write_arrays(
        path, tokens=np.concatenate(tokens), weights=np.concatenate(weights), starts=starts
    )
    return list(zip(tokens, weights, strict=True))


def logprobs_of(model, tokens):
    """Of each token but the first."""
    tokens = torch.as_tensor(tokens)
    logits = model(tokens[None]).logits[0, :-1].double()
    return logits.log_softmax(1).gather(1, tokens[1:, None])[:, 0]


def loss_of(model, examples):
    total = sum(-(logprobs_of(model, t) * torch.tensor(w[1:])).sum() for t, w in examples)
    return total / sum(np.count_nonzero(w[1:]) for _, w in examples)
