"""Counting sorts of a matrix's entries, by row and by column, and finding one among them."""

import numpy as np
import torch
from torch import Tensor

from pyg_gnn.ops.cpu.launch import serial

_NO_WEIGHT = np.empty(0, np.float32)  # None would be a second kernel to compile


def group_rows(
    row: Tensor, col: Tensor, weight: Tensor | None, shape: tuple[int, int]
) -> tuple[Tensor, Tensor, Tensor | None]:
    arrays = row.contiguous().numpy(), col.contiguous().numpy()
    rowptr, grouped, order = map(
        torch.from_numpy, sort_by_row(*arrays, shape, ordered=weight is not None)
    )
    return rowptr, grouped, None if weight is None else weight.index_select(0, order)


def sort_by_row(
    row: np.ndarray,
    col: np.ndarray,
    shape: tuple[int, int],
    *,
    loops: bool = False,
    ordered: bool = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row pointers, columns and, if `ordered`, where each entry came from.

    With `loops`, each row's last entry is its only one on the diagonal.
    """
    cursor, grouped = np.zeros(shape[0] + 2, np.int64), np.empty(len(col) + loops * shape[0], "i8")
    order = np.empty(len(col) * ordered, np.int64)
    bad = _sort(row, col, shape[1], loops, cursor, grouped, order)
    if bad >= 0:
        raise IndexError(
            f"entry {bad} is ({row[bad]}, {col[bad]}), outside the shape {shape}: "
            f"an edge names a node that does not exist"
        )
    return cursor[:-1], grouped[: cursor[-2]], order


def transpose(
    rowptr: Tensor, col: Tensor, weight: Tensor | None, num_cols: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """`weight` is float32."""
    given = _NO_WEIGHT if weight is None else weight.numpy()
    cursor, row = np.zeros(num_cols + 2, np.int64), np.empty(col.shape[0], np.int64)
    moved = np.empty_like(given)
    _transpose(rowptr.numpy(), col.numpy(), given, cursor, row, moved)
    carried = None if weight is None else torch.from_numpy(moved)
    return torch.from_numpy(cursor[:-1]), torch.from_numpy(row), carried


def find(rowptr: Tensor, col: Tensor, rows: Tensor, cols: Tensor) -> Tensor:
    wanted = (end.int().contiguous().numpy() for end in (rows, cols))  # one signature to compile
    _find(rowptr.numpy(), col.numpy(), *wanted, found := np.empty(len(rows), np.int64))
    return torch.from_numpy(found)


@serial
def _find(
    rowptr: np.ndarray, col: np.ndarray, rows: np.ndarray, cols: np.ndarray, found: np.ndarray
) -> None:
    for k in range(len(rows)):
        low, high = rowptr[rows[k]], rowptr[rows[k] + 1]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if col[middle] < cols[k] else (low, middle)
        found[k] = low


# In both, counts sit two places up, so that advancing the cursors leaves the row pointers behind.


@serial
def _sort(
    row: np.ndarray,
    col: np.ndarray,
    num_cols: int,
    loops: bool,
    cursor: np.ndarray,
    grouped: np.ndarray,
    order: np.ndarray,
) -> int:
    index, num_rows = np.uint64, len(cursor) - 2
    for e in range(len(row)):
        if not (0 <= row[e] < num_rows and 0 <= col[e] < num_cols):
            return e
        cursor[index(row[e] + 2)] += not (loops and row[e] == col[e])
    for i in range(2, len(cursor)):
        cursor[i] += cursor[i - 1] + loops
    for e in range(len(row)):
        if not (loops and row[e] == col[e]):
            place = cursor[index(row[e] + 1)]
            cursor[index(row[e] + 1)], grouped[index(place)] = place + 1, col[e]
            if len(order):
                order[index(place)] = e
    for i in range(num_rows if loops else 0):
        grouped[cursor[i + 1]] = i
        cursor[i + 1] += 1
    return -1


@serial
def _transpose(
    rowptr: np.ndarray,
    col: np.ndarray,
    weight: np.ndarray,
    cursor: np.ndarray,
    row: np.ndarray,
    moved: np.ndarray,
) -> None:
    index = np.uint64
    for j in col:
        cursor[index(j + 2)] += 1
    for j in range(2, len(cursor)):
        cursor[j] += cursor[j - 1]
    for i in range(len(rowptr) - 1):
        for e in range(index(rowptr[i]), index(rowptr[i + 1])):
            place = cursor[index(col[e] + 1)]
            cursor[index(col[e] + 1)], row[index(place)] = place + 1, i
            if len(weight):
                moved[index(place)] = weight[e]
