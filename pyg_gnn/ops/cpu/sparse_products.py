"""Matrix products whose cost follows the number of non-zeros in a densely stored left factor.

After a ReLU half of the activations are zero, and in a trained max-pooling network nine tenths of
the gradients are. Widths are multiples of `LANES`.
"""

import numpy as np

from pyg_gnn.ops.cpu.launch import inner, parallel, serial
from pyg_gnn.ops.cpu.rows import aligned, share_of
from pyg_gnn.ops.cpu.simd import LANES, add_scaled, at_least, load, lowest_bit, nonzero_bits, store

_ROWS = 128  # rows that reuse a tile of the right factor while it is in the first-level cache


@serial
def density(a: np.ndarray) -> float:
    """The share of non-zeros in a few rows."""
    count = 0
    for sample in range(16):
        row = a[sample * len(a) // 16]
        for k in range(len(row)):
            count += row[k] != 0
    return count / (16 * a.shape[1])


@parallel
def product(
    a: np.ndarray,
    b: np.ndarray,
    down: int,
    across: int,
    bias: np.ndarray,
    fresh: bool,
    rectify: bool,
    out: np.ndarray,
    part: int,
    parts: int,
) -> None:
    """`out = bias + a @ B` if `fresh`, else `out += a @ B`; B[k, n] is b[k * down + n * across]."""
    (rows, depth), width = a.shape, out.shape[1]
    tiles, floor = _tiles(b, down, across, depth, width), _floor(rectify)
    start, end = share_of(rows, part, parts)
    for first in range(start, end, _ROWS):
        for n in range(0, width, LANES):
            for i in range(first, min(first + _ROWS, end)):
                total = load(bias, n) if fresh else load(out, i * width + n)
                for k in range(0, depth, LANES):
                    bits = nonzero_bits(load(a, i * depth + k))
                    while bits:
                        j = k + lowest_bit(bits)
                        row = load(tiles, n * depth + j * LANES)
                        total = add_scaled(total, a[i, np.uint64(j)], row)
                        bits &= bits - 1
                store(out, i * width + n, at_least(total, load(floor, 0)))


@parallel
def outer(
    a: np.ndarray, b: np.ndarray, column: int, sums: np.ndarray, part: int, parts: int
) -> None:
    """Add each part's share of `a.T @ b` to `sums[part]`, from `column` on."""
    height, width, out = a.shape[1], b.shape[1], sums[part]
    start, end = share_of(len(a), part, parts)
    tiles, masks = aligned(LANES * width), np.empty(LANES, np.int64)
    for first in range(start, end, LANES):
        count = min(LANES, end - first)
        for i in range(count):  # side by side, the rows do not evict one another
            for n in range(0, width, LANES):
                store(tiles, (n + i) * LANES, load(b, (first + i) * width + n))
        for top in range(0, height, LANES):
            for i in range(LANES):
                masks[i] = nonzero_bits(load(a, (first + i) * height + top)) if i < count else 0
            _transpose_bits(masks)  # now bit i of masks[k] is for a[first + i, top + k]
            for n in range(0, width, LANES):
                for k in range(LANES):
                    bits, place = masks[k], (top + k) * out.shape[1] + column + n
                    if bits:
                        total = load(out, place)
                        while bits:
                            i = lowest_bit(bits)
                            value = a[np.uint64(first + i), np.uint64(top + k)]
                            total = add_scaled(total, value, load(tiles, (n + i) * LANES))
                            bits &= bits - 1
                        store(out, place, total)


@inner
def _transpose_bits(rows: np.ndarray) -> None:
    """A 64 by 64 matrix of bits, by swapping the off-diagonal quarters of ever smaller blocks."""
    half, low = 32, 0xFFFFFFFF
    while half:
        for block in range(0, 64, 2 * half):
            for i in range(block, block + half):
                upper, lower = np.uint64(i), np.uint64(i + half)
                differ = ((rows[upper] >> half) ^ rows[lower]) & low
                rows[upper] ^= differ << half
                rows[lower] ^= differ
        half >>= 1
        low ^= low << half


@inner
def _tiles(b: np.ndarray, down: int, across: int, depth: int, width: int) -> np.ndarray:
    """A strided [depth, width] matrix as [width / LANES, depth, LANES], for one thread's cache."""
    tiles = aligned(depth * width)
    for n in range(0, width, LANES):
        if across == 1:
            for k in range(depth):
                store(tiles, n * depth + k * LANES, load(b, k * down + n))
            continue
        for lane in range(0, LANES, 4):  # few columns at a time, or they evict one another
            for k in range(depth):
                to, source = n * depth + k * LANES + lane, k * down + (n + lane) * across
                for i in range(4):
                    tiles[np.uint64(to + i)] = b[np.uint64(source + i * across)]
    return tiles


@inner
def _floor(rectify: bool) -> np.ndarray:
    floor = np.empty(LANES, np.float32)
    for lane in range(LANES):
        floor[lane] = 0 if rectify else -np.inf
    return floor
