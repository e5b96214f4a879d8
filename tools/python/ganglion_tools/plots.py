"""A report's pictures, each as PNG bytes."""

import io
from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np
from matplotlib.figure import Figure

from .digests import Array
from .metrics import rows_to_draw
from .summaries import thinned

# How each column of metrics.csv is drawn, by the start of its name.
CURVES: dict[str, dict[str, Any]] = {
    "": {"alpha": 0.35, "linewidth": 0.7},
    "test_": {"linewidth": 1.5},
    "validation_": {"linewidth": 1.5, "linestyle": "--"},
}
MOST_POINTS = 2000  # of a curve, which is some 450 pixels wide


def png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100)
    return file.getvalue()


def learning_curves(
    runs: dict[str, dict[str, Array]], best_steps: Mapping[str, float] | None = None
) -> bytes:
    """The losses, beside the first of a monitored score, the accuracy and the learning rate."""
    figure = Figure((10, 3.2), layout="constrained")
    filled = [
        name
        for each in runs.values()
        for name, values in reversed(each.items())
        if np.isfinite(values).any()
    ]
    scores = [
        name.partition("_")[2] for name in filled if name.startswith(("test_", "validation_"))
    ]
    score = next((name for name in scores if name != "loss"), "lr")
    for axes, shown in zip(figure.subplots(1, 2), ("loss", score), strict=True):
        for number, (name, metrics) in enumerate(runs.items()):
            colour = f"C{number % 10}"
            axes.plot([], [], color=colour, label=name if len(runs) > 1 else None)
            for prefix, style in CURVES.items():
                values = metrics.get(prefix + shown, np.array([]))
                known = rows_to_draw(values, MOST_POINTS)
                marker = "o" if prefix and len(known) < 30 else ""
                axes.plot(
                    metrics["step"][known],
                    values[known],
                    color=colour,
                    marker=marker,
                    markersize=3,
                    **style,
                )
            if best_steps and name in best_steps:
                axes.axvline(best_steps[name], color=colour, linestyle=":", linewidth=1)
        axes.set(xlabel="step", ylabel="learning rate" if shown == "lr" else shown)
    losses = np.concatenate([each["loss"] for each in runs.values()])
    if losses.size and 0 < 100 * np.nanmin(losses) < np.nanmax(losses):
        figure.axes[0].set_yscale("log")
    if len(runs) > 1:
        figure.axes[0].legend(ncols=1 + len(runs) // 6, fontsize="small")
    return png(figure)


def confusion(counts: Array) -> bytes:
    figure = Figure((4.8, 4), layout="constrained")
    axes = figure.subplots()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    figure.colorbar(axes.imshow(shares, "Blues", vmin=0, vmax=1), label="share of the true class")
    axes.set(xlabel="predicted class", ylabel="true class")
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
