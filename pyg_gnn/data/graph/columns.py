"""Which column of a table of nodes or edges is which. The other table's ids settle doubts."""

import re
from collections.abc import Callable, Collection

import numpy as np
import pyarrow as pa

from pyg_gnn.data.features.reading import ROW_COUNTER, UNNAMED
from pyg_gnn.data.splits import SPLIT_COLUMNS, drop_false_split
from pyg_gnn.errors import InputError
from pyg_gnn.io.headers import with_trained_names
from pyg_gnn.io.ids import FRACTION, positions, positions_of_few, without_point_zero
from pyg_gnn.io.options import DEFAULT_OPTIONS, ReadOptions
from pyg_gnn.io.roles import find_columns, position_of, require, simplify
from pyg_gnn.io.table import TEXT, Table, quote

NODE_ROLES = {
    "id": "id node_id node vertex_id vertex paper_id",
    "label": "label class class_label labels target y class_name",
    "split": SPLIT_COLUMNS,
    "time": "",  # It has no usual name, as a column of dates is a feature unless it is named so.
}
ENDS = {
    "source": "source src from source_id src_id from_id source_node from_node from_node_id id_1 "
    "node_1 node_id_1 start_id citing citing_paper_id head sender sender_id payer payer_id "
    "from_account follower follower_id u",
    "target": "target dst to target_id dst_id to_id target_node to_node to_node_id id_2 node_2 "
    "node_id_2 end_id cited cited_paper_id destination dest tgt tail receiver receiver_id "
    "recipient recipient_id payee payee_id to_account followee followee_id v",
}
_NAMES_NODES = re.compile(r"(?i)(^|[^a-z])(id|name|key)$|(?-i:[a-z]I[dD]$)")
_MOST_CANDIDATES = 20  # for the id, counted from the left
_KINDS_OF_NODE = {
    "people": "user customer member visitor client person author student patient reader buyer",
    "things": "product item sku article movie film book song track video game paper post page "
    "app album ad job recipe news listing",
    "places": "merchant shop store business restaurant venue hotel",
    "groups": "group tag category course genre artist brand",
    "drugs": "drug compound",
    "genes": "gene protein",
    "diseases": "disease",
}
_KIND_OF = {word: kind for kind, words in _KINDS_OF_NODE.items() for word in words.split()}


def node_columns(
    table: Table,
    options: ReadOptions,
    edge_ids: Callable[[], pa.Array],
    features: Collection[str],
    optional: Collection[str],
) -> dict[str, int]:
    """`edge_ids` is called only if in doubt. A trained model's `features` are never the id."""
    roles = find_columns(table, NODE_ROLES, options, optional=optional)
    if "label" in roles and "label" not in options.columns:
        _check_label(table, roles)
    elif "label" in roles and position_of(table, options.columns["label"]) is None:
        del roles["label"]  # A column of a usual name is not the one that was asked for.
    drop_false_split(table, roles, options)
    if "id" not in roles and table.columns:
        if len(find_columns(table, ENDS, DEFAULT_OPTIONS)) == 2:
            raise InputError(f"{table.name} looks like edges. Are --nodes and --edges swapped?")
        if (column := _guess_id(table, roles, edge_ids, features)) is not None:
            roles["id"] = column
    require(table, roles, NODE_ROLES, "id")
    last = len(table.columns) - 1
    if not table.has_header and options.columns.get("label") is None and last != roles["id"]:
        sample = table.sample(last)  # As in Cora, a last column of words is the class.
        if sample and all(re.match(r"[^\W\d]", value) for value in sample):
            roles["label"] = last
    return roles


def with_trained_ends(table: Table, options: ReadOptions) -> ReadOptions:
    """One name alone says nothing of the direction, so a table must have both of training's."""
    named = with_trained_names(table, "edges", options)
    ends = (named.columns.get(end) for end in ENDS)
    return named if all(e and position_of(table, e) is not None for e in ends) else options


def edge_columns(table: Table, options: ReadOptions, node_ids: pa.Array | None) -> dict[str, int]:
    roles = find_columns(table, ENDS, options)
    free = [c for c, name in enumerate(table.columns) if not UNNAMED.fullmatch(name)]
    if len(free) == 3 and table.has_header and ROW_COUNTER.fullmatch(table.columns[free[0]]):
        free = free[1:]
    if len(free) > 2 and table.has_header and not roles:  # such as user_id,product_id,amount
        named = [c for c in free if _NAMES_NODES.search(table.columns[c])]
        known = [c for c in named if kind_of_node(table.columns[c])]
        free = next((pair for pair in (known, named) if len(pair) == 2), free)
    if len(free) == 2 or not table.has_header:
        _refuse_nodes_as_edges(table, options)
        if len(free) > 2 and not roles:
            free = _ends_among(table, node_ids)
        free = [column for column in free if column not in roles.values()]
        roles.update(zip([role for role in ENDS if role not in roles], free, strict=False))
    require(table, roles, ENDS, *ENDS)
    pairs = [[*map(simplify, pair.split(">"))] for pair in options.edge_ends]
    names = [simplify(table.columns[roles[end]]) for end in ENDS]
    if names[::-1] in pairs and names not in pairs and not options.columns.keys() & set(ENDS):
        return {"source": roles["target"], "target": roles["source"]}
    return roles


def has_other_header(table: Table, options: ReadOptions, ids: pa.Array) -> bool:
    """Whether the `ids` of the nodes show that the guess about the edges' first row was wrong."""
    if table.delimiter is None or options.header_of("edges") is not None:
        return False
    if table.has_header:
        named = find_columns(table, ENDS, options)
        by_position = all(str(options.columns.get(role)).isdecimal() for role in named)
        # pandas writes `,0,1` above columns without names.
        return by_position and all(table.columns) and share_among(table.columns, ids) > 0
    samples = [sample for c in range(len(table.columns)) if len(sample := table.sample(c)) > 1]
    first_row = [sample[0] for sample in samples]
    if any(re.search(r"\d", cell) for cell in first_row) or share_among(first_row, ids) > 0:
        return False
    return sum(share_among(sample[1:], ids) > 0.9 for sample in samples) >= 2


def kind_of_node(name: str) -> str | None:
    """Such as "people" for a column called `user_id`. None if its name does not tell."""
    return _KIND_OF.get(stem_of(name))


def id_name(table: Table, options: ReadOptions) -> str:
    """What a table of nodes calls its ids, as far as its header tells."""
    column = find_columns(table, {"id": NODE_ROLES["id"]}, options).get("id", 0)
    names = table.columns[column : column + 1] if table.has_header else []
    return next((name for name in names if _NAMES_NODES.search(name)), "")


def share_among(values: list[str], ids: pa.Array) -> float:
    """The share of the distinct `values` that are among `ids`."""
    distinct = without_point_zero(pa.array(values, TEXT)).unique()
    return float(np.mean(positions_of_few(distinct, ids) >= 0)) if values else 0.0


def _check_label(table: Table, roles: dict[str, int]) -> None:
    names = [simplify(name) for name in table.columns]
    if names[roles["label"]] == "y" and "x" in names:  # a coordinate
        del roles["label"]
    elif rivals := [
        n
        for n in NODE_ROLES["label"].split()
        if n != "y" and simplify(n) in names and simplify(n) != names[roles["label"]]
    ]:
        raise InputError(
            f"{table.name}: both {table.columns[roles['label']]!r} and {rivals[0]!r} look like "
            "labels, and the one that is not would be a feature. Remove it if it gives the "
            "answer away; if not, name the label with --column label=NAME."
        )


def _guess_id(
    table: Table, roles: dict[str, int], edge_ids: Callable[[], pa.Array], features: Collection[str]
) -> int | None:
    """A first column such as `user_id`. After a row number, the one that fits the edges best."""
    names, taken = table.columns, {simplify(name) for name in features}
    may_be_id = not table.has_header or UNNAMED.fullmatch(names[0]) or _NAMES_NODES.search(names[0])
    index = 0 if may_be_id and 0 not in roles.values() else None
    if not (UNNAMED.fullmatch(names[0]) or ROW_COUNTER.fullmatch(names[0])):
        return index
    others = [
        column
        for column, name in enumerate(names[:_MOST_CANDIDATES])
        if column and column not in roles.values() and simplify(name) not in taken
        if not UNNAMED.fullmatch(name) and not ROW_COUNTER.fullmatch(name)
        if len(set(sample := table.sample(column))) == len(sample) > 0
        if not any(re.fullmatch(FRACTION, value) for value in sample)
    ]
    if not others:
        return index
    covered = _edge_ids_in(table, [*others, *([] if index is None else [index])], edge_ids())
    best = [column for column, count in covered.items() if count == max(covered.values())]
    named = [
        c for c in best if c and (_NAMES_NODES.search(names[c]) or stem_of(names[c]) in _KIND_OF)
    ]
    if named or not max(covered.values()):
        return named[0] if named else index
    if len(best) > 1 and len({tuple(table.sample(column)) for column in best}) > 1:
        raise InputError(
            f"{table.name}: the edges fit both column {best[0] + 1}, {quote(names[best[0]])}, and "
            f"column {best[1] + 1}. Say which is the id, such as with --column id={best[0] + 1}."
        )
    return best[0]


def _edge_ids_in(table: Table, columns: list[int], edge_ids: pa.Array) -> dict[int, int]:
    """How many of the edges' ids each column holds."""
    found = {column: np.zeros(len(edge_ids) + 1, bool) for column in columns}  # the last is for -1
    for chunk in table.chunks(columns):
        for cells in (cells for cells in chunk if not pa.types.is_nested(cells.values.type)):
            found[cells.column][positions(without_point_zero(cells.text()), edge_ids)] = True
    return {column: int(held[:-1].sum()) for column, held in found.items()}


def stem_of(name: str) -> str:
    """`user` for `user_id`, `userId` and `uid`."""
    short = {"uid": "user", "iid": "item", "pid": "product"}
    return short.get(simplify(name)) or re.sub(r"^id|s?(id|key|code|name|no)?$", "", simplify(name))


def _ends_among(table: Table, node_ids: pa.Array | None) -> list[int]:
    """Of three or more columns without names: usually the first two, but not in `a likes b`."""
    samples = [table.sample(column) for column in range(min(len(table.columns), 8))]
    first, second, third = map(set, samples[:3])
    # Row numbers before two nodes look like a node, its one neighbour and a whole-number weight.
    if len(first) >= 20 and samples[0] == [*map(str, range(len(samples[0])))]:
        varied = [s for s in samples[1:] if len(set(s)) >= 10 and not any("." in v for v in s)]
        if len(varied) >= 2 and (node_ids is None or share_among(samples[0], node_ids) > 0.5):
            raise _ask_for_ends(table, samples)
    if node_ids is not None:
        fitting = [c for c, sample in enumerate(samples) if share_among(sample, node_ids) > 0.5]
        if len(fitting) == 2:
            return fitting
        if fitting[:3] == [0, 1, 2] and 5 * len(second) <= len(third):  # a numbered relation?
            raise _ask_for_ends(table, samples)
        if len(fitting) > 2:
            return fitting
    if first & second or any(re.search(r"\d", value) for value in second):
        return [0, 1]
    if first & third:
        return [0, 2]
    if len(second) < len(third) and _are_numbers(first) == _are_numbers(third):
        raise _ask_for_ends(table, samples)
    return [0, 1]


def _are_numbers(values: Collection[str]) -> bool:
    return all(re.match(r"[-+.]?\d", value) for value in values)


def _ask_for_ends(table: Table, samples: list[list[str]]) -> InputError:
    row = ", ".join(sample[0] for sample in samples if sample)
    return InputError(
        f"{table.name} has no header, and in a row such as {quote(row)} it is not clear which "
        "cells are the nodes. Give their positions, such as --column source=1 --column target=3."
    )


def _refuse_nodes_as_edges(table: Table, options: ReadOptions) -> None:
    if {"id", "label"} <= find_columns(table, NODE_ROLES, DEFAULT_OPTIONS).keys() and not (
        options.columns.keys() & set(ENDS)
    ):
        raise InputError(f"{table.name} looks like nodes. Are --nodes and --edges swapped?")
