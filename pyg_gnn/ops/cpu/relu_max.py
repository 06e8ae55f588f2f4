"""So many `lanes` of a row at a time, in registers; the last tile may overlap the one before.

A winner is one more than its node, and zero where the `floor` won.
"""

from typing import Any

import numpy as np
from torch import Tensor

from pyg_gnn.ops.cpu.launch import inner, parallel
from pyg_gnn.ops.cpu.rows import look_ahead, share_of_rows
from pyg_gnn.ops.cpu.simd import filled, larger, load_like, new_holder, store, zeros

_NO_WINNERS = np.empty((0, 0), np.int32)  # None would be a second kernel to compile


@parallel
def _forward(
    rowptr: np.ndarray,
    col: np.ndarray,
    active: np.ndarray,
    x: np.ndarray,
    floor: float,
    winner: np.ndarray,
    out: np.ndarray,
    part: int,
    parts: int,
) -> None:
    first, last = share_of_rows(rowptr, part, parts)
    if x.shape[1] >= 32:
        _max_rows(zeros(32), 32, first, last, rowptr, col, active, x, floor, winner, out)
    elif x.shape[1] >= 8:
        _max_rows(zeros(8), 8, first, last, rowptr, col, active, x, floor, winner, out)
    else:
        _max_rows(zeros(1), 1, first, last, rowptr, col, active, x, floor, winner, out)


@inner
def _max_rows(
    zero: Any,
    lanes: int,
    first: int,
    last: int,
    rowptr: np.ndarray,
    col: np.ndarray,
    active: np.ndarray,
    x: np.ndarray,
    floor: float,
    winner: np.ndarray,
    out: np.ndarray,
) -> None:
    channels, index, least = x.shape[1], np.uint64, filled(zero, np.float32(floor))
    for i in range(first, last):
        start, end = rowptr[i], rowptr[i + 1]
        for tile in range(0, channels, lanes):
            c, best, holder = min(tile, channels - lanes), least if end > start else zero, zero
            for e in range(start, end):
                look_ahead(x, col, e, c, lanes)
                j = col[index(e)]
                if active[index(j)]:
                    value = load_like(x, j * channels + c, zero)
                    if len(winner):
                        holder = new_holder(holder, best, np.int32(j + 1), value)
                    best = larger(best, value)
            store(out, i * channels + c, best)
            if len(winner):
                store(winner, i * channels + c, holder)


@parallel
def backward(
    rowptr: np.ndarray,
    col: np.ndarray,
    winner: np.ndarray,
    grad: np.ndarray,
    grad_x: np.ndarray,
    part: int,
    parts: int,
) -> None:
    channels = grad.shape[1]
    for j in range(*share_of_rows(rowptr, part, parts)):
        for c in range(channels):
            grad_x[j, c] = 0
        for e in range(rowptr[j], rowptr[j + 1]):
            i = col[e]
            if e > rowptr[j] and i == col[e - 1]:  # a repeated edge won only once
                continue
            for c in range(channels):
                share = grad[i, c]
                grad_x[j, c] += share if winner[i, c] == np.int32(j + 1) else np.float32(0)


def forward(
    rowptr: Tensor,
    col: Tensor,
    active: Tensor,
    x: Tensor,
    floor: float,
    winner: Tensor | None,
    out: Tensor,
) -> None:
    _forward(rowptr, col, active, x, floor, _NO_WINNERS if winner is None else winner, out)
