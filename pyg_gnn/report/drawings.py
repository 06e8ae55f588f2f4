"""The pieces of a drawn explanation: parts in a ring, each shaded by its effect."""

import math
from collections.abc import Iterable

import numpy as np
from pandas import DataFrame

from pyg_gnn.report.charts import BLUE, ORANGE, bar, label, svg
from pyg_gnn.report.page import Markup, card, note, shorten, table, tag

MAX_DRAWN = 20
MAX_LISTED = 200
WIDTH = 900


def ranked_effects(frame: DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The effects, and the rows that are worth listing, the strongest first."""
    effects = np.nan_to_num(frame["effect"].to_numpy(float), nan=0, posinf=0, neginf=0)
    return effects, np.argsort(-np.abs(effects), kind="stable")[:MAX_LISTED]


def relative_effect(effects: np.ndarray, row: int) -> float:
    return effects[row] / (np.abs(effects).max() or 1)


def colour_of(effect: float) -> str:
    return BLUE if effect >= 0 else ORANGE


def signed(effect: float) -> str:
    return f"{effect:+.3f}" if abs(effect) >= 0.001 or effect == 0 else f"{effect:+.0e}"


def shown_of(total: int, room: int, nouns: str) -> str:
    return f"Shown are the {room} of {total:,} {nouns} with most effect." if total > room else ""


def effect_bar(effects: np.ndarray, row: int) -> Markup:
    reach = 0.5 + relative_effect(effects, row) / 2
    return bar(0.5, reach, signed(effects[row]), colour_of(effects[row]))


def listing(name: str, rows: Iterable, header: list[str], total: int, caption: str = "") -> Markup:
    content = table(rows, header) if total else note("There are none.")
    return card(name, content, caption=f"{caption} {shown_of(total, MAX_LISTED, name.lower())}")


def ring(count: int, *, around_centre: bool = False) -> tuple[float, list[tuple[float, float]]]:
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


def figure(height: float, description: str, shapes: list[Markup]) -> Markup:
    centred = tag("g", *shapes, transform=f"translate({WIDTH / 2} {height / 2})")
    return svg(WIDTH, height, description, centred)


def disc(
    place: tuple[float, float],
    radius: float,
    effects: np.ndarray,
    row: int,
    name: object,
    facts: str,
    inside: str = "",
) -> Markup:
    x, y = place
    strength = abs(relative_effect(effects, row))
    beside, anchor = (x + radius + 8, "start") if x >= 0 else (x - radius - 8, "end")
    shade = f"fill:{colour_of(effects[row])};fill-opacity:{0.08 + 0.92 * strength:.2f}"
    return tag(
        "g",
        tag("title", f"{name}: {facts}"),
        tag("circle", cx=x, cy=y, r=radius, class_="disc"),
        tag("circle", cx=x, cy=y, r=radius, style=shade),
        label(inside, x, y, class_="on-colour" if strength > 0.6 else "ink"),
        label(shorten(name, 28), beside, y - 8, anchor, class_="ink halo", font_weight=600),
        label(facts, beside, y + 8, anchor, class_="halo"),
    )
