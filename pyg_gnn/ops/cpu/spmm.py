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
    channels, zero = left.shape[1], zeros(8)
    wide = channels - channels % 8
    for e in range(*share_of(len(col), part, parts)):
        look_ahead(right, col, e, 0, channels)
        i, j, sums = np.uint64(row[e]), np.uint64(col[e]), zero
        for c in range(0, wide, 8):
            products = times(
                load_like(left, row[e] * channels + c, zero),
                load_like(right, col[e] * channels + c, zero),
            )
            sums = add_scaled(sums, np.float32(1), products)
        total = lane_sum(sums)
        for c in range(wide, channels):
            total += left[i, c] * right[j, c]
        out[e] = total
