"""Draws a model's graph as SVG: a row for each layer, and an arc for each input that is not the
row above."""

from .files import StoredFile
from .layers import Layer
from .markup import Markup, abridged, tag

ROW = 22
LANE = 12
MOST_LANES = 24


def summary(layer: Layer) -> str:
    shown = ("vocabulary", "size", "tied", "heads", "filters", "kernel", "scale", "groups", "shape")
    words = [
        layer.type,
        *(f"{key} {layer.keys[key]}" for key in (*shown, "statistics") if key in layer.keys),
    ]
    activation = layer.keys["activation"]
    return ", ".join(words if activation == "identity" else [*words, activation])


def lanes_of(edges: list[tuple[int, int]]) -> dict[tuple[int, int], int]:
    """How far each edge bends out. Edges that pass the same row take different lanes."""
    free_from = [0] * MOST_LANES
    lanes = {}
    for source, reader in sorted(edges, key=lambda edge: (edge[1], -edge[0])):
        lane = next((i for i, row in enumerate(free_from) if row <= source), MOST_LANES - 1)
        free_from[lane] = reader
        lanes[source, reader] = lane + 1
    return lanes


def draw_graph(file: StoredFile) -> Markup:
    """Of a long model it draws the two ends. What it leaves out is one row between them."""
    shown = {layer.name for layer in abridged(list(file.layers.values()))}
    labels = [(name, str(shape)) for name, shape in file.input_shapes.items()]
    rows = {name: row for row, name in enumerate(file.input_shapes)}
    edges = set()
    left_out = ("...", f"{len(file.layers) - len(shown):,} more layers")
    for layer in file.layers.values():
        if layer.name in shown:
            labels.append((layer.name, summary(layer)))
        elif labels[-1] != left_out:
            labels.append(left_out)
        row = rows[layer.name] = len(labels) - 1
        read = [] if layer.type == "learned" else layer.inputs
        edges |= {(rows[name], row) for name in read if rows[name] != row}
    lanes = lanes_of([(source, reader) for source, reader in edges if reader - source > 1])
    x = LANE * (max(lanes.values(), default=0) + 1)
    parts = []
    for source, reader in sorted(edges):
        top, bottom = ROW * (source + 0.5), ROW * (reader + 0.5)
        side = x - LANE * lanes.get((source, reader), 0)
        path = f"M{x} {top} Q{side} {top} {side} {top + ROW / 2} V{bottom - ROW / 2}"
        parts.append(tag("path", d=f"{path} Q{side} {bottom} {x} {bottom}"))
    for row, (name, about) in enumerate(labels):
        y = ROW * (row + 0.5)
        parts.append(tag("circle", cx=x, cy=y, r=4))
        parts.append(tag("text", name, tag("tspan", about, dx=10), x=x + 12, y=y + 4))
    return tag("svg", *parts, class_="graph", width="100%", height=ROW * len(labels), role="img")
