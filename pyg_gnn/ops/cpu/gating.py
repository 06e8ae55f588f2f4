"""What top-k pooling does to one row, with or without a readout after it."""

import math
from typing import Any

import numpy as np

from pyg_gnn.ops.cpu.launch import inner
from pyg_gnn.ops.cpu.simd import (
    add_scaled,
    lane_sum,
    lanes_of,
    load_like,
    plus,
    scaled,
    store,
    times,
)


@inner
def dot(zero: Any, a: np.ndarray, in_a: int, b: np.ndarray, in_b: int, count: int) -> np.float32:
    """Of `count` values from those places on. The lanes of `zero` divide that number."""
    total, c = zero, 0
    while c < count:
        total = plus(total, times(load_like(a, in_a + c, zero), load_like(b, in_b + c, zero)))
        c += lanes_of(zero)
    return lane_sum(total)


@inner
def score_of(zero: Any, x: np.ndarray, i: int, direction: np.ndarray) -> np.float32:
    return np.tanh(dot(zero, x, i * len(direction), direction, np.int64(0), len(direction)))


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
    zero: Any,
    i: int,
    x: np.ndarray,
    direction: np.ndarray,
    gate: np.float32,
    grad_gate: np.float32,
    grad: np.ndarray,
    grad_direction: np.ndarray,
) -> None:
    """Turn row `i` of `grad` from that of `x * gate` into that of `x`; add to `grad_direction`."""
    row = i * len(direction)
    slope = (grad_gate + dot(zero, grad, row, x, row, len(direction))) * (
        np.float32(1) - gate * gate
    )
    for c in range(0, len(direction), lanes_of(zero)):
        direct = scaled(gate, load_like(grad, row + c, zero))
        store(grad, row + c, add_scaled(direct, slope, load_like(direction, c, zero)))
        total = load_like(grad_direction, c, zero)
        store(grad_direction, c, add_scaled(total, slope, load_like(x, row + c, zero)))
