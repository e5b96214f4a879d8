"""JPEG and PNG files, resizing and cropping, judged by Pillow."""

import itertools
import shutil
import struct
import zlib
from pathlib import Path

import ganglion
import h5py
import numpy as np
import pytest
from harness import assert_same_runs, dense, refused, run, sets, train, write_arrays, write_job
from PIL import Image, ImageOps

FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
LAYERS = [{"type": "activation", "activation": "identity", "name": "seen"}, dense(3, name="out")]


def noise(rows, columns, seed=0, channels=3):
    return np.random.default_rng(seed).integers(256, size=(rows, columns, channels), dtype="u1")


def save(path, image, orientation=1, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[0x112] = orientation
    image.save(path, exif=exif, **options)


def write_birds(count=21):
    for i in range(count):
        name = f"birds/{['auk', 'owl', 'tit'][i % 3]}/{i:02}.{['jpg', 'png'][i % 2]}"
        save(name, Image.fromarray(noise(14 + 7 * i % 23, 14 + 5 * i % 19, i)))


def make_model(shape, **data):
    write_arrays("flat.h5", x=np.zeros((2, np.prod(shape))), y=[0, 1])
    write_job(shape, LAYERS, data={"train": "flat.h5", **data}, train={"epochs": 1})
    train("model")


def seen(data):
    """The inputs that reach the network, and their ids."""
    run("predict", "model", data, "--layer", "seen", "--out", "seen.h5")
    with h5py.File("seen.h5") as file:
        ids = file["id"][()].decode().splitlines() if "id" in file else None
        return file["output"][()], ids


def framed(image, shape, resize, interpolation):
    if isinstance(resize, int):
        resize = [side * resize // min(image.size) for side in image.size[::-1]]
    pixels = np.atleast_3d(image.resize(resize[::-1], FILTERS[interpolation]))
    top, left = (resize[0] - shape[1]) // 2, (resize[1] - shape[2]) // 2
    return pixels[top : top + shape[1], left : left + shape[2]].transpose(2, 0, 1).ravel()


@pytest.mark.parametrize(
    ("shape", "resize", "interpolation"),
    [([3, 24, 21], 27, "bilinear"), ([3, 30, 17], [30, 17], "bicubic"), ([1, 9, 9], 9, "bicubic")],
)
def test_files_give_the_bytes_of_pillow(shape, resize, interpolation):
    image = Image.fromarray(noise(45, 70))
    for turn, suffix in itertools.product(range(1, 9), ["jpg", "png"]):
        save(f"in/turned/{turn}.{suffix}", image, turn)
    for mode in ["L", "CMYK"]:
        save(f"in/{mode}.jpg", image.convert(mode))
    for mode in ["1", "L", "LA", "P"]:
        save(f"in/{mode}.png", image.convert(mode))
    save("in/alpha.png", Image.fromarray(noise(40, 33, channels=4)))
    save("in/clear.png", image.quantize(9), transparency=2)
    save("in/progressive.JPEG", image, progressive=True, subsampling=0)
    save("in/no suffix", image, format="PNG")
    for rows, columns in [(1, 1), (2, 90), (27, 27), (30, 17), (13, 11), (401, 333)]:
        save(f"in/{rows}x{columns}.jpg", Image.fromarray(noise(rows, columns)), quality=95)
    names = sorted(path.relative_to("in") for path in Path("in").rglob("*") if path.is_file())
    Path("in/notes.txt").write_text("no image")
    Path("in/.hidden.jpg").write_text("no image")
    make_model(shape, resize=resize, crop=shape[1:], interpolation=interpolation)

    values, ids = seen("in")
    assert ids == list(map(str, names))
    for name, row in zip(ids, values, strict=True):
        upright = ImageOps.exif_transpose(Image.open(f"in/{name}"))
        expected = upright.convert("RGB").convert("RGB" if shape[0] == 3 else "L")
        assert np.array_equal(row, framed(expected, shape, resize, interpolation)), name
    one, ids = seen("in/alpha.png")
    assert ids == ["alpha.png"] and np.array_equal(one[0], values[names.index(Path(ids[0]))])


def test_arrays_are_resized_and_then_scaled():
    shape, mean, std = [3, 8, 8], np.float32([0.5, 0.25, 0]), np.float32([2, 0.5, 4])
    keys = {"scale": 0.25, "mean": mean.tolist(), "std": std.tolist()}
    make_model(shape, resize=10, crop=8, interpolation="bicubic", **keys)
    pixels = noise(19, 31)
    planes = pixels.transpose(2, 0, 1).astype("f4", order="C") / 7
    floats = [framed(Image.fromarray(each), shape, 10, "bicubic") for each in planes]
    for stored, cut in [
        (pixels, framed(Image.fromarray(pixels), shape, 10, "bicubic")),
        (planes, np.stack(floats)),
    ]:
        expected = (cut.reshape(3, -1).astype("f4") / 4 - mean[:, None]) / std[:, None]
        values, _ = seen(write_arrays("images.h5", x=stored[None]))
        assert np.array_equal(values[0], expected.ravel())


def birds_job(**data):
    write_birds()
    layers = [{"type": "conv", "filters": 4, "kernel": 3, "activation": "relu"}, dense(3)]
    keys = {"batch": 8, "sample_grain": 2, "epochs": 2, "lr": 0.05}
    data = {"train": "birds", "resize": 14, "crop": 12, "scale": 0.004, **data}
    return write_job([3, 12, 12], layers, data=data, train=keys)


def test_a_folder_trains_to_one_digest_on_any_ranks_and_resumes():
    birds_job(test_fraction=0.15, augment={"resized_crop": [0.2, 1], "flip": True})
    expected = assert_same_runs(
        [(2, *sets(run={"stages": 2})), (3, *sets(run={"replicas": 3})), (5,)]
    )
    assert "21 images; 3 classes: auk, owl, tit" in expected["log"]
    train("parts", *sets(train={"epochs": 1}))
    assert train("parts", "--resume", ranks=2)["digest"] == expected["digest"]
    assert "accuracy" in run("predict", "parts", "birds", "--out", "out.csv")
    assert Path("out.csv").read_text().splitlines()[1].startswith("auk/00.jpg,")
    run("predict", "parts", "birds", "--out", "out.npy")
    assert (ganglion.load("parts").predict("birds") == np.load("out.npy")).all()

    save("birds/auk/00.jpg", Image.fromarray(noise(14, 14, 99)))
    assert "data" in refused(
        "train", "job.toml", "--out", "parts", "--resume", *sets(train={"epochs": 3})
    )


def test_a_folder_and_an_array_of_its_pixels_train_alike():
    birds_job(augment={"resized_crop": [0.3, 0.9]}, interpolation="bicubic")
    x = np.stack([noise(20, 25, seed) for seed in range(9)])
    for i, pixels in enumerate(x):
        save(f"flat/{i}.png", Image.fromarray(pixels))
    write_arrays("all.h5", x=x, y=np.arange(9) % 3)
    files = train("files", *sets(data={"train": {"x": "flat", "y": "all.h5"}}))
    assert files["digest"] == train("array", *sets(data={"train": "all.h5"}))["digest"]


def test_random_crops_have_the_areas_and_proportions_asked_for():
    """The pixels of a ramp tell which part a crop has taken."""
    rows, columns = np.mgrid[:120, :160].astype("f4")
    write_arrays("data.h5", x=np.tile(np.stack([rows, columns]), (100, 1, 1, 1)), y=[0] * 100)
    data = {"train": "data.h5", "resize": [8, 8], "augment": {"resized_crop": [0.1, 0.5]}}
    keys = {"batch": 100, "epochs": 2, "lr": 0}
    write_job([2, 8, 8], LAYERS, data=data, train=keys, output={"trace_steps": [1, 2]})
    train("run")
    crops = []
    for trace in Path("run").glob("trace-*.h5"):
        with h5py.File(trace) as file:
            crops.append(file["layers/seen/activation"][()].reshape(100, 2, 8, 8))
    x = np.concatenate(crops)
    heights, widths = (x[:, 0, 6, 0] - x[:, 0, 1, 0]) * 1.6, (x[:, 1, 0, 6] - x[:, 1, 0, 1]) * 1.6
    areas, ratios = heights * widths / rows.size, widths / heights
    assert len(np.unique(x, axis=0)) == 200
    assert 0.095 < areas.min() < 0.12 and 0.48 < areas.max() < 0.51
    assert 0.73 < ratios.min() < 0.78 and 1.28 < ratios.max() < 1.37
    assert np.allclose(x.mean(axis=(0, 2, 3)), [59.5, 79.5], atol=6)


def test_random_crops_refuse_targets_that_are_images():
    write_arrays("data.h5", x=np.zeros((2, 1, 6, 6)), y=np.zeros((2, 1, 6, 6)))
    data = {"train": "data.h5", "augment": {"resized_crop": [0.5, 1]}}
    layers = [{"type": "conv", "filters": 1, "kernel": 1}]
    write_job([1, 6, 6], layers, data=data, train={"loss": "mse"})
    assert "resized_crop" in refused("train", "job.toml", "--out", "run")


def with_png_header(png, rows, columns, bits):
    header = b"IHDR" + struct.pack(">IIB", columns, rows, bits) + png[25:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def test_a_bad_file_gets_one_error_that_names_it():
    birds_job()
    jpeg, png = Path("birds/auk/00.jpg").read_bytes(), Path("birds/owl/01.png").read_bytes()
    for name, content, cause, ranks in [
        ("owl/bad.jpg", jpeg[:-30], "ends before its image does", 2),
        ("owl/bad.png", png[:-30], "ends before its image does", 1),
        ("owl/bad.png", png[:200] + b"\0\0" + png[202:], "a checksum is wrong", 1),
        ("owl/bad.png", with_png_header(png, 60000, 70000, 8), "the limit is 134,217,728", 1),
        ("owl/bad.png", with_png_header(png, 20, 20, 16), "16 bits in a channel", 1),
        ("owl/bad.png", with_png_header(png, 90, 90, 8), "cannot be decoded", 1),
        ("owl/bad.jpg", jpeg[:-60] + jpeg[-2:], "cannot be decoded", 2),
        ("owl/bad.jpg", b"", "neither a JPEG nor a PNG", 1),
        ("owl/bad.webp", b"RIFF", "neither a JPEG nor a PNG", 1),
        ("loose.png", png, "has no class", 1),
    ]:
        Path("birds", name).write_bytes(content)
        error = refused("train", "job.toml", "--out", "run", ranks=ranks)
        assert name in error and cause in error
        Path("birds", name).unlink()
        shutil.rmtree("run", ignore_errors=True)
    words = ["train", "job.toml", "--out", "run"]
    assert "set data.crop" in refused(*words, *sets(data={"crop": []}))
    Path("birds/owl/loop").symlink_to("..")
    assert "owl/loop is a link to a folder that holds it" in refused(*words)
