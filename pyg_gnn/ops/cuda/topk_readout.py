"""One program, of one warp, takes one graph, NODES rows at a time."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

NODES = tl.constexpr(4)  # most sessions fit in one tile
PEERS = tl.constexpr(32)  # scores compared at a time


def forward(ptr: Tensor, active: Tensor, ratio: float, x: Tensor, *rest: Tensor) -> None:
    _launch(_forward, ptr, x, ptr, active, ratio, x, *rest)


def backward(ptr: Tensor, kept: Tensor, x: Tensor, *rest: Tensor) -> Tensor:
    """Returns the gradient of the direction."""
    grad_logit = x.new_empty(x.shape[0])
    _launch(_backward, ptr, x, ptr, kept, x, *rest, grad_logit)
    return grad_logit @ x


def _launch(kernel: Any, ptr: Tensor, x: Tensor, *args: Any) -> None:
    num_graphs, channels = ptr.shape[0] - 1, x.shape[1]
    width = triton.next_power_of_2(channels)
    warps = min(8, max(1, width // 128))
    if num_graphs:
        with torch.cuda.device_of(x):
            kernel[(num_graphs,)](*args, channels, CHANNELS=width, num_warps=warps)


@triton.jit
def _count(mask, start, end):
    count = 0
    while start < end:
        node = start + tl.arange(0, PEERS)
        count += tl.sum(tl.load(mask + node, node < end, 0).to(tl.int32))
        start += PEERS
    return count


@triton.jit
def _sort_key(score):
    """An integer that sorts as `score` does. NaN is the largest."""
    size = (score.to(tl.int32, bitcast=True) & 0x7FFFFFFF).to(tl.int64)
    return tl.where(score < 0, -size, size)


@triton.jit
def _cut(score, active, start, end, size, quota):
    """Bisects for a key, and for how many nodes at it fill the `quota` after those above it."""
    low = tl.full([], -(2**31), tl.int64)
    high, ties = tl.where(quota < size, -low, low), quota
    while low < high:
        middle, above, first = (low + high) >> 1, 0, start
        while first < end:
            node = first + tl.arange(0, PEERS)
            present = tl.load(active + node, node < end, 0) != 0
            key = _sort_key(tl.load(score + node, present, 0.0))
            above += tl.sum((present & (key > middle)).to(tl.int32))
            first += PEERS
        high = tl.where(above <= quota, middle, high)
        ties = tl.where(above <= quota, quota - above, ties)
        low = tl.where(above >= quota, tl.minimum(middle + 1, high), low)
    return low, ties


@triton.jit
def _tile(first, end, channel, channels):
    node = first + tl.arange(0, NODES)
    inside = (node < end)[:, None] & (channel < channels)[None, :]
    return node, node[:, None] * channels + channel[None, :], inside


@triton.jit
def _forward(
    ptr, active, ratio, x, direction, score, kept, gated, readout, winner, channels,
    CHANNELS: tl.constexpr,
):  # fmt: skip
    graph = tl.program_id(0).to(tl.int64)
    start, end = tl.load(ptr + graph), tl.load(ptr + graph + 1)
    channel = tl.arange(0, CHANNELS)
    real = channel < channels
    along = tl.load(direction + channel, real, 0.0)
    first = start
    while first < end:
        node, place, inside = _tile(first, end, channel, channels)
        logit = tl.sum(tl.load(x + place, inside, 0.0) * along[None, :], 1)
        decay = tl.exp(-2.0 * tl.abs(logit))
        tanh = tl.where(logit < 0, -1.0, 1.0) * (1.0 - decay) / (1.0 + decay)
        tl.store(score + node, tanh, node < end)
        first += NODES
    tl.debug_barrier()  # other threads read these scores next

    size = _count(active, start, end)
    quota = tl.where(ratio < 1, tl.ceil(size.to(tl.float32) * ratio), ratio).to(tl.int32)
    cut, ties = _cut(score, active, start, end, size, quota)
    largest = tl.full([CHANNELS], float("-inf"), tl.float32)
    holder = tl.full([CHANNELS], -1, tl.int32)
    total = tl.zeros([CHANNELS], tl.float32)
    first = start
    while first < end:
        node, place, inside = _tile(first, end, channel, channels)
        own = tl.load(score + node, node < end, 0.0)
        keep = tl.load(active + node, node < end, 0) != 0
        tied = (keep & (_sort_key(own) == cut)).to(tl.int32)
        earlier = tl.sum(tl.where(node[None, :] < node[:, None], tied[None, :], 0), 1)
        keep &= (_sort_key(own) > cut) | ((tied > 0) & (earlier < ties))
        ties -= tl.sum(tied)
        value = tl.load(x + place, inside, 0.0) * tl.where(keep, own, 0.0)[:, None]
        tl.store(kept + node, keep, node < end)
        tl.store(gated + place, value, inside)
        total += tl.sum(value, 0)
        top, offset = tl.max(tl.where(keep[:, None], value, float("-inf")), 0, return_indices=True)
        holder = tl.where(top > largest, first.to(tl.int32) + offset, holder)
        largest = tl.maximum(top, largest)
        first += NODES
    count = tl.maximum(tl.minimum(quota, size), 1)
    tl.store(readout + graph * 2 * channels + channel, tl.where(size > 0, largest, 0.0), real)
    tl.store(readout + (graph * 2 + 1) * channels + channel, total / count, real)
    tl.store(winner + graph * channels + channel, holder, real)


@triton.jit
def _backward(
    ptr, kept, x, direction, score, winner, grad_gated, grad_readout, grad_x, grad_logit, channels,
    CHANNELS: tl.constexpr,
):  # fmt: skip
    graph = tl.program_id(0).to(tl.int64)
    first, end = tl.load(ptr + graph), tl.load(ptr + graph + 1)
    channel = tl.arange(0, CHANNELS)
    real = channel < channels
    along = tl.load(direction + channel, real, 0.0)
    holder = tl.load(winner + graph * channels + channel, real, -1)
    grad_largest = tl.load(grad_readout + graph * 2 * channels + channel, real, 0.0)
    grad_mean = tl.load(grad_readout + (graph * 2 + 1) * channels + channel, real, 0.0)
    grad_mean /= tl.maximum(_count(kept, first, end), 1)
    while first < end:
        node, place, inside = _tile(first, end, channel, channels)
        keep = tl.load(kept + node, node < end, 0) != 0
        gate = tl.load(score + node, keep, 0.0)
        total = tl.load(grad_gated + place, inside, 0.0) + grad_mean[None, :]
        total += tl.where(holder[None, :] == node[:, None], grad_largest[None, :], 0.0)
        grad_gate = tl.sum(total * tl.load(x + place, inside, 0.0), 1)
        slope = tl.where(keep, grad_gate * (1.0 - gate * gate), 0.0)
        tl.store(grad_logit + node, slope, node < end)
        tl.store(grad_x + place, total * gate[:, None] + slope[:, None] * along[None, :], inside)
        first += NODES
