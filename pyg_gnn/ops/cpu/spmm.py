from typing import Any

import numpy as np

from pyg_gnn.ops.cpu.launch import inner, parallel
from pyg_gnn.ops.cpu.rows import look_ahead, share_of, share_of_rows
from pyg_gnn.ops.cpu.simd import add_scaled, lane_sum, load_like, store, times, zeros


@parallel
def forward(
    rowptr: np.ndarray,
    col: np.ndarray,
    weight: np.ndarray | None,
    x: np.ndarray,
    out: np.ndarray,
    part: int,
    parts: int,
) -> None:
    channels = x.shape[1]
    first, last = share_of_rows(rowptr, part, parts)
    if channels >= 64:
        _sum_rows(zeros(64), 64, first, last, rowptr, col, weight, x, out)
    elif channels >= 16:
        _sum_rows(zeros(16), 16, first, last, rowptr, col, weight, x, out)
    elif channels >= 4:
        _sum_rows(zeros(4), 4, first, last, rowptr, col, weight, x, out)
    else:
        _sum_rows(zeros(1), 1, first, last, rowptr, col, weight, x, out)


@inner
def _sum_rows(
    zero: Any,
    lanes: int,
    first: int,
    last: int,
    rowptr: np.ndarray,
    col: np.ndarray,
    weight: np.ndarray | None,
    x: np.ndarray,
    out: np.ndarray,
) -> None:
    """So many `lanes` of a row at a time, summed in registers. The last tile may overlap."""
    channels, index = x.shape[1], np.uint64  # an unsigned index spares the test for wrapping
    for i in range(first, last):
        start, end = rowptr[i], rowptr[i + 1]
        for tile in range(0, channels, lanes):
            c, total = min(tile, channels - lanes), zero
            for e in range(start, end):
                look_ahead(x, col, e, c, lanes)
                w = np.float32(1) if weight is None else weight[index(e)]
                total = add_scaled(total, w, load_like(x, col[index(e)] * channels + c, zero))
            store(out, i * channels + c, total)


@parallel
def entry_products(
    row: np.ndarray,
    col: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    out: np.ndarray,
    part: int,
    parts: int,
) -> None:
    (first, last), channels = share_of(len(col), part, parts), left.shape[1]
    if channels % 16 == 0:
        _dots(zeros(16), 16, first, last, row, col, left, right, out)
    elif channels % 4 == 0:
        _dots(zeros(4), 4, first, last, row, col, left, right, out)
    else:
        _dots(zeros(1), 1, first, last, row, col, left, right, out)


@inner
def _dots(
    zero: Any,
    lanes: int,
    first: int,
    last: int,
    row: np.ndarray,
    col: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    out: np.ndarray,
) -> None:
    channels = left.shape[1]
    for e in range(np.uint64(first), np.uint64(last)):
        i, j, sums, c = row[e] * channels, col[e] * channels, zero, 0
        while c < channels:
            products = times(load_like(left, i + c, zero), load_like(right, j + c, zero))
            sums, c = add_scaled(sums, np.float32(1), products), c + lanes
        out[e] = lane_sum(sums)
