"""Which column of a table of clicks or buys is which, and what its event names and labels mean."""

import re
from dataclasses import replace

from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.roles import (
    NO_COLUMN,
    chosen_column,
    describe_columns,
    find_columns,
    require,
    simplify,
)
from pyg_gnn.io.table import Table, quote
from pyg_gnn.io.times import looks_like_dates

ROLES = ("session", "item", "time", "date", "category", "event", "bought", "price", "quantity")

CLICK, PURCHASE, IGNORED = range(3)
USUAL_EVENTS = {
    CLICK: "view views viewed click clicks clicked pv page_view product_view product_viewed "
    "product_click item_view item_click view_item view_product select_item detail",
    PURCHASE: "purchase purchases purchased buy buys bought order orders ordered transaction "
    "order_completed order_placed sale",
    # Steps of buying are no clicks: a model that saw them would be told the answer.
    IGNORED: "cart carts add_to_cart add_cart cart_add add remove_from_cart remove view_cart "
    "checkout begin_checkout add_payment_info add_shipping_info refund add_to_wishlist wishlist "
    "fav favorite search impression view_item_list session_start first_visit scroll",
}
_MEANINGS = {simplify(n): kind for kind, names in USUAL_EVENTS.items() for n in names.split()}
LABELS = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), 1) | dict.fromkeys(
    ("0", "0.0", "false", "f", "no", "n"), 0
)


def event_meaning(name: str, options: ReadOptions) -> int | None:
    for kind, names in (
        (PURCHASE, options.purchase_events),
        (CLICK, options.click_events),
        (IGNORED, options.ignored_events),
    ):
        if name.casefold() in (other.strip().casefold() for other in names):
            return kind
    return _MEANINGS.get(simplify(name))


def click_columns(table: Table, options: ReadOptions, *, labelled: bool) -> dict[str, int]:
    """`labelled` says that a table of buys comes with it."""
    found = find_columns(table, ROLES, options, optional=("bought", "event"))
    if not table.has_header:
        if not {"session", "item"} <= found.keys():
            _refuse_unnamed_extras(table, options)
        _place(table, found, options, ["session", "item", "category"])
    _drop_lookalikes(table, found, options)
    require(table, found, "session", "item")
    if labelled:
        found.pop("bought", None)
    if "time" not in found and chosen_column("time", options) is None:
        _refuse_unclaimed_times(table, found)
    return found


def buy_columns(table: Table, options: ReadOptions) -> dict[str, int]:
    own = {r[4:]: column for r, column in options.columns.items() if r.startswith("buy_")}
    shared = {r: column for r, column in options.columns.items() if r != "category"}
    options = replace(options, columns=shared | own)
    found = find_columns(table, ROLES, options, optional=set(ROLES) - own.keys())
    found.pop("category", None)
    if not table.has_header:
        pair = len(table.columns) == 2 and "bought" not in found and 1 not in found.values()
        if pair and all(value.lower() in LABELS for value in table.sample(1)):
            found["bought"] = 1
        _place(table, found, options, ["session", "item"])
    _drop_lookalikes(table, found, options)
    require(table, found, "session")
    return found


def _place(table: Table, found: dict[str, int], options: ReadOptions, rest: list[str]) -> None:
    """Without a header, times and events are known by their values, and the `rest` by order."""

    def is_open(role: str) -> bool:
        return role not in found and chosen_column(role, options) != NO_COLUMN

    free = []
    for column in range(len(table.columns)):
        if column in found.values() or not (sample := table.sample(column)):
            continue
        if looks_like_dates(sample):
            if is_open("time"):
                found["time"] = column
        elif is_open("event") and _holds_events(sample, options):
            found["event"] = column
        else:
            free.append(column)
    if is_open("time") and 1 in free and len(free) + len(found.keys() - {"event"}) > 2:
        found["time"] = free.pop(free.index(1))  # as in YooChoose; if it is none, that is reported
    found.update(zip(filter(is_open, rest), free, strict=False))


def _drop_lookalikes(table: Table, found: dict[str, int], options: ReadOptions) -> None:
    """Names such as `type`, `label` and `date` are common: their values must fit as well."""
    if "event" in found and chosen_column("event", options) is None:
        vague = simplify(table.columns[found["event"]]) in ("type", "action")
        if vague and not _holds_events(table.sample(found["event"]), options):
            del found["event"]
    if "bought" in found and chosen_column("bought", options) is None:
        sample = table.sample(found["bought"])
        if "item" in found and not any(value.lower() in LABELS for value in sample):
            del found["bought"]
    if "date" in found:
        clock = table.sample(found["time"])[:1] if "time" in found else []
        if not (clock and re.match(r"\d\d?:\d\d", clock[0])):
            del found["date"]


def _holds_events(sample: list[str], options: ReadOptions) -> bool:
    return any(event_meaning(value, options) in (CLICK, PURCHASE) for value in set(sample))


def _refuse_unnamed_extras(table: Table, options: ReadOptions) -> None:
    samples = map(table.sample, range(len(table.columns)))
    width = sum(bool(sample) and not _holds_events(sample, options) for sample in samples)
    if width <= 4:
        return
    swapped = "It looks like YooChoose's buys: are clicks and buys swapped? " if width == 5 else ""
    raise InputError(
        f"{table.name}: clicks without a header are session, time, item and category. "
        f"{describe_columns(table)} {swapped}If these are the clicks, give positions, such as "
        "--column session=1 --column time=2 --column item=3."
    )


def _refuse_unclaimed_times(table: Table, found: dict[str, int]) -> None:
    """Going by the order of the rows would be wrong if the times are there under another name."""
    for column, name in enumerate(table.columns):
        if column in found.values() or not (sample := table.sample(column)):
            continue
        if looks_like_dates(sample) or re.search(r"(?i)time_?stamp", name):
            raise InputError(
                f"{table.name} has no column with a usual name for the time, but {quote(name)} "
                f"holds {quote(sample[0])}. Use it with --column time={column + 1}, or go by the "
                "order of the rows with --column time=none."
            )
