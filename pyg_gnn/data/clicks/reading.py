"""Tables of clicks and buys to a `ClickLog`."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from pyg_gnn.data.clicks import incomplete, sessions
from pyg_gnn.data.clicks.buy_times import covered_sessions
from pyg_gnn.data.clicks.buys import from_labels, match_buys, swapped
from pyg_gnn.data.clicks.columns import (
    BUY_ROLES,
    ask_for_finer_times,
    buy_columns,
    click_columns,
    event_column_is_guessed,
    find_unnamed_events,
    header_of_log,
    options_for_buys,
    roles,
)
from pyg_gnn.data.clicks.event_names import (
    CLICK,
    IGNORED,
    OTTO_COLUMNS,
    PURCHASE,
    event_meaning,
    otto_event_names,
)
from pyg_gnn.data.clicks.events import MOST_NAMES, Events, UnknownEvents, read_rows
from pyg_gnn.data.clicks.inputs import Inputs, OtherColumns, by_click, read_columns
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.clicks.schema import FIELDS
from pyg_gnn.data.clicks.session_key import VISIT_GAP, with_session_key
from pyg_gnn.data.clicks.users import find_users
from pyg_gnn.data.features.reading import Features
from pyg_gnn.data.splits import check_unused_split
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.headers import Headers, TrainedOptions, by_names, with_trained_names
from pyg_gnn.io.ids import NO_IDS, common_type, positions, positions_of_few
from pyg_gnn.io.options import DEFAULT_OPTIONS, ReadOptions
from pyg_gnn.io.sources import open_table
from pyg_gnn.io.table import Table, matches, quote, thinned
from pyg_gnn.io.times import HOUR_MS, INVALID, YEAR_MS, describe_period, now
from pyg_gnn.progress import working
from pyg_gnn.storage.files import Source


def read_events(
    clicks: Source,
    buys: Source | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    scoring: bool = False,
    inputs: Inputs | None = None,
) -> ClickLog:
    """Read a shop's log.

    Purchases come from `buys` if it is given, else from the purchase events among `clicks`, else
    from a label column there. A log with none of these has no field `bought`. One that is read for
    `scoring` need have no clicks, and its purchases need not cover it. Without `inputs`, it holds
    only the clicks on items, with their times and the schema's columns.
    """
    usual = roles()
    options.require_known(("clicks", "buys", "items", "users"), [*usual, *BUY_ROLES])
    table = open_table(clicks, "clicks", usual, options)
    if inputs is not None and inputs.events is None:
        keyed = with_session_key(table, options, by_values=True)
    else:
        find_key = partial(with_session_key, table, options, by_values=False)
        keyed = by_names(table, options, "key", find_key)
    key = keyed.columns.get("session", "") if keyed is not options else ""
    if not isinstance(keyed, TrainedOptions) and (names := otto_event_names(table, keyed)):
        keyed = TrainedOptions(**dict(keyed), event_names=names)
    try:
        log = _read(table, buys, keyed, scoring, inputs)
    except sessions.LongPausesError:
        if not OTTO_COLUMNS.issubset(table.columns):
            raise
        # What OTTO calls a session is all that a visitor did in some weeks.
        log = _read(table, buys, keyed.replace(session_gap=VISIT_GAP), scoring, inputs)
        log.inferred["session_gap"] = VISIT_GAP
    if isinstance(keyed, TrainedOptions) and keyed.event_names:
        log.inferred["event_names"] = keyed.event_names
    if "+" in key:
        log.inferred["columns"] = {"session": key}
    if header := log.inferred.get("headers", {}).get("clicks"):
        header["asked"] = options.columns | log.inferred.get("columns", {})
    return log


@dataclass(kw_only=True, slots=True)
class _Rows:
    """A log's events as they were read, before they are grouped into sessions."""

    table: Table
    columns: dict[str, int]
    buy_table: Table  # `table` itself, unless the buys have their own
    buy_columns: dict[str, int]
    clicks: Events
    buys: Events | None
    others: list[Events]  # the purchases and the ignored events, if `table` has several kinds
    check: DataCheck
    headers: Headers
    features: Features | None = None


def _read(
    table: Table, buys: Source | None, options: ReadOptions, scoring: bool, inputs: Inputs | None
) -> ClickLog:
    rows = _read_tables(table, buys, options, scoring, inputs)
    if inputs:
        rows.features = read_columns(table, rows.columns, options, inputs, rows.check)
        _name_events(rows.clicks, rows.buys, table, options, inputs, rows.check)
    if rows.features and rows.clicks.position is None:
        rows.clicks.position = np.arange(len(rows.clicks))
    _drop_incomplete(rows, options, scoring)
    _align_times(rows.clicks, rows.others, rows.buys, options, rows.check)
    # A ticking thread would cost more than the work on a few sessions.
    with working("Grouping the clicks") if len(rows.clicks) > 100_000 else nullcontext():
        return _as_log(rows, options, scoring, inputs)


def _read_tables(
    table: Table, buys: Source | None, options: ReadOptions, scoring: bool, inputs: Inputs | None
) -> _Rows:
    of_buys = options_for_buys(options) if buys is not None else options
    names = options.event_names if isinstance(options, TrainedOptions) else {}
    options = by_names(table, options, "names", partial(_with_names, table, options, bool(names)))
    columns = click_columns(table, options, labelled=buys is not None)
    if inputs and inputs.events is None and not inputs.purchases:  # It would be no input either.
        find_unnamed_events(table, columns, options)
    headers = {} if scoring else header_of_log(table, "clicks", columns, options)
    if not (inputs and inputs.users):
        columns.pop("user", None)
    if not (scoring or options.rounded_times):  # A trained model goes on with what it had.
        ask_for_finer_times(table, columns, options)
    buy_table, columns_of_buys, unknown = table, columns, UnknownEvents()
    if buys is not None:
        buy_table = open_table(buys, "buys", roles(), of_buys)
        columns_of_buys = buy_columns(buy_table, with_trained_names(buy_table, "buys", of_buys))
        headers |= header_of_log(buy_table, "buys", columns_of_buys, of_buys)
        _refuse_swapped(table, columns, buy_table, columns_of_buys)
    clicked, *others = read_rows(
        table, columns, options, (CLICK, PURCHASE, IGNORED), unknown, inputs, names
    )
    table.require_rows()
    check = table.check("clicks", columns) | check_unused_split(table, columns, options)
    if event_column_is_guessed(table, columns, options):
        check.attention.append(
            f"The column {quote(table.columns[columns['event']])} is read as the kind of event, by "
            "its values. Confirm that with --column event=NAME, or pass --column event=none."
        )
    bought, seeks_buys = None, inputs is None or inputs.purchases
    if buys is not None:
        (bought,) = read_rows(buy_table, columns_of_buys, options, (PURCHASE,), unknown)
        check |= buy_table.check("buys", columns_of_buys)
        check.count("clicks: purchase events left out", len(others[0]) if others else 0)
    elif others and seeks_buys and (len(others[0]) or clicked.label is None):
        bought = others[0]
        bought.label = None
        check.count("clicks: purchase events", len(bought))
    unknown.refuse()
    return _Rows(
        table=table,
        columns=columns,
        buy_table=buy_table,
        buy_columns=columns_of_buys,
        clicks=clicked,
        buys=bought,
        others=others,
        check=check,
        headers=headers,
    )


def _with_names(table: Table, options: ReadOptions, numbered_events: bool) -> ReadOptions:
    options = with_trained_names(table, "clicks", options)
    if numbered_events and "type" in table.columns and "event" not in options.columns:
        return options.replace(columns=options.columns | {"event": "type"})
    return options


def _drop_incomplete(rows: _Rows, options: ReadOptions, scoring: bool) -> None:
    check = rows.check
    rows.others += incomplete.drop_incomplete_clicks(rows.clicks, rows.table, rows.columns, check)
    if not len(rows.clicks) and not scoring:
        raise InputError(
            f"{rows.table.name} has no clicks on items among its events. "
            "Name the events that count as clicks with --set read.click_events=NAME."
        )
    if rows.buys is not None:
        incomplete.drop_incomplete_buys(rows.buys, rows.buy_table, rows.buy_columns, check)
    for events in rows.others:
        if events is not rows.buys:
            incomplete.drop_sessionless(events, options)


def _as_log(rows: _Rows, options: ReadOptions, scoring: bool, inputs: Inputs | None) -> ClickLog:
    clicks, table, check = rows.clicks, rows.table, rows.check
    fields = {"first_row": _first_rows(clicks)} if inputs and not inputs.purchases else {}
    ptr = sessions.group_by_session(clicks, table, options, check)
    _refuse_item_lists(clicks, table)
    fields |= {"item": clicks.item} | ({} if clicks.time is None else {"time": clicks.time})
    fields |= _further_fields(clicks, table)
    ids = clicks.ids | {"item": clicks.item_ids}
    more, past = OtherColumns({}, {}, [], []), None
    if rows.features and clicks.position is not None:
        more = by_click(rows.features, clicks.position, clicks.time, check)
        rows.features = None  # This frees a copy of every other column.
        fields, ids = fields | more.fields, ids | more.ids
    if inputs and "user" in clicks.fields:
        of_users, ids["user"], past = find_users(
            clicks, ptr, rows.buys, inputs.past, options, check
        )
        fields |= of_users
    if rows.buys is not None:
        fields, ids = _with_buys(fields, ids, rows, rows.buys, ptr, scoring)
    elif clicks.label is not None:
        fields |= from_labels(clicks, table)
    clickless = _not_among([events.session_ids for events in rows.others], clicks.session_ids)
    check.count("sessions without a click on an item", len(clickless))
    id_types = (
        events.integer_types["session"] for events in (clicks, *rows.others) if events.session_ids
    )
    return ClickLog(
        session_ids=clicks.session_ids,
        clickless_ids=clickless,
        click_ptr=ptr,
        fields=fields,
        ids=ids,
        check=check,
        session_type=common_type(*id_types),
        item_type=clicks.integer_types["item"],
        number_names=more.number_names,
        text_names=more.text_names,
        inferred={"headers": rows.headers} if rows.headers else {},
        past=past,
    )


def _with_buys(
    fields: dict[str, np.ndarray],
    ids: dict[str, pa.Array],
    rows: _Rows,
    buys: Events,
    ptr: np.ndarray,
    scoring: bool,
) -> tuple[dict[str, np.ndarray], dict[str, pa.Array]]:
    """The log's `fields` and `ids`, with all that the buys tell."""
    clicks, buy_table = rows.clicks, rows.buy_table
    labelled = buys.label is not None and not buys.label.all()
    if labelled:  # Such a table lists all sessions, so its other columns say no more.
        place = positions(clicks.session_ids, buys.session_ids)
        of_labels = _further_fields(buys, buy_table)
        fields = {name: values[place] for name, values in of_labels.items()} | fields
        ids = buys.ids | ids
    elif "split" in buys.fields.keys() - fields.keys():
        raise InputError(
            f"{buy_table.name} has a split column, but lists only sessions that bought. "
            "Put the column in the clicks, or pass --column split=none."
        )
    fields = fields | match_buys(clicks, ptr, buys, (rows.table, buy_table), rows.check)
    if clicks.time is not None and not (scoring or labelled):
        fields["covered"] = covered_sessions(clicks.time, ptr, fields, rows.check)
    return fields, ids


def _name_events(
    clicks: Events,
    buys: Events | None,
    table: Table,
    options: ReadOptions,
    inputs: Inputs,
    check: DataCheck,
) -> None:
    """Say which kinds of event are inputs, and give those without an item their node."""
    if "event" not in clicks.fields:
        return
    names = clicks.ids["event"].to_pylist()
    counts = np.bincount(clicks.fields["event"], minlength=len(names))
    listed = {
        names[k]: f"{quote(names[k], 30)} ({counts[k]:,})" for k in np.argsort(-counts)[:MOST_NAMES]
    }
    check.notes["clicks: events that are inputs"] = ", ".join(listed.values())
    own = [text for name, text in listed.items() if event_meaning(name, options) is None]
    # If no event is known as a purchase, one of the unknown ones may be.
    may_hide_purchases = inputs.events is None and own and buys is not None and not len(buys)
    if len(names) > MOST_NAMES or may_hide_purchases:
        unknown = {n: counts[k] for k, n in enumerate(names) if event_meaning(n, options) is None}
        UnknownEvents(Counter(unknown), table.name).refuse()
    if own and inputs.events is None and inputs.purchases:
        check.attention.append(
            f"These events are taken as inputs: {', '.join(own)}. If one is a purchase, or follows "
            "one, say so with --set read.purchase_events=NAME or read.ignored_events=NAME."
        )
    if inputs.events is None or inputs.events or not inputs.purchases:
        incomplete.put_on_no_item(clicks)
    clicks.fields["event"] = clicks.fields["event"].astype(np.int8)


def _first_rows(clicks: Events) -> np.ndarray:
    first = np.full(len(clicks.session_ids), len(clicks))
    np.minimum.at(first, clicks.session, np.arange(len(clicks)))
    return first


def _further_fields(events: Events, table: Table) -> dict[str, np.ndarray]:
    """The schema's further columns, each with a value for every row or for every session."""
    fields = {name: values for name, values in events.fields.items() if name != "user"}
    for name, values in list(fields.items()):
        if (field := FIELDS[name]).level == "session":
            filled = (values != field.missing) & (values == values)  # NaN differs from itself.
            session, values = events.session[filled], values[filled]
            fields[name] = np.full(len(events.session_ids), field.missing)
            fields[name][session] = values
            if (differs := fields[name][session] != values).any():
                raise InputError(
                    f"{table.name}: the session {quote(events.session_ids[session[differs][0]])} "
                    f"has more than one {name}. Give it one, or pass --column {name}=none."
                )
    return fields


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
        lists = matches(thinned(clicks.item_ids, 1000), r"\[.*\]|\d+([,;| ] ?\d+)+")
        if lists.mean() > 0.5:
            raise InputError(
                f"{table.name} has one row a session, with lists of items such as "
                f"{quote(clicks.item_ids[-1])}. Give each click a row of its own."
            )
