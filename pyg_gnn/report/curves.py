"""How well scores find the examples of one class: ROC, precision and recall, and thresholds."""

from dataclasses import dataclass

import numpy as np

from pyg_gnn.report.charts import GREY, Line, line_chart
from pyg_gnn.report.page import Markup, card, table

THRESHOLDS = 500
_RECALLS = (0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class Ranking:
    """What lies at or above each of some falling thresholds. The first admits nothing."""

    thresholds: np.ndarray
    hits: np.ndarray  # the flagged examples that are of the class
    flagged: np.ndarray
    score_sum: np.ndarray

    def recall_at(self, share_flagged: float) -> float:
        found = np.interp(share_flagged * self.flagged[-1], self.flagged, self.hits)
        return float(found / self.hits[-1])


def rank(truth: np.ndarray, scores: np.ndarray) -> Ranking:
    """Exact counts at evenly spread ranks. Tied scores fall on one side together."""
    everyone, sought = np.sort(scores), np.sort(scores[truth])
    shares = np.arange(THRESHOLDS) / THRESHOLDS
    picks = [
        ordered[(shares * len(ordered)).round().astype(int).clip(max=len(ordered) - 1)]
        for ordered in (everyone, sought)
    ]
    thresholds = np.unique(np.concatenate(picks))[::-1]
    above = len(everyone) - everyone.searchsorted(thresholds)
    return Ranking(
        thresholds=np.r_[np.inf, thresholds],
        hits=np.r_[0, len(sought) - sought.searchsorted(thresholds)],
        flagged=np.r_[0, above],
        score_sum=np.r_[0, everyone[::-1].cumsum(dtype=np.float64)[above - 1]],
    )


def reference(name: str, x: list[float], y: list[float]) -> Line:
    return Line(name, x, y, GREY, dashed=True)


def roc(ranking: Ranking, sought: str, unit: str) -> Markup:
    """`sought` describes the `unit`s of the class, as in "Buying" "sessions"."""
    others = ranking.flagged - ranking.hits
    lines = [
        Line("Model", others / others[-1], ranking.hits / ranking.hits[-1]),
        reference("Chance", [0, 1], [0, 1]),
    ]
    return card(
        "ROC",
        line_chart(lines, f"Other {unit} flagged", f"{sought} {unit} flagged", shares=True),
        caption="The area under the curve is the AUC.",
    )


def precision_recall(ranking: Ranking, sought: str, unit: str) -> Markup:
    hits, flagged = ranking.hits[1:], ranking.flagged[1:]
    rate = hits[-1] / flagged[-1]
    lines = [
        Line("Model", hits / hits[-1], hits / flagged, dots=len(hits) < 5),
        reference("Chance", [0, 1], [rate, rate]),
    ]
    axes = f"{sought} {unit} flagged (recall)", "Flagged rightly (precision)"
    return card(
        "Precision and recall",
        line_chart(lines, *axes, shares=True),
        caption=f"Without a model, {rate:.1%} of the {unit} that are flagged would be right.",
    )


def threshold_table(ranking: Ranking, caption: str) -> Markup:
    """The highest thresholds that reach some round recalls."""
    hits, flagged = ranking.hits, ranking.flagged
    rows = (
        (
            f"{ranking.thresholds[k]:.4g}",
            f"{flagged[k] / flagged[-1]:.2%}",
            hits[k] / flagged[k],
            hits[k] / hits[-1],
            2 * hits[k] / (flagged[k] + hits[-1]),
        )
        for k in np.unique(hits.searchsorted(np.array(_RECALLS) * hits[-1]))
    )
    header = ["At or above", "Flagged", "Precision", "Recall", "F1"]
    return card("Thresholds", table(rows, header=header), caption=caption)
