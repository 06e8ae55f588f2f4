"""The maximum over each row's entries, and its gradient.

A tile of `lanes` channels stays in registers; the last may overlap the one before.
A winner is one more than its node (with weights, its entry), and zero where the `floor` won.
"""

from functools import cache
from typing import Any

import numpy as np
from torch import Tensor

from pyg_gnn.ops.cpu.launch import parallel
from pyg_gnn.ops.cpu.rows import look_ahead, share_of_rows
from pyg_gnn.ops.cpu.simd import (
    filled,
    held_by,
    larger,
    load_like,
    new_holder,
    plus,
    scaled,
    store,
    zeros,
)
from pyg_gnn.ops.cpu.tiles import lanes_within

# None would be a second kernel to compile.
_NO_WEIGHT, _NO_WINNERS = np.empty(0, np.float32), np.empty((0, 0), np.int32)


def forward(
    rowptr: Tensor,
    col: Tensor,
    weight: Tensor | None,
    active: Tensor,
    x: Tensor,
    floor: float,
    winner: Tensor | None,
    out: Tensor,
) -> None:
    weights = _NO_WEIGHT if weight is None else weight
    winners = _NO_WINNERS if winner is None else winner
    _maxima(lanes_within(x.shape[1]))(rowptr, col, weights, active, x, floor, winners, out)


def backward(rowptr: Tensor, col: Tensor, winner: Tensor, grad: Tensor, grad_x: Tensor) -> None:
    _gradients(lanes_within(grad.shape[1]))(rowptr, col, winner, grad, grad_x)


@cache
def _maxima(lanes: int) -> Any:
    @parallel
    def kernel(
        rowptr: np.ndarray,
        col: np.ndarray,
        weight: np.ndarray,
        active: np.ndarray,
        x: np.ndarray,
        floor: float,
        winner: np.ndarray,
        out: np.ndarray,
        part: int,
        parts: int,
    ) -> None:
        channels, index, zero = x.shape[1], np.uint64, zeros(lanes)
        least = filled(zero, np.float32(floor))
        for i in range(*share_of_rows(rowptr, part, parts)):
            start, end = rowptr[i], rowptr[i + 1]
            for tile in range(0, channels, lanes):
                c, best, holder = min(tile, channels - lanes), least if end > start else zero, zero
                for e in range(start, end):
                    look_ahead(x, col, e, c, zero)
                    j = col[index(e)]
                    if active[index(j)]:
                        value = load_like(x, j * channels + c, zero)
                        if len(weight):
                            value, j = scaled(weight[index(e)], value), e
                        if len(winner):
                            holder = new_holder(holder, best, np.int32(j + 1), value)
                        best = larger(best, value)
                store(out, i * channels + c, best)
                if len(winner):
                    store(winner, i * channels + c, holder)

    return kernel


@cache
def _gradients(lanes: int) -> Any:
    @parallel
    def kernel(
        rowptr: np.ndarray,
        col: np.ndarray,
        winner: np.ndarray,
        grad: np.ndarray,
        grad_x: np.ndarray,
        part: int,
        parts: int,
    ) -> None:
        channels, zero = grad.shape[1], zeros(lanes)
        for j in range(*share_of_rows(rowptr, part, parts)):
            for tile in range(0, channels, lanes):
                c, total, before = min(tile, channels - lanes), zero, -1
                for e in range(np.uint64(rowptr[j]), np.uint64(rowptr[j + 1])):
                    place = col[e] * channels + c
                    if place != before:  # A repeated edge won only once.
                        holder, share = load_like(winner, place, zero), load_like(grad, place, zero)
                        total = plus(total, held_by(holder, np.int32(j + 1), share))
                    before = place
                store(grad_x, j * channels + c, total)

    return kernel
