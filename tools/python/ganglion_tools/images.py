"""Turns a folder of PNG or JPEG images, with a subfolder for each class, into an HDF5 dataset."""

import argparse
from pathlib import Path

import h5py
import numpy as np

from .digests import Array
from .files import GanglionError, PathLike
from .terminal import fail, printable

SUFFIXES = (".png", ".jpg", ".jpeg")


def read_image(path: Path, size: tuple[int, int] | None, gray: bool) -> Array:
    """Reads bytes of [channels, rows, columns], turned upright, with transparent parts white."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I"):  # 16 bits, which Pillow would clip
                image = Image.fromarray((np.asarray(image) >> 8).astype("u1"))
            flat = Image.new("RGBA", image.size, "white")
            flat.alpha_composite(image.convert("RGBA"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise GanglionError(f"{path} cannot be read as an image: {error}") from error
    image = flat.convert("L" if gray else "RGB")
    if size is not None:
        image = ImageOps.fit(image, (size[1], size[0]), Image.Resampling.LANCZOS)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def list_images(folder: Path) -> tuple[dict[str, list[Path]], list[Path]]:
    """Each class's images in sorted order, and the files that are neither images nor hidden."""
    classes: dict[str, list[Path]] = {}
    others = []
    for entry in sorted(folder.iterdir()):
        for path in sorted(entry.rglob("*")) if entry.is_dir() else [entry]:
            parts = path.relative_to(folder).parts
            if path.is_dir() or any(part.startswith((".", "__MACOSX")) for part in parts):
                continue
            if path != entry and path.suffix.lower() in SUFFIXES:
                classes.setdefault(entry.name, []).append(path)
            else:
                others.append(path)
    if not classes:
        raise GanglionError(f"{folder} has no subfolder with PNG or JPEG images")
    return classes, others


def class_name(folder_name: str) -> str:
    """A subfolder's name as one line of valid UTF-8."""
    line = " ".join(folder_name.splitlines())
    return line.encode(errors="surrogateescape").decode(errors="backslashreplace")


def convert(
    folder: PathLike, out: PathLike, size: tuple[int, int] | None = None, gray: bool = False
) -> str:
    """Writes `x`, `y` and the files' names, and returns a summary. With `size`, which is rows and
    columns, each image is scaled and cropped about its centre. Otherwise all must be one size."""
    if Path(out).exists():
        raise GanglionError(f"{out} exists already")
    classes, others = list_images(Path(folder))
    paths = [path for images in classes.values() for path in images]
    shape = read_image(paths[0], size, gray).shape
    partial = Path(f"{out}.partial")
    try:
        with h5py.File(partial, "w") as file:
            x = file.create_dataset("x", (len(paths), *shape), "u1")
            for number, path in enumerate(paths):
                image = read_image(path, size, gray)
                if image.shape != shape:
                    sizes = f"{path} is {image.shape[1:]} and {paths[0]} is {shape[1:]}"
                    raise GanglionError(f"{sizes}; give a size")
                x[number] = image
            file["y"] = np.repeat(np.arange(len(classes)), [len(each) for each in classes.values()])
            file["y"].attrs["classes"] = "".join(class_name(each) + "\n" for each in classes)
            file["files"] = [bytes(path.relative_to(folder)) for path in paths]
        partial.rename(out)
    finally:
        partial.unlink(missing_ok=True)
    left = f"; left out {len(others)} other files, such as {others[0]}" if others else ""
    return f"wrote {len(paths)} images of {list(shape)} in {len(classes)} classes to {out}{left}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="ganglion-images", description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("out")
    parser.add_argument("--size", type=int, nargs=2, metavar=("ROWS", "COLUMNS"))
    parser.add_argument("--gray", action="store_true", help="one channel in place of three")
    options = parser.parse_args()
    if options.size and min(options.size) < 1:
        parser.error("--size must be at least 1 by 1")
    try:
        print(printable(convert(options.folder, options.out, options.size, options.gray)))
    except (GanglionError, OSError, ImportError) as error:
        advice = "; pip install Pillow" if isinstance(error, ImportError) else ""
        fail(f"{error}{advice}")


if __name__ == "__main__":
    main()
