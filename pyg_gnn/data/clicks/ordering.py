"""Rows in the order of their sessions and times."""

import numpy as np


def sort_order(session: np.ndarray, time: np.ndarray | None, sessions: int) -> np.ndarray:
    """`np.lexsort((time, session))`, several times faster."""
    if sessions == 1 and time is not None:
        return time.argsort(kind="stable")
    bits = len(session).bit_length()
    order = session.astype(np.int64) << bits  # Sorting values is far faster than an argsort.
    order |= np.arange(len(session))
    order.sort()
    key = order >> bits
    order &= (1 << bits) - 1
    if time is None:
        return order
    span = int(time.max()) - int(time.min()) + 1
    if span * sessions >= 2**62:
        return order[np.lexsort((time[order], key))]
    key *= span
    key += time.take(order)
    return order.take(key.argsort(kind="stable"))  # quick, as rows move only within their session
