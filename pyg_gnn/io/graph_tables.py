"""Tables of nodes and edges."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from pyg_gnn.errors import InputError
from pyg_gnn.io import features
from pyg_gnn.io.ids import IdColumn, id_text, integer_type, without_point_zero
from pyg_gnn.io.options import DEFAULT_OPTIONS, ReadOptions
from pyg_gnn.io.roles import (
    USUAL_NAMES,
    chosen_column,
    describe_columns,
    find_columns,
    require,
    simplify,
)
from pyg_gnn.io.sources import Source, open_table
from pyg_gnn.io.table import Cells, Table, is_text, quote
from pyg_gnn.progress import working

ROW_NUMBERS = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # what pandas calls its index


@dataclass(frozen=True, kw_only=True)
class _Located:
    notes: dict[str, int]  # what was read and what was left out
    id_type: str | None  # for `as_given`
    _table: Table = field(repr=False)
    _roles: dict[str, int] = field(repr=False)

    @property
    def name(self) -> str:
        """What messages call the file or the DataFrame."""
        return self._table.name

    def error(self, row: int, column: str, value: object, problem: str) -> InputError:
        """An error that reads "FILE, row N, column C: VALUE `problem`".

        `row` is a position in this table's arrays, and `column` a role or a feature's name.
        """
        if column in self._roles:
            column = self._table.columns[self._roles[column]]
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
    source: np.ndarray  # [E] int32 positions in ids
    target: np.ndarray  # [E]


def read_edges(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> EdgeTable:
    """Read an edge list. A table with a header and no rows is a graph without edges."""
    table = open_table(source, "edges", ("source", "target"), options)
    roles = find_columns(table, ("source", "target"), options)
    free = [c for c, n in enumerate(table.columns) if not ROW_NUMBERS.fullmatch(n)]
    if len(free) == 2 or not table.has_header:
        _refuse_nodes_as_edges(table, options)
        free = [column for column in free if column not in roles.values()]
        roles.update(zip([r for r in ("source", "target") if r not in roles], free, strict=False))
    require(table, roles, "source", "target")
    ends = IdColumn()
    for chunk in table.chunks([roles["source"], roles["target"]]):
        for cells in chunk:
            ends.add(cells)
    with working("Numbering the nodes"):
        ids, codes = ends.finish()
    sizes = np.repeat([len(rows) for rows in table.rows], 2).astype(np.int64)
    pieces = np.split(codes, sizes.cumsum())  # a chunk's sources, its targets, the next chunk's...
    starts, stops = np.concatenate(pieces[0::2]), np.concatenate([codes[:0], *pieces[1::2]])
    table.note_unused(roles.values())
    return EdgeTable(
        ids=ids,
        id_type=ends.integer_type,
        source=starts,
        target=stops,
        notes=_notes(table, "edges"),
        _table=table,
        _roles=roles,
    )


def read_nodes(
    source: Source,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    text_columns: Collection[str] | None = None,
) -> NodeTable:
    """Read nodes.

    For a trained model, give its `text_columns`. They stay text even if all their values look like
    numbers, and the columns that its training ignored need not be there.
    """
    table = open_table(source, "nodes", ("id", "label"), options)
    roles = _node_roles(table, options)
    others = [column for column in range(len(table.columns)) if column not in roles.values()]
    columns = [column for column in others if not ROW_NUMBERS.fullmatch(table.columns[column])]
    ignored = {simplify(name) for name in options.ignored_columns}
    if text_columns is None and (
        unknown := ignored - {simplify(table.columns[c]) for c in columns}
    ):
        raise InputError(
            f"{table.name} has no feature {quote(min(unknown))} to ignore. "
            f"{describe_columns(table)} Correct read.ignored_columns."
        )
    unnamed = set(others) - set(columns)
    columns = [column for column in columns if simplify(table.columns[column]) not in ignored]
    names = Counter(table.columns[column] for column in columns)
    if twins := [name for name, count in names.items() if count > 1]:
        raise InputError(f"{table.name} has two columns called {quote(twins[0])}. Rename one.")
    hinted = {simplify(name) for name in (*(text_columns or ()), *options.text_columns)}
    as_text = {column for column in columns if simplify(table.columns[column]) in hinted}
    decimal = options.decimal or features.guess_decimal_mark(table)

    numbers, raw = _read_columns(
        table, [*roles.values(), *columns], {*roles.values(), *as_text}, decimal
    )
    ids = without_point_zero(id_text(raw[roles["id"]]))
    _refuse_duplicates(ids, raw[roles["id"]])
    found: dict[str, pa.Array | pa.ChunkedArray] = {}
    dates = []
    for column in columns:
        name = table.columns[column]
        if column in numbers:
            found[name] = numbers[column]
            continue
        cells = raw.pop(column)
        if features.is_list(cells.values) and not is_text(cells.values.values):
            found |= {f"{name}[{k}]": part for k, part in enumerate(features.vector_parts(cells))}
        elif column in as_text:
            found[name] = features.clean_text(cells)
        elif features.holds_dates(cells):
            found[name] = features.days_since_1970(cells, options.date_order)
            dates.append(name)
        else:
            found[name] = features.numbers_or_text(cells, decimal)
    table.notes["columns without a name left out"] = sum(
        bool(table.sample(column)) for column in unnamed
    )
    labels = raw.get(roles.get("label", -1))
    return NodeTable(
        ids=ids,
        id_type=integer_type(raw[roles["id"]].values.type),
        labels=None if labels is None else features.class_labels(labels),
        label_type=None if labels is None else features.label_type(labels),
        features=pa.table(found),
        date_names=dates,
        notes=_notes(table, "nodes"),
        _table=table,
        _roles=roles,
    )


def _node_roles(table: Table, options: ReadOptions) -> dict[str, int]:
    roles = find_columns(table, ("id", "label"), options, optional=("label",))
    if "label" in roles and chosen_column("label", options) is None:
        names = [simplify(name) for name in table.columns]
        if names[roles["label"]] == "y" and "x" in names:  # a coordinate
            del roles["label"]
        elif rivals := [
            n
            for n in USUAL_NAMES["label"].split()
            if n != "y" and simplify(n) in names and simplify(n) != names[roles["label"]]
        ]:
            raise InputError(
                f"{table.name}: both {table.columns[roles['label']]!r} and {rivals[0]!r} look like "
                "labels, and the one that is not would be a feature. Remove it if it gives the "
                "answer away; if not, name the label with --column label=NAME."
            )
    if "id" not in roles and table.columns:
        if len(find_columns(table, ("source", "target"), DEFAULT_OPTIONS)) == 2:
            raise InputError(f"{table.name} looks like edges. Are --nodes and --edges swapped?")
        first = table.columns[0]
        names_nodes = re.search(r"(?i)(^|[^a-z])(id|name|key)$|(?-i:[a-z]I[dD]$)", first)
        if 0 not in roles.values() and (
            names_nodes or ROW_NUMBERS.fullmatch(first) or not table.has_header
        ):
            roles["id"] = 0
    require(table, roles, "id")
    last = len(table.columns) - 1
    if not table.has_header and chosen_column("label", options) is None and last != roles["id"]:
        sample = table.sample(last)  # As in Cora, a last column of words is the class.
        if sample and all(re.match(r"[^\W\d]", value) for value in sample):
            roles["label"] = last
    return roles


def _read_columns(
    table: Table, columns: list[int], as_text: set[int], decimal: str | None
) -> tuple[dict[int, pa.ChunkedArray], dict[int, Cells]]:
    """Plain numbers are converted chunk by chunk. Other columns come back whole, as they are."""
    numbers: dict[int, list[pa.Array]] = {c: [] for c in columns if c not in as_text}
    raw: dict[int, list[pa.Array]] = {c: [] for c in as_text}
    for chunk in table.chunks(columns):
        for cells in chunk:
            if cells.column in numbers:
                converted = features.plain_numbers(cells, decimal)
                if converted is not None:
                    numbers[cells.column].append(converted)
                elif not numbers.pop(cells.column):
                    raw[cells.column] = []
            if cells.column in raw:
                raw[cells.column].append(cells.values)
    table.require_rows()
    if late := set(columns) - numbers.keys() - raw.keys():  # Their first rows are gone as text.
        as_text = raw.keys() | late
        del numbers, raw
        return _read_columns(table, columns, as_text, decimal)
    rows = np.concatenate(
        [np.r_[r.start : r.stop] if isinstance(r, range) else r for r in table.rows]
    )
    return (
        {column: pa.chunked_array(chunks) for column, chunks in numbers.items()},
        {column: Cells(_joined(chunks), table, column, rows) for column, chunks in raw.items()},
    )


def _joined(chunks: list[pa.Array]) -> pa.Array:
    return pa.concat_arrays([c.cast(pa.large_string()) if is_text(c) else c for c in chunks])


def _refuse_duplicates(ids: pa.Array, cells: Cells) -> None:
    codes = ids.dictionary_encode().indices.to_numpy()
    if codes[-1] != len(ids) - 1:  # Codes count up until an id comes again.
        repeat = int((codes != np.arange(len(ids))).argmax())
        raise cells.error(
            repeat,
            f"is a duplicate of the id in row {cells.rows[codes[repeat]]}. Keep one row for each "
            "node, or name another column with --column id=NAME.",
        )


def _refuse_nodes_as_edges(table: Table, options: ReadOptions) -> None:
    if {"id", "label"} <= find_columns(table, ("id", "label"), DEFAULT_OPTIONS).keys() and not (
        options.columns.keys() & {"source", "target"}
    ):
        raise InputError(f"{table.name} looks like nodes. Are --nodes and --edges swapped?")


def _notes(table: Table, kind: str) -> dict[str, int]:
    del table.notes["rows read"]  # the graph counts its nodes and edge rows itself
    return {f"{kind}: {label}": count for label, count in table.notes.items() if count > 0}
