"""Tables of clicks and buys to a `ClickLog`."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pyg_gnn.data.clicks import incomplete, sessions
from pyg_gnn.data.clicks.buy_times import covered_sessions
from pyg_gnn.data.clicks.buys import from_labels, match_buys, swapped
from pyg_gnn.data.clicks.columns import (
    CLICK,
    IGNORED,
    PURCHASE,
    ROLES,
    ask_for_finer_times,
    buy_columns,
    click_columns,
    is_guessed,
)
from pyg_gnn.data.clicks.events import Events, UnknownEvents, read_rows
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import NO_IDS, common_type, positions_of_few
from pyg_gnn.io.options import DEFAULT_OPTIONS, ReadOptions
from pyg_gnn.io.sources import open_table
from pyg_gnn.io.table import Table, matches, quote
from pyg_gnn.io.times import HOUR_MS, INVALID, YEAR_MS, describe_period, now
from pyg_gnn.progress import working
from pyg_gnn.storage.files import Source


def read_events(
    clicks: Source,
    buys: Source | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    scoring: bool = False,
) -> ClickLog:
    """Read a shop's log.

    Purchases come from `buys` if it is given, else from the purchase events among `clicks`, else
    from a label column there. A log with none of these has `purchases=None`. One that is read for
    `scoring` need have no clicks, and its purchases need not cover it.
    """
    table = open_table(clicks, "clicks", ROLES, options)
    columns = click_columns(table, options, labelled=buys is not None)
    if not (scoring or options.rounded_times):  # A trained model goes on with what it had.
        ask_for_finer_times(table, columns, options)
    buy_table, columns_of_buys, unknown = table, columns, UnknownEvents()
    if buys is not None:
        buy_table = open_table(buys, "buys", ROLES, options)
        columns_of_buys = buy_columns(buy_table, options)
        _refuse_swapped(table, columns, buy_table, columns_of_buys)
    # `others` are the purchases and the ignored events, if the table has several kinds.
    clicked, *others = read_rows(table, columns, options, (CLICK, PURCHASE, IGNORED), unknown)
    table.require_rows()
    check, bought = table.check("clicks", columns), None
    if is_guessed(table, columns, options):
        check.attention.append(
            f"The column {quote(table.columns[columns['event']])} is read as the kind of event, by "
            "its values. Confirm that with --column event=NAME, or pass --column event=none."
        )
    if buys is not None:
        (bought,) = read_rows(buy_table, columns_of_buys, options, (PURCHASE,), unknown)
        check |= buy_table.check("buys", columns_of_buys)
        check.count("clicks: purchase events left out", len(others[0]) if others else 0)
    elif others and (len(others[0]) or clicked.label is None):
        bought = others[0]
        bought.label = None
        check.count("clicks: purchase events", len(bought))
    unknown.refuse()

    others += incomplete.drop_incomplete_clicks(clicked, table, columns, check)
    if not len(clicked) and not scoring:
        raise InputError(
            f"{table.name} has no clicks on items among its events. "
            "Name the events that count as clicks with --set read.click_events=NAME."
        )
    if bought is not None:
        incomplete.drop_incomplete_buys(bought, buy_table, columns_of_buys, check)
    for events in others:
        if events is not bought:
            incomplete.drop_sessionless(events, options)
    _align_times(clicked, others, bought, options, check)

    purchases = None
    # A ticking thread would cost more than the work on a few sessions.
    with working("Grouping the clicks") if len(clicked) > 100_000 else nullcontext():
        ptr = sessions.group_by_session(clicked, table, options, check)
        _refuse_item_lists(clicked, table)
        if bought is not None:
            labelled = bought.label is not None and not bought.label.all()
            purchases = match_buys(clicked, ptr, bought, (table, buy_table), check)
            if clicked.time is not None and not (scoring or labelled):
                covered = covered_sessions(clicked.time, ptr, purchases, check)
                purchases = replace(purchases, covered=covered)
        elif clicked.label is not None:
            purchases = from_labels(clicked, table)
    clickless = _not_among([events.session_ids for events in others], clicked.session_ids)
    check.count("sessions without a click on an item", len(clickless))
    id_types = (
        events.integer_types["session"] for events in (clicked, *others) if events.session_ids
    )
    return ClickLog(
        session_ids=clicked.session_ids,
        item_ids=clicked.item_ids,
        category_ids=clicked.category_ids,
        clickless_ids=clickless,
        click_ptr=ptr,
        item=clicked.item,
        category=clicked.category,
        time=clicked.time,
        purchases=purchases,
        check=check,
        has_category_column="category" in columns,
        session_type=common_type(*id_types),
        item_type=clicked.integer_types["item"],
    )


def _align_times(
    clicks: Events,
    others: list[Events],
    buys: Events | None,
    options: ReadOptions,
    check: DataCheck,
) -> None:
    """Put all rows on one clock, note their periods, and cut sessions at gaps if asked to."""
    apart = [] if buys is None or any(buys is events for events in others) else [buys]
    tables = [clicks, *others, *apart]
    if clicks.elapsed is not None:
        sessions.add_elapsed(tables)
    if buys is not None and buys.time is not None and options.buy_time_shift:
        shift = round(options.buy_time_shift * HOUR_MS)
        buys.time = np.where(buys.time == INVALID, INVALID, buys.time + shift)
    for kind, events in (("clicks", clicks), ("buys", buys)):
        if events is not None and events.time is not None and len(events):
            last = events.time.max()
            first = events.time.min(where=events.time != INVALID, initial=last)
            check.notes[f"{kind}: period"] = period = describe_period(first, last)
            if last > now() + YEAR_MS:
                check.attention.append(f"The {kind} reach into the future: {period}.")
    if options.session_gap:
        sessions.cut_at_gaps(tables, options.session_gap)


def _not_among(lists: list[pa.LargeStringArray], known: pa.LargeStringArray) -> pa.LargeStringArray:
    if not any(map(len, lists)):
        return NO_IDS
    ids = pa.concat_arrays(lists).unique()
    return ids.filter(positions_of_few(ids, known) < 0).sort()


def _refuse_swapped(
    table: Table, columns: dict[str, int], buy_table: Table, columns_of_buys: dict[str, int]
) -> None:
    if {"price", "quantity"} <= columns.keys() - columns_of_buys.keys() and (
        {"item", "time"} <= columns_of_buys.keys() and "event" not in columns
    ):
        raise swapped(table, buy_table, "has prices and quantities, and the buys have none")


def _refuse_item_lists(clicks: Events, table: Table) -> None:
    """With a row for each session, a cell such as `5,6,5` would be one click on a new item."""
    if len(clicks) == len(clicks.session_ids) >= 20:
        lists = matches(clicks.item_ids[:: len(clicks) // 1000 + 1], r"\[.*\]|\d+([,;| ] ?\d+)+")
        if lists.mean() > 0.5:
            raise InputError(
                f"{table.name} has one row a session, with lists of items such as "
                f"{quote(clicks.item_ids[-1])}. Give each click a row of its own."
            )
