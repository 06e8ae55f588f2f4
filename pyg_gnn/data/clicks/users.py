"""The users of a log: whose each session is, and what they had done before it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.data.clicks import history
from pyg_gnn.data.clicks.event_names import CLICK, event_meaning
from pyg_gnn.data.clicks.events import Events
from pyg_gnn.data.clicks.history import Past
from pyg_gnn.data.clicks.incomplete import without_id, without_visitor
from pyg_gnn.data.hashing import hashes
from pyg_gnn.data_check import DataCheck
from pyg_gnn.io.ids import positions
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.times import HOUR_MS, are_rounded


class Users(NamedTuple):
    fields: dict[str, np.ndarray]  # `user`; and in a log with times, `history` and `familiarity`
    ids: pa.LargeStringArray
    past: Past | None


def find_users(
    clicks: Events,
    ptr: np.ndarray,
    buys: Events | None,
    earlier: Past | None,
    options: ReadOptions,
    check: DataCheck,
) -> Users:
    """A session is its first event's user's. That someone logs in later is not known until then."""
    ids, of_row = clicks.ids["user"], clicks.fields["user"]
    of_row = np.where(without_visitor(ids, of_row), np.int32(-1), of_row)
    user = of_row[ptr[:-1]]
    check.notes["sessions with a user"] = int((user >= 0).sum())
    if clicks.time is None or not len(clicks):
        return Users({"user": user}, ids, None)
    kind = np.full(len(clicks), history.VIEW, np.int8)
    if "event" in clicks.fields:
        are_views = [
            event_meaning(name, options) == CLICK for name in clicks.ids["event"].to_pylist()
        ]
        kind[~np.array(are_views)[clicks.fields["event"]]] = history.ACTION
    items = _item_keys(clicks.item_ids)
    of_row = np.where(of_row < 0, user[clicks.session], of_row)
    seen = of_row, clicks.time, items[clicks.item], kind
    bought = _purchases(clicks, clicks.time, ptr, buys, of_row)
    users = hashes(ids)
    past = Past.of(users, *map(np.concatenate, zip(seen, bought, strict=True)))
    known = past.with_earlier(earlier) if earlier and len(earlier.users) else past
    place = np.append(past.users.searchsorted(users), -1)[user]
    fields = known.look_back(place, clicks.time[ptr[:-1]], ptr, clicks.item, items)
    check.notes["sessions of a returning user"] = int(np.count_nonzero(fields["history"][:, 0]))
    return Users(fields | {"user": user}, ids, past)


def _item_keys(ids: pa.Array) -> np.ndarray:
    """Letter case aside, as the vocabulary of items goes."""
    return hashes(pc.ascii_lower(ids)).astype(np.int32)


def _purchases(
    clicks: Events, time: np.ndarray, ptr: np.ndarray, buys: Events | None, of_row: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The user, time, item and kind of each. Without an exact time, it is its session's end."""
    first, last = ptr[:-1], ptr[1:] - 1
    if buys is None:
        rows = (
            last[:0] if clicks.label is None else last[np.maximum.reduceat(clicks.label, first) > 0]
        )
        return (
            of_row[rows],
            time[rows],
            np.zeros(len(rows), "i4"),
            np.full(len(rows), history.PURCHASE, "i1"),
        )
    session = positions(buys.session_ids, clicks.session_ids)[buys.session]
    user = np.where(session >= 0, of_row[last[session]], np.int32(-1))
    if "user" in buys.fields and buys.time is not None:
        among_clicks = positions(buys.ids["user"], clicks.ids["user"])
        own = np.append(among_clicks, np.int32(-1))[buys.fields["user"]]
        user = np.where(without_id(buys.ids["user"], buys.fields["user"]) | (user >= 0), user, own)
    if buys.time is None:
        moment = time[last[session]]
    else:  # A wrong or coarse clock must not put a purchase before its own session.
        least = (last if are_rounded(buys.time, HOUR_MS) else first)[session]
        moment = np.where(session >= 0, np.maximum(buys.time, time[least]), buys.time)
    user = user if buys.label is None else np.where(buys.label > 0, user, np.int32(-1))
    item = np.append(_item_keys(buys.item_ids), np.int32(0))[buys.item]
    return user, moment, item, np.full(len(user), history.PURCHASE, np.int8)
