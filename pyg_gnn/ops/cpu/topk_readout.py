import numpy as np
import torch
from torch import Tensor

from pyg_gnn.ops.cpu.gating import quota_of, score_of, sort_key, through_gate
from pyg_gnn.ops.cpu.launch import inner, parallel, sums_by_thread
from pyg_gnn.ops.cpu.rows import share_of_rows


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


@parallel
def forward(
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
    channels = x.shape[1]
    for g in range(*share_of_rows(ptr, part, parts)):
        start, end = ptr[g], ptr[g + 1]
        for i in range(start, end):
            score[i] = score_of(x, i, direction)
        count = _select(score[start:end], active[start:end], ratio, kept[start:end])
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
    sums: np.ndarray,
    part: int,
    parts: int,
) -> None:
    channels = x.shape[1]
    for g in range(*share_of_rows(ptr, part, parts)):
        count = 0
        for i in range(ptr[g], ptr[g + 1]):
            count += kept[i]
        share = np.float32(1 / max(count, 1))
        for i in range(ptr[g], ptr[g + 1]):
            if not kept[i]:
                for c in range(channels):
                    grad_x[i, c] = 0
                continue
            for c in range(channels):
                won = grad_readout[g, c]
                total = grad_gated[i, c] + grad_readout[g, channels + c] * share
                grad_x[i, c] = total + (won if winner[g, c] == np.int32(i) else np.float32(0))
            through_gate(x[i], direction, score[i], np.float32(0), grad_x[i], sums[part])


def backward(ptr: Tensor, kept: Tensor, x: Tensor, *rest: Tensor) -> Tensor:
    """Returns the gradient of the direction."""
    sums = sums_by_thread(x.shape[1])
    _backward(ptr, kept, x, *rest, sums)
    return torch.from_numpy(sums.sum(0))
