import math
from functools import partial

import numpy as np
from numba import prange

from pyg_gnn.ops.cpu.launch import first_row, launch, parallel, serial


@serial
def _sort_key(bits: np.int32) -> int:
    """An integer that sorts as the float32 with these bits does."""
    return int(bits) if bits >= 0 else -int(bits & 0x7FFFFFFF)


@serial
def _select(bits: np.ndarray, active: np.ndarray, ratio: float, kept: np.ndarray) -> int:
    """Mark one graph's best nodes, and count them. Bisects for the last score kept: no sort."""
    size = 0
    for i in range(len(active)):
        kept[i] = active[i]
        size += active[i]
    quota = math.ceil(np.float32(ratio) * np.float32(size)) if ratio < 1 else int(ratio)
    if quota >= size:
        return size
    low, high, ties = -(1 << 31), 1 << 31, quota
    while low < high:  # the least key that fewer than `quota` nodes exceed
        middle, above = (low + high) >> 1, 0
        for i in range(len(active)):
            above += active[i] & (_sort_key(bits[i]) > middle)
        if above < quota:
            high, ties = middle, quota - above
        else:
            low = middle + 1
    for i in range(len(active)):
        if active[i] and _sort_key(bits[i]) <= low:
            kept[i] = _sort_key(bits[i]) == low and ties > 0
            ties -= kept[i]
    return quota


@parallel
def _forward(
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
    parts: int,
) -> None:
    channels = x.shape[1]
    for part in prange(parts):
        for g in range(first_row(ptr, part, parts), first_row(ptr, part + 1, parts)):
            start, end = ptr[g], ptr[g + 1]
            for i in range(start, end):
                logit = np.float32(0)
                for c in range(channels):
                    logit += x[i, c] * direction[c]
                score[i] = np.tanh(logit)
            bits = score[start:end].view(np.int32)
            count = _select(bits, active[start:end], ratio, kept[start:end])
            share = np.float32(1 / max(count, 1))
            largest, mean = readout[g, :channels], readout[g, channels:]
            for c in range(channels):
                largest[c] = -np.inf if count else 0
                mean[c] = 0
                winner[g, c] = -1
            for i in range(start, end):
                gate = score[i] if kept[i] else np.float32(0)
                for c in range(channels):
                    gated[i, c] = x[i, c] * gate
                if not kept[i]:
                    continue
                for c in range(channels):
                    value, best, holder = gated[i, c], largest[c], winner[g, c]
                    mean[c] += value * share
                    largest[c] = value if value > best else best
                    winner[g, c] = np.int32(i) if value > best else holder


@parallel
def _backward(
    ptr: np.ndarray,
    kept: np.ndarray,
    x: np.ndarray,
    direction: np.ndarray,
    score: np.ndarray,
    winner: np.ndarray,
    grad_gated: np.ndarray,
    grad_readout: np.ndarray,
    grad_x: np.ndarray,
    grad_logit: np.ndarray,
    parts: int,
) -> None:
    channels = x.shape[1]
    for part in prange(parts):
        for g in range(first_row(ptr, part, parts), first_row(ptr, part + 1, parts)):
            count = 0
            for i in range(ptr[g], ptr[g + 1]):
                count += kept[i]
            share = np.float32(1 / max(count, 1))
            grad_largest, grad_mean = grad_readout[g, :channels], grad_readout[g, channels:]
            for i in range(ptr[g], ptr[g + 1]):
                if not kept[i]:
                    grad_logit[i] = 0
                    for c in range(channels):
                        grad_x[i, c] = 0
                    continue
                gate, grad_gate = score[i], np.float32(0)
                for c in range(channels):
                    won = grad_largest[c]
                    total = grad_gated[i, c] + grad_mean[c] * share
                    total += won if winner[g, c] == np.int32(i) else np.float32(0)
                    grad_x[i, c] = total * gate
                    grad_gate += total * x[i, c]
                slope = grad_gate * (np.float32(1) - gate * gate)
                grad_logit[i] = slope
                for c in range(channels):
                    grad_x[i, c] += slope * direction[c]


forward = partial(launch, _forward)
backward = partial(launch, _backward)
