"""Small random classifiers of transformers, with their tokenizers and image processors."""

import json
from pathlib import Path

import numpy as np
import torch
import transformers
from harness import write_arrays
from PIL import Image
from tokenizers import ByteLevelBPETokenizer

SIDE = 12
LABELS = {0: "heron", 1: "crane", 2: "égret"}
WORDS = "[PAD] [UNK] [CLS] [SEP] [MASK] a the heron crane wade ##s ##d in reed cafe , ."
TEXTS = ["The heron wades in the reeds.", "", "A café, a CRANE [SEP] zebra", "cranes waded"]
SIZE = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3}
BERT = SIZE | {"intermediate_size": 41, "layer_norm_eps": 1e-3}
TEXT = {"vocab_size": 300, "max_position_embeddings": 40}
RESNET = {"embedding_size": 5, "hidden_sizes": [8, 12], "depths": [2, 1]}
SETTINGS = {
    "bert": BERT | TEXT,
    "distilbert": {"dim": 24, "n_layers": 2, "n_heads": 3, "hidden_dim": 41} | TEXT,
    "roberta": BERT | TEXT | {"type_vocab_size": 1},
    "vit": BERT | {"image_size": SIDE, "patch_size": 4},
    "resnet": RESNET,
}


def takes_images(family):
    return family in ("vit", "resnet")


def classifier_class(family):
    task = "Image" if takes_images(family) else "Sequence"
    return getattr(transformers, f"AutoModelFor{task}Classification")


def save_tokenizer(family, folder):
    """Those of BERT have only vocab.txt, as older models do."""
    if family != "roberta":
        Path(folder, "vocab.txt").write_text(WORDS.replace(" ", "\n"))
        return
    pairs = ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    pairs.train_from_iterator(TEXTS * 2, 290, special_tokens=special, show_progress=False)
    pairs.save_model(folder)
    transformers.AutoTokenizer.from_pretrained(folder).save_pretrained(folder)


def save_processor(family, folder):
    keys = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.25], "size": SIDE}
    if family == "resnet":
        keys |= {"feature_extractor_type": "ConvNextFeatureExtractor", "resample": 3}
        keys |= {"crop_pct": 0.75}
    else:
        keys |= {"image_processor_type": "ViTImageProcessor"}
    Path(folder, "preprocessor_config.json").write_text(json.dumps(keys))


def saved(family, kind=None, folder="theirs", **changes):
    """Returns the model in float64, with no dropout. By default it has a head for LABELS."""
    torch.manual_seed(0)
    keys = SETTINGS[family] | {"id2label": LABELS} | changes
    model = (
        (kind or classifier_class(family))
        .from_config(transformers.AutoConfig.for_model(family, **keys))
        .float()
    )
    for name, values in model.state_dict().items():
        if name.endswith("running_var"):
            values.uniform_(0.5, 2)
        elif values.is_floating_point():
            values.add_(0.2 * torch.randn_like(values))
    model.save_pretrained(folder)
    (save_processor if takes_images(family) else save_tokenizer)(family, folder)
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    return model.double().eval()


def loaded(family, folder):
    """It is an error if transformers misses a tensor, or has no use for one."""
    model, notes = classifier_class(family).from_pretrained(folder, output_loading_info=True)
    assert not any(notes.values()), notes
    return model.double().eval()


def pixels_of(images, folder):
    """From release 5 on, the processors that use Pillow have that in their names."""
    keys = json.loads(Path(folder, "preprocessor_config.json").read_text())
    name = keys.get("image_processor_type", "ConvNextImageProcessor")
    kind = getattr(transformers, f"{name}Pil", None) or getattr(transformers, name)
    pixels = kind.from_pretrained(folder)(images, return_tensors="pt").pixel_values
    return {"pixel_values": pixels.double()}


def write_samples(family, path, count):
    """Returns the arguments of the model's `forward`, and the classes."""
    random = np.random.default_rng(0)
    y = np.arange(count) % len(LABELS)
    if takes_images(family):
        x = random.integers(256, size=(count, 3, SIDE, SIDE), dtype="u1")
        write_arrays(path, x=x, y=y)
        images = [Image.fromarray(each.transpose(1, 2, 0)) for each in x]
        return pixels_of(images, "theirs"), torch.tensor(y)
    lengths = np.r_[1, 19, random.integers(2, 19, count - 2)]
    mask = np.arange(19) < lengths[:, None]
    x = np.where(mask, random.integers(2, TEXT["vocab_size"], size=mask.shape), 1)
    write_arrays(path, tokens=x[mask], starts=np.r_[0, np.cumsum(lengths)], y=y)
    return {"input_ids": torch.tensor(x), "attention_mask": torch.tensor(mask * 1)}, torch.tensor(y)
