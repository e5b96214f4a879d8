"""Turns a folder of images, with a subfolder for each class, into an HDF5 dataset."""

import argparse
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from .errors import GanglionError
from .files import PathLike
from .image_files import Size, is_deep, read_bytes, read_deep
from .outputs import writing
from .terminal import exiting_on_errors, printable

SUFFIXES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
SUFFIXES |= {".pbm", ".pgm", ".ppm", ".pnm"}
OTHER_IMAGES = {".heic", ".heif", ".avif", ".jxl", ".jp2", ".j2k", ".tga", ".psd", ".svg", ".exr"}
OTHER_IMAGES |= {".hdr", ".dcm", ".fits", ".nii", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".mpo"}
SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff")


def visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def files_under(path: Path, above: list[Path]) -> Iterator[Path]:
    """In sorted order, and through links. `above` has the real folders that led to the path."""
    if not path.exists():
        raise GanglionError(f"{path} is a link that leads to no file; mend or remove it")
    if not path.is_dir():
        yield path
        return
    real = path.resolve()
    if any(folder.is_relative_to(real) for folder in above):
        raise GanglionError(f"{path} is a link to a folder that holds it; remove the link")
    for each in visible(path):
        yield from files_under(each, [*above, real])


def is_image(path: Path) -> bool:
    """Refuses an image that would be left out of its class."""
    if path.suffix.lower() in SUFFIXES:
        return True
    if path.suffix.lower() in OTHER_IMAGES:
        raise GanglionError(f"{path} has a format that is not read; convert it to PNG, or move it")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4).startswith(SIGNATURES):
                raise GanglionError(f"{path} is an image without its suffix; rename or move it")
    return False


def class_name(folder_name: str) -> str:
    """A subfolder's name as one line of valid UTF-8."""
    line = " ".join(folder_name.splitlines())
    return line.encode(errors="surrogateescape").decode(errors="backslashreplace")


def list_images(folder: Path) -> tuple[dict[str, list[Path]], list[Path]]:
    """Each class's images in sorted order, and the files that are neither those nor hidden.
    Subfolders whose names are the same in Unicode's form NFC are one class."""
    classes: dict[str, list[Path]] = {}
    others = []
    for entry in visible(folder):
        for path in files_under(entry, [folder.resolve()]):
            if path != entry and is_image(path):
                classes.setdefault(unicodedata.normalize("NFC", entry.name), []).append(path)
            else:
                others.append(path)
    if not classes:
        raise GanglionError(f"{folder} has no subfolder with images")
    return dict(sorted(classes.items())), others


def convert(folder: PathLike, out: PathLike, size: Size | None = None, gray: bool = False) -> str:
    """Writes `x`, `y` and the files' names, and returns a summary. With `size`, which is rows and
    columns, each image is scaled and cropped about its centre. Otherwise all must be one size."""
    if Path(out).exists():
        raise GanglionError(f"{out} exists already")
    classes, others = list_images(Path(folder))
    paths = [path for images in classes.values() for path in images]
    readers = [read_deep if is_deep(path) else read_bytes for path in paths]
    shape = readers[0](paths[0], size, gray).shape
    with writing(Path(out), paths) as draft, h5py.File(draft, "w") as file:
        x = file.create_dataset("x", (len(paths), *shape), "f4" if read_deep in readers else "u1")
        for number, (path, read) in enumerate(zip(paths, readers, strict=True)):
            image = read(path, size, gray)
            if image.shape != shape:
                sizes = f"{path} is {image.shape[1:]} and {paths[0]} is {shape[1:]}"
                raise GanglionError(f"{sizes}; give a size")
            x[number] = image
        file["y"] = np.repeat(np.arange(len(classes)), [len(each) for each in classes.values()])
        file["y"].attrs["classes"] = "".join(class_name(each) + "\n" for each in classes)
        file["files"] = [bytes(path.relative_to(folder)) for path in paths]
    left = f"; left out {len(others)} other files, such as {others[0]}" if others else ""
    return f"wrote {len(paths)} images of {list(shape)} in {len(classes)} classes to {out}{left}"


@exiting_on_errors()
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
    except ImportError as error:
        raise GanglionError(f"{error}; pip install Pillow") from error


if __name__ == "__main__":
    main()
