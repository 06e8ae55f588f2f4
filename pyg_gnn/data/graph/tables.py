"""Tables of nodes and edges."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.data.features import parsing
from pyg_gnn.data.features.reading import TrainedColumns, read_features, read_other_columns
from pyg_gnn.data.graph import columns as graph_columns
from pyg_gnn.data.graph import labels
from pyg_gnn.data.graph.columns import ENDS, NODE_ROLES, share_among
from pyg_gnn.data.splits import check_unused_split
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.headers import Headers, note_header, with_trained_names
from pyg_gnn.io.ids import (
    NO_IDS,
    PLACEHOLDERS,
    IdColumn,
    are_among,
    id_text,
    integer_type,
    positions,
    without_point_zero,
)
from pyg_gnn.io.limits import MAX_LACKING_SHARE
from pyg_gnn.io.options import DEFAULT_OPTIONS, ReadOptions
from pyg_gnn.io.roles import find_columns, simplify
from pyg_gnn.io.sources import open_table
from pyg_gnn.io.table import TEXT, Cells, Table, in_sentence, quote, quote_some
from pyg_gnn.progress import working
from pyg_gnn.storage.files import Source

# An edge's own label, its split and its id. The last may count the rows of a sorted table.
_NO_FEATURE = re.compile(
    r"(is|edge)?(label|class|target|y|fraud)|split|(edge|row|tx|transaction)?id"
)


@dataclass(frozen=True, kw_only=True)
class _Located:
    check: DataCheck
    id_type: str | None  # for `as_given`
    features: pa.Table  # float32 or float64 columns and large_string ones, null where missing
    date_names: list[str]  # those of them that were dates, and are days since 1970
    headers: Headers  # its own, if it has one
    _table: Table = field(repr=False)
    _roles: dict[str, int] = field(repr=False)

    @property
    def name(self) -> str:
        """What messages call the file or the DataFrame."""
        return self._table.name

    @property
    def column_names(self) -> list[str]:
        return self._table.columns

    def column_name(self, role: str) -> str:
        return self._table.columns[self._roles[role]]

    def error(self, row: int, role: str, value: object, problem: str) -> InputError:
        """An error that reads "FILE, row N, column C: VALUE `problem`".

        `row` is a position among the rows that were read.
        """
        return self._table.error(
            self._table.row_number(row), self.column_name(role), value, problem
        )


@dataclass(frozen=True, kw_only=True)
class NodeTable(_Located):
    """N nodes in the order of the file."""

    ids: pa.LargeStringArray  # [N] distinct
    labels: pa.LargeStringArray | None  # [N] null for an unlabelled node
    label_type: str | None
    days: pa.Array | None  # [N] since 1970: `--column time=`, or else the only column of dates
    split: pa.LargeStringArray | None  # [N] such as "train"


@dataclass(frozen=True, kw_only=True)
class EdgeTable(_Located):
    """E edges in the order of the file."""

    ids: pa.LargeStringArray  # distinct
    source: np.ndarray  # [E] int32 positions in ids, -1 for an end that is missing
    target: np.ndarray  # [E]

    @property
    def end_names(self) -> str:
        """As in `ReadOptions.edge_ends`."""
        return ">".join(map(self.column_name, ENDS))


def read_edges(
    source: Source,
    options: ReadOptions = DEFAULT_OPTIONS,
    nodes: NodeTable | None = None,
    *,
    with_columns: bool = False,
    trained: TrainedColumns | None = None,
) -> EdgeTable:
    """Read an edge list. A table with a header and no rows is a graph without edges."""
    again = partial(read_edges, source, nodes=nodes, with_columns=with_columns, trained=trained)
    table, node_ids = open_table(source, "edges", ENDS, options), nodes.ids if nodes else None
    asked, options = options, graph_columns.with_trained_ends(table, options)
    if node_ids is not None and graph_columns.has_other_header(table, options, node_ids):
        return again(asked.replace(header=not table.has_header))
    roles = graph_columns.edge_columns(table, options, node_ids)
    ids, id_type, starts, stops = _read_ends(table, roles)
    if table.has_header and graph_columns.has_other_header(table, options, ids):
        return again(asked.replace(header=False))
    if node_ids is not None and _count_from_zero(node_ids, table.matrix_size):
        ids = pc.subtract(ids.cast(pa.int64()), 1).cast(TEXT)
    ids, (starts, stops) = _without_placeholders(ids, node_ids, starts, stops)
    _refuse_many_loose_ends(table, roles, starts, stops)
    if not with_columns:
        table.note_unused(roles.values())
    check, features, dates = _check(table, "edges", roles), pa.table({}), list[str]()
    if with_columns:
        features, dates = _edge_features(table, roles, options, trained, check)
    guessed = options.header_of("edges") is None and not find_columns(table, ENDS, options)
    if guessed and table.has_header and table.delimiter and node_ids is None:
        check.attention.append(
            f"The edges' first row, {quote_some(table.columns)}, was taken for a header. If it is "
            "an edge, pass --set read.header.edges=false."
        )
    return EdgeTable(
        features=features,
        date_names=dates,
        ids=ids,
        id_type=id_type,
        source=starts,
        target=stops,
        headers=note_header(table, "edges", roles, asked),
        check=check,
        _table=table,
        _roles=roles,
    )


def read_nodes(
    source: Source,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    trained: TrainedColumns | None = None,
    edge_ids: Callable[[], pa.Array] = lambda: NO_IDS,
    optional: Collection[str] = ("label",),
) -> NodeTable:
    """Read nodes. `edge_ids` is called if only the edges can tell which column is the id."""
    if trained is not None:  # Only training splits the nodes.
        options = options.replace(columns=options.columns | {"split": "none", "time": "none"})
    table, used = open_table(source, "nodes", NODE_ROLES, options), trained or TrainedColumns()
    asked, options = options, with_trained_names(table, "nodes", options)
    roles = graph_columns.node_columns(
        table, options, edge_ids, [*used.numbers, *used.texts], optional
    )
    values, dates, cells, left_out = read_features(table, roles, options, trained)
    check = _check(table, "nodes", roles) | left_out | check_unused_split(table, roles, options)
    id_cells = cells["id"]
    label_cells = cells.get("label")
    if "time" in cells:
        times = parsing.days_since_1970(cells["time"], options)
    else:
        times = values[dates[0]].combine_chunks() if len(dates) == 1 else None
    nodes = NodeTable(
        ids=without_point_zero(id_text(id_cells)),
        id_type=integer_type(id_cells.values.type),
        labels=labels.class_labels(label_cells, options.unlabelled, check) if label_cells else None,
        label_type=labels.label_type(label_cells) if label_cells else None,
        features=values,
        days=times,
        split=cells["split"].text() if "split" in cells else None,
        date_names=dates,
        headers=note_header(table, "nodes", roles, asked),
        check=check,
        _table=table,
        _roles=roles,
    )
    return _each_once(nodes, id_cells)


def _edge_features(
    table: Table,
    roles: dict[str, int],
    options: ReadOptions,
    trained: TrainedColumns | None,
    check: DataCheck,
) -> tuple[pa.Table, list[str]]:
    """A second pass over the table, for the columns beside the ends."""
    trusted, skipped = set(map(simplify, options.trusted_columns)), {*roles.values()}
    for column, name in enumerate(table.columns):
        if (
            column not in skipped
            and _NO_FEATURE.fullmatch(simplify(name))
            and simplify(name) not in trusted
        ):
            skipped.add(column)
            check.attention.append(
                f"The edges' column {quote(name)} is left out, as it may give the labels away. "
                "Keep it with --set read.trusted_columns=NAME."
            )
    values, dates, _, left_out = read_other_columns(table, options, trained, skipped)
    check.attention += left_out.attention
    return values, dates


def _read_ends(
    table: Table, roles: dict[str, int]
) -> tuple[pa.LargeStringArray, str | None, np.ndarray, np.ndarray]:
    ends = IdColumn()
    for chunk in table.chunks([roles["source"], roles["target"]]):
        for cells in chunk:
            ends.add(cells)
    with working("Numbering the nodes"):
        ids, codes = ends.finish(ordered=False)
    sizes = np.repeat([len(rows) for rows in table.rows], 2).astype(np.int64)
    pieces = np.split(codes, sizes.cumsum())  # a chunk's sources, its targets, the next chunk's...
    starts, stops = np.concatenate(pieces[0::2]), np.concatenate([codes[:0], *pieces[1::2]])
    return ids, ends.integer_type, starts, stops


def _without_placeholders(
    ids: pa.LargeStringArray, node_ids: pa.Array | None, *ends: np.ndarray
) -> tuple[pa.LargeStringArray, tuple[np.ndarray, ...]]:
    """`null` is no node, unless the table of nodes lists it."""
    nothing = are_among(ids, PLACEHOLDERS)
    if nothing.any() and node_ids is not None:
        nothing &= positions(ids, node_ids) < 0
    if not nothing.any():
        return ids, ends
    codes = np.append(np.where(nothing, -1, np.cumsum(~nothing) - 1), -1).astype(np.int32)
    return ids.filter(~nothing), tuple(codes[end] for end in ends)


def _refuse_many_loose_ends(table: Table, roles: dict[str, int], *ends: np.ndarray) -> None:
    for role, codes in zip(ENDS, ends, strict=True):
        if (count := np.count_nonzero(codes < 0)) > MAX_LACKING_SHARE * len(codes):
            raise table.error(
                table.row_number(int(codes.argmin())),
                table.columns[roles[role]],
                None,
                f"is missing an id, as are {count:,} of {len(codes):,} rows. Fill them in, remove "
                f"the rows, or name another column with --column {role}=NAME.",
            )


def _count_from_zero(node_ids: pa.Array, matrix_size: int | None) -> bool:
    """Whether the nodes are a matrix's rows as a program numbers them, and not as its file does."""
    if matrix_size is None:
        return False
    return share_among(["0"], node_ids) > share_among([str(matrix_size)], node_ids)


def check_one_kind(edges: EdgeTable, nodes: NodeTable | None) -> None:
    """Ids that no two kinds share, such as `u7` and `p7`, make a sound graph as they are."""
    names = edges.column_name("source"), edges.column_name("target")
    kinds = [*map(graph_columns.kind_of_node, names)]
    if kinds[0] == kinds[1]:
        return
    used = np.zeros((2, len(edges.ids) + 1), bool)  # the last column stands for -1
    used[0, edges.source] = used[1, edges.target] = True
    if nodes is not None and (own := graph_columns.kind_of_node(nodes.column_name("id"))):
        for end in (end for end in (0, 1) if kinds[end] == own):
            used[end, :-1] |= positions(edges.ids, nodes.ids) >= 0
    if not len(in_both := np.flatnonzero(used[:, :-1].all(0))):
        return
    link = f"{quote(names[0])} to {quote(names[1])}"
    if None in kinds:  # `friend_id` may well be a user.
        edges.check.attention.append(
            f"The edges link {link}, which are read as one kind of node. If they are two, give "
            "each kind a table of nodes whose ids are called so."
        )
        return
    raise InputError(
        f"{edges.name} links {link}, which are two kinds of node, and both have the id "
        f"{quote(edges.ids[int(in_both[0])])}. Call the nodes' column of ids as the edges do. "
        "If they are of one kind, pass --set kinds=false."
    )


def _each_once(nodes: NodeTable, cells: Cells) -> NodeTable:
    """Drop the rows that repeat an earlier one, and refuse an id whose rows differ."""
    codes = nodes.ids.dictionary_encode().indices.to_numpy()
    if codes[-1] == len(codes) - 1:  # Codes count up until an id comes again.
        return nodes
    firsts = np.unique(codes, return_index=True)[1]
    repeats = np.delete(np.arange(len(codes)), firsts)
    originals, differs = firsts[codes[repeats]], np.zeros(len(repeats), bool)
    further = {name: getattr(nodes, name) for name in ("labels", "days", "split")}
    further = {name: column for name, column in further.items() if column is not None}
    for column in (*nodes.features.columns, *further.values()):
        now, then = (np.asarray(column.take(rows)) for rows in (repeats, originals))
        differs |= (now != then) & ~(pd.isna(now) & pd.isna(then))
    if differs.any():
        earlier = cells.table.place(int(cells.rows[originals[differs.argmax()]]))
        earlier = in_sentence(earlier.removeprefix(f"{cells.table.name}, "))
        raise cells.error(
            repeats[differs.argmax()],
            f"is a duplicate of the id in {earlier}, with other values. Keep one row for each "
            "node, or name another column with --column id=NAME.",
        )
    nodes.check.count("repeated node rows left out", len(repeats), of=len(codes))
    return replace(
        nodes,
        ids=nodes.ids.take(firsts),
        **{name: column.take(firsts) for name, column in further.items()},
        features=nodes.features.take(firsts) if nodes.features.num_columns else nodes.features,
    )


def _check(table: Table, kind: str, roles: dict[str, int]) -> DataCheck:
    del table.notes["rows read"]  # the graph counts its nodes and edge rows itself
    return table.check(kind, roles)
