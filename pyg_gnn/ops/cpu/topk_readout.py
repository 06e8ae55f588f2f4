from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_gnn.ops.cpu.gating import quota_of, score_of, sort_key, through_gate
from pyg_gnn.ops.cpu.launch import inner, parallel, sums_by_thread
from pyg_gnn.ops.cpu.rows import share_of_rows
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
from pyg_gnn.ops.cpu.tiles import lanes_dividing


@inner
def _select(score: np.ndarray, active: np.ndarray, ratio: float, kept: np.ndarray) -> int:
    """Mark one graph's best nodes, and count them. Bisects for the last score kept: no sort."""
    size = 0
    for i in range(len(active)):
        kept[i] = active[i]
        size += active[i]
    quota = quota_of(size, ratio)
    if quota == size:
        return size
    low, high, ties = -(1 << 31), 1 << 31, quota
    while low < high:  # a key that `quota` nodes exceed, or else the least that fewer do
        middle, above = (low + high) >> 1, 0
        for i in range(len(active)):
            above += active[i] & (sort_key(score[i]) > middle)
        if above <= quota:
            high, ties = middle, quota - above
        if above >= quota:
            low = min(middle + 1, high)
    for i in range(len(active)):
        if active[i] and sort_key(score[i]) <= low:
            kept[i] = sort_key(score[i]) == low and ties > 0
            ties -= kept[i]
    return quota


def forward(ptr: Tensor, active: Tensor, ratio: float, x: Tensor, *rest: Tensor) -> None:
    _forward(lanes_dividing(x.shape[1]))(ptr, active, ratio, x, *rest)


def backward(ptr: Tensor, kept: Tensor, x: Tensor, *rest: Tensor) -> Tensor:
    """Returns the gradient of the direction."""
    sums = sums_by_thread(x.shape[1])
    _backward(lanes_dividing(x.shape[1]))(ptr, kept, x, *rest, sums)
    return torch.from_numpy(sums.sum(0))


@cache
def _forward(lanes: int) -> Any:
    @parallel
    def kernel(
        ptr: np.ndarray,
        active: np.ndarray,
        ratio: float,
        x: np.ndarray,
        direction: np.ndarray,
        score: np.ndarray,
        kept: np.ndarray,
        gated: np.ndarray,
        readout: np.ndarray,
        winner: np.ndarray,
        part: int,
        parts: int,
    ) -> None:
        channels, zero = x.shape[1], zeros(lanes)
        for g in range(*share_of_rows(ptr, part, parts)):
            start, end = ptr[g], ptr[g + 1]
            for i in range(start, end):
                score[i] = score_of(zero, x, i, direction)
            count = _select(score[start:end], active[start:end], ratio, kept[start:end])
            least, share = np.float32(-np.inf if count else 0), np.float32(1 / max(count, 1))
            for c in range(0, channels, lanes):
                best, holder, total = filled(zero, least), zero, zero
                for i in range(start, end):
                    value = zero
                    if kept[i]:
                        value = scaled(score[i], load_like(x, i * channels + c, zero))
                        holder = new_holder(holder, best, np.int32(i), value)
                        best, total = larger(best, value), plus(total, value)
                    store(gated, i * channels + c, value)
                store(readout, 2 * g * channels + c, best)
                store(readout, (2 * g + 1) * channels + c, scaled(share, total))
                store(winner, g * channels + c, holder)

    return kernel


@cache
def _backward(lanes: int) -> Any:
    @parallel
    def kernel(
        ptr: np.ndarray,
        kept: np.ndarray,
        x: np.ndarray,
        direction: np.ndarray,
        score: np.ndarray,
        winner: np.ndarray,
        grad_gated: np.ndarray,
        grad_readout: np.ndarray,
        grad_x: np.ndarray,
        sums: np.ndarray,
        part: int,
        parts: int,
    ) -> None:
        channels, zero, own_sums = x.shape[1], zeros(lanes), sums[part]
        for g in range(*share_of_rows(ptr, part, parts)):
            nodes, count = range(ptr[g], ptr[g + 1]), 0
            for i in nodes:
                count += kept[i]
            share = np.float32(1 / max(count, 1))
            for c in range(0, channels, lanes):
                of_largest = load_like(grad_readout, 2 * g * channels + c, zero)
                of_mean = scaled(share, load_like(grad_readout, (2 * g + 1) * channels + c, zero))
                holder = load_like(winner, g * channels + c, zero)
                for i in nodes:
                    total = plus(load_like(grad_gated, i * channels + c, zero), of_mean)
                    total = plus(total, held_by(holder, np.int32(i), of_largest))
                    store(grad_x, i * channels + c, total if kept[i] else zero)
            for i in nodes:
                if kept[i]:
                    through_gate(zero, i, x, direction, score[i], np.float32(0), grad_x, own_sums)

    return kernel
