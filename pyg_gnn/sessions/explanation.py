"""A session as it would have been without each of its items."""

import dataclasses

import numpy as np

from pyg_gnn.data.clicks.log import ClickLog, take_clicks

CLICK_BUDGET = 2_000_000  # each item tried costs a copy of the session


def items_to_try(clicks: np.ndarray) -> np.ndarray:
    """All the nodes; in a session too long for that, those with the most `clicks`."""
    return np.argsort(-clicks, kind="stable")[: max(CLICK_BUDGET // clicks.sum(), 1)]


def without_each(session: ClickLog, items: np.ndarray) -> ClickLog:
    """A copy of one session for each of `items`, which lacks its clicks and the time they took."""
    kept = session.item != items[:, None]  # [items, clicks]
    ptr = np.append(0, np.cumsum(kept.sum(1)))
    copies = take_clicks(session, np.zeros(len(items), np.int64), kept.nonzero()[1], ptr)
    if session.time is None:
        return copies
    dwell = np.diff(session.time, append=session.time[-1]) * kept
    return dataclasses.replace(copies, time=(session.time[0] + dwell.cumsum(1) - dwell)[kept])
