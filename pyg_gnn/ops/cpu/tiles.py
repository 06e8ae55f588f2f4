"""How wide a kernel's tiles are, and the buffers that hold them in one core's cache."""

import math

import numpy as np
import torch

from pyg_gnn.ops.cpu.launch import inner
from pyg_gnn.ops.cpu.simd import lanes_of, load_like, load_spaced, store, zeros

AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
_LANES = 64, 16, 8, 4, 1


def lanes_within(channels: int) -> int:
    """The widest tile for a kernel whose last tile may overlap the one before."""
    return next((lanes for lanes in _LANES if lanes <= channels), 1)


def lanes_dividing(channels: int) -> int:
    return next(lanes for lanes in _LANES if channels % lanes == 0)


def head_tile(heads: int, span: int) -> tuple[int, int]:
    """The lanes of a tile, and how many heads of `span` channels it holds. Narrow ones share it."""
    tile_heads = math.gcd(heads, _LANES[0] // span) if span and _LANES[0] % span == 0 else 1
    return (tile_heads * span if tile_heads > 1 else lanes_dividing(span)), tile_heads


@inner
def clear_part(sums: np.ndarray, part: int) -> None:
    """`sums[part] = 0`, by the core that will add to it. Its size is a multiple of 32."""
    size = sums.shape[1] * sums.shape[2]
    for at in range(part * size, (part + 1) * size, 32):
        store(sums, at, zeros(32))


@inner
def aligned(size: int) -> np.ndarray:
    """Room for `size` floats that begins on a cache line."""
    room = np.empty(size + 16, np.float32)
    return room[-np.int64(room.ctypes.data) % 64 // 4 :]


@inner
def tiles_of(
    b: np.ndarray, down: int, across: int, depth: int, width: int, lanes: int
) -> np.ndarray:
    """B[k, n] = b[k * down + n * across] as [width / lanes, depth, lanes], for one core's cache."""
    tiles, step = aligned(depth * width), zeros(8)  # More columns would evict one another.
    for n in range(0, width, lanes_of(step)):
        to = (n - n % lanes) * depth + n % lanes
        for k in range(depth):
            at = k * down + n * across
            values = load_like(b, at, step) if across == 1 else load_spaced(b, at, across, step)
            store(tiles, to + k * lanes, values)
    return tiles
