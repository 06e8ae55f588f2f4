"""Numeric columns with outliers or heavy tails, which standardising alone would flatten.

Their values go through asinh((x - centre) / width): linear where most lie, logarithmic beyond.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyg_gnn.data.features.columns import Matrix
from pyg_gnn.io.table import thinned

Tail = tuple[int, float, float]  # a column, its centre and its width

_FLATTENED = 0.2  # deviations that half of a column's values span; in a bell curve it is 1.35
_FEWEST_ROWS, _MOST_ROWS = 20, 2000


def find_tails(numbers: Matrix) -> list[Tail]:
    """`numbers` are the rows to fit on."""
    tails = []
    for column, values in _candidates(numbers) if numbers.shape[0] >= _FEWEST_ROWS else ():
        values = values[~np.isnan(values)].astype(np.float64)
        if 4 * np.count_nonzero(values) <= numbers.shape[0]:
            values = values[values != 0]  # In a bag of amounts, zero means absent.
        if len(values) < 3:
            continue
        # Distinct values, so that a common one does not make the span zero.
        distinct = np.unique(np.append(thinned(values, _MOST_ROWS), 0))
        if len(distinct) > 1 and _densest(distinct, 1 / 2)[1] < _FLATTENED * values.std():
            tails.append((int(column), *_densest(distinct, 1 / 4)))
    return tails


def compress_tails(numbers: Matrix, tails: list[Tail]) -> Matrix:
    if not tails:
        return numbers
    columns, centre, width = map(np.array, zip(*tails, strict=True))
    numbers = numbers.copy()
    if isinstance(numbers, np.ndarray):
        for column, *shape in tails:
            numbers[:, column] = _compressed(numbers[:, column], *shape)
        return numbers
    tail_of = np.full(numbers.shape[1], -1)
    tail_of[columns] = np.arange(len(columns))
    entries = np.flatnonzero(tail_of[numbers.indices] >= 0)
    own = tail_of[numbers.indices[entries]]
    numbers.data[entries] = _compressed(numbers.data[entries], centre[own], width[own])
    return numbers


def _compressed(values: np.ndarray, centre: Any, width: Any) -> np.ndarray:
    """Shifted so that zero stays zero, and a sparse matrix sparse."""
    return np.arcsinh((values.astype(np.float64) - centre) / width) + np.arcsinh(centre / width)


def _densest(ordered: np.ndarray, share: float) -> tuple[float, float]:
    """The middle and the length of the shortest range that holds that `share` of the values."""
    steps = max(int(share * (len(ordered) - 1)), 1)
    spans = ordered[steps:] - ordered[:-steps]
    return float(ordered[spans.argmin()] + spans.min() / 2), float(spans.min())


def _candidates(numbers: Matrix) -> Iterator[tuple[int, np.ndarray]]:
    """The columns that a quick test of all at once cannot clear, with their values."""
    if isinstance(numbers, np.ndarray):
        ordered = np.sort(thinned(numbers, _MOST_ROWS), axis=0)
        half = len(ordered) // 2
        span = (ordered[half : 2 * half] - ordered[:half]).min(0)  # NaN with a missing value
        reach = np.fmax.reduce(numbers).astype(np.float64) - np.fmin.reduce(numbers)
        binary = (reach <= 1) & (span == 0) & ((ordered == 0) | (ordered == 1)).all(0)
        for column in np.flatnonzero(~binary & ~(span >= _FLATTENED * reach / 2)).tolist():
            yield column, numbers[:, column]
        return
    columns = sp.csc_array(numbers, dtype=np.float64)
    count = np.diff(columns.indptr)
    uneven = ~(2 * abs(columns).sum(0) ** 2 >= count * (columns * columns).sum(0))
    for column in np.flatnonzero(uneven).tolist():
        filled = columns.data[columns.indptr[column] : columns.indptr[column + 1]]
        mostly_zero = 4 * len(filled) <= numbers.shape[0]
        yield column, filled if mostly_zero else np.pad(filled, (0, numbers.shape[0] - len(filled)))
