"""The report of a purchase model: ROC, precision and recall, calibration, and gains."""

import numpy as np

from pyg_gnn.report.charts import Line, bar, line_chart
from pyg_gnn.report.curves import Ranking, precision_recall, rank, reference, roc, threshold_table
from pyg_gnn.report.page import Markup, card, grid, note, table

CALIBRATION_BINS = 10
MAX_INPUTS = 30

Labelled = tuple[np.ndarray, np.ndarray]  # labels and scores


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
    reached = f"The top tenth of the scores holds {ranking.recall_at(0.1):.0%} of"
    if session_labels is None:
        unit, lead = "sessions", f"{lead} {reached} them."
    else:
        unit = "prefixes"
        lead += (
            f" They are scored as they grow, click by click: {len(bought):,} prefixes in all. "
            f"{reached} the prefixes that lead to a purchase."
        )
    curves = (curve(ranking, "Buying", unit) for curve in (roc, precision_recall))
    caption = f"Flagging the {unit} at or above a score reaches this share of those that buy."
    charts = grid(_gains(ranking, unit), _calibration(ranking, unit), *curves)
    return lead, [charts, threshold_table(ranking, caption)]


def decision(
    chosen_on: str, known: Labelled, shown: Labelled, *, cost: float, margin: float
) -> Markup:
    """The threshold that earns most on the `known` examples, and how it does on the `shown`."""
    ranking = rank(known[0] > 0, known[1])
    threshold = ranking.thresholds[np.argmax(margin * ranking.hits - cost * ranking.flagged)]
    bought, flagged = shown[0] > 0, shown[1] >= threshold
    hits = (bought & flagged).sum()
    gain = margin * hits / len(bought) - cost * flagged.mean()
    rows = {
        "Flag at or above": f"{threshold:.4g}" if np.isfinite(threshold) else "none pays",
        "Flagged": f"{flagged.mean():.2%}",
        "Precision": hits / max(flagged.sum(), 1),
        "Recall": hits / max(bought.sum(), 1),
        "Gain on 1,000 scores": f"{1000 * gain:,.1f}",
        "The same if all are flagged": f"{1000 * (margin * bought.mean() - cost):,.1f}",
    }
    return card(
        "The best threshold",
        table(rows.items()),
        caption=f"Chosen on the {chosen_on} sessions, where a flag costs {cost:g} and earns "
        f"{margin:g} if the session buys. Give your own with --set cost=N --set margin=N.",
    )


def what_matters(lost: dict[str, float]) -> Markup:
    names = sorted(lost, key=lambda name: -np.nan_to_num(lost[name]))[:MAX_INPUTS]
    most = max(np.nan_to_num(lost[names[0]]), 1e-9)
    rows = ((n, bar(0, max(np.nan_to_num(lost[n]), 0) / most, f"{lost[n]:.4f}")) for n in names)
    return card(
        "Which inputs matter",
        table(rows, header=["Input", "AUC lost"]),
        caption="Each input was shuffled among a sample of the sessions. Inputs that say the same "
        "may each seem to matter little.",
    )


def _gains(ranking: Ranking, unit: str) -> Markup:
    sessions, buyers = ranking.flagged / ranking.flagged[-1], ranking.hits / ranking.hits[-1]
    lines = [Line("Model", sessions, buyers), reference("Random order", [0, 1], [0, 1])]
    tenth, fifth, half = map(ranking.recall_at, (0.1, 0.2, 0.5))
    return card(
        "Gains",
        line_chart(
            lines, f"{unit.title()}, highest score first", f"Buying {unit} reached", shares=True
        ),
        caption=f"The top tenth of the scores holds {tenth:.0%} of the buying {unit}, the top "
        f"fifth {fifth:.0%}, and the top half {half:.0%}.",
    )


def _calibration(ranking: Ranking, unit: str) -> Markup:
    cuts = np.arange(CALIBRATION_BINS + 1) * ranking.flagged[-1] // CALIBRATION_BINS
    edges = np.unique(ranking.flagged.searchsorted(cuts))
    size = np.diff(ranking.flagged[edges])
    expected, seen = (np.diff(sums[edges]) / size for sums in (ranking.score_sum, ranking.hits))
    top = max(expected.max(), seen.max())
    lines = [Line("Model", expected, seen, dots=True), reference("Perfect", [0, top], [0, top])]
    return card(
        "Calibration",
        line_chart(lines, "Mean score", f"{unit.title()} that bought", shares=True),
        caption=f"Each dot is about a tenth of the {unit}. On the diagonal, a score can be read "
        "as a probability.",
    )
