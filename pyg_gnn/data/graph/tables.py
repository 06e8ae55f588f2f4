"""Tables of nodes and edges."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.data.features import parsing as features
from pyg_gnn.data.graph import columns as graph_columns
from pyg_gnn.data.graph import labels
from pyg_gnn.data.graph.columns import ENDS, ROW_COUNTER, UNNAMED, share_among
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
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
from pyg_gnn.io.roles import describe_columns, find_columns, simplify
from pyg_gnn.io.sources import open_table
from pyg_gnn.io.table import TEXT, Cells, Table, is_text, quote, quote_some
from pyg_gnn.progress import working
from pyg_gnn.storage.files import Source

Columns = dict[str, pa.Array | pa.ChunkedArray]

_ENOUGH_ROWS = 20  # to know a row counter by its values


class TrainedColumns(NamedTuple):
    """The features of the model that a table is read for. They are read as in its training."""

    numbers: Collection[str] = ()
    texts: Collection[str] = ()


@dataclass(frozen=True, kw_only=True)
class _Located:
    check: DataCheck
    id_type: str | None  # for `as_given`
    _table: Table = field(repr=False)
    _roles: dict[str, int] = field(repr=False)

    @property
    def name(self) -> str:
        """What messages call the file or the DataFrame."""
        return self._table.name

    def column_name(self, role: str) -> str:
        return self._table.columns[self._roles[role]]

    def error(self, row: int, column: str, value: object, problem: str) -> InputError:
        """An error that reads "FILE, row N, column C: VALUE `problem`".

        `row` is a position among the rows that were read, and `column` a role or a feature's name.
        """
        column = self.column_name(column) if column in self._roles else column
        return self._table.error(self._table.row_number(int(row)), column, value, problem)


@dataclass(frozen=True, kw_only=True)
class NodeTable(_Located):
    """N nodes in the order of the file."""

    ids: pa.LargeStringArray  # [N] distinct
    labels: pa.LargeStringArray | None  # [N] null for an unlabelled node
    label_type: str | None
    features: pa.Table  # float32 or float64 columns and large_string ones, null where missing
    date_names: list[str]  # those of them that were dates, and are days since 1970


@dataclass(frozen=True, kw_only=True)
class EdgeTable(_Located):
    """E edges in the order of the file."""

    ids: pa.LargeStringArray  # distinct, by length and then text
    source: np.ndarray  # [E] int32 positions in ids, -1 for an end that is missing
    target: np.ndarray  # [E]


def read_edges(
    source: Source, options: ReadOptions = DEFAULT_OPTIONS, nodes: NodeTable | None = None
) -> EdgeTable:
    """Read an edge list. A table with a header and no rows is a graph without edges."""
    table, node_ids = open_table(source, "edges", ENDS, options), nodes.ids if nodes else None
    if node_ids is not None and graph_columns.has_other_header(table, options, node_ids):
        return read_edges(source, replace(options, header=not table.has_header), nodes)
    roles = graph_columns.edge_columns(table, options, node_ids)
    ids, id_type, starts, stops = _read_ends(table, roles)
    if table.has_header and graph_columns.has_other_header(table, options, ids):
        return read_edges(source, replace(options, header=False), nodes)
    if node_ids is not None and _count_from_zero(node_ids, table.matrix_size):
        ids = pc.subtract(ids.cast(pa.int64()), 1).cast(TEXT)
    ids, (starts, stops) = _without_placeholders(ids, node_ids, starts, stops)
    _refuse_many_loose_ends(table, roles, starts, stops)
    table.note_unused(roles.values())
    check = _check(table, "edges", roles)
    guessed = options.header_of("edges") is None and not find_columns(table, ENDS, options)
    if guessed and table.has_header and table.delimiter and node_ids is None:
        check.attention.append(
            f"The edges' first row, {quote_some(table.columns)}, was taken for a header. If it is "
            "an edge, pass --set read.header.edges=false."
        )
    edges = EdgeTable(
        ids=ids,
        id_type=id_type,
        source=starts,
        target=stops,
        check=check,
        _table=table,
        _roles=roles,
    )
    _check_one_kind(edges, nodes)
    return edges


def read_nodes(
    source: Source,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    trained: TrainedColumns | None = None,
    edge_ids: Callable[[], pa.Array] = lambda: NO_IDS,
) -> NodeTable:
    """Read nodes. `edge_ids` is called if only the edges can tell which column is the id."""
    table, used = open_table(source, "nodes", ("id", "label"), options), trained or TrainedColumns()
    roles = graph_columns.node_columns(table, options, edge_ids, [*used.numbers, *used.texts])
    needed = {simplify(name) for name in (*used.numbers, *used.texts, *options.trusted_columns)}
    columns, unnamed = _feature_columns(table, roles, options, needed, strict=trained is None)
    hinted = {simplify(name) for name in (*used.texts, *options.text_columns)}
    as_text = {column for column in columns if simplify(table.columns[column]) in hinted}
    decimal = options.decimal or features.guess_decimal_mark(table)
    numbers, raw = _read_columns(
        table, [*roles.values(), *columns], {*roles.values(), *as_text}, decimal
    )
    check, id_cells = _check(table, "nodes", roles), raw[roles["id"]]
    found: Columns = {}
    dates, counters = (
        [],
        [table.columns[c] or f"column {c + 1}" for c in unnamed if table.sample(c)],
    )
    for column in columns:
        name = table.columns[column]
        if column in numbers:
            if simplify(name) not in needed and _counts_rows(name, numbers[column]):
                counters.append(name)
            else:
                found[name] = numbers[column]
        elif column not in as_text and features.holds_dates(raw[column]):
            found[name] = features.days_since_1970(raw.pop(column), options)
            dates.append(name)
        else:
            found |= features.parts_of(raw.pop(column), decimal, as_text=column in as_text)
    if counters and trained is None:
        check.attention.append(
            f"Columns without a name, or that only number the rows, are left out: "
            f"{quote_some(counters)}. In a sorted table they would give the labels away. Keep a "
            "real feature with --set read.trusted_columns=NAME."
        )
    found |= _emptied(used, options, len(id_cells.values))
    label_cells = raw.get(roles.get("label", -1))
    nodes = NodeTable(
        ids=without_point_zero(id_text(id_cells)),
        id_type=integer_type(id_cells.values.type),
        labels=labels.class_labels(label_cells, options.unlabelled, check) if label_cells else None,
        label_type=labels.label_type(label_cells) if label_cells else None,
        features=pa.table(found),
        date_names=dates,
        check=check,
        _table=table,
        _roles=roles,
    )
    return _each_once(nodes, id_cells)


def _feature_columns(
    table: Table, roles: dict[str, int], options: ReadOptions, needed: set[str], *, strict: bool
) -> tuple[list[int], list[int]]:
    """The columns to read as features, and those without a name."""
    names = {c: name for c, name in enumerate(table.columns) if c not in roles.values()}
    unnamed = [c for c, n in names.items() if UNNAMED.fullmatch(n) and simplify(n) not in needed]
    ignored = {simplify(name) for name in options.ignored_columns}
    if strict and (unknown := ignored - set(map(simplify, names.values()))):
        raise InputError(
            f"{table.name} has no feature {quote(min(unknown))} to ignore. "
            f"{describe_columns(table)} Correct read.ignored_columns."
        )
    for column in unnamed:
        del names[column]
    names = {column: name for column, name in names.items() if simplify(name) not in ignored}
    if twins := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"{table.name} has two columns called {quote(twins[0])}. Rename one.")
    return list(names), unnamed


def _emptied(trained: TrainedColumns, options: ReadOptions, size: int) -> Columns:
    """A trained model does without an ignored column as if all its values were missing."""
    ignored = {simplify(name) for name in options.ignored_columns}
    return {
        name: pa.nulls(size, kind)
        for names, kind in ((trained.numbers, pa.float32()), (trained.texts, TEXT))
        for name in (names if ignored else ())
        if simplify(name.partition("[")[0]) in ignored
    }


def _counts_rows(name: str, column: pa.ChunkedArray) -> bool:
    """An `index` of prices has fractions, and an `x` is a counter only if it counts, as in R."""
    if not ROW_COUNTER.fullmatch(name):
        return False
    values = column.to_numpy()
    if name.lower() == "x":
        return len(values) >= _ENOUGH_ROWS and np.array_equal(values, np.arange(len(values)) + 1)
    rising = int((np.diff(values) > 0).sum())  # A counter may begin again in each file.
    return not (values % 1).any() and max(rising, len(np.unique(values))) > 0.8 * len(values)


def _read_ends(
    table: Table, roles: dict[str, int]
) -> tuple[pa.LargeStringArray, str | None, np.ndarray, np.ndarray]:
    ends = IdColumn()
    for chunk in table.chunks([roles["source"], roles["target"]]):
        for cells in chunk:
            ends.add(cells)
    with working("Numbering the nodes"):
        ids, codes = ends.finish()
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


def _check_one_kind(edges: EdgeTable, nodes: NodeTable | None) -> None:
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
            "each kind's ids a prefix."
        )
        return
    raise InputError(
        f"{edges.name} links {link}, which are two kinds of node, and both have the id "
        f"{quote(edges.ids[int(in_both[0])])}. A graph has one kind so far: give each kind's ids a "
        "prefix, in both tables. If they are of one kind, call the columns source and target."
    )


def _read_columns(
    table: Table, columns: list[int], as_text: set[int], decimal: str | None
) -> tuple[dict[int, pa.ChunkedArray], dict[int, Cells]]:
    """Plain numbers are converted chunk by chunk. Other columns come back whole, as they are."""
    numbers: dict[int, list[pa.Array]] = {c: [] for c in columns if c not in as_text}
    raw: dict[int, list[Cells]] = {c: [] for c in as_text}
    for chunk in table.chunks(columns):
        for cells in chunk:
            if cells.column in numbers:
                converted = features.plain_numbers(cells, decimal)
                if converted is not None:
                    numbers[cells.column].append(converted)
                elif not numbers.pop(cells.column):
                    raw[cells.column] = []
            if cells.column in raw:
                raw[cells.column].append(cells)
    table.require_rows()
    if late := set(columns) - numbers.keys() - raw.keys():  # Their first rows are gone as text.
        as_text = raw.keys() | late
        del numbers, raw
        return _read_columns(table, columns, as_text, decimal)
    rows = np.concatenate(
        [np.r_[r.start : r.stop] if isinstance(r, range) else r for r in table.rows]
    )
    return (
        {column: _chunked(chunks) for column, chunks in numbers.items()},
        {column: Cells(_joined(chunks), table, column, rows) for column, chunks in raw.items()},
    )


def _chunked(chunks: list[pa.Array]) -> pa.ChunkedArray:
    alike = all(chunk.type == chunks[0].type for chunk in chunks[1:])
    return pa.chunked_array(chunks if alike else [chunk.cast(pa.float64()) for chunk in chunks])


def _joined(chunks: list[Cells]) -> pa.Array:
    """Files of several formats may give a column in several types."""
    if any(cells.values.type != chunks[0].values.type for cells in chunks):
        return pa.concat_arrays([cells.text() for cells in chunks])
    return pa.concat_arrays(
        [c.values.cast(TEXT) if is_text(c.values) else c.values for c in chunks]
    )


def _each_once(nodes: NodeTable, cells: Cells) -> NodeTable:
    """Drop the rows that repeat an earlier one, and refuse an id whose rows differ."""
    codes = nodes.ids.dictionary_encode().indices.to_numpy()
    if codes[-1] == len(codes) - 1:  # Codes count up until an id comes again.
        return nodes
    firsts = np.unique(codes, return_index=True)[1]
    repeats = np.delete(np.arange(len(codes)), firsts)
    originals, differs = firsts[codes[repeats]], np.zeros(len(repeats), bool)
    for column in (*nodes.features.columns, *([] if nodes.labels is None else [nodes.labels])):
        now, then = (np.asarray(column.take(rows)) for rows in (repeats, originals))
        differs |= (now != then) & ~(pd.isna(now) & pd.isna(then))
    if differs.any():
        earlier = cells.table.place(int(cells.rows[originals[differs.argmax()]]))
        raise cells.error(
            repeats[differs.argmax()],
            f"is a duplicate of the id in {earlier.removeprefix(f'{cells.table.name}, ')}, with "
            "other values. Keep one row for each node, or name another column with "
            "--column id=NAME.",
        )
    nodes.check.count("repeated node rows left out", len(repeats), of=len(codes))
    return replace(
        nodes,
        ids=nodes.ids.take(firsts),
        labels=None if nodes.labels is None else nodes.labels.take(firsts),
        features=nodes.features.take(firsts) if nodes.features.num_columns else nodes.features,
    )


def _check(table: Table, kind: str, roles: dict[str, int]) -> DataCheck:
    del table.notes["rows read"]  # the graph counts its nodes and edge rows itself
    return table.check(kind, roles)
