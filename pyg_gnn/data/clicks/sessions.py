"""From rows of clicks to sessions: in order, each click once, and no id used for two visits."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.data.clicks.events import Events
from pyg_gnn.data.clicks.ordering import sort_order
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import compact, positions
from pyg_gnn.io.limits import MAX_SESSION_CLICKS
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.table import TEXT, Table, quote
from pyg_gnn.io.times import (
    DAY_MS,
    HOUR_MS,
    INVALID,
    MINUTE_MS,
    are_rounded,
    describe_duration,
    time_step,
)

IDLE_MS = 4 * HOUR_MS  # no visit pauses this long
MAX_IDLE_SHARE = 0.2  # of the sessions with several clicks
_DOUBLED_BY_CHANCE = 0.05  # at most this share of sessions has each click twice within a minute


class LongPausesError(InputError):
    """The session ids seem to be reused, or to be those of visitors."""


def add_elapsed(tables: list[Events]) -> None:
    """A row's time becomes its session's first time, such as a date, plus its `elapsed`."""
    tables = [events for events in tables if events.elapsed is not None]
    ids, codes = _shared_codes(tables)
    start = np.full(len(ids), np.iinfo(np.int64).max)
    for events, session in zip(tables, codes, strict=True):
        np.minimum.at(start, session, events.time)  # type: ignore[arg-type]
    for events, session in zip(tables, codes, strict=True):
        events.time = start[session] + events.elapsed


def cut_at_gaps(tables: list[Events], minutes: float) -> None:
    """Begin a new session after each such pause. Its id is the old one, `@`, and its first time."""
    times = [events.time for events in tables if events.time is not None]
    if len(times) < len(tables) or any(len(time) and time.min() == INVALID for time in times):
        raise InputError(
            "read.session_gap needs a time for each click and each buy. Add them, or tell the "
            "sessions apart by a compound key, such as --column session=visit+day."
        )
    ids, codes = _shared_codes(tables)
    owner, time = np.concatenate(codes), np.concatenate(times)
    if not len(owner):
        return
    order = sort_order(owner, time, len(ids))
    owner, time = owner[order], time[order]
    begins = np.append(True, (np.diff(owner) > 0) | (np.diff(time) > minutes * MINUTE_MS))
    started = pc.replace_substring(pa.array(time[begins], pa.timestamp("ms")).cast(TEXT), " ", "T")
    names = pc.binary_join_element_wise(ids.take(owner[begins]), started, pa.scalar("@", TEXT))
    session = np.empty(len(order), np.int32)
    session[order] = np.cumsum(begins) - 1
    for events, ends in zip(tables, pairwise(np.cumsum([0, *map(len, times)])), strict=True):
        events.session_ids, events.session = compact(names, session[slice(*ends)])
        events.integer_types["session"] = None


def group_by_session(
    clicks: Events, table: Table, options: ReadOptions, check: DataCheck
) -> np.ndarray:
    """Sort the rows in place by session, time, step and position. Returns the offsets [S + 1]."""
    sizes = np.bincount(clicks.session)
    if len(clicks) > MAX_SESSION_CLICKS and sizes.max() > MAX_SESSION_CLICKS:
        raise InputError(
            f"{table.name}: the session {quote(clicks.session_ids[sizes.argmax()])} has "
            f"{sizes.max():,} clicks, and the limit is {MAX_SESSION_CLICKS:,}. Remove it (a robot, "
            "or a stand-in for a missing id?), or check --column session=NAME."
        )
    if len(clicks):
        if clicks.step is not None:
            clicks.take(sort_order(clicks.session, clicks.step, len(sizes)))
        clicks.take(sort_order(clicks.session, clicks.time, len(sizes)))
    if len(clicks) > len(sizes):  # Some session has several rows.
        follows = clicks.session[1:] == clicks.session[:-1]
        if clicks.time is not None and options.session_gap is None:
            _refuse_reused_ids(clicks, clicks.time, follows, sizes, table, check)
        if (repeats := _repeats(clicks, follows, table, options)) is not None:
            meaning = "Exports that overlap repeat rows; each counts once."
            check.count("repeated clicks left out", repeats.sum(), of=len(clicks), meaning=meaning)
            clicks.take(~repeats)
            sizes = np.bincount(clicks.session)
    click_ptr = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=click_ptr[1:])
    return click_ptr


def _shared_codes(tables: list[Events]) -> tuple[pa.LargeStringArray, list[np.ndarray]]:
    """The session ids of all the tables, and each table's rows as positions in those."""
    ids = pa.chunked_array([events.session_ids for events in tables], TEXT).unique()
    return ids, [positions(events.session_ids, ids)[events.session] for events in tables]


def _repeats(
    clicks: Events, follows: np.ndarray, table: Table, options: ReadOptions
) -> np.ndarray | None:
    """The rows with an earlier one's session, item, kind, time and step. None if there are none.

    `follows` [N - 1] says whether each row but the first is in the session of the row before.
    """
    keys = [] if clicks.step is None else [clicks.step]
    if clicks.time is not None and (keys or time_step(clicks.time) < DAY_MS):
        keys.append(clicks.time)
    if not keys:  # The same item twice in a session, or in a day, may well be two clicks.
        _refuse_doubled(clicks, table)
        return None
    tied = np.logical_and.reduce([follows, *(key[1:] == key[:-1] for key in keys)])
    if not tied.any():
        return None
    rows = np.flatnonzero(np.append(tied, False) | np.append(False, tied))
    moment = np.cumsum(~np.append(False, tied)[rows])  # numbers the runs of tied rows
    click = moment * len(clicks.item_ids) + clicks.item[rows]
    if "event" in clicks.fields:
        click = click * len(clicks.ids["event"]) + clicks.fields["event"][rows]
    order = np.argsort(click, kind="stable")
    rows, click = rows[order], click[order]
    copy = np.arange(len(rows)) - click.searchsorted(click)  # 0 for the first of its kind
    if clicks.step is None and (options.rounded_times or are_rounded(keys[0], MINUTE_MS)):
        return _copies_of_sessions(clicks, rows, copy)
    repeats = np.zeros(len(clicks), bool)
    repeats[rows[copy > 0]] = True
    return repeats


def _copies_of_sessions(clicks: Events, rows: np.ndarray, copy: np.ndarray) -> np.ndarray | None:
    """Within a minute, a repeat may be a click. Many sessions with every row twice are copies."""
    second = np.zeros(len(clicks), bool)
    second[rows[copy % 2 == 1]] = True
    sizes = np.bincount(clicks.session)
    doubled = 2 * np.bincount(clicks.session[second], minlength=len(sizes)) == sizes
    telling = sizes >= 4
    if doubled[telling].sum() <= max(_DOUBLED_BY_CHANCE * telling.sum(), 2):
        return None
    return second & doubled[clicks.session]


def _refuse_doubled(clicks: Events, table: Table) -> None:
    end = clicks.session.searchsorted(2000)  # The first sessions tell.
    pairs = clicks.session[:end].astype(np.int64) * len(clicks.item_ids) + clicks.item[:end]
    counts = np.unique(pairs, return_counts=True)[1]
    if len(counts) >= 100 and np.gcd.reduce(counts) > 1:
        raise InputError(
            f"{table.name} has every row {np.gcd.reduce(counts)} times, as if exports had been "
            "joined twice. Without a time of day, repeats cannot be told from clicks: remove "
            "the copies, or add the times."
        )


def _refuse_reused_ids(
    clicks: Events,
    time: np.ndarray,
    follows: np.ndarray,
    sizes: np.ndarray,
    table: Table,
    check: DataCheck,
) -> None:
    pause = np.diff(time)
    idle = np.flatnonzero(follows & (pause > IDLE_MS))
    if not len(idle):
        return
    paused, several = len(np.unique(clicks.session[idle])), int(np.count_nonzero(sizes > 1))
    remedy = (
        "If ids are reused, or are those of visitors, cut sessions after 30 idle minutes with "
        "--set read.session_gap=30, or name a compound key such as --column session=visit+day. "
        "If sessions are that long, pass --set read.session_gap=0."
    )
    if paused > max(MAX_IDLE_SHARE * several, 2):
        raise LongPausesError(
            f"{table.name}: {paused:,} of the {several:,} sessions with several clicks pause for "
            f"over {describe_duration(IDLE_MS)}, such as "
            f"{quote(clicks.session_ids[clicks.session[idle[0]]])} for "
            f"{describe_duration(pause[idle[0]])}. {remedy}"
        )
    label = f"sessions that pause for over {describe_duration(IDLE_MS)}"
    check.count(label, paused, of=several, meaning=remedy)
