from typing import Any

import numpy as np
from torch import Tensor

from pyg_gnn.ops.cpu.launch import inner, parallel
from pyg_gnn.ops.cpu.rows import share_of_rows
from pyg_gnn.ops.cpu.simd import add_scaled, lane_sum, leaky_slope, load_like, store, times, zeros

_ONE = np.float32(1)


def forward(rowptr: Tensor, col: Tensor, *arguments: Any) -> None:
    """torch's exponential is vectorised, and Numba's is not."""
    _shifted_logits(rowptr, col, *arguments)
    _normalise(rowptr, arguments[-1].exp_())


@parallel
def _normalise(rowptr: np.ndarray, out: np.ndarray, part: int, parts: int) -> None:
    for i in range(*share_of_rows(rowptr, part, parts)):
        entries, total = range(np.uint64(rowptr[i]), np.uint64(rowptr[i + 1])), np.float32(0)
        for e in entries:
            total += out[e]
        for e in entries:
            out[e] *= _ONE / total


@parallel
def _shifted_logits(
    rowptr: np.ndarray,
    col: np.ndarray,
    targets: np.ndarray,
    sources: np.ndarray,
    vector: np.ndarray,
    slope: float,
    out: np.ndarray,
    part: int,
    parts: int,
) -> None:
    (first, last), channels = share_of_rows(rowptr, part, parts), len(vector)
    wide, arrays = channels - channels % 8, (rowptr, col, targets, sources, vector, out)
    out[rowptr[first] : rowptr[last]] = 0
    _add_logits(zeros(8), range(0, wide, 8), first, last, np.float32(slope), *arrays)
    _add_logits(zeros(1), range(wide, channels), first, last, np.float32(slope), *arrays)
    for i in range(first, last):
        entries = range(np.uint64(rowptr[i]), np.uint64(rowptr[i + 1]))
        top = np.float32(-np.inf)
        for e in entries:
            top = max(top, out[e])
        for e in entries:
            out[e] -= top


@inner
def _add_logits(
    zero: Any,
    tiles: range,
    first: int,
    last: int,
    slope: float,
    rowptr: np.ndarray,
    col: np.ndarray,
    targets: np.ndarray,
    sources: np.ndarray,
    vector: np.ndarray,
    out: np.ndarray,
) -> None:
    channels = len(vector)
    for i in range(first, last if len(tiles) else first):
        for c in tiles:
            own, factors = load_like(targets, i * channels + c, zero), load_like(vector, c, zero)
            for e in range(np.uint64(rowptr[i]), np.uint64(rowptr[i + 1])):
                z = add_scaled(own, _ONE, load_like(sources, col[e] * channels + c, zero))
                out[e] += lane_sum(times(times(z, leaky_slope(z, slope)), factors))


@parallel
def softmax_backward(
    rowptr: np.ndarray,
    weights: np.ndarray,
    grad: np.ndarray,
    out: np.ndarray,
    part: int,
    parts: int,
) -> None:
    for i in range(*share_of_rows(rowptr, part, parts)):
        entries, mean = range(np.uint64(rowptr[i]), np.uint64(rowptr[i + 1])), np.float32(0)
        for e in entries:
            mean += weights[e] * grad[e]
        for e in entries:
            out[e] = weights[e] * (grad[e] - mean)


@parallel
def sum_slopes(
    rowptr: np.ndarray,
    col: np.ndarray,
    grad: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    slope: float,
    out: np.ndarray,
    part: int,
    parts: int,
) -> None:
    """`out[i]` sums, over row `i`, `grad` times the leaky ReLU's slope at `own[i] + other[j]`."""
    (first, last), arrays = share_of_rows(rowptr, part, parts), (rowptr, col, grad, own, other, out)
    if own.shape[1] >= 8:
        _sum_slopes(zeros(8), 8, first, last, np.float32(slope), *arrays)
    else:
        _sum_slopes(zeros(1), 1, first, last, np.float32(slope), *arrays)


@inner
def _sum_slopes(
    zero: Any,
    lanes: int,
    first: int,
    last: int,
    slope: float,
    rowptr: np.ndarray,
    col: np.ndarray,
    grad: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    out: np.ndarray,
) -> None:
    channels = own.shape[1]
    for i in range(first, last):
        for tile in range(0, channels, lanes):
            c, total = min(tile, channels - lanes), zero  # The last tile may overlap.
            mine = load_like(own, i * channels + c, zero)
            for e in range(np.uint64(rowptr[i]), np.uint64(rowptr[i + 1])):
                z = add_scaled(mine, _ONE, load_like(other, col[e] * channels + c, zero))
                total = add_scaled(total, grad[e], leaky_slope(z, slope))
            store(out, i * channels + c, total)
