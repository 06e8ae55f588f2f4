"""Products of a tall matrix and a small one, for processors with AVX-512.

torch's library, MKL, leaves those instructions unused on AMD processors. Four rows of sums stay
in registers, so each value that is loaded serves four products. Widths are multiples of `STEP`.
"""

from typing import Any

import numpy as np
import torch

from pyg_gnn.ops.cpu.launch import inner, parallel
from pyg_gnn.ops.cpu.rows import aligned, share_of
from pyg_gnn.ops.cpu.simd import add_scaled, at_least, load_like, store, zeros

AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
STEP = 32
_BLOCK = 96  # rows of the right factor that stay in the first-level cache


@parallel
def product(
    a: np.ndarray,
    b: np.ndarray,
    bias: np.ndarray,
    fresh: bool,
    rectify: bool,
    out: np.ndarray,
    part: int,
    parts: int,
) -> None:
    """`out = bias + a @ b` if `fresh`, else `out += a @ b`."""
    (depth, width), (first, last) = b.shape, share_of(len(a), part, parts)
    right = aligned(b.size)
    for i in range(b.size):
        right[i] = b.flat[i]
    for top in range(first, last, _BLOCK):
        rows = min(_BLOCK, last - top)
        for i in range(top, top + rows * fresh):
            for n in range(0, width, STEP):
                store(out, i * width + n, load_like(bias, n, zeros(STEP)))
        _add_product(
            a.ravel()[top * depth :],
            depth,
            1,
            rows,
            depth,
            right,
            out.ravel()[top * width :],
            width,
        )
        for n in range(top * width, (top + rows * rectify) * width, STEP):
            store(out, n, at_least(load_like(out, n, zeros(STEP)), zeros(STEP)))


@parallel
def outer(a: np.ndarray, b: np.ndarray, sums: np.ndarray, part: int, parts: int) -> None:
    """Add each part's share of `a.T @ b` to `sums[part]`."""
    height, width, (first, last) = a.shape[1], b.shape[1], share_of(len(a), part, parts)
    for top in range(first, last, _BLOCK):
        left, right, depth = (
            a.ravel()[top * height :],
            b.ravel()[top * width :],
            min(_BLOCK, last - top),
        )
        _add_product(left, 1, height, height, depth, right, sums[part].ravel(), width)


@inner
def _add_product(
    a: np.ndarray,
    down: int,
    across: int,
    rows: int,
    depth: int,
    b: np.ndarray,
    out: np.ndarray,
    width: int,
) -> None:
    """`out += A @ B` on flat arrays, where A[i, k] is a[i * down + k * across]."""
    for n in range(0, width - STEP, 2 * STEP):
        add_columns(zeros(64), a, down, across, rows, depth, b[n:], out[n:], width)
    if width % (2 * STEP):
        add_columns(
            zeros(STEP), a, down, across, rows, depth, b[width - STEP :], out[width - STEP :], width
        )


@inner
def add_columns(
    zero: Any,
    a: np.ndarray,
    down: int,
    across: int,
    rows: int,
    depth: int,
    b: np.ndarray,
    out: np.ndarray,
    width: int,
) -> None:
    index = np.uint64  # An unsigned index spares the test for wrapping.
    for i in range(0, rows, 4):
        # Past the last row, that row is summed again and stored with the same value.
        j, k, m = min(i + 1, rows - 1), min(i + 2, rows - 1), min(i + 3, rows - 1)
        first, second = load_like(out, i * width, zero), load_like(out, j * width, zero)
        third, fourth = load_like(out, k * width, zero), load_like(out, m * width, zero)
        for d in range(depth):
            row = load_like(b, d * width, zero)
            first = add_scaled(first, a[index(i * down + d * across)], row)
            second = add_scaled(second, a[index(j * down + d * across)], row)
            third = add_scaled(third, a[index(k * down + d * across)], row)
            fourth = add_scaled(fourth, a[index(m * down + d * across)], row)
        store(out, i * width, first)
        store(out, j * width, second)
        store(out, k * width, third)
        store(out, m * width, fourth)
