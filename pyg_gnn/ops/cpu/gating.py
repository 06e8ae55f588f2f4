"""What top-k pooling does to one row, with or without a readout after it."""

import math

import numpy as np

from pyg_gnn.ops.cpu.launch import inner


@inner
def score_of(x: np.ndarray, i: int, direction: np.ndarray) -> np.float32:
    logit = np.float32(0)
    for c in range(len(direction)):
        logit += x[i, c] * direction[c]
    return np.tanh(logit)


@inner
def sort_key(score: np.float32) -> int:
    """An integer that sorts as `score` does. NaN is the largest, as in torch."""
    size = int(np.float32(score).view(np.int32) & 0x7FFFFFFF)
    return -size if score < 0 else size


@inner
def quota_of(size: int, ratio: float) -> int:
    return min(size, math.ceil(np.float32(ratio) * np.float32(size)) if ratio < 1 else int(ratio))


@inner
def through_gate(
    x: np.ndarray,
    direction: np.ndarray,
    gate: np.float32,
    grad_gate: np.float32,
    grad: np.ndarray,
    grad_direction: np.ndarray,
) -> None:
    """Turn `grad` from that of `x * gate` into that of the row `x`, and add to `grad_direction`."""
    for c in range(len(x)):
        grad_gate += grad[c] * x[c]
    slope = grad_gate * (np.float32(1) - gate * gate)
    for c in range(len(x)):
        grad[c] = grad[c] * gate + slope * direction[c]
    for c in range(len(x)):
        grad_direction[c] += slope * x[c]
