"""Products of a tall matrix and a small one, for processors with AVX-512.

torch's library, MKL, leaves those instructions unused on AMD processors. Four rows of sums stay
in registers, so each value that is loaded serves four products. The arguments are those of
`sparse_products`.
"""

from functools import cache
from typing import Any

import numpy as np

from pyg_gnn.ops.cpu.launch import inner, parallel
from pyg_gnn.ops.cpu.rows import share_of
from pyg_gnn.ops.cpu.simd import add_scaled, at_least, load_like, store, value_at, zeros
from pyg_gnn.ops.cpu.tiles import AVX512, clear_part, tiles_of

_BLOCK = 96  # rows that stay in the cache


def lanes_for(width: int) -> int:
    """How many columns of the result are made at a time; zero if these kernels do not suit."""
    return 0 if width % 32 or not AVX512 else 32 if width % 64 else 64


@cache
def product(lanes: int) -> Any:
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
        depth, width, zero = a.shape[1], out.shape[1], zeros(lanes)
        first, last = share_of(len(a), part, parts)
        tiles = tiles_of(b, down, across, depth, width, np.int64(lanes))
        for top in range(first, last, _BLOCK):
            rows = min(_BLOCK, last - top)
            for n in range(0, width, lanes):
                place, end = top * width + n, (top + rows) * width
                for at in range(place, end if len(bias) else 0, width):
                    store(out, at, load_like(bias, n, zero))
                left, right = (top * depth, depth, 1), (n * depth, lanes)
                add_columns(zero, rows, depth, a, left, tiles, right, out, (place, width))
                for at in range(place, end if rectify else 0, width):
                    store(out, at, at_least(load_like(out, at, zero), zero))

    return kernel


@cache
def outer(lanes: int) -> Any:
    @parallel
    def kernel(a: np.ndarray, b: np.ndarray, sums: np.ndarray, part: int, parts: int) -> None:
        height, width, (first, last) = a.shape[1], b.shape[1], share_of(len(a), part, parts)
        clear_part(sums, part)
        for top in range(first, last, _BLOCK):
            depth, left = min(_BLOCK, last - top), (top * height, 1, height)
            for n in range(0, width, lanes):
                right, to = (top * width + n, width), (part * height * width + n, width)
                add_columns(zeros(lanes), height, depth, a, left, b, right, sums, to)

    return kernel


@inner
def add_columns(
    zero: Any,
    rows: int,
    depth: int,
    a: np.ndarray,
    in_a: tuple[int, int, int],
    b: np.ndarray,
    in_b: tuple[int, int],
    out: np.ndarray,
    in_out: tuple[int, int],
) -> None:
    """`out += A @ B`, for as many columns as `zero` has lanes.

    Each `in_` says where that matrix starts in its array, and then its strides.
    """
    (start, down, across), (place, width) = in_a, in_out
    for i in range(0, rows, 4):
        # Past the last row, that row is summed again and stored with the same value.
        j, k, m = min(i + 1, rows - 1), min(i + 2, rows - 1), min(i + 3, rows - 1)
        first, second = (
            load_like(out, place + i * width, zero),
            load_like(out, place + j * width, zero),
        )
        third, fourth = (
            load_like(out, place + k * width, zero),
            load_like(out, place + m * width, zero),
        )
        for d in range(depth):
            row, at = load_like(b, in_b[0] + d * in_b[1], zero), start + d * across
            first = add_scaled(first, value_at(a, at + i * down), row)
            second = add_scaled(second, value_at(a, at + j * down), row)
            third = add_scaled(third, value_at(a, at + k * down), row)
            fourth = add_scaled(fourth, value_at(a, at + m * down), row)
        store(out, place + i * width, first)
        store(out, place + j * width, second)
        store(out, place + k * width, third)
        store(out, place + m * width, fourth)
