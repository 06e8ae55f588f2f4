"""A user's own graph, from tables of nodes and of edges."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.data.features.columns import Columns
from pyg_gnn.data.features.reading import TrainedColumns
from pyg_gnn.data.graph.columns import ENDS, NODE_ROLES
from pyg_gnn.data.graph.edge_rows import EdgeRows
from pyg_gnn.data.graph.kinds import Kinds, find_kinds
from pyg_gnn.data.graph.node_graph import NodeGraph, code_labels, link
from pyg_gnn.data.graph.tables import EdgeTable, NodeTable, check_one_kind, read_edges, read_nodes
from pyg_gnn.data.splits import parts_named
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.headers import Headers, TrainedOptions
from pyg_gnn.io.ids import NO_IDS, by_length_then_text, common_type, positions
from pyg_gnn.io.options import DEFAULT_OPTIONS, ReadOptions
from pyg_gnn.io.roles import simplify
from pyg_gnn.io.table import TEXT, in_sentence, quote, quote_some
from pyg_gnn.io.times import DAY_MS, INVALID
from pyg_gnn.progress import working
from pyg_gnn.storage.files import Source

_WIDE = 32  # Another kind's rows are zero in so many columns, which keeps a bag sparse.


class Trained(NamedTuple):
    """The features of the model that a graph is read for, and the headers of its tables."""

    nodes: TrainedColumns
    edges: TrainedColumns = TrainedColumns()
    headers: Headers | None = None


@dataclass(frozen=True, kw_only=True)
class GraphReading:
    """
    Attributes:
        directed: Whether messages go from source to target only, and not both ways.
        kinds: Whether columns such as `user_id` and `product_id` make kinds of node.
        edge_data: Whether the edges' rows are kept, with their columns.
    """

    read: ReadOptions = DEFAULT_OPTIONS
    directed: bool = False
    kinds: bool = True
    edge_data: bool = False
    trained: Trained | None = None


def from_tables(nodes: Source | None, edges: Source, how: GraphReading) -> NodeGraph:
    """Edges that name an unlisted node are left out; if its kind has no features, it is added."""
    how.read.require_known(("nodes", "edges"), [*NODE_ROLES, *ENDS])
    if how.trained and how.trained.headers:
        how = replace(how, read=TrainedOptions(**dict(how.read), headers=how.trained.headers))
    kinds = find_kinds(nodes, edges, how.read) if how.kinds else Kinds.one(nodes, edges)
    tables, links, check = _read_tables(kinds, how)
    with working("Building the graph"):
        ids, ends = _number_nodes(kinds.names, tables, links, check)
        source, target = (_joined([pair[end] for pair in ends]) for end in (0, 1))
        sizes = {kind: len(own) for kind, own in ids.items()}
        named = [_prefixed(kind, own) for kind, own in ids.items()]
        all_ids = named[0] if len(named) == 1 else pa.concat_arrays(named)
        adjacency, counts = link(source, target, len(all_ids), how.directed)
        counts.notes |= {f"nodes of the kind {kind}": size for kind, size in sizes.items() if kind}

        def column(name: str, kind: pa.DataType) -> pa.Array | None:
            parts = [getattr(tables.get(k), name, None) for k in sizes]
            if all(part is None for part in parts):
                return None
            return _joined(
                [_padded(p, n, kind) for p, n in zip(parts, sizes.values(), strict=True)]
            )

        labels = column("labels", TEXT)
        days = column("days", pa.float64())
        split = column("split", TEXT)
        codes, classes = code_labels(pa.nulls(len(all_ids), TEXT) if labels is None else labels)
        split_codes, parts = code_labels(split) if split is not None else (codes, [])
        by_ends = {_edge_kind(ends, len(links)): table for ends, table in links.items()}
        of_edges = _features(
            pa.nulls(len(source)), by_ends, {k: len(t.source) for k, t in by_ends.items()}
        )
        named_by_edges = any(
            len(getattr(tables.get(kind), "ids", ())) < n for kind, n in sizes.items()
        )
        typed = [*tables.values(), *(links.values() if named_by_edges else ())]
        return NodeGraph(
            **vars(_features(all_ids, tables, sizes)),
            adjacency=adjacency,
            edges=EdgeRows.between(source, target, of_edges) if how.edge_data else None,
            kinds=[kind for kind in sizes if kind],
            edge_ends=[table.end_names for table in links.values()],
            headers={
                f"{name} {kind}".strip(): header
                for kind, table in (*tables.items(), *_by_kinds(links))
                for name, header in table.headers.items()
            },
            labels=codes,
            classes=classes,
            times=None if days is None else _milliseconds(np.asarray(days)),
            given_split=parts_named(pa.array(parts), split_codes),
            given_by="column",
            id_type=common_type(*(table.id_type for table in typed)),
            label_type=common_type(
                *(t.label_type for t in tables.values() if t.labels is not None)
            ),
            directed=how.directed,
            check=check | counts,
        )


def _read_tables(
    kinds: Kinds, how: GraphReading
) -> tuple[dict[str, NodeTable], dict[tuple[str, str], EdgeTable], DataCheck]:
    tables, links, check, options = {}, {}, DataCheck(), how.read
    first_edges = next(iter(kinds.edges.values()))
    for kind, source in kinds.nodes.items():
        trained = _own_columns(kind, how.trained.nodes) if how.trained else None
        tables[kind] = read_nodes(
            source,
            options,
            trained=trained,
            edge_ids=lambda: read_edges(first_edges, options).ids,
            optional=("label", "split", "time") if kind else ("label",),
        )
    if how.trained and how.kinds:
        _require_tables(kinds, options)
    for ends, source in kinds.edges.items():
        name = _edge_kind(ends, len(kinds.edges))
        trained = _own_columns(name, how.trained.edges) if how.trained else None
        links[ends] = read_edges(
            source, options, tables.get(""), with_columns=how.edge_data, trained=trained
        )
        if how.kinds and ends[0] == ends[1]:
            check_one_kind(links[ends], tables.get(ends[0]))
    for name, table in (*tables.items(), *_by_kinds(links)):
        notes = {f"{name} {label}".strip(): value for label, value in table.check.notes.items()}
        check |= replace(table.check, notes=notes)
    names = [name for table in (*tables.values(), *links.values()) for name in table.column_names]
    if not how.trained and (
        unknown := {*map(simplify, options.ignored_columns)} - {*map(simplify, names)}
    ):
        raise InputError(
            f"There is no feature {quote(min(unknown))} to ignore. The columns are "
            f"{quote_some(names, 20)}. Correct read.ignored_columns."
        )
    return tables, links, check


def _by_kinds(links: dict[tuple[str, str], EdgeTable]) -> list[tuple[str, EdgeTable]]:
    return [("-".join(ends).strip("-"), table) for ends, table in links.items()]


def _edge_kind(ends: tuple[str, str], num_tables: int) -> str:
    """Such as `user-product`. As with nodes, an only kind is unnamed."""
    return "-".join(ends) if num_tables > 1 else ""


def _require_tables(kinds: Kinds, options: ReadOptions) -> None:
    if len(options.edge_ends) > max(len(kinds.edges), 1):
        raise InputError(
            f"The model was trained with {len(options.edge_ends)} tables of edges, of the columns "
            f"{quote_some(list(options.edge_ends))}, and here are {len(kinds.edges)}. Give each, "
            "if need be without rows."
        )


def _own_columns(kind: str, columns: TrainedColumns) -> TrainedColumns:
    """Those of one kind of node or edge, as its table calls them."""
    prefix = f"{kind}." if kind else ""
    return TrainedColumns(
        *([n.removeprefix(prefix) for n in names if n.startswith(prefix)] for names in columns)
    )


def _number_nodes(
    kinds: list[str],
    tables: dict[str, NodeTable],
    links: dict[tuple[str, str], EdgeTable],
    check: DataCheck,
) -> tuple[dict[str, pa.Array], list[list[np.ndarray]]]:
    """Each kind's ids, and each table's sources and targets as positions in all of those."""
    ids, start = {}, 0
    ends = [[table.source, table.target] for table in links.values()]
    for kind in kinds:
        table = tables.get(kind)
        ids[kind] = NO_IDS if table is None else table.ids
        # Each table of edges that names this kind, and at which sides: 0 is source, 1 is target.
        uses = [
            (number, pairs, [side for side in (0, 1) if end_kinds[side] == kind])
            for number, (end_kinds, pairs) in enumerate(links.items())
            if kind in end_kinds
        ]
        places = [positions(pairs.ids, ids[kind]) for _, pairs, _ in uses]
        unlisted = []
        for (number, pairs, sides), place in zip(uses, places, strict=True):
            lacking = np.append(place < 0, False)  # -1 names no node at all
            if table is not None:
                _refuse_other_ids(table, pairs, sides, lacking)
            if len(sides) == 1:  # The others are the ids of the other end's kind.
                named = np.zeros_like(lacking)
                named[ends[number][sides[0]]] = True
                lacking &= named
            unlisted.append(pairs.ids.filter(lacking[:-1]))
        if (table is None or not table.features.num_columns) and any(map(len, unlisted)):
            new = unlisted[0] if len(unlisted) == 1 else pa.concat_arrays(unlisted).unique()
            ids[kind] = pa.concat_arrays([ids[kind], by_length_then_text(new)[0]])
            places = [positions(pairs.ids, ids[kind]) for _, pairs, _ in uses]
            if table is not None:
                check.count("nodes that only the edges name", len(new))
        for (number, _, sides), place in zip(uses, places, strict=True):
            place = np.append(np.where(place < 0, place, place + start), np.int32(-1))
            for side in sides:
                ends[number][side] = place[ends[number][side]]
        start += len(ids[kind])
    return ids, ends


def _refuse_other_ids(
    table: NodeTable, pairs: EdgeTable, sides: list[int], unlisted: np.ndarray
) -> None:
    """So many edges without a node mean ids in another spelling, or the wrong column."""
    codes = {role: getattr(pairs, role) for side, role in enumerate(ENDS) if side in sides}
    lacking = {role: unlisted[end] for role, end in codes.items()}
    lost = np.logical_or.reduce([*lacking.values()])
    none_listed = all((lacking[role] | (end < 0)).all() for role, end in codes.items())
    if lost.any() and (lost.mean() > 0.5 if table.features.num_columns else none_listed):
        row = int(lost.argmax())
        role = next(role for role in codes if lacking[role][row])
        raise pairs.error(
            row,
            role,
            pairs.ids[codes[role][row]].as_py(),
            f"is no id in {in_sentence(table.name)}, whose first is {table.ids[0].as_py()!r}; "
            f"{lost.sum():,} of {len(lost):,} edges name such a node. Spell the ids alike, or list "
            "those nodes.",
        )


def _features(ids: pa.Array, tables: dict[str, Any], sizes: dict[str, int]) -> Columns:
    """Of several kinds, each has columns of its own, such as `user.age`, and `kind` tells it."""
    if len(sizes) == 1:
        table = next(iter(tables.values()), None)
        return Columns.of(
            ids, *((table.features, table.date_names) if table else (pa.table({}), []))
        )
    kind_of_row = np.repeat(np.arange(len(sizes)), [*sizes.values()])
    columns, dates = {"kind": pa.array([*sizes], TEXT).take(kind_of_row)}, []
    for kind, table in tables.items():
        dates += [f"{kind}.{name}" for name in table.date_names]
        for name, values in zip(table.features.column_names, table.features.columns, strict=True):
            zero = table.features.num_columns >= _WIDE and values.type != TEXT
            blank = pa.scalar(0 if zero else None, values.type)
            parts = [
                values.combine_chunks() if k == kind else pa.repeat(blank, n)
                for k, n in sizes.items()
            ]
            columns[f"{kind}.{name}"] = pa.concat_arrays(parts)
    return Columns.of(ids, pa.table(columns), dates)


def _prefixed(kind: str, ids: pa.Array) -> pa.Array:
    return (
        pc.binary_join_element_wise(pa.scalar(kind, TEXT), ids, pa.scalar(":", TEXT))
        if kind
        else ids
    )


def _padded(values: Any, size: int, kind: pa.DataType) -> pa.Array:
    known = [] if values is None else [values]
    return pa.chunked_array(
        [*known, pa.nulls(size - sum(map(len, known)), kind)], kind
    ).combine_chunks()


def _joined(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pa.concat_arrays(parts)


def _milliseconds(days: np.ndarray) -> np.ndarray:
    return np.nan_to_num((days * DAY_MS).round(), nan=INVALID).astype(np.int64)
