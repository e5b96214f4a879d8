"""Reads the pixels of one image file: upright, on white, and with every level that it has."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .digests import Array
from .errors import GanglionError

Size = tuple[int, int]
"""Rows and columns."""

TIFF_BITS, TIFF_PHOTOMETRIC, TIFF_ZERO_IS_BLACK = 258, 262, 1
PNG_BITS_OFFSET = 24
# Pillow keeps only the high bytes of a 16-bit PNG that has colour or alpha. For each way in which
# it would unpack one, these are the ways that between them give the high and the low bytes.
UNPACKERS = {
    "RGB;16B": ("RGB;16B", "RGB;16L"),
    "RGBA;16B": ("RGBA;16B", "RGBA;16L"),
    "LA;16B": ("RGBA",),
}


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    from PIL import Image

    try:
        with Image.open(path) as image:
            yield image
    except GanglionError:
        raise
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise GanglionError(f"{path} cannot be read as an image: {error}") from error


def bits_of(image: Any, path: Path) -> int:
    """The bits of a value in the file, which may be more than Pillow gives."""
    if image.format == "PNG":
        with path.open("rb") as file:
            return file.read(PNG_BITS_OFFSET + 1)[-1]
    if image.format == "TIFF":
        return int(np.max(image.tag_v2.get(TIFF_BITS, 1)))
    if image.format == "PPM" and image.mode == "RGB" and image.tile[0][0] != "raw":
        return int(image.tile[0][3][-1]).bit_length()  # of the largest value
    return 32 if image.mode == "F" else 16 if image.mode.startswith("I") else 8


def can_read_deep(image: Any) -> bool:
    if image.format == "TIFF":
        is_plain = image.tag_v2.get(TIFF_PHOTOMETRIC) == TIFF_ZERO_IS_BLACK
        return bool(is_plain and image.mode.startswith("I;16"))
    if image.mode.startswith("I"):
        return image.format in ("PNG", "PPM")
    return image.format == "PNG" and image.tile[0][3] in UNPACKERS


def is_deep(path: Path) -> bool:
    """Whether the image has over 8 bits a value. One that cannot be read whole is refused."""
    with opened(path) as image:
        # The further frames of a camera's JPEG, which Pillow calls MPO, are previews and the like.
        if image.format != "MPO" and (frames := getattr(image, "n_frames", 1)) > 1:
            raise GanglionError(f"{path} has {frames} frames; save each as a file of its own")
        if (bits := bits_of(image, path)) > 8 and not can_read_deep(image):
            raise GanglionError(
                f"{path} has values of {bits} bits, in a form that would lose levels here; save "
                "it as a 16-bit PNG, or put the arrays into a .npz or HDF5 file and train on that"
            )
        return bits > 8


def upright(image: Any) -> Any:
    from PIL import ImageOps

    # Pillow turns a TIFF by itself, and some of its versions would then turn it again.
    return image.copy() if image.format == "TIFF" else ImageOps.exif_transpose(image)


def fitted(image: Any, size: Size | None) -> Array:
    from PIL import Image, ImageOps

    if size is not None:
        image = ImageOps.fit(image, (size[1], size[0]), Image.Resampling.LANCZOS)
    return np.asarray(image)


def read_bytes(path: Path, size: Size | None, gray: bool) -> Array:
    """An image of up to 8 bits, as bytes of [channels, rows, columns]."""
    from PIL import Image

    with opened(path) as image:
        colours = upright(image).convert("RGBA")
    flat = Image.new("RGBA", colours.size, "white")
    flat.alpha_composite(colours)
    return np.atleast_3d(fitted(flat.convert("L" if gray else "RGB"), size)).transpose(2, 0, 1)


def unpacked(path: Path, unpacker: str) -> Array:
    with opened(path) as image:
        (tile,) = image.tile
        is_named = hasattr(tile, "_replace")  # since Pillow 11
        image.tile = [tile._replace(args=unpacker) if is_named else (*tile[:3], unpacker)]
        return np.asarray(upright(image))


def words_of(path: Path) -> tuple[Array, Any]:
    """The 16-bit values as [rows, columns, channels], and any colour that is transparent."""
    with opened(path) as image:
        transparent = image.info.get("transparency")
        if image.mode.startswith("I"):
            return np.atleast_3d(np.asarray(upright(image))), transparent
        unpackers = UNPACKERS[image.tile[0][3]]
    pairs = np.stack([unpacked(path, each) for each in unpackers], axis=-1)
    return pairs.reshape(*pairs.shape[:2], -1).view(">u2"), transparent


def read_deep(path: Path, size: Size | None, gray: bool) -> Array:
    """An image of up to 16 bits, as float32 of [channels, rows, columns]. White is 255, as it is
    in bytes, so that images of both depths can be mixed."""
    from PIL import Image

    words, transparent = words_of(path)
    values = words / 257
    if words.shape[2] % 2 == 0:
        alpha = values[..., -1:] / 255
        values = values[..., :-1] * alpha + 255 * (1 - alpha)
    elif transparent is not None:
        values[(words == transparent).all(axis=2)] = 255
    if gray and values.shape[2] == 3:
        values = (values * [0.299, 0.587, 0.114]).sum(
            axis=2, keepdims=True
        )  # as Pillow weighs them
    planes = [
        fitted(Image.fromarray(each.astype("f4")), size) for each in values.transpose(2, 0, 1)
    ]
    return np.broadcast_to(np.clip(planes, 0, 255), (1 if gray else 3, *planes[0].shape))
