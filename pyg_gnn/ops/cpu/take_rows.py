from functools import cache
from typing import Any

import numpy as np
from torch import Tensor

from pyg_gnn.ops.cpu.launch import parallel
from pyg_gnn.ops.cpu.rows import look_ahead, share_of
from pyg_gnn.ops.cpu.simd import load_like, store, zeros
from pyg_gnn.ops.cpu.tiles import lanes_within


def forward(x: Tensor, index: Tensor, out: Tensor) -> None:
    _take(lanes_within(x.shape[1]))(x, index, out)


@cache
def _take(lanes: int) -> Any:
    @parallel
    def kernel(x: np.ndarray, index: np.ndarray, out: np.ndarray, part: int, parts: int) -> None:
        width, zero = x.shape[1], zeros(lanes)
        for i in range(*share_of(len(index), part, parts)):
            for tile in range(0, width, lanes):
                c = min(tile, width - lanes)  # The last tile may overlap.
                look_ahead(x, index, i, c, zero)
                store(out, i * width + c, load_like(x, index[np.uint64(i)] * width + c, zero))

    return kernel
