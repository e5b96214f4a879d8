"""BERT, DistilBERT, RoBERTa, ViT and ResNet, through import, training and export."""

import json
import os
import sys
import tomllib
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow
import pytest
import torch
import transformers
from classifiers import LABELS, SETTINGS, TEXTS, loaded, pixels_of, saved, write_samples
from ganglion_tools import GanglionError
from ganglion_tools.language import tokenizing
from ganglion_tools.language.exporting import export_model
from ganglion_tools.language.importing import import_model
from harness import read, run, sets, train, write_arrays
from judge import assert_close
from PIL import Image
from pyarrow import parquet
from safetensors.numpy import load_file, save_file
from test_language_models import edit_json
from test_python import command

# With ALL_CLASSIFIERS=1, each family trains on all these ranks, and there are more variants.
IS_THOROUGH = bool(os.environ.get("ALL_CLASSIFIERS"))
RANKS = {"bert": 2, "distilbert": 3, "roberta": 5, "vit": 3, "resnet": 2}
VARIANTS = [
    ("vit", {"qkv_bias": False, "hidden_act": "relu", "num_attention_heads": 4}),
    ("resnet", {"layer_type": "basic", "hidden_act": "silu", "downsample_in_first_stage": True}),
    ("resnet", {"downsample_in_bottleneck": True}),
    ("roberta", {"pad_token_id": 0, "hidden_act": "gelu_new"}),
    ("distilbert", {"activation": "relu"}),
]
STEP = sets(data={"train": "data.h5"}, train={"steps": 1, "batch": 4})


def predicted(model, data):
    run("predict", model, data, "--out", out := f"out{len(os.listdir())}.h5")
    return read(out)["output"]


def logits_of(model, inputs):
    with torch.no_grad():
        return model(**inputs).logits


def tokenize(records, *words, model="ours", out="data.h5"):
    Path("texts.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    with mock.patch.object(sys, "argv", ["tokenize", model, "texts.jsonl", out, *words]):
        tokenizing.main.__wrapped__()
    return read(out)


def labelled(*labels):
    return [{"text": text, "label": label} for text, label in zip(TEXTS, labels, strict=False)]


@pytest.mark.parametrize("family", SETTINGS)
def test_an_epoch_follows_transformers_on_any_ranks_and_the_export_loads(family):
    model = saved(family)
    job = import_model("theirs", "ours")
    inputs, y = write_samples(family, "data.h5", 15)
    assert_close("logits", predicted("ours", "data.h5"), logits_of(model, inputs))

    keys = {"epochs": 1, "batch": 5, "lr": 0.02, "momentum": 0.5, "shuffle": False}
    words = sets(data={"train": "data.h5"}, train=keys)
    digest = train("run", *words, job=job)["digest"]
    for ranks in (2, 3, 5) if IS_THOROUGH else [RANKS[family]]:
        assert train(f"run{ranks}", *words, job=job, ranks=ranks)["digest"] == digest

    optimizer = torch.optim.SGD(model.parameters(), 0.02, 0.5)
    model.train(family == "resnet")
    for batch in torch.arange(15).split(5):
        optimizer.zero_grad()
        logits = model(**{key: values[batch] for key, values in inputs.items()}).logits
        torch.nn.functional.cross_entropy(logits, y[batch]).backward()
        optimizer.step()
    export_model("run", "tuned")
    tuned = loaded(family, "tuned")
    assert tuned.config.id2label == LABELS
    for name, values in model.state_dict().items():
        if values.is_floating_point():
            assert_close(name, tuned.state_dict()[name].numpy(), values)


@pytest.mark.parametrize(("family", "changes"), VARIANTS if IS_THOROUGH else VARIANTS[:2])
def test_variants_give_the_logits_of_transformers(family, changes):
    model = saved(family, **changes)
    import_model("theirs", "ours")
    inputs, _ = write_samples(family, "data.h5", 4)
    assert_close("logits", predicted("ours", "data.h5"), logits_of(model, inputs))


def test_padding_and_neighbours_change_no_bit():
    saved("roberta")
    import_model("theirs", "ours")
    import_model("theirs", "short", positions=19)
    write_samples("roberta", "data.h5", 6)
    data, outputs = read("data.h5"), predicted("ours", "data.h5")
    own = data["tokens"][data["starts"][2] : data["starts"][3]]
    write_arrays("one.h5", tokens=own, starts=[0, len(own)])
    assert predicted("short", "one.h5").tobytes() == outputs[2].tobytes()


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])
def test_a_new_head_learns_texts_with_labels_and_keeps_their_names(family):
    body = saved(family, transformers.AutoModelForMaskedLM).base_model
    with pytest.raises(GanglionError, match="give it a new one with --classes"):
        import_model("theirs", "ours")
    job = import_model("theirs", "ours", positions=8, classes=2)
    data = tokenize(labelled("wet", "dry", "dry", "wet"), "--too-long", "cut")
    theirs = transformers.AutoTokenizer.from_pretrained("theirs")
    inputs = theirs(TEXTS, truncation=True, max_length=8, padding=True, return_tensors="pt")
    assert data["tokens"].tolist() == inputs.input_ids[inputs.attention_mask == 1].tolist()
    assert data["y"].tolist() == [1, 0, 0, 1]
    train("run", *STEP, *sets(train={"freeze": ["norm"]}), job=job)
    export_model("run", "tuned")
    tuned = loaded(family, "tuned")
    assert tuned.config.id2label == {0: "dry", 1: "wet"}
    assert torch.equal(*(each.embeddings.LayerNorm.bias for each in (body, tuned.base_model)))
    assert_close("logits", predicted("run", "data.h5"), logits_of(tuned, inputs))


def test_a_new_head_keeps_every_other_tensor_even_under_its_old_name():
    saved("bert")
    import_model("theirs", "ours")
    old = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): values
        for name, values in load_file("theirs/model.safetensors").items()
    }
    save_file(old, "theirs/model.safetensors")
    assert command("language.importing", "theirs", "new", "--classes", "b, a").returncode == 0
    assert tomllib.loads(Path("new/job.toml").read_text())["data"] == {"classes": ["b", "a"]}
    first, second = read("ours/weights.h5"), read("new/weights.h5")
    changed = {name for name in first if not np.array_equal(first[name], second[name])}
    assert changed == {"layers/logits/weight", "layers/logits/bias"}
    assert tokenize(labelled("a", "a"), model="new")["y"].tolist() == [1, 1]
    assert "y" not in tokenize(labelled(None), model="new", out="bare.h5")


@pytest.mark.parametrize(
    ("loss", "labels", "problem"),
    [
        ("mse", [0.5, 2, -1, 3], "regression"),
        ("bce", [[0, 1], [1, 1], [0, 0], [1, 0]], "multi_label_classification"),
    ],
)
def test_labels_may_be_values_and_adapters_are_merged(loss, labels, problem):
    saved("distilbert")
    job = import_model("theirs", "ours", classes=np.size(labels[0]))
    tokenize(labelled(*labels))
    train("run", *STEP, *sets(train={"loss": loss}, model={"lora": {"rank": 2}}), job=job)
    with pytest.raises(GanglionError, match="--adapter is for models that write text"):
        export_model("run", "adapter", adapter=True)
    export_model("run", "tuned")
    tuned = loaded("distilbert", "tuned")
    assert tuned.config.problem_type == problem
    inputs = transformers.AutoTokenizer.from_pretrained("tuned")(TEXTS, padding=True)
    expected = logits_of(tuned, inputs.convert_to_tensors("pt"))
    assert_close("logits", predicted("run", "data.h5"), expected)


@pytest.mark.parametrize("family", ["vit", "resnet"])
def test_image_files_are_prepared_as_transformers_does_before_and_after_training(family):
    model = saved(family)
    random, paths = np.random.default_rng(0), []
    for number, shape in enumerate([(40, 31), (16, 23), (9, 9), (16, 21)]):
        paths.append(Path(f"birds/{'ab'[number // 2]}/{number}.png"))
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(*shape, 3), dtype="u1")).save(paths[-1])

    def expected(model, folder):
        return logits_of(model, pixels_of([*map(Image.open, paths)], folder))

    import_model("theirs", "same")
    assert_close("logits", predicted("same", paths[1]), expected(model, "theirs")[1:2])
    job = import_model("theirs", "ours", classes=2)
    changes = {"train": "birds", "mean": [0.1, 0.2, 0.3], "resize": 15, "crop": 12}
    train("run", *STEP, *sets(data=changes), job=job)
    export_model("run", "tuned")
    tuned = loaded(family, "tuned")
    assert tuned.config.id2label == {0: "a", 1: "b"}
    assert_close("logits", predicted("run", "birds"), expected(tuned, "tuned"))


@pytest.mark.parametrize(
    ("family", "name", "change", "cause"),
    [
        ("bert", "config", {"is_decoder": True}, "is_decoder"),
        ("bert", "config", {"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ("bert", "config", {"architectures": ["BertForTokenClassification"]}, "--classes"),
        ("bert", "config", {"num_hidden_layers": 1}, "has the tensor encoder.layer.1"),
        ("bert", "config", {"id2label": {"0": "a", "1": "b"}}, "classifier.weight has the shape"),
        ("distilbert", "config", {"novelty": 1}, "does not know the key novelty"),
        ("resnet", "config", {"layer_type": "wide"}, "layer_type"),
        ("resnet", "preprocessor_config", {"resample": 1}, "resample"),
        ("vit", "preprocessor_config", {"size": 16}, r"makes images of \[16, 16\]"),
        ("vit", "preprocessor_config", {"do_center_crop": True}, "do_center_crop"),
        ("vit", "preprocessor_config", {"image_processor_type": "DeiTImageProcessor"}, "DeiT"),
        ("vit", "preprocessor_config", {"do_flip_channel_order": True}, "do_flip_channel_order"),
    ],
)
def test_what_would_give_other_outputs_is_refused(family, name, change, cause):
    saved(family)
    edit_json(f"theirs/{name}.json", change)
    with pytest.raises(GanglionError, match=cause):
        import_model("theirs", "ours")
    assert not Path("ours/job.toml").exists()


def test_a_record_that_does_not_fit_is_refused_with_its_line():
    saved("roberta")
    for records, cause in [
        (labelled(0, 3), "line 2: the label is 3, but the classes are 0 to 2"),
        (labelled(-1), "line 1: the label is -1"),
        (labelled(0, None), "line 2: it has no label, but the first has a number"),
        (labelled("stork"), 'line 1: the label "stork" is none of the model'),
        ([{"text": "a", "text_pair": "b"}], "line 1: it has a text_pair"),
        ([{"text": "a <pad> b"}], "line 1: its text has the padding token"),
        ([{"sentence": "a"}], "line 1: for this model, a record needs a text"),
        ([{"text": "z" * 37}], "line 1 has 39 tokens, and the limit is 38"),
    ]:
        with pytest.raises(GanglionError, match=cause):
            tokenize(records, model="theirs")


@pytest.mark.parametrize("family", SETTINGS if IS_THOROUGH else ["vit"])
def test_a_bare_model_gets_a_head_and_trains_in_bfloat16_on_any_layout(family):
    saved(family, transformers.AutoModel)
    job = import_model("theirs", "ours", precision="bfloat16", classes=3)
    inputs, _ = write_samples(family, "data.h5", 8)
    words = [*STEP, *sets(train={"sample_grain": 1})]
    digest = train("run", *words, job=job)["digest"]
    assert train("other", *words, *sets(run={"replicas": 2}), job=job, ranks=4)["digest"] == digest
    export_model("run", "tuned", like="theirs")
    expected = logits_of(loaded(family, "tuned"), inputs)
    assert_close("logits", predicted("run", "data.h5"), expected, tolerance=0.05)


def test_parquet_has_labels_too():
    saved("bert")
    parquet.write_table(pyarrow.Table.from_pylist(labelled(2, 0)), "texts.parquet")
    done = command("language.tokenizing", "theirs", "texts.parquet", "data.h5", "--show", "0")
    assert done.stdout == "[CLS] the heron wades in the reeds. [SEP]\n", done.stderr
    assert "and the label 2" in done.stderr and read("data.h5")["y"].tolist() == [2, 0]


def test_a_changed_layer_is_not_exported():
    saved("vit")
    job = import_model("theirs", "ours")
    write_samples("vit", "data.h5", 4)
    train("run", *STEP, "--set", "layer.pool.mode=mean", job=job)
    with pytest.raises(GanglionError, match='mode = "mean" in layer pool'):
        export_model("run", "tuned")
