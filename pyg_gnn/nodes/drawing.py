"""Why this class? One node, drawn with the effect of its neighbours and features."""

from pathlib import Path

from pandas import DataFrame

from pyg_gnn.report.charts import BLUE, ORANGE, label, legend
from pyg_gnn.report.drawings import (
    MAX_DRAWN,
    colour_of,
    disc,
    effect_bar,
    figure,
    listing,
    ranked_effects,
    relative_effect,
    ring,
    shown_of,
    signed,
)
from pyg_gnn.report.page import Markup, card, grid, section, shorten, tag, write_page


def draw_node(
    path: str | Path,
    node_id: str,
    label: object,
    confidence: float | None,
    neighbors: DataFrame,
    features: DataFrame,
) -> None:
    """Draw what decided a node's class.

    `neighbors` has the columns id, label and effect, and `features` has feature and effect.
    """
    ids, names = neighbors["id"].astype(str).tolist(), features["feature"].tolist()
    classes = neighbors["label"].astype(object).where(neighbors["label"].notna(), "").tolist()
    meanings, lead = ("Raises it", "Lowers it"), f"Its predicted value is {written(label)}."
    if confidence is not None:
        meanings = f"Speaks for {label}", "Speaks against it"
        lead = f"Its class is {label}, with a confidence of {confidence:.1%}."
    effects, order = ranked_effects(neighbors)
    weights, ranked = ranked_effects(features)
    height, places = ring(min(len(ids), MAX_DRAWN), around_centre=True)
    spokes, discs = [], []
    for row, (x, y) in zip(order, places, strict=False):
        width = 1 + 6 * abs(relative_effect(effects, row))
        spokes.append(tag("line", x2=x, y2=y, stroke=colour_of(effects[row]), stroke_width=width))
        facts = ", ".join(filter(None, [signed(effects[row]), shorten(classes[row], 24)]))
        discs.append(disc((x, y), 13, effects, row, ids[row], facts))
    picture = card(
        "The node and its neighbours",
        figure(height, "The node and its neighbours", [*spokes, *discs, _centre(node_id)]),
        legend(zip(meanings, (BLUE, ORANGE), strict=True)),
        caption=shown_of(len(ids), MAX_DRAWN, "neighbours"),
    )
    neighbour_rows = ((ids[r], classes[r], effect_bar(effects, r)) for r in order)
    feature_rows = ((names[r], effect_bar(weights, r)) for r in ranked)
    write_page(
        path,
        f"Node {node_id}",
        lead,
        section(
            "Why this value?" if confidence is None else "Why this class?",
            picture if ids else None,
            grid(
                listing("Neighbours", neighbour_rows, ["Id", "Label", "Effect"], len(ids)),
                listing("Features", feature_rows, ["Feature", "Effect"], len(names)),
            ),
        ),
    )


def written(label: object) -> str:
    return f"{label:.5g}" if isinstance(label, float) else str(label)


def _centre(name: str) -> Markup:
    box = tag("rect", x=-70, y=-17, width=140, height=34, rx=17, class_="disc")
    return tag("g", box, label(shorten(name, 16), 0, 0, class_="ink", font_weight=600))
