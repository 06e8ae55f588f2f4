"""Where to draw the line for a rare class, which is hardly ever a node's likeliest."""

import numpy as np
from scipy.special import softmax

RARE = 0.1  # of the labels
_CLEAR_GAIN = 0.005  # in macro-F1 over several classes. Less is likely to be chance.


def best_threshold(truth: np.ndarray, logits: np.ndarray, *, macro: bool) -> float:
    """The logit above which to say yes, for the best F1; with `macro`, that of yes and of no."""
    if truth.all() or not truth.any():
        return 0.0
    values = np.unique(logits)
    thresholds = np.append(0, (values[1:] + values[:-1]) / 2)  # Zero wins a tie.
    flagged = len(logits) - np.sort(logits).searchsorted(thresholds, "right")
    positives, negatives = truth.sum(), (~truth).sum()
    hits = positives - np.sort(logits[truth]).searchsorted(thresholds, "right")
    f1 = 2 * hits / (flagged + positives)
    if macro:
        f1 += 2 * (negatives - flagged + hits) / (len(logits) - flagged + negatives)
    return float(thresholds[f1.argmax()])


def class_offsets(labels: np.ndarray, logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """[classes] what to add to the `logits` [nodes, classes] for the best macro-F1.

    Of many classes, each gets a multiple of the log of its share (Menon et al. 2021), since a
    number for each would be fitted to a handful of nodes.
    """
    if len(shares) == 2:
        return np.array([best_threshold(labels == 1, logits[:, 1] - logits[:, 0], macro=True), 0])
    tried = [-strength * np.log(shares) for strength in np.linspace(0, 1.2, 13)]
    # A rare class has few nodes here, so the model's own chances count as much as their labels.
    truth = (softmax(logits, axis=1) + (labels[:, None] == np.arange(len(shares)))) / 2
    scores = np.array([_macro_f1(truth, (logits + offsets).argmax(1)) for offsets in tried])
    return tried[scores.argmax() if scores.max() >= scores[0] + _CLEAR_GAIN else 0]


def _macro_f1(truth: np.ndarray, predicted: np.ndarray) -> float:
    """`truth` is [nodes, classes]: how far each node is of each class."""
    classes = truth.shape[1]
    hits = np.bincount(predicted, truth[np.arange(len(truth)), predicted], classes)
    return float(np.mean(2 * hits / (truth.sum(0) + np.bincount(predicted, None, classes) + 1e-9)))
