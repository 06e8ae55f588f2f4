"""Adam on the rows of a table, each brought up to date only when it is needed.

`clock` is [rows, 2]: the step that a row has reached, and the last at which it had a gradient.
`schedule` is [steps + 1, 2]: each step's size, and one over the root of its second bias correction.
`root` is the square root of the second moment, so that a replayed step takes no square root.
"""

import numpy as np

from pyg_gnn.ops.cpu.launch import inner, parallel
from pyg_gnn.ops.cpu.simd import prefetch, zeros

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
# This long after its last gradient, a row's momentum has shrunk by 2^-40, and moves no float32
# weight. Dropping it then also keeps it out of the slow subnormal range.
HORIZON = 264
_ROOT_BETA2 = np.float32(BETA2**0.5)
_AHEAD = 6  # rows


@inner
def _is_own(row: int, part: int, parts: int) -> bool:
    """Rows are dealt out in eights, which share cache lines of the `clock`."""
    return np.uint32(row >> 3) % np.uint32(parts) == part


@inner
def _look_ahead(row: int, weight: np.ndarray, mean: np.ndarray, root: np.ndarray) -> None:
    for at in range(row * weight.shape[1], (row + 1) * weight.shape[1], 32):
        prefetch(weight, at, zeros(32))
        prefetch(mean, at, zeros(32))
        prefetch(root, at, zeros(32))


@parallel
def catch_up(
    rows: np.ndarray,
    step: int,
    schedule: np.ndarray,
    clock: np.ndarray,
    weight: np.ndarray,
    mean: np.ndarray,
    root: np.ndarray,
    part: int,
    parts: int,
) -> None:
    """Replay, for each of `rows`, the steps up to `step` in which its gradient was zero."""
    for i in range(len(rows)):
        row, coming = rows[i], rows[min(i + _AHEAD, len(rows) - 1)]
        if _is_own(coming, part, parts) and clock[coming, 1]:
            _look_ahead(coming, weight, mean, root)
        if not _is_own(row, part, parts) or clock[row, 1] == 0:
            continue
        for missed in range(clock[row, 0] + 1, step + 1):
            if missed - clock[row, 1] > HORIZON:
                for c in range(weight.shape[1]):
                    mean[row, c] = 0
                    root[row, c] *= _ROOT_BETA2
                continue
            size, correction = schedule[missed, 0], schedule[missed, 1]
            for c in range(weight.shape[1]):
                m, r = mean[row, c] * np.float32(BETA1), root[row, c] * _ROOT_BETA2
                mean[row, c], root[row, c] = m, r
                weight[row, c] -= size * m / (r * correction + np.float32(EPSILON))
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
    root: np.ndarray,
    part: int,
    parts: int,
) -> None:
    """Take `step` on `rows`. A repeated row takes it once, at its `first` place."""
    size, correction = schedule[step, 0], schedule[step, 1]
    following, total = np.empty(len(rows), np.int64), np.empty(weight.shape[1], np.float32)
    for i in range(len(rows) - 1, -1, -1):
        row = rows[i]
        if _is_own(row, part, parts):
            following[i] = first[row] if clock[row, 1] == step else -1
            clock[row, 0], clock[row, 1], first[row] = step, step, i
    for i in range(len(rows)):
        row, coming = rows[i], rows[min(i + _AHEAD, len(rows) - 1)]
        if _is_own(coming, part, parts):
            _look_ahead(coming, weight, mean, root)
        if not _is_own(row, part, parts) or first[row] != i:
            continue
        repeat = following[i]
        for c in range(len(total)):
            total[c] = grad[i, c]
        while repeat >= 0:
            for c in range(len(total)):
                total[c] += grad[repeat, c]
            repeat = following[repeat]
        for c in range(len(total)):
            g, r = total[c], root[row, c]
            m = mean[row, c] * np.float32(BETA1) + g * np.float32(1 - BETA1)
            r = np.sqrt(r * r * np.float32(BETA2) + g * g * np.float32(1 - BETA2))
            mean[row, c], root[row, c] = m, r
            weight[row, c] -= size * m / (r * correction + np.float32(EPSILON))
