"""The package ganglion_tools, on files that the program wrote."""

import html.parser
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from ganglion_tools import GanglionError, Run, StoredFile, images, report
from ganglion_tools.pytorch import from_torch, to_torch
from harness import (
    ROOT,
    dense,
    finish,
    read,
    refused,
    run,
    sets,
    start_python,
    train,
    wait_for,
    write_data,
    write_job,
)
from PIL import Image
from test_conv import NORM, conv, pool
from torch import nn


@pytest.fixture
def trained():
    write_data("data.h5", [3, 9, 8], samples=30)
    layers = [conv(5, [3, 2], "relu", padding=1), NORM, pool("max", 3, stride=2, padding=1)]
    layers += [{"type": "layer_norm"}, pool("avg", 2, padding=1), dense(17, "gelu_tanh"), NORM]
    layers += [{"type": "dropout", "activation": "leaky_relu"}]
    layers += [
        dense(12, "sigmoid", name="ghost", connectivity="ghost", blocks=4, halo=2),
        dense(10),
    ]
    data = {"train": "data.h5", "test": "data.h5", "standardize": True}
    keys = {"lr": 0.05, "momentum": 0.5, "batch": 10, "steps": 4}
    write_job([3, 9, 8], layers, data=data, train=keys, output={"trace_steps": [2]})
    train("run", ranks=3)
    return Run("run")


def outputs(folder):
    run("predict", folder, "data.h5", "--out", "out.h5")
    return read("out.h5")["output"]


def test_neurons_windows_metrics_and_digests(trained):
    with trained.checkpoint() as file:
        layer = file.layers["ghost"]
        full = layer.matrix()
        assert full.shape == (12, 17) and np.count_nonzero(full[0]) == 8
        for index in (0, 5, 11):
            shown = run("inspect", "run", "--neuron", f"ghost:{index}")["neuron"]
            neuron = layer.neuron(index)
            assert list(neuron.inputs()) == shown["inputs"] and neuron.owner == shown["owner"]
            assert (full[index, neuron.inputs()] == neuron.weights()).all()
        assert np.allclose(trained.metrics()["loss"], file.hdf5["history/loss"])
        assert file.damaged() == []
        with pytest.raises(GanglionError, match="has no activation; it has bias"):
            layer["activation"]
    with trained.trace(2) as file:
        assert file.layers["ghost"]["activation"].shape == (10, 12) and file.damaged() == []
    shutil.copy("run/latest.h5", "bad.h5")
    with h5py.File("bad.h5", "r+") as file:
        file["layers/ghost/bias"][3] += 1
    assert StoredFile("bad.h5").damaged() == ["/layers/ghost/bias"]
    for path in (ROOT / "tests/stored/version-1").iterdir():
        assert StoredFile(path).damaged() == []
    for wrong in (lambda: StoredFile("data.h5"), lambda: Run("."), lambda: trained.trace(3)):
        with pytest.raises(GanglionError):
            wrong()


def test_to_torch_and_back_keep_the_outputs(trained):
    x = torch.tensor(read("data.h5")["x"])
    with trained.checkpoint() as file:
        assert np.allclose(to_torch(file)(x).detach(), outputs("run"), atol=1e-5)
        unscaled = to_torch(file, scaling=False)
    bare = nn.Sequential(
        nn.Sequential(
            nn.Conv2d(3, 4, 3, padding="same", bias=False), nn.BatchNorm2d(4, affine=False)
        ),
        *(nn.Flatten(), nn.Tanh(), nn.Dropout(), nn.Identity(), nn.Linear(288, 10)),
    )
    for number, model in enumerate([unscaled, bare.float().eval()]):
        job = from_torch(model, [3, 9, 8], f"model{number}")
        train(f"back{number}", *sets(data={"train": "data.h5"}, train={"steps": 0}), job=job)
        assert np.allclose(model(x).detach(), outputs(f"back{number}"), atol=1e-5)


def test_a_folder_of_images_trains_with_its_class_names():
    pixels = np.random.default_rng(0).integers(256, size=(4, 6, 3), dtype="u1")
    turned = Image.Exif()
    turned[274] = 6  # the camera was on its side
    files = {
        "owl/a.png": (Image.fromarray(pixels), {}),
        "owl/b.PNG": (Image.fromarray(np.rot90(pixels)), {"exif": turned}),
        "auk/clear.png": (Image.new("RGBA", (6, 4)), {}),
        "auk/deep.png": (Image.new("I;16", (6, 4), 0x8000), {}),
        "auk/more/c.jpg": (Image.new("RGB", (6, 4), "black"), {}),
    }
    for name, (image, options) in files.items():
        Path("birds", name).parent.mkdir(parents=True, exist_ok=True)
        image.save(f"birds/{name}", **options)
    Path("birds/owl/notes.txt").touch()
    Path("birds/owl/._a.png").touch()
    assert "5 images of [3, 4, 6] in 2 classes" in images.convert("birds", "data.h5")
    with h5py.File("data.h5") as file:
        assert list(file["y"]) == [0, 0, 0, 1, 1]
        levels = [np.unique(each).tolist() for each in file["x"][:3]]
        assert levels == [[255], [np.float32(0x8000 / 257)], [0]]
        assert (file["x"][3:] == pixels.transpose(2, 0, 1)).all()
    train("run", job=write_job([3, 4, 6], [dense(2)]))
    assert Run("run").checkpoint().names("classes") == ["auk", "owl"]

    Path("birds/auk").rename("birds/tern")
    Image.new("L", (9, 9)).save("birds/owl/big.png")
    with pytest.raises(GanglionError, match="big.png is .9, 9."):
        images.convert("birds", "other.h5")
    assert "left out 1 other" in images.convert("birds", "other.h5", size=(4, 6))
    assert "owl, tern" in refused("train", "job.toml", *sets(data={"test": "other.h5"}))


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value for key, value in attrs if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_stands_alone_escapes_names_and_finds_differences(trained):
    hostile = "<script>$\\x{$"
    shutil.copytree("run", hostile)
    with h5py.File(f"{hostile}/checkpoint-00000004.h5", "r+") as file:
        file["data"].attrs["classes"] = "<b>\n"
        file["layers/ghost/window_weight"][5, 2] += 0.5
    with h5py.File(f"{hostile}/trace-00000002.h5", "r+") as file:
        file["layers/layer1/activation"][:, 3] = 0
    page = Page(report.page(Run(hostile), trained))
    assert not {"script", "b", "link"} & page.tags and hostile in page.text and "<b>" in page.text
    assert len(page.sources) == 7 and all(each.startswith("data:") for each in page.sources)
    for words in ("1 of 5", "1 of 108", "agree for 4 steps", "ghost, 4 blocks"):
        assert words in page.text
    assert "have the same bits" in report.page(trained, trained)


def command(module, *words):
    line = [sys.executable, "-m", f"ganglion_tools.{module}", *words]
    environment = {"PYTHONPATH": ROOT / "tools/python", "MPLCONFIGDIR": ".", "PATH": "/usr/bin"}
    return subprocess.run(line, env=environment, text=True, capture_output=True, timeout=180)


def test_the_report_command(job):
    train("run")
    assert command("report", "run", "--out", "\x1b\udce9.html").stdout == "\\x1B\\xE9.html\n"
    assert command("report", "run").returncode == 0
    assert "no gradient for a long time" in Path("run/report.html").read_text()
    failed = command("report", "no\x1bthing")
    assert failed.returncode == 2 and failed.stderr.startswith(r"error: no\x1Bthing is not")


def test_the_board_command(trained):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for _ in range(2):
        assert command("board", "run", "--out", "board").stdout == "board/run\n"
    events = EventAccumulator("board/run", size_guidance={"histograms": 0}).Reload()
    assert [each.value for each in events.Scalars("train/loss")] == pytest.approx(
        trained.metrics()["loss"]
    )
    assert [each.step for each in events.Scalars("test/accuracy")] == [3, 4]
    (histogram,) = (each.histogram_value for each in events.Histograms("ghost/bias"))
    bias = read("run/latest.h5")["layers/ghost/bias"]
    assert (histogram.min, histogram.max, sum(histogram.bucket)) == (bias.min(), bias.max(), 12)
    assert events.Histograms("ghost/activation_grad")[0].step == 2


def test_the_board_follows_a_run_that_begins_later_and_is_resumed(job):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    def steps():
        events = EventAccumulator("board/run").Reload() if Path("board/run").exists() else None
        has_loss = events and "train/loss" in events.Tags()["scalars"]
        return [each.step for each in events.Scalars("train/loss")] if has_loss else []

    process = start_python("-m", "ganglion_tools.board", "run", "--out", "board", "--follow")
    try:
        for count in (3, 7):
            train("run", "--resume", *sets(train={"steps": count, "schedule": "constant"}))
            wait_for(lambda count=count: len(steps()) >= count, process)
            assert steps() == list(range(1, count + 1))
    finally:
        process.send_signal(signal.SIGINT)
        finish(process)


def test_the_images_command_escapes_names():
    Path("birds/caf\udce9").mkdir(parents=True)
    Image.new("L", (2, 2)).save("birds/caf\udce9/a.png")
    Path("birds/\x1b[2J").touch()
    assert r"such as birds/\x1B[2J" in command("images", "birds", "data.h5").stdout
    with h5py.File("data.h5") as file:
        assert file["y"].attrs["classes"] == "caf\\xe9\n"
