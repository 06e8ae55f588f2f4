"""A shop's log as flat arrays. S is the number of sessions and C the number of clicks."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True)
class Purchases:
    """What the sessions of a `ClickLog` bought."""

    bought: NDArray[np.bool_]  # [S]
    # [S] UTC epoch ms of the first buy, NEVER without one. None if the buys have no times.
    first_time: NDArray[np.int64] | None
    item_count: NDArray[np.int32]  # [S] distinct items bought, whether clicked or not
    # [C] whether the click's item was bought in its session. None if labels are per session.
    item_bought: NDArray[np.bool_] | None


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
    click_ptr: NDArray[np.int64]  # [S + 1] session s has the clicks click_ptr[s]:click_ptr[s + 1]
    item: NDArray[np.int32]  # [C] position in item_ids
    category: NDArray[np.int32]  # [C] position in category_ids, -1 for none
    time: NDArray[np.int64] | None  # [C] UTC epoch ms
    purchases: Purchases | None  # None if the log does not say who bought
    notes: dict[str, int]  # what was read and what was left out
    has_category_column: bool = False
    session_type: str | None = None  # these two are for `as_given`
    item_type: str | None = None
