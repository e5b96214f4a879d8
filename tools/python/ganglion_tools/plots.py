"""A report's pictures, each as PNG bytes."""

import io

import h5py
import numpy as np
from matplotlib.figure import Figure

from .digests import Array
from .summaries import thinned


def png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100)
    return file.getvalue()


def learning_curves(runs: dict[str, dict[str, Array]]) -> bytes:
    figure = Figure((10, 3), layout="constrained")
    scored = any(np.isfinite(each["test_accuracy"]).any() for each in runs.values())
    loss, other = figure.subplots(1, 2)
    for number, (name, metrics) in enumerate(runs.items()):
        step, tested = metrics["step"], np.isfinite(metrics["test_loss"])
        colour = f"C{number}"
        loss.plot(step, metrics["loss"], color=colour, alpha=0.4, linewidth=0.7, label=name)
        loss.plot(step[tested], metrics["test_loss"][tested], "o-", color=colour, markersize=4)
        if "validation_loss" in metrics:
            checked = np.isfinite(metrics["validation_loss"])
            loss.plot(step[checked], metrics["validation_loss"][checked], "x--", color=colour)
        if scored:
            other.plot(step[tested], 100 * metrics["test_accuracy"][tested], "o-", markersize=4)
        else:
            other.plot(step, metrics["lr"])
    loss.set(xlabel="step", ylabel="loss (dots: test; crosses: validation)")
    other.set(xlabel="step", ylabel="test accuracy, %" if scored else "learning rate")
    if len(runs) > 1:
        loss.legend()
    return png(figure)


def filter_sheet(weight: h5py.Dataset) -> Array:
    """The first 64 filters: in colour if they have three channels, or else the first channel. Of a
    volume's filter, it shows the middle slice."""
    filters = weight[:64, : 3 if weight.shape[1] == 3 else 1]
    filters = filters[:, :, filters.shape[2] // 2] if weight.ndim == 5 else filters
    filters = filters.transpose(0, 2, 3, 1)
    filters = 0.5 + 0.5 * np.nan_to_num(filters / (np.abs(filters).max() or 1))
    across = min(16, len(filters))
    margins = [(0, -len(filters) % across), (0, 1), (0, 1), (0, 0)]
    padded = np.pad(filters, margins, constant_values=1)
    lines = [np.hstack(line) for line in padded.reshape(-1, across, *padded.shape[1:])]
    return np.squeeze(np.vstack(lines))


def weights(weight: h5py.Dataset) -> bytes:
    figure = Figure((10, 2.2), layout="constrained")
    picture, histogram = figure.subplots(1, 2, width_ratios=(2, 1))
    sample = thinned(weight)
    finite = sample[np.isfinite(sample)]
    if weight.ndim >= 4:
        picture.imshow(filter_sheet(weight), cmap="gray", vmin=0, vmax=1)
        picture.set_axis_off()
    else:
        bound = np.quantile(np.abs(finite), 0.995) if finite.size else 1
        extent = (0, weight.size // len(weight), len(weight), 0)
        shown = picture.imshow(
            sample, "RdBu_r", vmin=-bound, vmax=bound, aspect="auto", extent=extent
        )
        picture.set(xlabel="input", ylabel="neuron")
        figure.colorbar(shown)
    histogram.hist(finite, bins=60)
    histogram.set(xlabel="weight", yticks=[])
    return png(figure)


def difference_map(shares: Array, shape: tuple[int, ...]) -> bytes:
    figure = Figure((3.4, 1.3), layout="constrained")
    axes = figure.subplots()
    extent = (0, int(np.prod(shape[1:])), shape[0] if shape else 1, 0)
    if len(shape) < 2:
        shares, extent = shares.T, (0, extent[2], 1, 0)
        axes.set_yticks([])
    # A single element in a patch must show too.
    shown = np.where(shares > 0, 0.35 + 0.65 * shares, 0)
    axes.imshow(
        shown, "Reds", vmin=0, vmax=1, aspect="auto", extent=extent, interpolation="nearest"
    )
    axes.tick_params(labelsize=7)
    return png(figure)
