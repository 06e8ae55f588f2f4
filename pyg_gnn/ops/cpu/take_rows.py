"""`index_select` for rows of a few floats, which torch copies with a call for each."""

from functools import cache
from typing import Any

import numpy as np
from torch import Tensor

from pyg_gnn.ops.cpu.launch import parallel
from pyg_gnn.ops.cpu.rows import lanes_dividing, share_of
from pyg_gnn.ops.cpu.simd import load_like, store, zeros
from pyg_gnn.ops.memory import empty


def forward(x: Tensor, index: Tensor) -> Tensor:
    out = empty(x, len(index), x.shape[1])
    _take(lanes_dividing(x.shape[1]))(x, index, out)
    return out


@cache
def _take(lanes: int) -> Any:
    @parallel
    def kernel(x: np.ndarray, index: np.ndarray, out: np.ndarray, part: int, parts: int) -> None:
        (first, last), width = share_of(len(index), part, parts), x.shape[1]
        for c in range(0, width, lanes):
            for i in range(first, last):
                store(
                    out, i * width + c, load_like(x, index[np.uint64(i)] * width + c, zeros(lanes))
                )

    return kernel
