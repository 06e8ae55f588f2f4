"""Charts as inline SVG, whose text the browser sets: any script of the world, and no glyph lost."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pyg_gnn.report.page import Markup, note, shorten, tag

BLUE, ORANGE, GREY = "#2f6fde", "#e8710a", "#98a2b0"
PALETTE = (
    BLUE,
    ORANGE,
    "#1e9e6a",
    "#d6336c",
    "#8b5cf6",
    "#0fb5c9",
    "#c9a400",
    "#92603c",
    "#f28fc0",
)
WIDTH, HEIGHT = 460, 300
LEFT, RIGHT, TOP, BOTTOM = 62, 16, 10, 42
MAX_LINE_POINTS = 1000


@dataclass(frozen=True)
class Line:
    name: str
    x: ArrayLike
    y: ArrayLike
    colour: str = BLUE
    dashed: bool = False
    dots: bool = False


def svg(width: float, height: float, description: str, *shapes: Markup | None) -> Markup:
    return tag(
        "svg",
        *shapes,
        viewBox=f"0 0 {width:.0f} {height:.0f}",
        style=f"max-width:{width * 1.15:.0f}px",
        role="img",
        aria_label=description,
    )


def label(text: object, x: float, y: float, anchor: str = "middle", **style: object) -> Markup:
    return tag("text", text, x=x, y=y, text_anchor=anchor, dominant_baseline="central", **style)


def legend(entries: Iterable[tuple[str, str]]) -> Markup:
    """Names beside their colours."""
    keys = (
        tag("span", tag("i", style=f"background:{colour}"), tag("bdi", shorten(name, 40)))
        for name, colour in entries
    )
    return tag("div", *keys, class_="legend")


def bar(start: float, stop: float, text: str, colour: str = BLUE) -> Markup:
    """A bar for a table's cell, from `start` to `stop` of its full width."""
    style = f"left:{min(start, stop):.1%};width:{abs(stop - start):.1%};background:{colour}"
    return tag("span", tag("span", tag("i", style=style), class_="bar"), tag("span", text))


def line_chart(lines: Sequence[Line], x_name: str, y_name: str, *, shares: bool = False) -> Markup:
    """`shares` shows both axes as percentages from zero."""
    points = [_finite_points(line) for line in lines]
    if not any(map(len, points)):
        return note("There is nothing to show.")
    x, y = np.concatenate(points).T
    x_ticks = _ticks(0 if shares else x.min(), x.max(), whole=not shares and not (x % 1).any())
    y_ticks = _ticks(0 if shares else y.min(), y.max())
    right, bottom = WIDTH - RIGHT, HEIGHT - BOTTOM

    def across(values: np.ndarray) -> np.ndarray:
        return np.interp(values, x_ticks[[0, -1]], [LEFT, right])

    def up(values: np.ndarray) -> np.ndarray:
        return np.interp(values, y_ticks[[0, -1]], [bottom, TOP])

    def tick_text(value: float) -> str:
        return f"{value * 100:.4g}%" if shares else f"{value:.5g}"

    shapes = [
        label(x_name, (LEFT + right) / 2, HEIGHT - 9),
        label(y_name, -(TOP + bottom) / 2, 8, transform="rotate(-90)"),
    ]
    for value, at in zip(x_ticks, across(x_ticks), strict=True):
        shapes.append(tag("line", x1=at, x2=at, y1=TOP, y2=bottom, class_="rule"))
        shapes.append(label(tick_text(value), at, bottom + 13))
    for value, at in zip(y_ticks, up(y_ticks), strict=True):
        shapes.append(tag("line", x1=LEFT, x2=right, y1=at, y2=at, class_="rule"))
        shapes.append(label(tick_text(value), LEFT - 6, at, "end"))
    for line, xy in zip(lines, points, strict=True):
        shapes += _stroke(line, across(xy[:, 0]), up(xy[:, 1]))
    key = legend((line.name, line.colour) for line in lines) if len(lines) > 1 else None
    return tag("div", svg(WIDTH, HEIGHT, f"{y_name} against {x_name}", *shapes), key)


def _stroke(line: Line, x: np.ndarray, y: np.ndarray) -> list[Markup]:
    path = tag(
        "polyline",
        points=" ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y, strict=True)),
        fill="none",
        stroke=line.colour,
        stroke_width=1.4 if line.dashed else 2.2,
        stroke_linejoin="round",
        stroke_dasharray="5 4" if line.dashed else None,
    )
    dots = zip(x, y, strict=True) if line.dots else ()
    return [path, *(tag("circle", cx=a, cy=b, r=3.5, fill=line.colour) for a, b in dots)]


def _finite_points(line: Line) -> np.ndarray:
    points = np.column_stack([np.asarray(line.x, float), np.asarray(line.y, float)])
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) > MAX_LINE_POINTS:
        points = points[np.linspace(0, len(points) - 1, MAX_LINE_POINTS).round().astype(int)]
    return points


def _ticks(low: float, high: float, *, whole: bool = False) -> np.ndarray:
    """Round values that cover `low` to `high` in about five steps."""
    if high - low <= 1e-6 * abs(high):
        margin = 1 if whole else abs(high) / 10 or 1
        low, high = low - margin * (low != 0), high + margin
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(size * power for size in (1, 2, 5, 10) if (high - low) / (size * power) <= 6.01)
    step = max(step, 1) if whole else step
    return np.arange(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1) * step
