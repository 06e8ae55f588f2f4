"""A counting sort of matrix entries by row."""

import numpy as np
import torch
from torch import Tensor

from pyg_gnn.ops.cpu.launch import as_arrays, serial


def group_rows(
    row: Tensor, col: Tensor, weight: Tensor | None, shape: tuple[int, int]
) -> tuple[Tensor, Tensor, Tensor | None]:
    row, col = row.contiguous(), col.contiguous()
    cursor = torch.zeros(shape[0] + 2, dtype=torch.int64)
    grouped, order = torch.empty_like(col), col.new_empty(0 if weight is None else len(col))
    bad = _counting_sort(*as_arrays(row, col, shape[1], cursor, grouped, order))
    if bad >= 0:
        raise IndexError(
            f"entry {bad} is ({int(row[bad])}, {int(col[bad])}), outside the shape {shape}: "
            f"an edge names a node that does not exist"
        )
    return cursor[:-1], grouped, None if weight is None else weight.index_select(0, order)


@serial
def _counting_sort(
    row: np.ndarray,
    col: np.ndarray,
    num_cols: int,
    cursor: np.ndarray,
    grouped: np.ndarray,
    order: np.ndarray,
) -> int:
    # Counts sit two places up, so that advancing the cursors leaves the row pointers behind.
    for e in range(len(row)):
        if not (0 <= row[e] < len(cursor) - 2 and 0 <= col[e] < num_cols):
            return e
        cursor[row[e] + 2] += 1
    for i in range(2, len(cursor)):
        cursor[i] += cursor[i - 1]
    for e in range(len(row)):
        place = cursor[row[e] + 1]
        cursor[row[e] + 1] = place + 1
        grouped[place] = col[e]
        if len(order):
            order[place] = e
    return -1
