"""ganglion-images keeps every image and every level, or refuses by name."""

import struct
import unicodedata
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from ganglion_tools import GanglionError
from ganglion_tools.images import convert
from PIL import Image

BYTES = np.arange(24, dtype="u1").reshape(4, 6)
WORDS = np.random.default_rng(0).integers(2**16, size=(4, 6, 4), dtype="u2")


def made(path):
    Path("in", path).parent.mkdir(parents=True, exist_ok=True)
    return Path("in", path)


def save(path, pixels=BYTES, **options):
    Image.fromarray(pixels).save(made(path), **options)


def save_16_bit_png(path, pixels, **chunks):
    """Pillow cannot write one that has colour or alpha."""
    rows, columns, channels = pixels.shape
    header = struct.pack(">IIBBBBB", columns, rows, 16, [0, 4, 2, 6][channels - 1], 0, 0, 0)
    lines = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    parts = {"IHDR": header, **chunks, "IDAT": zlib.compress(lines), "IEND": b""}
    content = b"\x89PNG\r\n\x1a\n"
    for name, data in parts.items():
        chunk = name.encode() + data
        content += struct.pack(">I", len(data)) + chunk + struct.pack(">I", zlib.crc32(chunk))
    made(path).write_bytes(content)


def converted(**options):
    Path("out.h5").unlink(missing_ok=True)
    convert("in", "out.h5", **options)
    with h5py.File("out.h5") as file:
        return {name: file[name][()] for name in file} | dict(file["y"].attrs)


def words_of(x):
    return np.rint(np.moveaxis(x, 0, -1) * 257.0)


def on_its_side():
    exif = Image.Exif()
    exif[274] = 6
    return exif


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_12_bit_scan_keeps_its_levels_on_the_scale_of_bytes(suffix):
    scan = np.arange(4096, dtype="u2").reshape(64, 64)
    save("a/1.png", np.full((64, 64), 200, "u1"))
    assert converted()["x"].dtype == "u1"
    save(f"a/2.{suffix}", scan)
    shallow, deep = converted(gray=True)["x"]
    assert (shallow == 200).all() and (words_of(deep)[..., 0] == scan).all()
    small = converted(size=(32, 16))["x"][1]
    assert small.shape == (3, 32, 16) and len(np.unique(small)) == 32 * 16
    assert words_of(small).mean() == pytest.approx(scan.mean(), abs=1)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_16_bit_png_keeps_its_levels_and_is_turned_upright_on_white(channels):
    pixels = WORDS[..., :channels]
    save_16_bit_png("a/1.png", np.rot90(pixels), eXIf=on_its_side().tobytes()[6:])
    colour, alpha = (pixels, 1) if channels % 2 else (pixels[..., :-1], pixels[..., -1:] / 65535)
    expected = colour * alpha + 65535 * (1 - alpha)
    assert np.abs(words_of(converted()["x"][0]) - expected).max() < 0.51


@pytest.mark.parametrize("channels", [1, 3])
def test_the_transparent_colour_of_a_16_bit_png_becomes_white(channels):
    pixels = WORDS[..., :channels].copy()
    save_16_bit_png("a/1.png", pixels, tRNS=pixels[1, 2].astype(">u2").tobytes())
    pixels[1, 2] = 65535
    assert (words_of(converted()["x"][0]) == pixels).all()


def test_other_formats_are_read_and_turned_upright_once():
    for suffix in ("bmp", "gif", "pgm", "tiff"):
        save(f"a/1.{suffix}")
    save("a/2.webp", lossless=True)
    save("a/3.tif", np.rot90(BYTES), tiffinfo={274: 6}, compression="tiff_lzw")
    x = converted(gray=True)["x"]
    assert len(x) == 6 and (x == BYTES).all()


def save_16_bit_colour_tiff(path):
    tags = {256: 6, 257: 4, 258: 16, 259: 1, 262: 2, 273: 8, 277: 3, 278: 4, 279: 144}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    pixels = WORDS[..., :3].astype("<u2").tobytes()
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    made(path).write_bytes(b"II*\0" + struct.pack("<I", 8 + len(pixels)) + pixels + directory)


def save_frames(path):
    save(path, save_all=True, append_images=[Image.fromarray(BYTES + 50)])


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("colour.tif", save_16_bit_colour_tiff, "16 bits"),
        (
            "colour.ppm",
            lambda path: made(path).write_bytes(b"P6 6 4 4095 " + bytes(144)),
            "12 bits",
        ),
        ("float.tif", lambda path: save(path, BYTES.astype("f4")), "32 bits"),
        ("float.png", lambda path: save(path, BYTES.astype("f4"), format="TIFF"), "32 bits"),
        ("signed.tif", lambda path: save(path, BYTES.astype("i4")), "32 bits"),
        ("moving.png", save_frames, "2 frames"),
        ("stack.tif", save_frames, "2 frames"),
        ("phone.HEIC", lambda path: made(path).touch(), "convert it"),
        ("unnamed", lambda path: save(path, format="PNG"), "suffix"),
        ("gone", lambda path: made(path).symlink_to("nowhere"), "link"),
        ("itself", lambda path: made(path).symlink_to("itself"), "link"),
        ("up", lambda path: made(path).symlink_to(".."), "link"),
    ],
)
def test_what_would_be_lost_is_refused_by_name(name, make, cause):
    save("a/1.png")
    make(f"a/{name}")
    with pytest.raises(GanglionError, match=f"{name} .*{cause}"):
        convert("in", "out.h5")
    assert list(Path().iterdir()) == [Path("in")]


def test_linked_folders_are_read_and_a_loop_through_them_is_refused():
    for path in ("cat/1.png", "dog/1.png", "../archive/2.png"):
        save(path)
    Path("in/cat/more").symlink_to("../../archive")
    assert list(converted()["files"]) == [b"cat/1.png", b"cat/more/2.png", b"dog/1.png"]
    Path("archive/back").symlink_to("../in/cat")
    with pytest.raises(GanglionError, match="back is a link"):
        converted()


def test_two_spellings_of_an_accent_are_one_class():
    nfc, nfd = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))
    for name in (nfc, nfd, "caff"):
        save(f"{name}/1.png")
    data = converted()
    assert data["classes"] == f"caff\n{nfc}\n" and list(data["y"]) == [0, 1, 1]


def test_no_file_of_the_users_or_name_of_a_run_is_taken():
    save("a/1.png")
    Path("out.h5.partial").write_text("mine")
    converted()
    assert Path("out.h5.partial").read_text() == "mine"
    Path(".ganglion-files").touch()
    with pytest.raises(GanglionError, match="belongs to a run"):
        convert("in", "best.h5")
