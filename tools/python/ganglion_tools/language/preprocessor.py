"""Turns the settings of a model's image processor into a job's `[data]`, and back."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import GanglionError
from ..files import StoredFile
from ..layers import Keys
from .classifier import Classifier
from .config import Config
from .hub import PREPROCESSOR

VIT, CONVNEXT = "ViT", "ConvNext"
TYPE_KEYS = ("image_processor_type", "feature_extractor_type")
FILTERS = {"bilinear": 2, "bicubic": 3}  # by their numbers in Pillow
# From this side on, ConvNeXt's processor squeezes an image, and does not crop it.
UNCROPPED_SIDE = 384
DEFAULTS = {
    **dict.fromkeys(("do_resize", "do_rescale", "do_normalize"), True),
    **dict.fromkeys(("image_mean", "image_std"), 0.5),
    "rescale_factor": 1 / 255,
}
OWN_DEFAULTS: dict[str, Keys] = {
    VIT: {"size": 224, "resample": FILTERS["bilinear"]},
    CONVNEXT: {"size": UNCROPPED_SIDE},  # Releases of transformers differ in its default filter.
}
HARMLESS = {
    *("_processor_class", "_valid_processor_keys", "processor_class", "do_convert_rgb", "device"),
    *("data_format", "input_data_format", "return_tensors", "disable_grouping"),
    *("default_to_square", "crop_size", "pad_size"),
}


def kind_of(settings: Config, model: Classifier) -> str:
    key = settings.prefer(*TYPE_KEYS)
    if settings.get(key) is None:
        return VIT if model.prefix == "vit." else CONVNEXT
    kind = re.sub("(ImageProcessor(Fast|Pil)?|FeatureExtractor)$", "", str(settings.get(key)))
    if kind not in OWN_DEFAULTS:
        raise settings.refuse(key, "Ganglion has only the image processors of ViT and ConvNeXt")
    return kind


def sides_in(settings: Config, *names: str) -> list[int]:
    size = settings.get("size")
    given = size if isinstance(size, dict) else dict.fromkeys(names, size)
    sides = {name: side for name, side in given.items() if side is not None}
    if sides.keys() != {*names} or any(type(n) is not int or n < 1 for n in sides.values()):
        raise settings.refuse("size", f"it must be a whole number, or have {' and '.join(names)}")
    return [sides[name] for name in names]


def resizing_in(settings: Config, kind: str) -> Keys:
    filters = {number: name for name, number in FILTERS.items()}
    if type(number := settings.get("resample")) is not int or number not in filters:
        raise settings.refuse("resample", "Ganglion has only 2 (bilinear) and 3 (bicubic)")
    keys = {"interpolation": filters[number]}
    if kind == VIT:
        return {"resize": sides_in(settings, "height", "width"), **keys}
    [side] = sides_in(settings, "shortest_edge")
    if side >= UNCROPPED_SIDE:
        return {"resize": [side, side], **keys}
    share = 224 / 256 if settings.get("crop_pct") is None else settings.number("crop_pct")
    if share > 1:
        raise settings.refuse("crop_pct", "it must be at most 1")
    return {"resize": int(side / share), "crop": side, **keys}


def for_each_channel(settings: Config, key: str, channels: int) -> list[float]:
    given = settings.get(key)
    values = given if isinstance(given, list) else [given] * channels
    if len(values) != channels or any(type(each) not in (int, float) for each in values):
        raise settings.refuse(key, f"it must have a number for each of {channels} channels")
    return [float(each) for each in values]


def image_keys(folder: Path, model: Classifier) -> Keys:
    """The keys of `[data]`. There are none for a model that has no image processor."""
    if not model.image or not (folder / PREPROCESSOR).exists():
        return {}
    settings = Config(folder, PREPROCESSOR)
    kind = kind_of(settings, model)
    settings.defaults = DEFAULTS | OWN_DEFAULTS[kind]
    settings.require(do_center_crop=False, do_pad=False)
    keys: Keys = {}
    if settings.flag("do_rescale"):
        keys["scale"] = settings.number("rescale_factor")
    if settings.flag("do_normalize"):
        for key in ("mean", "std"):
            keys[key] = for_each_channel(settings, f"image_{key}", model.image[0])
    if settings.flag("do_resize"):
        keys |= resizing_in(settings, kind)
    settings.refuse_unknown(HARMLESS | {*DEFAULTS, "size", "resample", "crop_pct"})
    return keys


def input_shape(model: Classifier, keys: Keys) -> list[int]:
    """A ResNet takes whatever size its processor makes, and a ViT only its own."""
    sides = [keys["crop"]] * 2 if "crop" in keys else keys.get("resize", model.image[1:])
    if model.blocks and sides != model.image[1:]:
        raise GanglionError(
            f"{PREPROCESSOR} makes images of {sides}, but the model takes {model.image[1:]}"
        )
    return [model.image[0], *sides]


def resizing_of(file: StoredFile) -> Keys:
    """The settings of the processor that resizes images as the checkpoint does."""
    data = file.job.get("data", {})
    resize, crop = (np.ravel(data.get(key, [])).astype(int).tolist() for key in ("resize", "crop"))
    keys: Keys = {
        "image_processor_type": f"{VIT}ImageProcessor",
        "do_resize": bool(resize),
        "resample": FILTERS[data.get("interpolation", "bilinear")],
    }
    if len(resize) != 1 and (not crop or {*crop} == {*resize} == {crop[0]}):
        return keys | {"size": dict(zip(("height", "width"), file.input_shape[1:], strict=True))}
    if len(resize) != 1 or len({*crop}) != 1 or not crop[0] <= min(resize[0], UNCROPPED_SIDE - 1):
        raise GanglionError(
            f"{file.path} has data.resize = {resize} and data.crop = {crop}, which no image "
            "processor of this model can follow; resize to two sides with no crop, or to one side "
            f"with a square crop of less than {UNCROPPED_SIDE}"
        )
    share = crop[0] / resize[0]
    if int(crop[0] / share) != resize[0]:
        share = crop[0] / (resize[0] + 0.5)
    return keys | {
        "image_processor_type": f"{CONVNEXT}ImageProcessor",
        "size": {"shortest_edge": crop[0]},
        "crop_pct": share,
    }


def shortest(value: Any) -> float:
    """The shortest decimal that has the same float32."""
    return float(str(np.float32(value)))


def write_preprocessor(file: StoredFile, folder: Path) -> None:
    """It describes what the checkpoint does to an image, which a job may have changed."""
    scaling = file.scaling() or {"scale": np.ones(1), "mean": np.zeros(1), "deviation": np.ones(1)}
    scale, channels = scaling["scale"].item(), file.input_shape[0]
    mean, deviation = (
        [*map(shortest, np.broadcast_to(scaling[name], channels))] for name in ("mean", "deviation")
    )
    settings = resizing_of(file) | {
        "do_rescale": True,
        "rescale_factor": 1 / 255 if shortest(scale) == shortest(1 / 255) else shortest(scale),
        "do_normalize": True,
        "image_mean": mean,
        "image_std": deviation,
    }
    (folder / PREPROCESSOR).write_text(json.dumps(settings, indent=2))
