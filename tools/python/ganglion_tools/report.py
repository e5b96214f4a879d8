"""Writes one HTML page about some runs, and about where the others differ from the first."""

import argparse
import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from . import plots
from .digests import Array
from .files import Run, StoredFile
from .graph_drawing import draw_graph
from .layers import Layer
from .markup import Markup, abridged, note_on_abridging, picture, table, tag
from .outcomes import Outcome, score_cards
from .outputs import writing
from .replays import Replay, digest_sections, read_replay
from .summaries import dead_neurons, differences
from .terminal import exiting_on_errors, printable

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1000px; margin: 2em auto; padding: 0 1em;
       color: #222; background: white; overflow-wrap: break-word }
h1 { font-size: 1.6em } h2 { font-size: 1.2em; margin-top: 1.6em } h3 { font-size: 1em }
table { border-collapse: collapse; width: 100% } img { max-width: 100% }
td, th { text-align: left; padding: .25em .8em .25em 0; border-bottom: 1px solid #ddd }
.scrolls { overflow-x: auto } .cards { display: flex; flex-wrap: wrap; column-gap: 2em }
.cards section { flex: 1 1 28em; min-width: 0; max-width: 100% }
.cards section:has(th:nth-child(10)) { flex-basis: 100% }
.confusion { font-size: .8em } .confusion :is(td, th):not(:first-child) { text-align: right }
.count { padding: 0 .4em }
.owners { display: flex; min-width: 18em; color: white; font-size: .8em; text-align: center }
.owners span { overflow: hidden; white-space: nowrap; background: #3b6ea5 }
.owners span:nth-child(even) { background: #a85f1b }
.graph { font-size: 13px } .graph circle { fill: #3b6ea5 } .graph tspan { fill: #666 }
.graph path { fill: none; stroke: #3b6ea5; stroke-width: 1.5 }
"""
# A picture takes about a fifth of a second to draw.
MOST_PICTURES = 12
MOST_SPANS = 64


def listed(items: Iterable[object], most: int = 20) -> str:
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (", ..." if len(words) > most else "")


def describe(outcome: Outcome) -> list[object]:
    file, steps = outcome.newest, len(outcome.metrics["step"])
    row = [
        outcome.label,
        outcome.run.folder,
        f"{max(steps, file.step if file else 0):,}",
        outcome.describe_best(),
    ]
    if file is None:
        return [*row, "-", "no checkpoint yet"]
    launch = file.launch
    ranks = f"{launch['ranks']} × {launch['threads']}"
    ranks += "".join(
        f", {launch[key]} {key}" for key in ("replicas", "stages") if launch.get(key, "1") != "1"
    )
    return [
        *row,
        outcome.describe_test_scores(),
        f"{ranks}; {launch['backend']} ({launch['target']}), {launch['math']}",
    ]


def settings_of(file: StoredFile) -> dict[str, object]:
    tables = {name: keys for name, keys in file.job.items() if name not in ("layer", "output")}
    tables |= {f"layer.{name}": layer.keys for name, layer in file.layers.items()}
    return {f"{name}.{key}": value for name, keys in tables.items() for key, value in keys.items()}


def differing_settings(outcomes: list[Outcome]) -> Iterator[Markup]:
    jobs = {each.label: settings_of(each.newest) for each in outcomes if each.newest}
    keys = dict.fromkeys(key for job in jobs.values() for key in job)
    rows = [[key, *(str(job.get(key, "-")) for job in jobs.values())] for key in keys]
    if differing := [row for row in rows if len(set(row[1:])) > 1]:
        yield tag("h2", "Settings that differ")
        yield from note_on_abridging(len(differing), "settings")
        yield table(["Key", *jobs], abridged(differing))


def owner_spans(starts: Array, busy: Array) -> Iterator[Markup]:
    """A bar for each busy rank, or for each group of neighbours if there are many."""
    for ranks in np.array_split(busy, min(len(busy), MOST_SPANS)) if len(busy) else []:
        first, end = starts[ranks[0]], starts[ranks[-1] + 1]
        who = f"rank {ranks[0]}" if len(ranks) == 1 else f"ranks {ranks[0]} to {ranks[-1]}"
        yield tag(
            "span", ranks[0], style=f"flex: {end - first}", title=f"{who}: {first} to {end - 1}"
        )


def ownership(file: StoredFile, layer: Layer) -> list[object]:
    bands = file.bands(layer.name)
    starts = file.owners(layer.name) if bands is None else bands
    unit = (
        "rows"
        if bands is not None
        else "neurons"
        if layer.type == "dense" or file.is_sequence(layer.name)
        else "channels"
    )
    busy = np.flatnonzero(np.diff(starts) > 0)
    bar = tag("div", *owner_spans(starts, busy), class_="owners")
    kind = f"ghost, {layer.keys['blocks']} blocks" if layer.is_ghost else layer.type
    return [layer.name, kind, f"{starts[-1]:,} {unit}", f"{len(busy)} of {len(starts) - 1}", bar]


def dead_neuron_rows(
    checkpoint: StoredFile, trace: StoredFile | None, layers: list[Layer]
) -> Iterator[list[object]]:
    for layer in layers:
        name = layer.name
        if (found := dead_neurons(checkpoint, trace, name)) is None:
            yield [name, "not known", "set output.trace_steps to see", ""]
        else:
            yield [name, f"{len(found[0])} of {layer.size}", found[1], listed(found[0])]


def compare_files(a: StoredFile, b: StoredFile) -> Iterator[Markup]:
    left, right = a.tensors(), b.tensors()
    paths = [path for path in left | right if not path.startswith(("/job", "/run/"))]
    rows: list[list[object]] = []
    for path in paths:
        one, two = left.get(path), right.get(path)
        if one is None or two is None or (one.shape, one.dtype) != (two.shape, two.dtype):
            rows.append([path, "missing, or of another shape", "", ""])
        elif (found := differences(one, two)).count > 0:
            where = Markup()
            if len(rows) < MOST_PICTURES:
                where = picture(
                    plots.difference_map(found.shares, one.shape), f"where {path} differs"
                )
            rows.append([path, f"{found.count:,} of {one.size:,}", f"{found.largest:.3g}", where])
    yield tag("h3", f"{a.path.name} and {b.path.name}")
    if rows:
        yield tag("p", f"{len(rows)} of {len(paths)} tensors differ.")
        yield from note_on_abridging(len(rows), "tensors")
        yield table(["Tensor", "Different", "By at most", "Where"], abridged(rows))
    else:
        yield tag("p", f"All {len(paths)} tensors have the same bits.")


def compare_runs(first: Outcome, other: Outcome, with_maps: bool) -> Iterator[Markup]:
    yield tag("h2", f"Where {first.label} and {other.label} differ")
    losses = [each.metrics["loss"] for each in (first, other)]
    shared = min(map(len, losses))
    parted = np.flatnonzero(losses[0][:shared] != losses[1][:shared])
    when = f"first differ at step {parted[0] + 1}" if parted.size else f"agree for {shared:,} steps"
    yield tag("p", f"Their losses {when}.")
    if not with_maps:
        return
    for step in sorted(set(first.run.steps("trace")) & set(other.run.steps("trace")))[:1]:
        with first.run.trace(step) as a, other.run.trace(step) as b:
            yield from compare_files(a, b)
    if first.newest and other.newest:
        yield from compare_files(first.newest, other.newest)


def result_sections(outcomes: list[Outcome]) -> Iterator[Markup]:
    titles = ["", "Run", "Steps", "Best epoch", "Test scores", "Ranks × threads; back end"]
    yield table(titles, map(describe, outcomes))
    for kind in ("columns", "classes"):
        if outcomes[0].newest and (names := outcomes[0].newest.names(kind)):
            yield tag("p", f"{kind.title()}: {listed(names)}")
    yield from differing_settings(outcomes)
    yield tag("h2", "Learning")
    rows = {each.label: each.best_row() for each in outcomes}
    metrics = {each.label: each.metrics for each in outcomes}
    best = {label: metrics[label]["step"][row] for label, row in rows.items() if row is not None}
    yield picture(plots.learning_curves(metrics, best), "the loss and a score at each step")
    yield tag(
        "p",
        "Faint lines are training, solid ones test, and dashed ones validation. "
        "A dotted line marks the best step.",
    )
    cards = [
        card
        for each in outcomes
        for card in score_cards(each, f"{each.label}: " if len(outcomes) > 1 else "")
    ]
    if cards:
        yield tag("h2", "Scores")
        yield tag("div", *cards, class_="cards")


def model_sections(file: StoredFile, trace: StoredFile | None) -> Iterator[Markup]:
    layers = list(file.layers.values())
    yield tag("h2", "Model")
    yield draw_graph(file)
    yield tag("h2", "Who owns what")
    yield from note_on_abridging(len(layers), "layers")
    yield table(
        ["Layer", "Type", "Split", "Busy ranks", "Ranks"],
        (ownership(file, layer) for layer in abridged(layers)),
    )
    if with_relu := [layer for layer in layers if layer.keys["activation"] == "relu"]:
        yield tag("h2", "Dead neurons")
        yield from note_on_abridging(len(with_relu), "layers with ReLU")
        dead = dead_neuron_rows(file, trace, abridged(with_relu))
        yield table(["Layer", "Dead", "Meaning", "Which"], dead)
    yield tag("h2", "Weights and filters")
    drawable = [
        layer
        for layer in layers
        if layer.type.startswith(("dense", "conv")) or layer.type.endswith("embedding")
    ]
    yield from note_on_abridging(len(drawable), "layers with weights", MOST_PICTURES)
    for layer in abridged(drawable, MOST_PICTURES):
        yield tag("h3", f"{layer.name}: {list(layer.weight.shape)}")
        yield picture(plots.weights(layer.weight), f"the weights of {layer.name}")


def label_of(number: int) -> str:
    """A, B, ..., Z, AA, AB and so on."""
    return (label_of(number // 26 - 1) if number >= 26 else "") + chr(ord("A") + number % 26)


def page(run: Run, *more: Run, replays: Sequence[Replay] = ()) -> str:
    """The HTML for the runs side by side, and for the first one's model. Of exactly two runs, it
    also maps where their tensors differ."""
    with contextlib.ExitStack() as stack:

        def opened(number: int, each: Run) -> Outcome:
            newest = stack.enter_context(each.checkpoint()) if each.steps("checkpoint") else None
            best = stack.enter_context(each.best()) if (each.folder / "best.h5").exists() else None
            return Outcome(label_of(number), each, each.metrics(), newest, best)

        first, *others = (opened(*each) for each in enumerate([run, *more]))
        sections = list(result_sections([first, *others]))
        if first.newest:
            trace = stack.enter_context(run.trace()) if run.steps("trace") else None
            sections += digest_sections(first.newest, replays)
            sections += model_sections(first.newest, trace)
        for each in others:
            sections += compare_runs(first, each, len(others) == 1)
    title = f"Ganglion: {run.folder.resolve().name}"
    body = tag("body", tag("h1", title), *sections)
    head = tag(
        "head",
        Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width">'),
        tag("title", title),
        tag("style", Markup(STYLE)),
    )
    return "<!DOCTYPE html>\n" + tag("html", head, body, lang="en")


@exiting_on_errors()
def main() -> None:
    parser = argparse.ArgumentParser(prog="ganglion-report", description=__doc__)
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("others", metavar="OTHER_RUN", nargs="*")
    parser.add_argument("--out", help="default: report.html in RUN")
    parser.add_argument(
        "--replay",
        metavar="FILE",
        nargs="+",
        action="extend",
        default=[],
        help="outputs of ganglion replay --json for RUN",
    )
    options = parser.parse_args()
    out = Path(options.out or Path(options.run, "report.html"))
    runs = [Run(folder) for folder in (options.run, *options.others)]
    replays = [read_replay(path) for path in options.replay]
    inputs = [*(run.folder / "metrics.csv" for run in runs), *map(Path, options.replay)]
    with writing(out, inputs) as draft:
        draft.write_text(page(*runs, replays=replays), encoding="utf-8", errors="replace")
    print(printable(out))


if __name__ == "__main__":
    main()
