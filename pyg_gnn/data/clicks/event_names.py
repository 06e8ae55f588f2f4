"""What the names in a column of events mean: a click, a purchase, or neither."""

from collections.abc import Collection

from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.roles import (
    simplify,
)
from pyg_gnn.io.table import Table

OTTO_COLUMNS = {"session", "aid", "ts", "type"}
_OTTO_EVENTS = {"0": "clicks", "1": "carts", "2": "orders"}  # as its Parquet copies number them
CLICK, PURCHASE, IGNORED, UNKNOWN = range(4)
USUAL_EVENTS = {
    CLICK: "view views viewed click clicks clicked pv page_view product_view product_viewed "
    "product_click item_view item_click view_item view_product select_item detail",
    PURCHASE: "purchase purchases purchased buy buys bought order orders ordered transaction "
    "order_completed order_placed sale",
    # These are no clicks. A model that reads every event takes them as inputs all the same.
    IGNORED: "cart carts add_to_cart add_cart cart_add add remove_from_cart remove view_cart "
    "checkout begin_checkout add_payment_info add_shipping_info refund add_to_wishlist wishlist "
    "fav favorite follow comment user_engagement "
    "search impression view_item_list session_start first_visit scroll",
}
_MEANINGS = {simplify(n): kind for kind, names in USUAL_EVENTS.items() for n in names.split()}
# These show a column of events under any name. Others, such as `search` or `sale`, may be pages.
ONLY_VIEWS = {n for n, kind in _MEANINGS.items() if kind == CLICK and n not in ("detail", "pv")}
ONLY_PURCHASES = {"purchase", "purchased", "transaction", "ordercompleted", "orderplaced"}


def is_listed(event: str, names: Collection[str]) -> bool:
    """Whether the user's list of `names` has that event, in any letter case."""
    return event.casefold() in (name.strip().casefold() for name in names)


def event_meaning(name: str, options: ReadOptions) -> int | None:
    for kind, names in (
        (PURCHASE, options.purchase_events),
        (CLICK, options.click_events),
        (IGNORED, options.ignored_events),
    ):
        if is_listed(name, names):
            return kind
    return _MEANINGS.get(simplify(name))


def otto_event_names(table: Table, options: ReadOptions) -> dict[str, str]:
    """The names of OTTO's numbered events, unless the user has said how to read the column."""
    if not OTTO_COLUMNS.issubset(table.columns) or "event" in options.columns:
        return {}
    if any(event_meaning(code, options) is not None for code in _OTTO_EVENTS):
        return {}
    codes = {value.removesuffix(".0") for value in table.sample(table.columns.index("type"))}
    return _OTTO_EVENTS if codes and codes <= _OTTO_EVENTS.keys() else {}


def holds_events(sample: list[str], options: ReadOptions) -> bool:
    meanings = {event_meaning(value, options) for value in set(sample)}
    return bool(meanings & {CLICK, PURCHASE}) or meanings == {IGNORED}


def known_share(sample: list[str], options: ReadOptions) -> float:
    known = {value for value in set(sample) if event_meaning(value, options) is not None}
    return sum(value in known for value in sample) / len(sample)
