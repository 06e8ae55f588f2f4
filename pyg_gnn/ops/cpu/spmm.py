"""Weighted sums over each row's entries, and the dot products at those entries.

A tile of `lanes` channels is summed in registers, and holds `tile_heads` heads.
"""

from functools import cache
from typing import Any

import numpy as np
from torch import Tensor

from pyg_gnn.ops.cpu.launch import as_arrays, parallel
from pyg_gnn.ops.cpu.rows import look_ahead, share_of, share_of_rows
from pyg_gnn.ops.cpu.simd import (
    add_product,
    filled,
    load_like,
    span_sums,
    spread,
    store,
    zeros,
)
from pyg_gnn.ops.cpu.tiles import head_tile, lanes_within

_NO_WEIGHT = np.empty(0, np.float32)  # None would be a second kernel to compile


def forward(
    rowptr: Tensor, col: Tensor, weight: Tensor | None, heads: int, x: Tensor, out: Tensor
) -> None:
    weights = _NO_WEIGHT if weight is None else as_arrays(weight)[0].ravel()
    tile = head_tile(heads, x.shape[1] // heads) if heads > 1 else (lanes_within(x.shape[1]), 1)
    _sums(*tile)(rowptr, col, weights, heads, x, out)


def entry_products(row: Tensor, col: Tensor, left: Tensor, right: Tensor, out: Tensor) -> None:
    _dots(*head_tile(out.shape[1], left.shape[1] // out.shape[1]))(row, col, left, right, out)


@cache
def _sums(lanes: int, tile_heads: int) -> Any:
    @parallel
    def kernel(
        rowptr: np.ndarray,
        col: np.ndarray,
        weight: np.ndarray,
        heads: int,
        x: np.ndarray,
        out: np.ndarray,
        part: int,
        parts: int,
    ) -> None:
        channels, zero, ones = x.shape[1], zeros(lanes), filled(zeros(tile_heads), np.float32(1))
        span = channels // heads
        for i in range(*share_of_rows(rowptr, part, parts)):
            for head in range(0, heads, tile_heads):
                start, end = head * span, (head + tile_heads) * span
                for tile in range(start, end, lanes):
                    c, total = min(tile, end - lanes), zero  # The last tile may overlap.
                    for e in range(rowptr[i], rowptr[i + 1]):
                        look_ahead(x, col, e, c, zero)
                        w = load_like(weight, e * heads + head, ones) if len(weight) else ones
                        j = col[np.uint64(e)]  # An unsigned index spares the test for wrapping.
                        total = add_product(
                            total, spread(w, zero), load_like(x, j * channels + c, zero)
                        )
                    store(out, i * channels + c, total)

    return kernel


@cache
def _dots(lanes: int, tile_heads: int) -> Any:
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
        channels, heads, zero = left.shape[1], out.shape[1], zeros(lanes)
        span = channels // heads
        for e in range(*share_of(len(col), part, parts)):
            i, j = row[e] * channels, col[e] * channels
            for head in range(0, heads, tile_heads):
                total, c = zero, head * span
                while c < (head + tile_heads) * span:
                    look_ahead(right, col, e, c, zero)
                    sides = load_like(left, i + c, zero), load_like(right, j + c, zero)
                    total, c = add_product(total, *sides), c + lanes
                store(out, e * heads + head, span_sums(total, zeros(tile_heads)))

    return kernel
