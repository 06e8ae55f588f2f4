"""Which kinds of node some tables hold and link, going by the names of their columns of ids."""

from dataclasses import dataclass
from typing import Any

from pyg_gnn.data.graph.columns import (
    ENDS,
    NODE_ROLES,
    edge_columns,
    id_name,
    kind_of_node,
    stem_of,
    with_trained_ends,
)
from pyg_gnn.errors import InputError
from pyg_gnn.io.headers import headers_of, with_trained_names
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.sources import open_table
from pyg_gnn.io.table import quote_some
from pyg_gnn.storage.files import Source, parts_of

_ANY_NODE = ("", "node", "vertex")


@dataclass(frozen=True)
class Kinds:
    """The only kind of a usual graph is called ""."""

    nodes: dict[str, Any]  # the table of each kind that has one
    edges: dict[tuple[str, str], Any]  # by the kinds of the source and of the target

    @classmethod
    def one(cls, nodes: Source | None, edges: Source) -> "Kinds":
        return cls({} if nodes is None else {"": nodes}, {("", ""): edges})

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.nodes, *(kind for ends in self.edges for kind in ends)]))


def find_kinds(nodes: Source | None, edges: Source, options: ReadOptions) -> Kinds:
    """`user_id` and `product_id` are two kinds. Tables with the same such names are one table."""
    if "edges" in headers_of(options):  # Training had one kind.
        return Kinds.one(nodes, edges)
    by_kind: dict[str, list[Any]] = {}
    for part in [] if nodes is None else parts_of(nodes):
        table = open_table(part, "nodes", NODE_ROLES, options)
        name = id_name(table, with_trained_names(table, "nodes", options))
        by_kind.setdefault(stem_of(name), []).append(part)
    if by_kind.keys() & set(_ANY_NODE):
        return Kinds.one(nodes, edges)
    found, known = Kinds(by_kind, {}), list(by_kind)
    for part in parts_of(edges):
        table = open_table(part, "edges", ENDS, options)
        named = with_trained_ends(table, options)
        roles = edge_columns(table, named, None) if table.has_header else {}
        source, target = (_kind(table.columns[roles[end]] if roles else "", known) for end in ENDS)
        if not (source or target):
            if len(known) > 1:
                raise InputError(
                    f"{table.name} does not say which of {quote_some(known)} its edges link. "
                    f"Call its columns as those tables do, such as {known[0]}_id."
                )
            return Kinds.one(nodes, edges)
        # An end such as `friend_id` is taken to be of the other end's kind.
        found.edges.setdefault((source or target, target or source), []).append(part)
    return found if len(found.names) > 1 else Kinds.one(nodes, edges)


def _kind(column: str, known: list[str]) -> str:
    """One of the `known` kinds, to which a new one is added. "" if the name does not tell."""
    stem, group = stem_of(column), kind_of_node(column)
    alike = [kind for kind in known if group and kind_of_node(kind) == group]
    if stem in known or alike:  # A `buyer_id` is one of the users.
        return stem if stem in known else alike[0]
    if group:
        known.append(stem)
    return stem if group else ""
