import numpy as np

from pyg_gnn.ops.cpu.launch import inner, parallel
from pyg_gnn.ops.cpu.rows import share_of
from pyg_gnn.ops.cpu.simd import LANES, bits_above, load, lowest_bit


@parallel
def forward(scores: np.ndarray, best: np.ndarray, part: int, parts: int) -> None:
    """Few values beat the k-th best so far, so nearly all are passed over `LANES` at a time."""
    width, k = scores.shape[1], best.shape[1]
    values = np.empty(k, np.float32)
    for i in range(*share_of(len(scores), part, parts)):
        row, columns, tail = scores[i], best[i], width - (width - k) % LANES
        for column in range(k):
            insert(values, columns, column, row[column], column)
        for start in range(k, tail, LANES):
            bits = bits_above(load(row, start), values[k - 1])
            while bits:
                column, bits = start + lowest_bit(bits), bits & (bits - 1)
                if row[column] > values[k - 1]:
                    insert(values, columns, k - 1, row[column], column)
        for column in range(tail, width):
            if row[column] > values[k - 1]:
                insert(values, columns, k - 1, row[column], column)


@inner
def insert(values: np.ndarray, columns: np.ndarray, place: int, value: float, column: int) -> None:
    """Into a falling list, at `place` or before."""
    while place and values[place - 1] < value:
        values[place], columns[place] = values[place - 1], columns[place - 1]
        place -= 1
    values[place], columns[place] = value, column
