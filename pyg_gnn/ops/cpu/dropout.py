import numpy as np
from torch import Tensor

from pyg_gnn.ops.cpu.launch import as_arrays, parallel, serial
from pyg_gnn.ops.cpu.rows import share_of

_BLOCK = 1 << 31  # values that one 32-bit counter covers
_WORTH_THREADS = 1 << 17  # values


def forward(x: Tensor, p: float, seed: int, out: Tensor) -> None:
    values, kept = (array.ravel() for array in as_arrays(x, out))
    if len(values) < _WORTH_THREADS:
        _mask(values, p, seed, 0, kept)
        return
    for start in range(0, len(values), _BLOCK):
        block = slice(start, start + _BLOCK)
        _mask_in_parts(values[block], p, seed + start // _BLOCK, kept[block])


@parallel
def _mask_in_parts(
    x: np.ndarray, p: float, seed: int, out: np.ndarray, part: int, parts: int
) -> None:
    first, last = share_of(len(x), part, parts)
    _mask(x[first:last], p, seed, first, out[first:last])


@serial
def _mask(x: np.ndarray, p: float, seed: int, first: int, out: np.ndarray) -> None:
    u32 = np.uint32  # every step is cut to 32 bits, so that the loop vectorises
    threshold, scale = u32(p * 2.0**32), np.float32(1 / (1 - p))
    low, high = u32(seed), u32(seed >> 31)
    for i in range(len(x)):
        bits = u32(u32(first + i) * u32(0x9E3779B1) + low)
        bits = u32((bits ^ (bits >> u32(16)) ^ high) * u32(0x21F0AAAD))
        bits = u32((bits ^ (bits >> u32(15))) * u32(0x735A2D97))
        out[i] = x[i] * (scale if bits >= threshold else np.float32(0))
