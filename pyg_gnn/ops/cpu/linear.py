"""Matrix products whose cost follows the number of non-zeros in the left factor.

After a ReLU half of the activations are zero, and in a trained max-pooling network nine tenths of
the gradients are. A left factor that is mostly non-zero goes to a matrix library instead.
"""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pyg_gnn.ops.cpu.launch import launch, parallel, serial
from pyg_gnn.ops.cpu.simd import LANES, add_scaled, at_least, load, lowest_bit, nonzero_bits, store

# torch defaults to MKL, which leaves AVX-512 unused on AMD processors; oneDNN does not.
ONEDNN = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
BREAK_EVEN = 0.4 if ONEDNN else 0.7  # the share of non-zeros at which the library is as fast
_ROWS = 128  # rows that reuse a tile of the right factor while it is in the first-level cache


def product(a: Tensor, b: Tensor, start: Tensor | None = None, relu: bool = False) -> Tensor:
    """`start + a @ b`. `start` is a row to repeat, or a whole matrix, which is overwritten."""
    a, (inner, width) = a.contiguous(), b.shape
    whole = start is not None and start.dim() == 2
    if _is_sparse(a, width):
        down, across = b.stride()
        flat = b.as_strided(((inner - 1) * down + (width - 1) * across + 1,), (1,))
        start = a.new_zeros(width) if start is None else start.contiguous()
        out = start if whole else a.new_empty(a.shape[0], width)
        launch(_product, a, flat, down, across, start.view(-1), whole, _FLOORS[relu], out)
        return out
    if ONEDNN:
        out = torch.ops.mkldnn._linear_pointwise(a, b.T.contiguous(), None, "none", [], "")
        out = out if start is None else out.add_(start)
    elif start is None:
        out = a @ b
    else:
        out = start.addmm_(a, b) if whole else start.addmm(a, b)
    return out.relu_() if relu else out


def outer(a: Tensor, b: Tensor) -> Tensor:
    """`a.T @ b`."""
    a = a.contiguous()
    if not _is_sparse(a, b.shape[1]):
        if ONEDNN:
            return torch.ops.mkldnn._linear_pointwise(a.T, b.T.contiguous(), None, "none", [], "")
        return a.T @ b
    parts = torch.get_num_threads()
    sums, scratch = a.new_zeros(parts, a.shape[1], b.shape[1]), a.new_empty(parts, LANES, LANES)
    launch(
        _outer, a, b.contiguous(), scratch, torch.empty(parts, a.shape[1], dtype=torch.int64), sums
    )
    return sums.sum(0)


_FLOORS = {False: np.full(LANES, -np.inf, np.float32), True: np.zeros(LANES, np.float32)}


def _is_sparse(a: Tensor, width: int) -> bool:
    tiled = a.shape[1] % LANES == 0 and width % LANES == 0
    return tiled and _density(a.numpy(force=True)) < BREAK_EVEN


@serial
def _density(a: np.ndarray) -> float:
    count = 0
    for sample in range(16):
        for value in a[sample * len(a) // 16]:
            count += value != 0
    return count / (16 * a.shape[1])


@serial
def _tiles(b: np.ndarray, down: int, across: int, inner: int, width: int) -> np.ndarray:
    """A strided [inner, width] matrix as [width / LANES, inner, LANES], for one thread's cache."""
    tiles = np.empty((width // LANES, inner, LANES), np.float32)
    for n in range(width // LANES):
        for k in range(inner):
            for lane in range(LANES):
                tiles[n, k, lane] = b[np.uint64(k * down + (n * LANES + lane) * across)]
    return tiles


@parallel
def _product(
    a: np.ndarray,
    b: np.ndarray,
    down: int,
    across: int,
    start: np.ndarray,
    whole: bool,
    floor: np.ndarray,
    out: np.ndarray,
    parts: int,
) -> None:
    (rows, inner), width = a.shape, out.shape[1]
    for part in prange(parts):
        tiles = _tiles(b, down, across, inner, width)
        end = rows * (np.int64(part) + 1) // parts
        for first in range(rows * np.int64(part) // parts, end, _ROWS):
            for n in range(0, width, LANES):
                for i in range(first, min(first + _ROWS, end)):
                    total = load(start, i * width * whole + n)
                    for k in range(0, inner, LANES):
                        bits = nonzero_bits(load(a, i * inner + k))
                        while bits:
                            j = k + lowest_bit(bits)
                            row = load(tiles, n * inner + j * LANES)
                            total = add_scaled(total, a[i, np.uint64(j)], row)
                            bits &= bits - 1
                    store(out, i * width + n, at_least(total, load(floor, 0)))


@parallel
def _outer(
    a: np.ndarray,
    b: np.ndarray,
    scratch: np.ndarray,
    masks: np.ndarray,
    sums: np.ndarray,
    parts: int,
) -> None:
    (rows, height), width = a.shape, b.shape[1]
    for part in prange(parts):
        end = rows * (np.int64(part) + 1) // parts
        tile, mask, out = scratch[part], masks[part], sums[part]
        for first in range(rows * np.int64(part) // parts, end, LANES):
            count = min(LANES, end - first)
            for k in range(height):
                mask[k] = 0
            for i in range(count):  # bit i of mask[k]: whether a[first + i, k] is not zero
                values, bit = a[first + i], 1 << i
                for k in range(height):
                    mask[k] |= bit if values[k] != 0 else 0
            for n in range(0, width, LANES):
                for i in range(count):  # side by side, the rows do not evict one another
                    store(tile, i * LANES, load(b, (first + i) * width + n))
                for k in range(height):
                    bits, total = mask[k], load(out, k * width + n)
                    while bits:
                        i = lowest_bit(bits)
                        total = add_scaled(total, a[np.uint64(first + i), k], load(tile, i * LANES))
                        bits &= bits - 1
                    store(out, k * width + n, total)
