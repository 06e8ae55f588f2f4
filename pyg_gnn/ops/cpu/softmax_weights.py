from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_gnn.ops.cpu.dense_products import add_columns
from pyg_gnn.ops.cpu.launch import inner, parallel, sums_by_thread
from pyg_gnn.ops.cpu.rows import share_of
from pyg_gnn.ops.cpu.simd import LANES, add_scaled, load, plus, store, times, zeros
from pyg_gnn.ops.cpu.tiles import AVX512, aligned

__all__ = ["AVX512", "forward"]
_ROWS = 16  # whose products with a tile are made at a time


def forward(queries: Tensor, tiles: Tensor, known: Tensor, out: Tensor) -> Tensor:
    sums = sums_by_thread(len(queries), LANES)
    _fill(queries, tiles, known, out, sums)
    return torch.from_numpy(sums.sum((0, 2)))


@parallel
def _fill(
    queries: np.ndarray,
    tiles: np.ndarray,
    known: np.ndarray,
    out: np.ndarray,
    sums: np.ndarray,
    part: int,
    parts: int,
) -> None:
    (count, depth), width, zero = queries.shape, out.shape[1], zeros(LANES)
    products, own = aligned(_ROWS * LANES), sums[part]
    ones = load(np.ones(LANES, np.float32), 0)
    for tile in range(*share_of(len(tiles), part, parts)):
        vectors, counted = (tile * depth * LANES, LANES), load(known, tile * LANES)
        for top in range(0, count, _ROWS):
            rows = min(_ROWS, count - top)
            for i in range(rows):
                store(products, i * LANES, zero)
            left = top * depth, depth, 1
            add_columns(zero, rows, depth, queries, left, tiles, vectors, products, (0, LANES))
            for i in range(top, top + rows):
                weights = times(_exp(load(products, (i - top) * LANES), ones), counted)
                store(out, i * width + tile * LANES, weights)
                store(own, i * LANES, plus(load(own, i * LANES), weights))


@inner
def _exp(x: Any, ones: Any) -> Any:
    """`exp(x / 32)` by Taylor's series, squared five times. Up to 16, it has five good digits."""
    y = ones
    for order in range(7, 0, -1):
        y = add_scaled(ones, np.float32(1 / (32 * order)), times(x, y))
    for _ in range(5):
        y = times(y, y)
    return y
