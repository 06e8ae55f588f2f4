"""Metrics of scores and labels. Those that one class cannot define are NaN.

Tests hold them to scikit-learn's, whose checks of the input take longer than a small epoch.
"""

import numpy as np

NAN = float("nan")


def auc(labels: np.ndarray, scores: np.ndarray) -> float:
    """The area under the ROC curve; a tie counts a half."""
    if labels.all() or not labels.any():
        return NAN
    return float(_share_below(np.sort(scores[labels == 0]), np.sort(scores[labels == 1])).mean())


def auc_interval(
    labels: np.ndarray, scores: np.ndarray, groups: np.ndarray | None = None
) -> tuple[float, float]:
    """The AUC's 95% interval: DeLong's variance, on the logit scale so that it stays in 0-1.

    Examples of one of the `groups`, such as a session's prefixes, share a label and are not
    independent. Their deviations are summed first (Obuchowski 1997).
    """
    groups = np.arange(len(labels)) if groups is None else groups
    positive, negative = (np.flatnonzero(labels == label) for label in (1, 0))
    positive, negative = (rows[np.argsort(scores[rows])] for rows in (positive, negative))
    if not len(positive) or not len(negative):
        return NAN, NAN
    wins = _share_below(scores[negative], scores[positive])
    losses = _share_below(scores[positive], scores[negative])
    area, variance = wins.mean(), 0.0
    for shares, rows in ((wins, positive), (losses, negative)):
        count = np.count_nonzero(np.bincount(groups[rows]))
        if count < 2 or area in (0, 1):  # a perfect order shows no variance, however few
            return NAN, NAN
        deviations = np.bincount(groups[rows], shares - shares.mean())
        variance += (deviations**2).sum() * count / (count - 1) / len(rows) ** 2
    error = np.sqrt(variance)
    odds = area / (1 - area) * np.exp(np.array([-1.96, 1.96]) * error / (area * (1 - area)))
    low, high = odds / (1 + odds)
    return float(low), float(high)


def average_precision(labels: np.ndarray, scores: np.ndarray) -> float:
    """The mean, over positives, of the precision at their score."""
    positive = np.sort(scores[labels == 1])
    if not len(positive):
        return NAN
    hits = len(positive) - np.searchsorted(positive, positive)
    return float((hits / (len(scores) - np.searchsorted(np.sort(scores), positive))).mean())


def log_loss(labels: np.ndarray, probabilities: np.ndarray) -> float:
    right = np.where(labels == 1, probabilities, 1 - probabilities.astype(np.float64))
    return float(-np.log(right.clip(min=1e-12)).mean())


def calibration_error(labels: np.ndarray, probabilities: np.ndarray, bins: int = 10) -> float:
    """The mean gap between probability and outcome, over bins of equal size."""
    edges = np.quantile(probabilities, np.arange(1, bins) / bins)
    gaps = np.bincount(np.searchsorted(edges, probabilities), weights=probabilities - labels)
    return float(np.abs(gaps).sum() / len(labels))


def f1_scores(labels: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """`micro_f1` (the accuracy) and `macro_f1`, over the classes that occur in either array."""
    mentions = np.bincount(np.concatenate([labels, predicted]))
    hits = np.bincount(labels[labels == predicted], minlength=len(mentions))
    by_class = 2 * hits[mentions > 0] / mentions[mentions > 0]
    return {"micro_f1": float(hits.sum() / len(labels)), "macro_f1": float(by_class.mean())}


def label_f1_scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """The same of several labels a row. Both arrays are [rows, labels] of bool."""
    hits, mentions = 2 * (truth & predicted).sum(0), truth.sum(0) + predicted.sum(0)
    if not mentions.any():
        return {"micro_f1": NAN, "macro_f1": NAN}
    by_label = hits[mentions > 0] / mentions[mentions > 0]
    return {"micro_f1": float(hits.sum() / mentions.sum()), "macro_f1": float(by_label.mean())}


def ranking_scores(truth: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """`auc` and `average_precision`: the means over the columns that hold both yes and no."""
    pairs = [(t, s) for t, s in zip(truth.T, scores.T, strict=True) if t.any() and not t.all()]
    measures = {"auc": auc, "average_precision": average_precision}
    return {name: float(np.mean([f(*p) for p in pairs] or NAN)) for name, f in measures.items()}


def _share_below(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    below = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return below / (2 * len(ordered))
