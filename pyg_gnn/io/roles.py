"""Finding the column that plays a role, by its usual names or by the user's word."""

import re
from collections.abc import Callable, Collection
from functools import lru_cache

from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.table import Table, quote, quote_some

# The best name first. Letter case, spaces and punctuation do not count.
USUAL_NAMES = {
    "session": "session_id session user_session session_key sess_id sid visit_id visit",
    "item": "item_id product_id item product sku article_id sku_id item_sku product_sku "
    "product_code item_code article aid asin",
    "time": "timestamp event_time event_timestamp datetime ts time timestamp_ms ts_ms time_ms "
    "timestamp_utc time_utc unix_time epoch click_time clicked_at buy_time purchase_time "
    "purchased_at order_time occurred_at created_at event_date date",
    "elapsed": "timeframe elapsed_ms offset_ms time_offset_ms",
    "step": "step hit_number event_index event_number sequence_number sequence seq click_order",
    "date": "event_date date day",
    "category": "category category_id item_category product_category category_code cat",
    "event": "event_type event_name action_type interaction_type behavior_type event interaction "
    "behavior behaviour activity_type action type",
    "bought": "label bought purchased is_purchase is_buy has_purchase purchase buy converted "
    "conversion target y",
    "price": "price",
    "quantity": "quantity qty",
    "id": "id node_id node vertex_id vertex paper_id",
    "label": "label class class_label labels target y class_name",
    "source": "source src from source_id src_id from_id source_node from_node from_node_id id_1 "
    "node_1 node_id_1 start_id citing citing_paper_id head u",
    "target": "target dst to target_id dst_id to_id target_node to_node to_node_id id_2 node_2 "
    "node_id_2 end_id cited cited_paper_id destination dest tgt tail v",
}
OPTION_FOR = {"bought": "label"}  # Users know one word, "label", for sessions and for nodes.
NO_COLUMN = "none"


@lru_cache(maxsize=4096)
def simplify(name: str) -> str:
    """`Session ID`, `sessionId` and `session_id` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


_USUAL = {role: [*map(simplify, names.split())] for role, names in USUAL_NAMES.items()}


def chosen_column(role: str, options: ReadOptions) -> str | None:
    """What the user said with --column, if anything."""
    return options.columns.get(OPTION_FOR.get(role, role))


def name_counter(roles: Collection[str], options: ReadOptions) -> Callable[[list[str]], int]:
    """A function that counts how many of `roles` a row of cells names."""
    role_of = {name: role for role in roles for name in _USUAL[role]}
    for role in roles:
        for chosen in (chosen_column(role, options), options.columns.get(f"buy_{role}")):
            for name in (chosen, *chosen.split("+")) if chosen else ():
                if not name.isdecimal() and name != NO_COLUMN:
                    role_of[simplify(name)] = role

    def count(row: list[str]) -> int:
        words = (cell for cell in row if 0 < len(cell) < 200 and cell[0] not in "-0123456789")
        return len({role_of[name] for name in map(simplify, words) if name in role_of})

    return count


def find_columns(
    table: Table, roles: Collection[str], options: ReadOptions, *, optional: Collection[str] = ()
) -> dict[str, int]:
    """The position of each role that the table has.

    A column that the user named must exist, unless its role is `optional`: one set of options
    serves two tables, and the later use of a model on a table without labels.
    """
    simple = [simplify(name) for name in table.columns]
    found: dict[str, int] = {}
    settled = set()
    for role in roles if options.columns else ():
        chosen = chosen_column(role, options)
        if chosen is None:
            continue
        position = position_of(table, chosen)
        if position in found.values():
            raise InputError(f"--column gives {quote(chosen)} two roles. Give each its own column.")
        if position is not None:
            found[role] = position
        elif chosen != NO_COLUMN and role not in optional:
            raise InputError(
                f"{table.name} has no column {quote(chosen)}. {describe_columns(table)} "
                f"Correct --column {OPTION_FOR.get(role, role)}=NAME."
            )
        if position is not None or chosen == NO_COLUMN or role == "label":
            settled.add(role)
    present = set(simple) if table.has_header else set()
    for role in roles:
        if role in settled or present.isdisjoint(_USUAL[role]):
            continue
        for name in _USUAL[role]:
            if name in present and simple.index(name) not in found.values():
                if simple.count(name) > 1:
                    raise _twins(table, simple, name, role)
                found[role] = simple.index(name)
                break
    return found


def require(table: Table, found: dict[str, int], *roles: str) -> None:
    for role in roles:
        if role not in found:
            raise InputError(
                f"{table.name} has no {role} column, such as {USUAL_NAMES[role].split()[0]}. "
                f"{describe_columns(table)} Name it with --column {role}=NAME, or give its "
                "position from 1."
            )


def describe_columns(table: Table) -> str:
    if not table.has_header:
        return f"It has {len(table.columns)} column(s) and no header."
    return f"Its columns are {quote_some(table.columns, 20)}."


def position_of(table: Table, chosen: str) -> int | None:
    """The column that the user means by a name, or by a position from 1."""
    simple = [simplify(name) for name in table.columns]
    if table.columns.count(chosen) == 1:
        return table.columns.index(chosen)
    if chosen.isdecimal():
        return int(chosen) - 1 if 1 <= int(chosen) <= len(simple) else None
    return simple.index(simplify(chosen)) if simple.count(simplify(chosen)) == 1 else None


def _twins(table: Table, simple: list[str], name: str, role: str) -> InputError:
    first, second = [position + 1 for position, other in enumerate(simple) if other == name][:2]
    return InputError(
        f"{table.name}: columns {first} and {second} are both called "
        f"{quote(table.columns[first - 1])}. Remove one, or choose with "
        f"--column {OPTION_FOR.get(role, role)}={first}."
    )
