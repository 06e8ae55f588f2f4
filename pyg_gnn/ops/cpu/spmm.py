"""So many `lanes` of a row at a time, summed in registers. Only the widths in use are compiled."""

from functools import cache
from typing import Any

import numpy as np
from torch import Tensor

from pyg_gnn.ops.cpu.launch import parallel
from pyg_gnn.ops.cpu.rows import (
    dot,
    lanes_dividing,
    lanes_within,
    look_ahead,
    share_of,
    share_of_rows,
)
from pyg_gnn.ops.cpu.simd import add_scaled, load_like, store, zeros

_NO_WEIGHT = np.empty(0, np.float32)  # None would be a second kernel to compile


def forward(rowptr: Tensor, col: Tensor, weight: Tensor | None, x: Tensor, out: Tensor) -> None:
    _sums(lanes_within(x.shape[1]))(rowptr, col, _NO_WEIGHT if weight is None else weight, x, out)


def entry_products(row: Tensor, col: Tensor, left: Tensor, right: Tensor, out: Tensor) -> None:
    _dots(lanes_dividing(left.shape[1], 16))(row, col, left, right, out)


@cache
def _sums(lanes: int) -> Any:
    @parallel
    def kernel(
        rowptr: np.ndarray,
        col: np.ndarray,
        weight: np.ndarray,
        x: np.ndarray,
        out: np.ndarray,
        part: int,
        parts: int,
    ) -> None:
        channels, zero = x.shape[1], zeros(lanes)
        for i in range(*share_of_rows(rowptr, part, parts)):
            for tile in range(0, channels, lanes):
                c, total = min(tile, channels - lanes), zero  # The last tile may overlap.
                # An unsigned index spares the test for wrapping.
                for e in range(np.uint64(rowptr[i]), np.uint64(rowptr[i + 1])):
                    look_ahead(x, col, np.int64(e), c, lanes)
                    w = weight[e] if len(weight) else np.float32(1)
                    total = add_scaled(total, w, load_like(x, col[e] * channels + c, zero))
                store(out, i * channels + c, total)

    return kernel


@cache
def _dots(lanes: int) -> Any:
    @parallel
    def kernel(
        row: np.ndarray,
        col: np.ndarray,
        left: np.ndarray,
        right: np.ndarray,
        out: np.ndarray,
        part: int,
        parts: int,
    ) -> None:
        (first, last), channels, zero = share_of(len(col), part, parts), left.shape[1], zeros(lanes)
        for e in range(np.uint64(first), np.uint64(last)):
            out[e] = dot(zero, left, row[e] * channels, right, col[e] * channels, channels)

    return kernel
