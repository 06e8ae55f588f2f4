"""Adam on the rows of a table, each brought up to date only when it is needed.

`clock` is [rows, 2]: the step that a row has reached, and the last at which it had a gradient.
`schedule` is [steps + 1, 2]: each step's size, and one over the root of its second bias correction.
"""

import numpy as np

from pyg_gnn.ops.cpu.launch import parallel

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
# This long after its last gradient, a row's momentum has shrunk by 2^-40, and moves no float32
# weight. Dropping it then also keeps it out of the slow subnormal range.
HORIZON = 264


@parallel
def catch_up(
    rows: np.ndarray,
    step: int,
    schedule: np.ndarray,
    clock: np.ndarray,
    weight: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    part: int,
    parts: int,
) -> None:
    """Replay, for each of `rows`, the steps up to `step` in which its gradient was zero."""
    for row in rows:
        if (row >> 3) % parts != part or clock[row, 1] == 0:
            continue
        for missed in range(clock[row, 0] + 1, step + 1):
            if missed - clock[row, 1] > HORIZON:
                for c in range(weight.shape[1]):
                    mean[row, c] = 0
                    square[row, c] *= np.float32(BETA2)
                continue
            size, correction = schedule[missed, 0], schedule[missed, 1]
            for c in range(weight.shape[1]):
                m, v = mean[row, c] * np.float32(BETA1), square[row, c] * np.float32(BETA2)
                mean[row, c], square[row, c] = m, v
                weight[row, c] -= size * m / (np.sqrt(v) * correction + np.float32(EPSILON))
        clock[row, 0] = step


@parallel
def update(
    rows: np.ndarray,
    grad: np.ndarray,
    first: np.ndarray,
    step: int,
    schedule: np.ndarray,
    clock: np.ndarray,
    weight: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    part: int,
    parts: int,
) -> None:
    """Take `step` on `rows`, summing the gradients of a repeated row into its `first`."""
    size, correction = schedule[step, 0], schedule[step, 1]
    for i in range(len(rows)):
        row = rows[i]
        if (row >> 3) % parts != part:
            continue
        if clock[row, 1] != step:
            clock[row, 0], clock[row, 1], first[row] = step, step, i
            continue
        total, more = grad[first[row]], grad[i]
        for c in range(weight.shape[1]):
            total[c] += more[c]
    for i in range(len(rows)):
        row = rows[i]
        if (row >> 3) % parts != part or first[row] != i:
            continue
        for c in range(weight.shape[1]):
            g = grad[i, c]
            m = mean[row, c] * np.float32(BETA1) + g * np.float32(1 - BETA1)
            v = square[row, c] * np.float32(BETA2) + g * g * np.float32(1 - BETA2)
            mean[row, c], square[row, c] = m, v
            weight[row, c] -= size * m / (np.sqrt(v) * correction + np.float32(EPSILON))
