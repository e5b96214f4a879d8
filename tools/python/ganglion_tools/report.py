"""Writes one HTML page about a run, and about where another differs from it."""

import argparse
import base64
import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from . import plots
from .files import GanglionError, Layer, Run, StoredFile
from .graph_drawing import draw_graph
from .markup import Markup, tag
from .summaries import dead_neurons, differences
from .terminal import fail, printable

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1000px; margin: 2em auto; padding: 0 1em;
       color: #222; background: white; overflow-wrap: anywhere }
h1 { font-size: 1.6em } h2 { font-size: 1.2em; margin-top: 1.6em } h3 { font-size: 1em }
table { border-collapse: collapse; width: 100% } img { max-width: 100% }
td, th { text-align: left; padding: .25em .8em .25em 0; border-bottom: 1px solid #ddd }
.owners { display: flex; min-width: 18em; color: white; font-size: .8em; text-align: center }
.owners span { overflow: hidden; white-space: nowrap; background: #3b6ea5 }
.owners span:nth-child(even) { background: #a85f1b }
.graph { font-size: 13px } .graph circle { fill: #3b6ea5 } .graph tspan { fill: #666 }
.graph path { fill: none; stroke: #3b6ea5; stroke-width: 1.5 }
"""


def picture(png: bytes, about: str) -> Markup:
    return tag("img", src="data:image/png;base64," + base64.b64encode(png).decode(), alt=about)


def table(titles: Iterable[str], rows: Iterable[Iterable[object]]) -> Markup:
    header = tag("tr", *(tag("th", title) for title in titles))
    return tag("table", header, *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))


def listed(items: Iterable[object], most: int = 20) -> str:
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (", ..." if len(words) > most else "")


def describe(name: str, run: Run, file: StoredFile) -> list[object]:
    launch = file.launch
    accuracy = file.hdf5["run/test_accuracy"][-1:]
    return [
        name,
        run.folder,
        f"{file.step:,}",
        f"{accuracy[0]:.2%}" if np.isfinite(accuracy).any() else "-",
        f"{launch['ranks']} × {launch['threads']}",
        launch.get("replicas", 1),
        f"{launch['backend']} ({launch['target']}), {launch['math']}",
    ]


def ownership(layer: Layer, in_sequence: bool) -> list[object]:
    bands = layer.bands
    starts = layer.owners if bands is None else bands
    unit = (
        "rows"
        if bands is not None
        else "neurons"
        if layer.type == "dense" or in_sequence
        else "channels"
    )
    spans = [
        tag("span", rank, style=f"flex: {end - first}", title=f"rank {rank}: {first} to {end - 1}")
        for rank, (first, end) in enumerate(zip(starts, starts[1:], strict=False))
        if end > first
    ]
    kind = f"ghost, {layer.keys['blocks']} blocks" if layer.is_ghost else layer.type
    busy = f"{len(spans)} of {len(starts) - 1}"
    return [layer.name, kind, f"{starts[-1]:,} {unit}", busy, tag("div", *spans, class_="owners")]


def dead_neuron_rows(checkpoint: StoredFile, trace: StoredFile | None) -> Iterator[list[object]]:
    for name, layer in checkpoint.layers.items():
        if layer.keys["activation"] != "relu":
            continue
        if (found := dead_neurons(checkpoint, trace, name)) is None:
            yield [name, "not known", "set output.trace_steps to see", ""]
        else:
            yield [name, f"{len(found[0])} of {layer.owners[-1]}", found[1], listed(found[0])]


def compare_files(a: StoredFile, b: StoredFile) -> Iterator[Markup]:
    left, right = a.tensors(), b.tensors()
    paths = [path for path in left | right if not path.startswith(("/job", "/run/"))]
    rows: list[list[object]] = []
    for path in paths:
        one, two = left.get(path), right.get(path)
        if one is None or two is None or (one.shape, one.dtype) != (two.shape, two.dtype):
            rows.append([path, "missing, or of another shape", "", ""])
        elif (found := differences(one, two)).count > 0:
            where = picture(plots.difference_map(found.shares, one.shape), f"where {path} differs")
            rows.append([path, f"{found.count:,} of {one.size:,}", f"{found.largest:.3g}", where])
    yield tag("h3", f"{a.path.name} and {b.path.name}")
    if rows:
        yield tag("p", f"{len(rows)} of {len(paths)} tensors differ.")
        yield table(["Tensor", "Different", "By at most", "Where"], rows)
    else:
        yield tag("p", f"All {len(paths)} tensors have the same bits.")


def compare_runs(runs: list[Run], files: list[StoredFile]) -> Iterator[Markup]:
    yield tag("h2", "Where A and B differ")
    losses = [file.hdf5["history/loss"][()] for file in files]
    shared = min(map(len, losses))
    parted = np.flatnonzero(losses[0][:shared] != losses[1][:shared])
    when = f"first differ at step {parted[0] + 1}" if parted.size else f"agree for {shared:,} steps"
    yield tag("p", f"Their losses {when}.")
    for step in sorted(set(runs[0].steps("trace")) & set(runs[1].steps("trace")))[:1]:
        with runs[0].trace(step) as a, runs[1].trace(step) as b:
            yield from compare_files(a, b)
    yield from compare_files(*files)


def sections(
    runs: list[Run], files: list[StoredFile], trace: StoredFile | None
) -> Iterator[Markup]:
    layers = files[0].layers.values()
    titles = ["", "Run", "Steps", "Test accuracy", "Ranks × threads", "Replicas", "Back end"]
    yield table(titles, map(describe, "AB", runs, files))
    for kind in ("columns", "classes"):
        if names := files[0].names(kind):
            yield tag("p", f"{kind.title()}: {listed(names)}")
    yield tag("h2", "Learning")
    curves = plots.learning_curves({n: run.metrics() for n, run in zip("AB", runs, strict=False)})
    yield picture(curves, "the loss and the accuracy at each step")
    yield tag("h2", "Model")
    yield draw_graph(files[0])
    yield tag("h2", "Who owns what")
    yield table(
        ["Layer", "Type", "Split", "Busy ranks", "Ranks"],
        (ownership(layer, files[0].positions > 0) for layer in layers),
    )
    if dead := list(dead_neuron_rows(files[0], trace)):
        yield tag("h2", "Dead neurons")
        yield table(["Layer", "Dead", "Meaning", "Which"], dead)
    yield tag("h2", "Weights and filters")
    for layer in layers:
        if layer.type.startswith(("dense", "conv")) or layer.type.endswith("embedding"):
            yield tag("h3", f"{layer.name}: {list(layer.weight.shape)}")
            yield picture(plots.weights(layer.weight), f"the weights of {layer.name}")
    if len(runs) > 1:
        yield from compare_runs(runs, files)


def page(run: Run, other: Run | None = None) -> str:
    """The HTML for a run's newest checkpoint and trace, and for its differences from `other`."""
    runs = [run] if other is None else [run, other]
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(each.checkpoint()) for each in runs]
        trace = stack.enter_context(run.trace()) if run.steps("trace") else None
        title = f"Ganglion: {run.folder.resolve().name}"
        body = tag("body", tag("h1", title), *sections(runs, files, trace))
    head = tag(
        "head", Markup('<meta charset="utf-8">'), tag("title", title), tag("style", Markup(STYLE))
    )
    return "<!DOCTYPE html>\n" + tag("html", head, body, lang="en")


def main() -> None:
    parser = argparse.ArgumentParser(prog="ganglion-report", description=__doc__)
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("other", metavar="OTHER_RUN", nargs="?")
    parser.add_argument("--out", help="default: report.html in RUN")
    options = parser.parse_args()
    out = Path(options.out or Path(options.run, "report.html"))
    try:
        text = page(Run(options.run), Run(options.other) if options.other else None)
        out.write_text(text, encoding="utf-8", errors="replace")
    except (GanglionError, OSError) as error:
        fail(error)
    print(printable(out))


if __name__ == "__main__":
    main()
