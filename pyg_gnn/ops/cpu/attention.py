"""Attention weights and their gradients, for all heads in one pass.

Targets and sources are [nodes, heads, channels], and weights [entries, heads].
"""

from functools import cache
from typing import Any

import numpy as np
from torch import Tensor

from pyg_gnn.ops.cpu.launch import parallel
from pyg_gnn.ops.cpu.rows import look_ahead, share_of_rows
from pyg_gnn.ops.cpu.simd import (
    add_product,
    add_scaled,
    filled,
    larger,
    leaky_slope,
    load_like,
    over,
    plus,
    span_sums,
    spread,
    store,
    times,
    zeros,
)
from pyg_gnn.ops.cpu.tiles import head_tile, lanes_dividing


def forward(
    rowptr: Tensor,
    col: Tensor,
    targets: Tensor,
    sources: Tensor,
    vector: Tensor,
    slope: float,
    out: Tensor,
) -> None:
    lanes, tile_heads = head_tile(*vector.shape)
    _shifted_logits(lanes, tile_heads)(rowptr, col, targets, sources, vector, slope, out)
    out.exp_()  # torch's exponential is vectorised, and Numba's is not.
    _normalise(lanes_dividing(len(vector)))(rowptr, out)


def softmax_backward(rowptr: Tensor, weights: Tensor, grad: Tensor, out: Tensor) -> None:
    _through_softmax(lanes_dividing(out.shape[1]))(rowptr, weights, grad, out)


def sum_slopes(rowptr: Tensor, col: Tensor, grad: Tensor, own: Tensor, *rest: Any) -> None:
    """`out[i]` sums, over row `i`, `grad` times the leaky ReLU's slope at `own[i] + other[j]`."""
    _sum_slopes(*head_tile(*own.shape[1:]))(rowptr, col, grad, own, *rest)


@cache
def _shifted_logits(lanes: int, tile_heads: int) -> Any:
    @parallel
    def kernel(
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
        (heads, span), zero, leak = vector.shape, zeros(lanes), np.float32(slope)
        for i in range(*share_of_rows(rowptr, part, parts)):
            for head in range(0, heads, tile_heads):
                top = filled(zeros(tile_heads), np.float32(-np.inf))
                for e in range(rowptr[i], rowptr[i + 1]):
                    own, other = i * vector.size, col[np.uint64(e)] * vector.size
                    total, c = zero, head * span
                    while c < (head + tile_heads) * span:
                        look_ahead(sources, col, e, c, zero)
                        z = load_like(targets, own + c, zero)
                        z = plus(z, load_like(sources, other + c, zero))
                        z = times(z, leaky_slope(z, leak))
                        total, c = add_product(total, z, load_like(vector, c, zero)), c + lanes
                    logits = span_sums(total, top)
                    top = larger(top, logits)
                    store(out, e * heads + head, logits)
                for at in range(rowptr[i] * heads + head, rowptr[i + 1] * heads, heads):
                    store(out, at, add_scaled(load_like(out, at, top), np.float32(-1), top))

    return kernel


@cache
def _normalise(lanes: int) -> Any:
    @parallel
    def kernel(rowptr: np.ndarray, out: np.ndarray, part: int, parts: int) -> None:
        heads, zero = out.shape[1], zeros(lanes)
        for i in range(*share_of_rows(rowptr, part, parts)):
            for head in range(0, heads, lanes):
                places, total = range(rowptr[i] * heads + head, rowptr[i + 1] * heads, heads), zero
                for at in places:
                    total = plus(total, load_like(out, at, zero))
                for at in places:
                    store(out, at, over(load_like(out, at, zero), total))

    return kernel


@cache
def _through_softmax(lanes: int) -> Any:
    @parallel
    def kernel(
        rowptr: np.ndarray,
        weights: np.ndarray,
        grad: np.ndarray,
        out: np.ndarray,
        part: int,
        parts: int,
    ) -> None:
        heads, zero = out.shape[1], zeros(lanes)
        for i in range(*share_of_rows(rowptr, part, parts)):
            for head in range(0, heads, lanes):
                places, mean = range(rowptr[i] * heads + head, rowptr[i + 1] * heads, heads), zero
                for at in places:
                    mean = plus(
                        mean, times(load_like(weights, at, zero), load_like(grad, at, zero))
                    )
                for at in places:
                    centred = add_scaled(load_like(grad, at, zero), np.float32(-1), mean)
                    store(out, at, times(load_like(weights, at, zero), centred))

    return kernel


@cache
def _sum_slopes(lanes: int, tile_heads: int) -> Any:
    @parallel
    def kernel(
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
        (_, heads, span), zero, leak = own.shape, zeros(lanes), np.float32(slope)
        width = heads * span
        for i in range(*share_of_rows(rowptr, part, parts)):
            for head in range(0, heads, tile_heads):
                for c in range(head * span, (head + tile_heads) * span, lanes):
                    mine, total = load_like(own, i * width + c, zero), zero
                    for e in range(rowptr[i], rowptr[i + 1]):
                        look_ahead(other, col, e, c, zero)
                        z = plus(mine, load_like(other, col[np.uint64(e)] * width + c, zero))
                        shares = spread(load_like(grad, e * heads + head, zeros(tile_heads)), zero)
                        total = add_product(total, shares, leaky_slope(z, leak))
                    store(out, i * width + c, total)

    return kernel
