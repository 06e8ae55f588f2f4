"""Rows of a log that lack a session, an item or a time. A few are left out; many are refused."""

import uuid
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.data.clicks.events import Events
from pyg_gnn.data.clicks.schema import NO_ITEM
from pyg_gnn.data_check import DataCheck
from pyg_gnn.io.ids import PLACEHOLDERS, are_among, compact
from pyg_gnn.io.limits import MAX_LACKING_SHARE
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.table import Table, mask
from pyg_gnn.io.times import INVALID

# These may be real ids. They stand for "no session" only if their rows show it.
_DOUBTFUL = {
    "0",
    "-1",
    "NA",
    "-",
    "?",
    "unknown",
    "Unknown",
    "anonymous",
    "guest",
    str(uuid.UUID(int=0)),
}


def drop_incomplete_clicks(
    clicks: Events, table: Table, columns: dict[str, int], check: DataCheck
) -> list[Events]:
    """Leave those rows out. Returns any that name a session, which may have no other row."""
    lacking = {
        "session": _without_session(clicks),
        "item": without_id(clicks.item_ids, clicks.item),
    }
    lacking |= {} if clicks.time is None else {"time": clicks.time == INVALID}
    if not any(rows.any() for rows in lacking.values()):
        return []
    for role, rows in lacking.items():
        # Among several kinds of event, views of pages without an item are usual.
        most = 1 if role == "item" and "event" in columns else MAX_LACKING_SHARE
        _refuse_many(clicks, rows, most, table, columns, role)
        article = "an" if role == "item" else "a"
        check.count(f"clicks without {article} {role} left out", rows.sum(), of=len(clicks))
    dropped = np.logical_or.reduce(list(lacking.values()))
    rest = replace(clicks, integer_types=dict(clicks.integer_types))
    rest.drop(~dropped | lacking["session"])
    clicks.drop(dropped)
    return [rest]


def drop_incomplete_buys(
    buys: Events, table: Table, columns: dict[str, int], check: DataCheck
) -> None:
    """An order may come without a session, as by phone, or without an item."""
    lacking = without_id(buys.session_ids, buys.session)
    _refuse_many(buys, lacking, 0.5, table, columns, "session")
    if buys.time is not None:  # Leaving out a purchase would turn its session's label round.
        untimed = (
            (buys.time == INVALID) & ~lacking & (True if buys.label is None else buys.label > 0)
        )
        _refuse_many(buys, untimed, 0, table, columns, "time")
    meaning = "If they were made on the site, their sessions count as not buying."
    check.count("buys without a session left out", lacking.sum(), of=len(buys), meaning=meaning)
    items = np.where(without_id(buys.item_ids, buys.item), np.int32(-1), buys.item)
    buys.item_ids, buys.item = compact(buys.item_ids, items)
    buys.drop(lacking)


def drop_sessionless(events: Events, options: ReadOptions) -> None:
    """For events that only show who was there. Cutting sessions at gaps needs their times too."""
    if not options.session_gap:
        events.time = events.elapsed = None
    untimed = False if events.time is None else events.time == INVALID
    events.drop(without_id(events.session_ids, events.session) | untimed)


def without_id(ids: pa.LargeStringArray, codes: np.ndarray) -> np.ndarray:
    """The rows that are empty, or hold what exports write for "nothing"."""
    placeholders = are_among(ids, PLACEHOLDERS)
    return np.append(placeholders, True)[codes] if placeholders.any() else codes < 0


def without_visitor(ids: pa.LargeStringArray, codes: np.ndarray) -> np.ndarray:
    """The rows without a user. A `guest` or a `0` is no one, whatever else the table holds."""
    return without_id(ids, codes) | np.append(are_among(ids, _DOUBTFUL), False)[codes]


def put_on_no_item(clicks: Events) -> None:
    """Events without an item, such as searches, share a node of their own."""
    if (lacking := without_id(clicks.item_ids, clicks.item)).any():
        ids = pa.concat_arrays([pa.array([NO_ITEM], clicks.item_ids.type), clicks.item_ids])
        clicks.item_ids, clicks.item = compact(ids, np.where(lacking, np.int32(0), clicks.item + 1))


def _without_session(clicks: Events) -> np.ndarray:
    ids, lacking = clicks.session_ids, without_id(clicks.session_ids, clicks.session)
    if len(ids) < 20 or not len(doubtful := np.flatnonzero(are_among(ids, _DOUBTFUL))):
        return lacking
    sizes = np.bincount(clicks.session[~lacking], minlength=len(ids))
    longest = max(np.quantile(np.delete(sizes, doubtful), 0.999), 20)
    for code in doubtful:
        odd_one_out = not ids[code].as_py().isdecimal() and _are_numbers_but_for(ids, doubtful)
        if sizes[code] > longest or odd_one_out:
            lacking |= clicks.session == code
    return lacking


def _are_numbers_but_for(ids: pa.LargeStringArray, places: np.ndarray) -> bool:
    usual = mask(pc.ascii_is_decimal(ids)) | are_among(ids, PLACEHOLDERS)
    return bool(np.delete(usual, places).all())


def _refuse_many(
    events: Events, rows: np.ndarray, most: float, table: Table, columns: dict[str, int], role: str
) -> None:
    if (count := np.count_nonzero(rows)) > most * len(events):
        first, value = int(rows.argmax()), None
        if role != "time" and (code := getattr(events, role)[first]) >= 0:
            value = getattr(events, f"{role}_ids")[code].as_py()
        row = table.row_number(first if events.position is None else int(events.position[first]))
        what, remedy = "an id", f"name another column with --column {role}=NAME"
        if role == "time":
            what, remedy = "a time", "go by the order of the rows with --column time=none"
        problem = (
            f"is missing {what}, as are {count:,} of {len(events):,} such rows. Fill them in, "
            f"remove the rows, or {remedy}."
        )
        raise table.error(row, table.columns[columns[role]], value, problem)
