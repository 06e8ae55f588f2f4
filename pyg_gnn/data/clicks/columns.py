"""Which column of a table of clicks or buys is which."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from pyg_gnn.data.clicks.event_names import (
    ONLY_PURCHASES,
    ONLY_VIEWS,
    holds_events,
    known_share,
)
from pyg_gnn.data.clicks.schema import column_fields
from pyg_gnn.data.splits import drop_false_split
from pyg_gnn.errors import InputError
from pyg_gnn.io.headers import Headers, by_names, headers_of, note_header
from pyg_gnn.io.ids import codes_of
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.roles import (
    NO_COLUMN,
    describe_columns,
    find_columns,
    name_counter,
    position_of,
    require,
    simplify,
)
from pyg_gnn.io.table import Table, quote
from pyg_gnn.io.times import DATE, looks_like_dates, looks_like_times, on_same_day

_ROLES = {
    "session": "session_id session user_session session_key sess_id sid visit_id visit "
    "ga_session_id",
    "user": "user_id userid user visitor_id visitor user_pseudo_id customer_id client_id uid",
    "item": "item_id product_id item product sku article_id sku_id item_sku product_sku "
    "product_code item_code article aid asin items_item_id",
    "time": "timestamp event_time event_timestamp datetime ts time timestamp_ms ts_ms time_ms "
    "timestamp_utc time_utc unix_time epoch click_time action_time clicked_at buy_time "
    "purchase_time purchased_at order_time occurred_at created_at event_date date",
    "date": "event_date date day",
    "elapsed": "timeframe elapsed_ms offset_ms time_offset_ms",
    "step": "step hit_number event_index event_number sequence_number sequence seq click_order",
    "event": "event_type event_name action_type interaction_type behavior_type event interaction "
    "behavior behaviour activity_type action type",
    "label": "label bought purchased is_purchase is_buy has_purchase purchase buy converted "
    "conversion target y",
}
_USER_NAMES = set(map(simplify, _ROLES["user"].split()))
SIGNS_OF_BUYS = {"price": "price", "quantity": "quantity qty"}  # sought, but not read
BUY_ROLES = ("buy_session", "buy_item", "buy_time")  # where the buys differ from the clicks
KEY_PART = "session part "  # and a number: the roles of a compound key's further columns
_VAGUE = ("type", "action")  # names of a column of events, and of much else
_OF_INPUTS = {"time", "elapsed", "step", "event"}  # the roles that are guessed by their values

LABELS = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), 1) | dict.fromkeys(
    ("0", "0.0", "false", "f", "no", "n"), 0
)


def roles() -> dict[str, str]:
    """The usual names of every column that is sought, the schema's among them."""
    return _ROLES | SIGNS_OF_BUYS | {name: f.usual_names for name, f in column_fields().items()}


def options_for_buys(options: ReadOptions) -> ReadOptions:
    """The buys follow the clicks' flags, but for `BUY_ROLES` and the columns of items."""
    own = {
        role.removeprefix("buy_"): column
        for role, column in options.columns.items()
        if role in BUY_ROLES
    }
    of_items = {name: NO_COLUMN for name, f in column_fields().items() if f.level != "session"}
    return options.replace(columns=options.columns | own | of_items)


def click_columns(table: Table, options: ReadOptions, *, labelled: bool) -> dict[str, int]:
    """`labelled` says that a table of buys comes with it."""
    optional = ("label", "event", "split", "user")
    found = by_names(
        table, options, "roles", lambda: named_columns(table, options, optional)
    ).copy()
    if not table.has_header:
        if not {"session", "item"} <= found.keys():
            _refuse_unnamed_extras(table, options)
        _place(table, found, options, ["session", "item", "category"])
    _go_by_values(table, found, options)
    roleless = by_names(table, options, "none", lambda: _without_role_in_training(table, options))
    for role in found.keys() & _OF_INPUTS - options.columns.keys() if roleless else ():
        if found[role] in roleless and role not in headers_of(options)["clicks"]["roles"]:
            del found[role]
    require(table, found, _ROLES, "session", "item")
    keys = [c for role, c in found.items() if role == "session" or role.startswith(KEY_PART)]
    if "user" not in options.columns and (len(keys) > 1 or options.session_gap):
        users = (c for c in keys if simplify(table.columns[c]) in _USER_NAMES)
        found.update(zip(["user"], users, strict=False))
    if labelled:
        found.pop("label", None)
    if "time" not in found and options.columns.get("time") is None:
        for column in (c for c in _unclaimed_times(table, found) if c not in roleless):
            raise _ask_for_time(table, column, "time", "go by the order of the rows")
    return found


def header_of_log(table: Table, kind: str, found: dict[str, int], options: ReadOptions) -> Headers:
    """`note_header`, with the parts of a compound key as one name."""
    headers = note_header(table, kind, found, options)
    for names in (header["roles"] for header in headers.values()):
        parts = [names.pop(r, "") for r in found if r == "session" or r.startswith(KEY_PART)]
        # The session comes first, so that it keeps a column that is the user's too.
        headers[kind]["roles"] = ({"session": "+".join(parts)} if all(parts) else {}) | names
    return headers


def ask_for_finer_times(table: Table, found: dict[str, int], options: ReadOptions) -> None:
    """Refuse to go by dates alone while a column of another name has the times of those days."""
    if "time" not in found or found.keys() & {"elapsed", "date"} or options.columns.get("time"):
        return
    if not _are_dates_alone(dates := table.sample(found["time"])):
        return
    for column in _unclaimed_times(table, found):
        if not _are_dates_alone(times := table.sample(column)) and on_same_day(dates[0], times[0]):
            raise InputError(
                f"{table.name}: {quote(table.columns[found['time']])} holds dates alone, and "
                f"{quote(table.columns[column])} times such as {quote(times[0])}. Use those with "
                f"--column time={column + 1}, or the dates with --column time={found['time'] + 1}."
            )


def event_column_is_guessed(table: Table, found: dict[str, int], options: ReadOptions) -> bool:
    """Whether the column of events was taken on a hint: its name or its values are unusual."""
    if "event" not in found or not table.has_header or options.columns.get("event"):
        return False
    name = table.columns[found["event"]]
    if simplify(name) in _VAGUE:
        return not holds_events(table.sample(found["event"]), options)
    return not name_counter({"event": _ROLES["event"]}, options)([name])


def buy_columns(table: Table, options: ReadOptions) -> dict[str, int]:
    """`options` are `options_for_buys`."""
    optional = [role for role in roles() if f"buy_{role}" not in options.columns]
    found = named_columns(table, options, optional)
    if not table.has_header:
        pair = len(table.columns) == 2 and "label" not in found and 1 not in found.values()
        if pair and all(value.lower() in LABELS for value in table.sample(1)):
            found["label"] = 1
        _place(table, found, options, ["session", "item"])
    _go_by_values(table, found, options)
    require(table, found, _ROLES, "session")
    if "time" not in found and options.columns.get("time") != NO_COLUMN:
        # Whatever its name, an only column of times is tried: it must fit the clicks' times.
        candidates = _unclaimed_times(table, found)
        if len(candidates) > 1:
            raise _ask_for_time(table, candidates[0], "buy_time", "do without")
        found.update(zip(["time"], candidates, strict=False))
    return found


def _without_role_in_training(table: Table, options: ReadOptions) -> set[int]:
    """A few rows of such a column may look like events or steps by chance."""
    header = headers_of(options).get("clicks")
    others = set(header["others"]) if header and table.has_header else set()
    return {column for column, name in enumerate(table.columns) if simplify(name) in others}


def named_columns(table: Table, options: ReadOptions, optional: Collection[str]) -> dict[str, int]:
    """`find_columns`, where the session may be a compound key such as `user+visit`."""
    key = options.columns.get("session", "")
    names = [key] if "+" not in key or key in table.columns else key.split("+")
    if len(names) > 1:
        options = options.replace(columns=options.columns | {"session": names[0]})
    found = find_columns(table, roles(), options, optional=optional)
    for number, name in enumerate(names[1:], 2):
        if (position := position_of(table, name)) is None:
            raise InputError(
                f"{table.name} has no column {quote(name)} for the session's key. "
                f"{describe_columns(table)} Correct --column session={key}."
            )
        found[f"{KEY_PART}{number}"] = position
    return found


def _place(table: Table, found: dict[str, int], options: ReadOptions, rest: list[str]) -> None:
    """Without a header, times and events are known by their values, and the `rest` by order."""

    def is_open(role: str) -> bool:
        return role not in found and options.columns.get(role) != NO_COLUMN

    free = []
    for column in range(len(table.columns)):
        if column in found.values() or not (sample := table.sample(column)):
            continue
        if looks_like_dates(sample):
            if is_open("time"):
                found["time"] = column
        elif is_open("event") and holds_events(sample, options):
            found["event"] = column
        else:
            free.append(column)
    if is_open("time") and 1 in free and len(free) + len(found.keys() - {"event"}) > 2:
        found["time"] = free.pop(free.index(1))  # as in YooChoose; if it is none, that is reported
    found.update(zip(filter(is_open, rest), free, strict=False))


def _go_by_values(table: Table, found: dict[str, int], options: ReadOptions) -> None:
    """Names such as `type`, `label` and `date` are common: their values must fit as well."""
    if options.columns.get("event") is None:
        _find_events(table, found, options)
    _drop_needless_order(table, found, options)
    if "label" in found and options.columns.get("label") is None:
        sample = table.sample(found["label"])
        if "item" in found and not any(value.lower() in LABELS for value in sample):
            del found["label"]
    drop_false_split(table, found, options)
    if "date" in found:
        clock = table.sample(found["time"])[:1] if "time" in found else []
        if not (clock and re.match(r"\d\d?:\d\d", clock[0])):
            del found["date"]


def _find_events(table: Table, found: dict[str, int], options: ReadOptions) -> None:
    """Missing the column of events, whatever its name, would make clicks of the purchases."""
    if "event" in found:
        vague = simplify(table.columns[found["event"]]) in _VAGUE
        if not vague or holds_events(table.sample(found["event"]), options):
            return
        del found["event"]
    for column in _unclaimed(table, found):
        sample = table.sample(column)
        names = {simplify(value) for value in set(sample)}
        views = not ONLY_VIEWS.isdisjoint(names) and known_share(sample, options) > 0.5
        if len(names) <= 20 and (views or not ONLY_PURCHASES.isdisjoint(names)):
            found["event"] = column
            return


def find_unnamed_events(table: Table, found: dict[str, int], options: ReadOptions) -> None:
    """A `type` with a few unknown values is the event if it is neither an item's nor a visit's."""
    if "event" in found or "event" in options.columns:
        return
    for column in (c for c in _unclaimed(table, found) if simplify(table.columns[c]) in _VAGUE):
        first = next(table.chunks([column, found["item"], found["session"]]), None)
        if first is None or pa.types.is_nested(first[0].values.type):
            continue
        kind, *owners = (codes_of(cells.text().dictionary_encode()) for cells in first)
        if kind.min() >= 0 and kind.max() < 20 and all(_varies(kind, own) for own in owners):
            found["event"] = column
            return


def _varies(kind: np.ndarray, owner: np.ndarray) -> bool:
    """Whether more than a stray few of the owners have several kinds. Both are codes [rows]."""
    pairs = np.unique((owner.astype(np.int64) * (kind.max() + 1) + kind)[owner >= 0])
    kinds = np.bincount(pairs // (kind.max() + 1), minlength=1)
    return bool((kinds > 1).mean() > 0.01)


def _drop_needless_order(table: Table, found: dict[str, int], options: ReadOptions) -> None:
    """A usual name is taken for `elapsed` only beside dates alone, and for `step` with numbers."""
    for role in found.keys() & {"elapsed", "step"} if "session" in found else ():
        sample, sessions = table.sample(found[role]), table.sample(found["session"])
        numbers = sample and all(re.fullmatch(r"\d+(\.0)?", value) for value in sample)
        # It is filled in, and tells a session's rows apart, even if they all come twice.
        orders = 2 * len(set(zip(sessions, sample, strict=False))) >= len(sessions)
        fits = numbers and orders and len(sample) >= len(sessions)
        if not fits and options.columns.get(role) is None:
            del found[role]
    if "elapsed" in found and "time" not in found:
        found["step"] = found.pop("elapsed")  # Without a date, it tells only the order.
    by_name = "elapsed" in found and options.columns.get("elapsed") is None
    if by_name and not _are_dates_alone(table.sample(found["time"])):
        del found["elapsed"]


def _are_dates_alone(sample: list[str]) -> bool:
    return all(re.fullmatch(rf"({DATE}|\d{{8}})([ T]00:00:00.*)?", value) for value in sample)


def _unclaimed(table: Table, found: dict[str, int]) -> list[int]:
    return [column for column in range(len(table.columns)) if column not in found.values()]


def _refuse_unnamed_extras(table: Table, options: ReadOptions) -> None:
    samples = map(table.sample, range(len(table.columns)))
    width = sum(bool(sample) and not holds_events(sample, options) for sample in samples)
    if width <= 4:
        return
    swapped = "It looks like YooChoose's buys: are clicks and buys swapped? " if width == 5 else ""
    raise InputError(
        f"{table.name}: clicks without a header are session, time, item and category. "
        f"{describe_columns(table)} {swapped}If these are the clicks, give positions, such as "
        "--column session=1 --column time=2 --column item=3."
    )


def _unclaimed_times(table: Table, found: dict[str, int]) -> list[int]:
    """The other columns that hold times. Long numbers under a name such as `user_id` are none."""
    columns = []
    for column in _unclaimed(table, found):
        name, sample = simplify(table.columns[column]), table.sample(column)
        is_code = re.search("(id|code|key|number|no|nr|user|visitor|phone|ean|sku)$", name)
        if (sample and "timestamp" in name) or (
            looks_like_dates(sample) if is_code else looks_like_times(sample)
        ):
            columns.append(column)
    return columns


def _ask_for_time(table: Table, column: int, role: str, otherwise: str) -> InputError:
    return InputError(
        f"{table.name} has no column with a usual name for the time, but "
        f"{quote(table.columns[column])} holds {quote(table.sample(column)[0])}. Use it with "
        f"--column {role}={column + 1}, or {otherwise} with --column {role}=none."
    )
