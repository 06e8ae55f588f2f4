"""The next-item task's part of the report."""

import numpy as np

from pyg_gnn.next_item.baselines import baseline_lists
from pyg_gnn.next_item.model import NextItemModel
from pyg_gnn.next_item.outcomes import TOP, Outcomes
from pyg_gnn.report.charts import PALETTE, Line, line_chart
from pyg_gnn.report.page import card, grid
from pyg_gnn.runs import Findings

_LONGEST = 15  # clicks; longer prefixes are drawn with these


def findings(model: NextItemModel, part: str, outcomes: Outcomes, lists: np.ndarray) -> Findings:
    others = baseline_lists(model.graph, outcomes.clicks, outcomes.prefixes)
    ranks = {name: outcomes.ranks(own) for name, own in ({"model": lists} | others).items()}
    length = (outcomes.prefixes.stop - outcomes.prefixes.start).clip(max=_LONGEST)
    tops, lengths = np.arange(1, TOP + 1), np.unique(length)
    by_top, by_length = [], []
    for (name, rank), colour in zip(ranks.items(), PALETTE, strict=False):
        by_top.append(Line(name, tops, [(rank <= top).mean() for top in tops], colour))
        hit_rates = [(rank[length == clicks] <= TOP).mean() for clicks in lengths]
        by_length.append(Line(name, lengths, hit_rates, colour, dots=True))
    hit_rate = (ranks["model"] <= TOP).mean()
    unknown = (outcomes.clicks.item[outcomes.prefixes.stop] < 0).mean()
    lead = (
        f"After {len(length):,} prefixes of the {part} sessions, the next item is among the first "
        f"{TOP} of {outcomes.num_items:,} in {hit_rate:.1%}. In {unknown:.1%} it is one "
        "that training did not have, which is a miss."
    )
    lead += " These sessions were trained on, so the figures flatter it." * (part == "train")
    charts = grid(
        card("Longer lists", line_chart(by_top, "Items listed", "Hit rate")),
        card("Longer sessions", line_chart(by_length, "Clicks so far", f"Hit rate at {TOP}")),
    )
    generated = (model.config.data or "").startswith("demo")
    baselines = {f"{part}, {name}": outcomes.metrics(own) for name, own in others.items()}
    return Findings(
        "Next items" + " in a generated demo shop" * generated, lead, [charts], baselines
    )
