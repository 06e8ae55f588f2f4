"""The report of a purchase model: ROC, precision and recall, calibration, and gains."""

from dataclasses import dataclass

import numpy as np

from pyg_gnn.report.charts import GREY, Line, line_chart
from pyg_gnn.report.page import Markup, card, grid, note

THRESHOLDS = 500
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Ranking:
    """What lies at or above each of some falling thresholds. The first admits nothing."""

    buyers: np.ndarray
    sessions: np.ndarray
    score_sum: np.ndarray

    def share_of_buyers(self, share_of_sessions: float) -> float:
        found = np.interp(share_of_sessions * self.sessions[-1], self.sessions, self.buyers)
        return float(found / self.buyers[-1])


def describe(
    part: str, labels: np.ndarray, scores: np.ndarray, session_labels: np.ndarray | None = None
) -> tuple[str, list[Markup]]:
    """The report's first sentences and its charts, of the `labels` and `scores` of one `part`.

    If those are of the sessions' prefixes, `session_labels` has one for each session.
    """
    scores = np.asarray(scores)
    scored = np.isfinite(scores)
    bought, scores = np.asarray(labels)[scored] > 0, scores[scored]
    by_session = bought if session_labels is None else session_labels > 0
    lead = f"{by_session.sum():,} of the {len(by_session):,} {part} sessions bought."
    if bought.all() or not bought.any():
        return lead, [note("The curves need both sessions that bought and sessions that did not.")]
    ranking = rank(bought, scores)
    reached = f"The top tenth of the scores holds {ranking.share_of_buyers(0.1):.0%} of"
    if session_labels is None:
        unit, lead = "sessions", f"{lead} {reached} them."
    else:
        unit = "prefixes"
        lead += (
            f" They are scored as they grow, click by click: {len(bought):,} prefixes in all. "
            f"{reached} the prefixes that lead to a purchase."
        )
    charts = (chart(ranking, unit) for chart in (_gains, _calibration, _roc, _precision_recall))
    return lead, [grid(*charts)]


def rank(bought: np.ndarray, scores: np.ndarray) -> Ranking:
    """Exact counts at evenly spread ranks. Tied scores fall on one side together."""
    everyone, buyers = np.sort(scores), np.sort(scores[bought])
    shares = np.arange(THRESHOLDS) / THRESHOLDS
    picks = [
        ordered[(shares * len(ordered)).round().astype(int).clip(max=len(ordered) - 1)]
        for ordered in (everyone, buyers)
    ]
    thresholds = np.unique(np.concatenate(picks))[::-1]
    above = len(everyone) - everyone.searchsorted(thresholds)
    return Ranking(
        buyers=np.r_[0, len(buyers) - buyers.searchsorted(thresholds)],
        sessions=np.r_[0, above],
        score_sum=np.r_[0, everyone[::-1].cumsum(dtype=np.float64)[above - 1]],
    )


def _reference(name: str, x: list[float], y: list[float]) -> Line:
    return Line(name, x, y, GREY, dashed=True)


def _gains(ranking: Ranking, unit: str) -> Markup:
    sessions, buyers = ranking.sessions / ranking.sessions[-1], ranking.buyers / ranking.buyers[-1]
    lines = [Line("Model", sessions, buyers), _reference("Random order", [0, 1], [0, 1])]
    tenth, fifth, half = map(ranking.share_of_buyers, (0.1, 0.2, 0.5))
    return card(
        "Gains",
        line_chart(
            lines, f"{unit.title()}, highest score first", f"Buying {unit} reached", shares=True
        ),
        caption=f"The top tenth of the scores holds {tenth:.0%} of the buying {unit}, the top "
        f"fifth {fifth:.0%}, and the top half {half:.0%}.",
    )


def _calibration(ranking: Ranking, unit: str) -> Markup:
    cuts = np.arange(CALIBRATION_BINS + 1) * ranking.sessions[-1] // CALIBRATION_BINS
    edges = np.unique(ranking.sessions.searchsorted(cuts))
    size = np.diff(ranking.sessions[edges])
    expected, seen = (np.diff(sums[edges]) / size for sums in (ranking.score_sum, ranking.buyers))
    top = max(expected.max(), seen.max())
    lines = [Line("Model", expected, seen, dots=True), _reference("Perfect", [0, top], [0, top])]
    return card(
        "Calibration",
        line_chart(lines, "Mean score", f"{unit.title()} that bought", shares=True),
        caption=f"Each dot is about a tenth of the {unit}. On the diagonal, a score can be read "
        "as a probability.",
    )


def _roc(ranking: Ranking, unit: str) -> Markup:
    others = ranking.sessions - ranking.buyers
    lines = [
        Line("Model", others / others[-1], ranking.buyers / ranking.buyers[-1]),
        _reference("Chance", [0, 1], [0, 1]),
    ]
    return card(
        "ROC",
        line_chart(lines, f"Other {unit} flagged", f"Buying {unit} flagged", shares=True),
        caption="The area under the curve is the AUC.",
    )


def _precision_recall(ranking: Ranking, unit: str) -> Markup:
    buyers, sessions = ranking.buyers[1:], ranking.sessions[1:]
    rate = buyers[-1] / sessions[-1]
    lines = [
        Line("Model", buyers / buyers[-1], buyers / sessions, dots=len(buyers) < 5),
        _reference("Chance", [0, 1], [rate, rate]),
    ]
    return card(
        "Precision and recall",
        line_chart(
            lines, f"Buying {unit} flagged (recall)", "Flagged that buy (precision)", shares=True
        ),
        caption=f"Without a model, {rate:.1%} of the flagged {unit} would buy.",
    )
