"""A shop's log as flat arrays. S is the number of sessions and C the number of clicks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pyg_gnn.data_check import DataCheck


@dataclass(frozen=True, kw_only=True)
class Purchases:
    """What the sessions of a `ClickLog` bought."""

    bought: NDArray[np.bool_]  # [S]
    # [S] UTC epoch ms of the first buy, NEVER without one. None if the buys have no times.
    first_time: NDArray[np.int64] | None = None
    # [S] how many of the clicks came before the first buy: all, without one. None if nothing tells.
    clicks_before: NDArray[np.int32] | None = None
    # [S] whether the buys cover the session's time, so that `bought` is known. None if all are.
    covered: NDArray[np.bool_] | None = None
    item_count: NDArray[np.int32]  # [S] distinct items bought, whether clicked or not
    # [C] whether the click's item was bought in its session. None if labels are per session.
    item_bought: NDArray[np.bool_] | None = None


NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True, kw_only=True)
class ClickLog:
    """Clicks grouped by session and ordered by time; ties keep the order of the file.

    Ids are spelled as the user wrote them and sorted by length, then text. So their order does
    not depend on that of the rows, and whole numbers sort by value.
    """

    session_ids: pa.LargeStringArray  # [S]
    item_ids: pa.LargeStringArray  # the items that were clicked
    category_ids: pa.LargeStringArray
    clickless_ids: pa.LargeStringArray  # further sessions, which have only other kinds of event
    click_ptr: NDArray[np.int64]  # [S + 1] session s has the clicks click_ptr[s]:click_ptr[s + 1]
    item: NDArray[np.int32]  # [C] position in item_ids
    category: NDArray[np.int32]  # [C] position in category_ids, -1 for none
    time: NDArray[np.int64] | None  # [C] UTC epoch ms
    purchases: Purchases | None  # None if the log does not say who bought
    check: DataCheck
    has_category_column: bool = False
    session_type: str | None = None  # these two are for `as_given`
    item_type: str | None = None


PER_CLICK = ("item", "category", "time")


def spans(start: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ranges `start[i]:start[i] + size[i]` joined, and the offsets of each in the result."""
    ptr = np.concatenate([[0], np.cumsum(size, dtype=np.int64)])
    return np.arange(ptr[-1]) + np.repeat(start - ptr[:-1], size), ptr


def take_sessions(
    log: ClickLog, sessions: np.ndarray, clicks: np.ndarray | None = None
) -> ClickLog:
    """The log of `sessions` (positions, which may repeat), each cut to its first `clicks`."""
    start = log.click_ptr[sessions]
    rows, ptr = spans(start, log.click_ptr[sessions + 1] - start if clicks is None else clicks)
    return take_clicks(log, sessions, rows, ptr)


def take_clicks(log: ClickLog, sessions: np.ndarray, rows: np.ndarray, ptr: np.ndarray) -> ClickLog:
    """A log whose session `i` is `sessions[i]` with the clicks `rows[ptr[i]:ptr[i + 1]]`."""
    purchases = log.purchases and Purchases(
        **{
            name: _take(array, rows if name == "item_bought" else sessions)
            for name, array in vars(log.purchases).items()
        }
    )
    return replace(
        log,
        session_ids=log.session_ids.take(sessions),
        click_ptr=ptr,
        purchases=purchases,
        **{name: _take(getattr(log, name), rows) for name in PER_CLICK},
    )


def _take(array: np.ndarray | None, index: np.ndarray) -> Any:
    return None if array is None else array[index]
