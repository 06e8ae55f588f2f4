from functools import partial

import numpy as np
from numba import prange

from pyg_gnn.ops.cpu.launch import first_row, launch, parallel


@parallel
def _forward(
    rowptr: np.ndarray,
    col: np.ndarray,
    weight: np.ndarray | None,
    x: np.ndarray,
    out: np.ndarray,
    parts: int,
) -> None:
    channels = x.shape[1]
    for part in prange(parts):
        for i in range(first_row(rowptr, part, parts), first_row(rowptr, part + 1, parts)):
            for c in range(channels):
                out[i, c] = 0
            for e in range(rowptr[i], rowptr[i + 1]):
                j, w = col[e], np.float32(1) if weight is None else weight[e]
                for c in range(channels):
                    out[i, c] += w * x[j, c]


forward = partial(launch, _forward)
