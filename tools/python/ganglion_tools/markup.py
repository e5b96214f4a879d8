"""Builds HTML and SVG, in which a user's text stays text."""

import base64
import html
from collections.abc import Iterable, Sequence
from typing import TypeVar

from .terminal import printable

Item = TypeVar("Item")
MOST_ROWS = 120


class Markup(str):
    """Text that is HTML already. All other text is escaped."""


def tag(name: str, *content: object, **attributes: object) -> Markup:
    keys = "".join(f' {k.rstrip("_")}="{html.escape(str(v))}"' for k, v in attributes.items())
    parts = (each if isinstance(each, Markup) else html.escape(printable(each)) for each in content)
    return Markup(f"<{name}{keys}>" + ("" if name == "img" else f"{''.join(parts)}</{name}>\n"))


def picture(png: bytes, about: str) -> Markup:
    return tag("img", src="data:image/png;base64," + base64.b64encode(png).decode(), alt=about)


def abridged(items: Sequence[Item], most: int = MOST_ROWS) -> list[Item]:
    """All of the items, or `most` of them: the first two thirds from the start, and the rest from
    the end."""
    return (
        list(items) if len(items) <= most else [*items[: most - most // 3], *items[-(most // 3) :]]
    )


def note_on_abridging(count: int, what: str, most: int = MOST_ROWS) -> list[Markup]:
    text = f"Of {count:,} {what}, these are the first {most - most // 3} and the last {most // 3}."
    return [tag("p", text)] if count > most else []


def table(titles: Iterable[object], rows: Iterable[Iterable[object]]) -> Markup:
    """In a narrow window, it scrolls by itself."""
    header = tag("tr", *(tag("th", title) for title in titles))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", header, *body), class_="scrolls")
