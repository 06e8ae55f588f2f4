"""HTML in which text stays text: only `tag` makes markup, and it escapes everything else."""

import math
import re
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from pathlib import Path

from markupsafe import Markup, escape

from pyg_gnn.storage.atomic import atomic_write

# Nothing is fetched and no script runs, whatever a name may hold.
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
NO_VALUE = "\N{EN DASH}"


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """An element. `class_` is class, `text_anchor` is text-anchor, and None is left out."""
    opening = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_attribute(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    inner = "".join(c if isinstance(c, Markup) else _escape(c) for c in children if c is not None)
    return Markup(f"<{name}{opening}>{inner}</{name}>")


def write_page(path: str | Path, title: str, lead: str, *sections: Markup | None) -> None:
    style = Markup(Path(__file__).with_name("style.css").read_text(encoding="utf-8"))
    head = Markup(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        '<link rel="icon" href="data:,">'
    )
    page = tag(
        "html",
        tag("head", head, tag("title", title), tag("style", style)),
        tag("body", tag("main", tag("header", tag("h1", title), tag("p", lead)), *sections)),
        lang="en",
    )
    with atomic_write(path) as partial:
        partial.write_text(f"<!doctype html>\n{page}\n", encoding="utf-8")


def section(heading: str, *content: Markup | None) -> Markup:
    return tag("section", tag("h2", heading), *content)


def grid(*cards: Markup | None) -> Markup:
    return tag("div", *cards, class_="grid")


def card(heading: str, *content: Markup | None, caption: str = "") -> Markup:
    return tag("figure", tag("h3", heading), *content, tag("figcaption", caption))


def note(text: str) -> Markup:
    return tag("p", text, class_="note")


def table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> Markup:
    """The first cell of each row is its name."""
    head = tag("thead", tag("tr", *(tag("th", name) for name in header))) if header else None
    body = (
        tag("tr", tag("th", name), *(tag("td", show(value)) for value in values))
        for name, *values in rows
    )
    return tag("div", tag("table", head, tag("tbody", *body)), class_="scroll")


def show(value: object) -> str:
    """A value as a reader wants it: 12,345 and 0.8731."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, Real):
        return NO_VALUE if value is None else str(value)
    if isinstance(value, Integral):
        return f"{value:,}"
    number = float(value)
    if math.isnan(number):
        return NO_VALUE
    if abs(number) >= 100:
        return f"{number:,.1f}"
    return f"{number:.4f}" if number == 0 or abs(number) >= 0.001 else f"{number:.1e}"


def shorten(text: object, width: int) -> str:
    """At most `width` Latin letters wide. An East Asian character counts as two."""
    text, used = str(text), 0
    for position, character in enumerate(text):
        used += 2 if character >= "\u2e80" else 1
        if used > width:
            return text[: position - 1] + "\N{HORIZONTAL ELLIPSIS}"
    return text


def _escape(value: object) -> str:
    return escape(UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", str(value)))


def _attribute(value: object) -> str:
    is_fraction = isinstance(value, Real) and not isinstance(value, Integral)
    return f"{value:.1f}" if is_fraction else _escape(value)
