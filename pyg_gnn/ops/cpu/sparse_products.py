"""Matrix products whose cost follows the number of non-zeros in a densely stored left factor.

After a ReLU half of the activations are zero, and in a trained max-pooling network nine tenths of
the gradients are. The left factor's width is a multiple of `LANES`.
"""

from functools import cache
from typing import Any

import numpy as np

from pyg_gnn.ops.cpu.launch import inner, parallel, serial
from pyg_gnn.ops.cpu.rows import share_of
from pyg_gnn.ops.cpu.simd import (
    LANES,
    add_scaled,
    at_least,
    load,
    load_like,
    lowest_bit,
    nonzero_bits,
    store,
    value_at,
    zeros,
)
from pyg_gnn.ops.cpu.tiles import AVX512, aligned, clear_part, tiles_of

_ROWS = 128  # rows that reuse a tile of the right factor while it is in the first-level cache


def lanes_for(width: int) -> int:
    """How many columns of the result are made at a time; zero if these kernels do not suit.

    It takes eight registers of sums to keep a core's multipliers busy.
    """
    return 0 if width % LANES else 2 * LANES if AVX512 and width % (2 * LANES) == 0 else LANES


@serial
def density(a: np.ndarray) -> float:
    """The share of non-zeros in a few rows."""
    count = 0
    for sample in range(16):
        row = sample * len(a) // 16
        for k in range(a.shape[1]):
            count += value_at(a, row * a.shape[1] + k) != 0
    return count / (16 * a.shape[1])


@cache
def product(lanes: int) -> Any:
    """`out = bias + a @ B`, or with an empty bias `out += a @ B`, rectified if `rectify`.

    B[k, n] is b[k * down + n * across].
    """

    @parallel
    def kernel(
        a: np.ndarray,
        b: np.ndarray,
        down: int,
        across: int,
        bias: np.ndarray,
        rectify: bool,
        out: np.ndarray,
        part: int,
        parts: int,
    ) -> None:
        (rows, depth), width, zero = a.shape, out.shape[1], zeros(lanes)
        tiles = tiles_of(b, down, across, depth, width, np.int64(lanes))
        start, end = share_of(rows, part, parts)
        for first in range(start, end, _ROWS):
            for n in range(0, width, lanes):
                for k in range(0, depth, LANES):
                    fresh, last = k == 0 and len(bias) > 0, k + LANES == depth
                    for i in range(first, min(first + _ROWS, end)):
                        at, to = i * depth + k, i * width + n
                        total = load_like(bias, n, zero) if fresh else load_like(out, to, zero)
                        bits = nonzero_bits(load(a, at))
                        while bits:
                            j = lowest_bit(bits)
                            row = load_like(tiles, n * depth + (k + j) * lanes, zero)
                            total = add_scaled(total, value_at(a, at + j), row)
                            bits &= bits - 1
                        store(out, to, at_least(total, zero) if rectify and last else total)

    return kernel


@cache
def outer(lanes: int) -> Any:
    """`sums[part]` becomes that part's share of `a.T @ b`."""

    @parallel
    def kernel(a: np.ndarray, b: np.ndarray, sums: np.ndarray, part: int, parts: int) -> None:
        height, width, zero = a.shape[1], b.shape[1], zeros(lanes)
        start, end = share_of(len(a), part, parts)
        tiles, masks = aligned(LANES * width), np.empty(LANES, np.int64)
        clear_part(sums, part)
        for first in range(start, end, LANES):
            count = min(LANES, end - first)
            for i in range(count):  # side by side, the rows do not evict one another
                for n in range(0, width, lanes):
                    store(tiles, n * LANES + i * lanes, load_like(b, (first + i) * width + n, zero))
            for top in range(0, height, LANES):
                at = first * height + top
                for i in range(LANES):
                    masks[i] = nonzero_bits(load(a, at + i * height)) if i < count else 0
                _transpose_bits(masks)  # now bit i of masks[k] is for a[first + i, top + k]
                for n in range(0, width, lanes):
                    for k in range(LANES):
                        bits = masks[k]
                        if bits:
                            to = (part * height + top + k) * width + n
                            total = load_like(sums, to, zero)
                            while bits:
                                i = lowest_bit(bits)
                                row = load_like(tiles, n * LANES + i * lanes, zero)
                                total = add_scaled(total, value_at(a, at + i * height + k), row)
                                bits &= bits - 1
                            store(sums, to, total)

    return kernel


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
