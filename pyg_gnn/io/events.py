"""Tables of clicks and buys to a `ClickLog`."""

import re
from contextlib import nullcontext

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.errors import InputError
from pyg_gnn.io.click_log import NEVER, ClickLog, Purchases
from pyg_gnn.io.event_columns import CLICK, PURCHASE, ROLES, buy_columns, click_columns
from pyg_gnn.io.event_rows import Events, read_rows
from pyg_gnn.io.ids import positions_of_few
from pyg_gnn.io.limits import MAX_SESSION_CLICKS
from pyg_gnn.io.options import DEFAULT_OPTIONS, ReadOptions
from pyg_gnn.io.sources import Source, open_table
from pyg_gnn.io.table import Table, mask, quote
from pyg_gnn.progress import working

GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([,.'\s]\d{3})+")


def read_events(
    clicks: Source, buys: Source | None = None, options: ReadOptions = DEFAULT_OPTIONS
) -> ClickLog:
    """Read a shop's log.

    Purchases come from `buys` if it is given, else from the purchase events among `clicks`, else
    from a label column there. A log with none of these has `purchases=None`.
    """
    table = open_table(clicks, "clicks", ROLES, options)
    columns = click_columns(table, options, labelled=buys is not None)
    bought, buy_table = None, None
    if buys is not None:
        buy_table = open_table(buys, "buys", ROLES, options)
        columns_of_buys = buy_columns(buy_table, options)
        if {"price", "quantity"} <= columns.keys() - columns_of_buys.keys() and (
            {"item", "time"} <= columns_of_buys.keys() and "event" not in columns
        ):
            raise _swapped(table, buy_table, "has prices and quantities, and the buys have none")
        (bought,) = read_rows(buy_table, columns_of_buys, options, (PURCHASE,))
    clicked, *inline = read_rows(table, columns, options, (CLICK, PURCHASE))
    table.require_rows()
    if not len(clicked.session):
        raise InputError(
            f"{table.name} has no clicks among its events. "
            "Name the events that count as clicks with --set read.click_events=NAME."
        )

    notes = {f"clicks: {label}": count for label, count in table.notes.items()}
    if buy_table is not None:
        notes |= {f"buys: {label}": count for label, count in buy_table.notes.items()}
        if inline:
            notes["clicks: purchase events left out"] = len(inline[0].session)
    elif inline and (len(inline[0].session) or clicked.label is None):
        bought = inline[0]
        bought.label = None
        notes["clicks: purchase events"] = len(bought.session)

    purchases = None
    # A ticking thread would cost more than the work on a few sessions.
    with working("Grouping the clicks") if len(clicked.session) > 100_000 else nullcontext():
        click_ptr = _group_by_session(clicked, table)
        if bought is not None:
            purchases = _match_buys(clicked, bought, table, buy_table or table, notes)
        elif clicked.label is not None:
            purchases = _from_labels(clicked, table)
    return ClickLog(
        session_ids=clicked.session_ids,
        item_ids=clicked.item_ids,
        category_ids=clicked.category_ids,
        click_ptr=click_ptr,
        item=clicked.item,
        category=clicked.category,
        time=clicked.time,
        purchases=purchases,
        notes={label: count for label, count in notes.items() if count},
        has_category_column="category" in columns,
        session_type=clicked.integer_types["session"],
        item_type=clicked.integer_types["item"],
    )


def _group_by_session(clicks: Events, table: Table) -> np.ndarray:
    """Sort the rows in place by session, then time, then position. Returns the offsets [S + 1]."""
    sizes = np.bincount(clicks.session)
    if len(clicks.session) > MAX_SESSION_CLICKS and sizes.max() > MAX_SESSION_CLICKS:
        raise InputError(
            f"{table.name}: the session {quote(clicks.session_ids[sizes.argmax()])} has "
            f"{sizes.max():,} clicks, and the limit is {MAX_SESSION_CLICKS:,}. Remove it (a robot, "
            "or a stand-in for a missing id?), or check --column session=NAME."
        )
    order = _sort_order(clicks.session, clicks.time, len(sizes))
    for name in ("session", "item", "category", "time", "label"):
        if (column := getattr(clicks, name)) is not None:
            setattr(clicks, name, column[order])
    click_ptr = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=click_ptr[1:])
    return click_ptr


def _sort_order(session: np.ndarray, time: np.ndarray | None, sessions: int) -> np.ndarray:
    """`np.lexsort((time, session))`, several times faster."""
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
    key += time[order]
    return order[key.argsort(kind="stable")]  # quick, as rows move only within their session


def _match_buys(
    clicks: Events, buys: Events, table: Table, buy_table: Table, notes: dict[str, int]
) -> Purchases:
    sessions = len(clicks.session_ids)
    position = positions_of_few(buys.session_ids, clicks.session_ids)
    session = position[buys.session]  # [B] -1 without a click
    is_buy = np.ones(len(session), bool)
    if buys.label is not None:
        is_buy = buys.label == 1
        if not len(buys.item_ids):
            _check_label_table(buys, position, clicks, buy_table)
    elif buy_table is not table and len(position):
        _check_overlap(clicks, buys, position, table, buy_table)
    notes["buys in sessions without a click"] = int((is_buy & (session < 0)).sum())
    kept = is_buy & (session >= 0)
    session, item = session[kept].astype(np.int64), buys.item[kept]

    bought = np.zeros(sessions, bool)
    bought[session] = True
    first_time = None
    if buys.time is not None:
        first_time = np.full(sessions, NEVER)
        np.minimum.at(first_time, session, buys.time[kept])
    items = len(buys.item_ids)
    if not items:
        count = np.zeros(sessions, np.int32)
        return Purchases(bought=bought, first_time=first_time, item_count=count, item_bought=None)

    # A session and an item as one number. Only the clicks of buying sessions can match one.
    pairs = (session * items + item)[item >= 0]
    candidates = np.flatnonzero(bought[clicks.session])
    as_bought = positions_of_few(clicks.item_ids, buys.item_ids)[clicks.item[candidates]]
    candidates, as_bought = candidates[as_bought >= 0], as_bought[as_bought >= 0]
    clicked_pairs = clicks.session[candidates].astype(np.int64) * items + as_bought
    item_bought = np.zeros(len(clicks.item), bool)
    item_bought[candidates] = mask(pc.is_in(clicked_pairs, pa.array(pairs)))
    unclicked = ~mask(pc.is_in(pairs, pa.array(clicked_pairs)))
    notes["buys of items without a click in their session"] = int(unclicked.sum())
    notes["buys without an item"] = int((item < 0).sum())
    count = np.bincount(pc.unique(pairs).to_numpy() // items, minlength=sessions).astype(np.int32)
    return Purchases(
        bought=bought, first_time=first_time, item_count=count, item_bought=item_bought
    )


def _check_overlap(
    clicks: Events, buys: Events, position: np.ndarray, table: Table, buy_table: Table
) -> None:
    for pair in ((clicks.session_ids, buys.session_ids), (clicks.item_ids, buys.item_ids)):
        longest = [ids[-1].as_py() for ids in pair if len(ids)]
        if any(map(str.isdecimal, longest)) and any(map(GROUPED_DIGITS.fullmatch, longest)):
            raise InputError(
                f"{table.name} has ids such as {quote(longest[0])}, and {buy_table.name} such as "
                f"{quote(longest[1])}. Export both without marks between thousands."
            )
    matched = int((position >= 0).sum())
    if not matched:
        raise InputError(
            f"No purchases match the clicks: {buy_table.name} has sessions such as "
            f"{quote(buys.session_ids[0])}, and {table.name} such as "
            f"{quote(clicks.session_ids[0])}. Use files that cover the same sessions and spell "
            "their ids alike."
        )
    if len(position) > 2 * len(clicks.session_ids) and matched > 0.9 * len(clicks.session_ids) > 5:
        raise _swapped(table, buy_table, "has only a part of the sessions, and nearly all buy")


def _swapped(table: Table, buy_table: Table, evidence: str) -> InputError:
    return InputError(
        f"Clicks and buys look swapped: {table.name} {evidence}. "
        f"Pass it as --buys, and {buy_table.name} as --clicks."
    )


def _check_label_table(buys: Events, position: np.ndarray, clicks: Events, table: Table) -> None:
    """A table that lists sessions which did not buy must list them all."""
    listed = np.zeros(len(clicks.session_ids), bool)
    listed[position[position >= 0]] = True
    if not _session_labels(buys, table).all() and not listed.all():
        raise InputError(
            f"{table.name} has no label for {(~listed).sum():,} session(s) with clicks, such as "
            f"{quote(clicks.session_ids[listed.argmin()])}. Label them, remove their clicks, or "
            "list only the sessions that bought."
        )


def _from_labels(clicks: Events, table: Table) -> Purchases:
    bought = _session_labels(clicks, table)
    count = np.zeros(len(bought), np.int32)
    return Purchases(bought=bought, first_time=None, item_count=count, item_bought=None)


def _session_labels(events: Events, table: Table) -> np.ndarray:
    says = np.zeros((3, len(events.session_ids)), bool)  # no, yes and empty, by session
    says[events.label, events.session] = True
    no, yes, _ = says
    if (no == yes).any():
        session = int((no == yes).argmax())
        where = f"{table.name}: the session {quote(events.session_ids[session])}"
        if yes[session]:
            raise InputError(
                f"{where} is labelled both 1 and 0, expected one label a session. If 1 marks the "
                "rows that are purchases, pass --column event=NAME --set read.purchase_events=1 "
                "--set read.click_events=0."
            )
        raise InputError(f"{where} has no label. Fill it in, or score with --column label=none.")
    return yes
