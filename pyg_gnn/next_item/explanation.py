"""Which of a session's clicks brought an item up."""

from pathlib import Path

import numpy as np
import pandas as pd

from pyg_gnn.data.clicks.evidence import RECALLED
from pyg_gnn.data.clicks.sequences import Sequences
from pyg_gnn.next_item.scoring import Ranker
from pyg_gnn.ops.spans import join_ranges
from pyg_gnn.report.drawings import effect_bar, listing, ranked_effects
from pyg_gnn.report.page import card, grid, section, table, write_page


def effects(ranker: Ranker, session: Sequences, item: int) -> tuple[float, np.ndarray]:
    """The item's score; and for each click, that less its score without the click.

    Clicks on unknown items, and those before the latest that the model reads, have no effect.
    """
    read = np.flatnonzero(session.item >= 0)[-2 * RECALLED :]
    tried = read[-RECALLED:]
    variants = [read, *(read[read != click] for click in tried)]
    ptr = join_ranges(np.zeros(len(variants), np.int64), np.array([*map(len, variants)]))[1]
    clicks = session.take_clicks(np.concatenate(variants), ptr)
    only = np.zeros_like(ranker.graph.known)
    only[item] = True
    scores = ranker.lists(clicks, clicks.whole(), 1, allowed=only).scores[:, 0]
    found = np.zeros(len(session.item), np.float32)
    found[tried] = scores[0] - scores[1:]
    return float(scores[0]), found


def draw(path: str | Path, session_id: str, clicks: pd.DataFrame) -> None:
    """`clicks` is the result of `explain`."""
    (values, order), about = ranked_effects(clicks), clicks.attrs
    shown = clicks.drop(columns="effect")
    rows = ([*map(str, shown.iloc[row]), effect_bar(values, row)] for row in order)
    best = ((rank, str(item), score) for rank, (item, score) in enumerate(about["list"].items(), 1))
    caption = "An effect is the item's score less its score without that click."
    write_page(
        path,
        f"Session {session_id}",
        f"The item {about['item_id']} comes next with a chance of {about['score']:.1%}.",
        section(
            "Why this item?",
            grid(
                listing("Clicks", rows, [*shown.columns, "effect"], len(clicks), caption),
                card("The session's list", table(best, ["rank", "item_id", "score"])),
            ),
        ),
    )
