"""Times to score that are much coarser than those that a model was trained on."""

import numpy as np

from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.errors import InputError
from pyg_gnn.io.times import DAY_MS, SECOND_MS, describe_duration, time_step

_ENOUGH = 20  # clicks, which do not all fall on midnight by chance


def refuse_coarse_times(log: ClickLog, trained_step: int, remedy: str) -> None:
    """Rounding makes dwell times zero, which the model has learned to take for a robot's."""
    if (time := log.time) is None:
        return
    step = time_step(time)
    if step < 5 * max(trained_step, 2 * SECOND_MS):
        return
    instant = np.diff(time) == 0
    instant[log.click_ptr[1:-1] - 1] = False  # from one session to the next
    # A few clicks typed by hand may well fall on the hour.
    if instant.sum() >= (1 if step == DAY_MS else 10) or (step == DAY_MS and len(time) >= _ENOUGH):
        raise InputError(
            f"These clicks' times are rounded to {describe_duration(step)} or more, and the model "
            "was trained on finer ones, so every score would be wrong. Export the times in full "
            "(a spreadsheet rounds them to such as 1.39641E+12), name a finer column with "
            f"--column time=NAME, or {remedy}."
        )
