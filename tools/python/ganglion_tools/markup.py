"""Builds HTML and SVG, in which a user's text stays text."""

import html

from .terminal import printable


class Markup(str):
    """Text that is HTML already. All other text is escaped."""


def tag(name: str, *content: object, **attributes: object) -> Markup:
    keys = "".join(f' {k.rstrip("_")}="{html.escape(str(v))}"' for k, v in attributes.items())
    parts = (each if isinstance(each, Markup) else html.escape(printable(each)) for each in content)
    return Markup(f"<{name}{keys}>" + ("" if name == "img" else f"{''.join(parts)}</{name}>\n"))
