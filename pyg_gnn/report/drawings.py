"""Why this score? One session or one node, drawn with the effect of each of its parts."""

import math
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pyg_gnn.report.charts import BLUE, ORANGE, bar, label, legend, svg
from pyg_gnn.report.page import Markup, card, grid, note, section, shorten, table, tag, write_page

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_DRAWN = 20
MAX_LISTED = 200
WIDTH = 900
ARROW = Markup(
    '<marker id="arrow" viewBox="0 0 10 10" refX="9" refY="5" markerWidth="9" markerHeight="9" '
    'markerUnits="userSpaceOnUse" orient="auto"><path d="M0 0L10 5L0 10z"></path></marker>'
)


def draw_session(
    path: str | Path,
    session_id: str,
    score: float,
    items: "DataFrame",
    edges: Iterable[tuple[int, int]],
) -> None:
    """Draw a session's graph.

    `items` has the columns item_id, clicks, score (NaN without an item model) and effect, in the
    order of the first clicks. `edges` are pairs of its row numbers.
    """
    ids, clicks, scores = (items[name].tolist() for name in ("item_id", "clicks", "score"))
    effects, order = _effects(items)
    drawn = np.sort(order[:MAX_DRAWN]).tolist()
    height, places = _ring(len(drawn))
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
        facts += f"effect {_signed(effects[row])}"
        shapes.append(_disc(place[row], radius[row], effects, row, ids[row], facts, str(row + 1)))
    rows = ((ids[r], r + 1, clicks[r], scores[r], _effect_bar(effects, r)) for r in order)
    write_page(
        path,
        f"Session {session_id}",
        f"Its chance of a purchase is {score:.1%}, from {_count(sum(clicks), 'click')} on "
        f"{_count(len(ids), 'item')}.",
        section(
            "Why this score?",
            card(
                "The session's graph",
                _figure(height, "The session's graph", shapes),
                legend([("Raises the session's score", BLUE), ("Lowers it", ORANGE)]),
                caption="Items are numbered by their first click and sized by their clicks. An "
                f"arrow leads from a click to the next. {_cut(len(ids), MAX_DRAWN, 'items')}"
                + " A dashed arrow passes over others."
                * (len(ids) > MAX_DRAWN),
            ),
            _listing(
                "Items",
                rows,
                ["Item", "Number", "Clicks", "Score", "Effect"],
                len(ids),
                "An item's score is its chance of being bought if the session buys.",
            ),
        ),
    )


def draw_node(
    path: str | Path,
    node_id: str,
    label: str,
    confidence: float,
    neighbors: "DataFrame",
    features: "DataFrame",
) -> None:
    """Draw what decided a node's class.

    `neighbors` has the columns id, label and effect, and `features` has feature and effect.
    """
    ids, names = neighbors["id"].astype(str).tolist(), features["feature"].tolist()
    classes = neighbors["label"].astype(object).where(neighbors["label"].notna(), "").tolist()
    effects, order = _effects(neighbors)
    weights, ranked = _effects(features)
    height, places = _ring(min(len(ids), MAX_DRAWN), around_centre=True)
    spokes, discs = [], []
    for row, (x, y) in zip(order, places, strict=False):
        width = 1 + 6 * abs(_relative(effects, row))
        spokes.append(tag("line", x2=x, y2=y, stroke=_colour(effects[row]), stroke_width=width))
        facts = ", ".join(filter(None, [_signed(effects[row]), shorten(classes[row], 24)]))
        discs.append(_disc((x, y), 13, effects, row, ids[row], facts))
    picture = card(
        "The node and its neighbours",
        _figure(height, "The node and its neighbours", [*spokes, *discs, _centre(node_id)]),
        legend([(f"Speaks for {label}", BLUE), ("Speaks against it", ORANGE)]),
        caption=_cut(len(ids), MAX_DRAWN, "neighbours"),
    )
    neighbour_rows = ((ids[r], classes[r], _effect_bar(effects, r)) for r in order)
    feature_rows = ((names[r], _effect_bar(weights, r)) for r in ranked)
    write_page(
        path,
        f"Node {node_id}",
        f"Its class is {label}, with a confidence of {confidence:.1%}.",
        section(
            "Why this class?",
            picture if ids else None,
            grid(
                _listing("Neighbours", neighbour_rows, ["Id", "Class", "Effect"], len(ids)),
                _listing("Features", feature_rows, ["Feature", "Effect"], len(names)),
            ),
        ),
    )


def _effects(frame: "DataFrame") -> tuple[np.ndarray, np.ndarray]:
    """The effects, and the rows that are worth listing, the strongest first."""
    effects = np.nan_to_num(frame["effect"].to_numpy(float), nan=0, posinf=0, neginf=0)
    return effects, np.argsort(-np.abs(effects), kind="stable")[:MAX_LISTED]


def _relative(effects: np.ndarray, row: int) -> float:
    return effects[row] / (np.abs(effects).max() or 1)


def _colour(effect: float) -> str:
    return BLUE if effect >= 0 else ORANGE


def _signed(effect: float) -> str:
    return f"{effect:+.3f}" if abs(effect) >= 0.001 or effect == 0 else f"{effect:+.0e}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _cut(total: int, room: int, nouns: str) -> str:
    return f"Shown are the {room} of {total:,} {nouns} with most effect." if total > room else ""


def _effect_bar(effects: np.ndarray, row: int) -> Markup:
    reach = 0.5 + _relative(effects, row) / 2
    return bar(0.5, reach, _signed(effects[row]), _colour(effects[row]))


def _listing(name: str, rows: Iterable, header: list[str], total: int, caption: str = "") -> Markup:
    content = table(rows, header) if total else note("There are none.")
    return card(name, content, caption=f"{caption} {_cut(total, MAX_LISTED, name.lower())}")


def _ring(count: int, *, around_centre: bool = False) -> tuple[float, list[tuple[float, float]]]:
    """A drawing's height, and places clockwise around (0, 0) with room for a label beside each."""
    if count == 1 and not around_centre:
        return 140, [(0, 0)]
    if count <= 8:
        turns = [math.pi * (1 + (2 * k + 0.5 * (count > 2)) / count) for k in range(count)]
        height = 140 if count <= 2 else 340
        return height, [(190 * math.cos(turn), 130 * math.sin(turn)) for turn in turns]
    # Evenly spaced in height, half on each side, so that no two labels meet.
    right = (count + 1) // 2
    reach = 30 * right
    places = []
    for side, members in ((1, right), (-1, count - right)):
        for position in range(members):
            level = side * ((2 * position + 1) / members - 1)
            places.append((side * 200 * math.sqrt(1 - 0.9 * level**2), reach * level))
    return 2 * reach + 60, places


def _figure(height: float, description: str, shapes: list[Markup]) -> Markup:
    centred = tag("g", *shapes, transform=f"translate({WIDTH / 2} {height / 2})")
    return svg(WIDTH, height, description, centred)


def _disc(
    place: tuple[float, float],
    radius: float,
    effects: np.ndarray,
    row: int,
    name: object,
    facts: str,
    inside: str = "",
) -> Markup:
    x, y = place
    strength = abs(_relative(effects, row))
    beside, anchor = (x + radius + 8, "start") if x >= 0 else (x - radius - 8, "end")
    shade = f"fill:{_colour(effects[row])};fill-opacity:{0.08 + 0.92 * strength:.2f}"
    return tag(
        "g",
        tag("title", f"{name}: {facts}"),
        tag("circle", cx=x, cy=y, r=radius, class_="disc"),
        tag("circle", cx=x, cy=y, r=radius, style=shade),
        label(inside, x, y, class_="on-colour" if strength > 0.6 else "ink"),
        label(shorten(name, 28), beside, y - 8, anchor, class_="ink halo", font_weight=600),
        label(facts, beside, y + 8, anchor, class_="halo"),
    )


def _centre(name: str) -> Markup:
    box = tag("rect", x=-70, y=-17, width=140, height=34, rx=17, class_="disc")
    return tag("g", box, label(shorten(name, 16), 0, 0, class_="ink", font_weight=600))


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
