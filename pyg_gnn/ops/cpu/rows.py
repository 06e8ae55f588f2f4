"""Walking a matrix's rows: each thread's share, and reads that are asked for early."""

from typing import Any

import numpy as np

from pyg_gnn.ops.cpu.launch import inner
from pyg_gnn.ops.cpu.simd import prefetch

_CACHED_VALUES = 1 << 21  # a larger table's rows come from memory
_AHEAD = 16  # entries


@inner
def share_of(count: int, part: int, parts: int) -> tuple[int, int]:
    return count * part // parts, count * (part + 1) // parts


@inner
def share_of_rows(rowptr: np.ndarray, part: int, parts: int) -> tuple[int, int]:
    """Rows and entries together are shared evenly, so hubs count in full."""
    return _first_row(rowptr, part, parts), _first_row(rowptr, part + 1, parts)


@inner
def _first_row(rowptr: np.ndarray, part: int, parts: int) -> int:
    low, high = 0, len(rowptr) - 1
    goal = (high + rowptr[high]) * part // parts
    while low < high:
        middle = (low + high) // 2
        if middle + rowptr[middle] < goal:
            low = middle + 1
        else:
            high = middle
    return low


@inner
def look_ahead(x: np.ndarray, col: np.ndarray, entry: int, channel: int, like: Any) -> None:
    """Announce the lanes of `like` from `channel` of the row of `x` that a later entry names."""
    if x.size > _CACHED_VALUES and entry + _AHEAD < len(col):
        coming = col[np.uint64(entry + _AHEAD)] * (x.strides[0] // 4) + channel
        prefetch(x, coming, like)
