from functools import partial

import numpy as np
from numba import prange
from torch import Tensor

from pyg_gnn.ops.cpu.launch import first_row, launch, parallel

_NO_WINNERS = np.empty((0, 0), np.int32)  # None would be a second kernel to compile


@parallel
def _forward(
    rowptr: np.ndarray,
    col: np.ndarray,
    active: np.ndarray,
    x: np.ndarray,
    winner: np.ndarray,
    out: np.ndarray,
    parts: int,
) -> None:
    channels = x.shape[1]
    for part in prange(parts):
        for i in range(first_row(rowptr, part, parts), first_row(rowptr, part + 1, parts)):
            for c in range(channels):
                out[i, c] = 0
            if len(winner):
                for c in range(channels):
                    winner[i, c] = -1
            for e in range(rowptr[i], rowptr[i + 1]):
                j = np.int32(col[e])
                if not active[j]:
                    continue
                if not len(winner):  # no gradient is wanted
                    for c in range(channels):
                        value, best = x[j, c], out[i, c]
                        out[i, c] = value if (value > best) | (value != value) else best
                    continue
                for c in range(channels):
                    value, best, holder = x[j, c], out[i, c], winner[i, c]
                    wins = (value > best) | ((value == best) & (j < holder)) | (value != value)
                    out[i, c] = value if wins else best
                    winner[i, c] = j if wins else holder


@parallel
def _backward(
    rowptr: np.ndarray,
    col: np.ndarray,
    winner: np.ndarray,
    grad: np.ndarray,
    grad_x: np.ndarray,
    parts: int,
) -> None:
    channels = grad.shape[1]
    for part in prange(parts):
        for j in range(first_row(rowptr, part, parts), first_row(rowptr, part + 1, parts)):
            for c in range(channels):
                grad_x[j, c] = 0
            for e in range(rowptr[j], rowptr[j + 1]):
                i = col[e]
                if e > rowptr[j] and i == col[e - 1]:  # a repeated edge won only once
                    continue
                for c in range(channels):
                    share = grad[i, c]
                    grad_x[j, c] += share if winner[i, c] == np.int32(j) else np.float32(0)


def forward(
    rowptr: Tensor, col: Tensor, active: Tensor, x: Tensor, winner: Tensor | None, out: Tensor
) -> None:
    launch(_forward, rowptr, col, active, x, _NO_WINNERS if winner is None else winner, out)


backward = partial(launch, _backward)
