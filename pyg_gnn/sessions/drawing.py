"""Why this score? One session, drawn with the effect of each of its items."""

import math
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from pandas import DataFrame, isna

from pyg_gnn.report.charts import BLUE, ORANGE, legend
from pyg_gnn.report.drawings import (
    MAX_DRAWN,
    disc,
    effect_bar,
    figure,
    listing,
    ranked_effects,
    ring,
    shown_of,
    signed,
)
from pyg_gnn.report.page import Markup, card, section, table, tag, write_page

ARROW = Markup(
    '<marker id="arrow" viewBox="0 0 10 10" refX="9" refY="5" markerWidth="9" markerHeight="9" '
    'markerUnits="userSpaceOnUse" orient="auto"><path d="M0 0L10 5L0 10z"></path></marker>'
)


def draw_session(
    path: str | Path,
    session_id: str,
    score: float,
    items: DataFrame,
    edges: Iterable[tuple[int, int]],
) -> None:
    """Draw a session's graph.

    `items` has the columns item_id, clicks, score (NaN without an item model) and effect, in the
    order of the first clicks. `edges` are pairs of its row numbers.
    """
    ids, clicks, scores = (items[name].tolist() for name in ("item_id", "clicks", "score"))
    ids = ["(no item)" if isna(name) else name for name in ids]
    effects, order = ranked_effects(items)
    drawn = np.sort(order[:MAX_DRAWN]).tolist()
    height, places = ring(len(drawn))
    place = dict(zip(drawn, places, strict=True))
    radius = {row: min(17 + 2.5 * math.log2(max(clicks[row], 1)), 25) for row in drawn}
    links = sorted({(a, b) for a, b in edges if a in place and b in place})
    shapes = [ARROW, *(_arrow(place[a], place[b], radius[a], radius[b]) for a, b in links)]
    for a, b in pairwise(drawn):  # The path goes on through items that there is no room for.
        if b - a > 1 and (a, b) not in links:
            detour = _arrow(place[a], place[b], radius[a], radius[b])
            shapes.append(tag("g", detour, stroke_dasharray="3 4"))
    for row in drawn:
        facts = "" if math.isnan(scores[row]) else f"score {scores[row]:.2f}, "
        facts += f"effect {signed(effects[row])}"
        shapes.append(disc(place[row], radius[row], effects, row, ids[row], facts, str(row + 1)))
    dashes = " A dashed arrow passes over others." if len(ids) > MAX_DRAWN else ""
    rows = ((ids[r], r + 1, clicks[r], scores[r], effect_bar(effects, r)) for r in order)
    write_page(
        path,
        f"Session {session_id}",
        f"Its chance of a purchase is {score:.1%}, from {_count(sum(clicks), 'click')} on "
        f"{_count(len(ids), 'item')}.",
        section(
            "Why this score?",
            card(
                "The session's graph",
                figure(height, "The session's graph", shapes),
                legend([("Raises the session's score", BLUE), ("Lowers it", ORANGE)]),
                caption="Items are numbered by their first click and sized by their clicks. An "
                f"arrow leads from a click to the next. {shown_of(len(ids), MAX_DRAWN, 'items')}"
                + dashes,
            ),
            listing(
                "Items",
                rows,
                ["Item", "Number", "Clicks", "Score", "Effect"],
                len(ids),
                "An item's score is its chance of being bought if the session buys.",
            ),
            _events(items.attrs.get("events", [])),
            _inputs(items.attrs.get("inputs", {})),
        ),
    )


def _events(events: list[dict[str, Any]]) -> Markup | None:
    if not events:
        return None
    rows = (["" if isna(value) else value for value in event.values()] for event in events)
    return card("Event by event", table(rows, header=list(events[0])))


def _inputs(effects: dict[str, float]) -> Markup | None:
    values, order = ranked_effects(DataFrame({"effect": effects.values()}))
    rows = ((list(effects)[row], effect_bar(values, row)) for row in order)
    caption = "An effect is the score less that with no such event, or with an average value."
    return listing("Inputs", rows, ["Input", "Effect"], len(effects), caption) if effects else None


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _arrow(
    start: tuple[float, float], stop: tuple[float, float], start_radius: float, stop_radius: float
) -> Markup:
    """A curve from rim to rim. It bends to one side, so that a way back does not hide it."""
    a, b = complex(*start), complex(*stop)
    if a == b:  # a click on the same item again: a loop on the side away from the label
        inward = -1 if a.real >= 0 else 1
        up, down = inward * (0.85 - 0.53j), inward * (0.85 + 0.53j)
        reach = start_radius + 34
        points = [a + up * start_radius, a + up * reach, a + down * reach, a + down * start_radius]
    else:
        bend = (a + b) / 2 + (b - a) * 0.12j
        first, last = (bend - a) / abs(bend - a), (bend - b) / abs(bend - b)
        points = [a + first * start_radius, bend, b + last * (stop_radius + 1)]
    origin, *rest = (f"{point.real:.1f} {point.imag:.1f}" for point in points)
    curve = f"M{origin}{'C' if a == b else 'Q'}{' '.join(rest)}"
    return tag("path", d=curve, class_="link", stroke_width=1.4, marker_end="url(#arrow)")
