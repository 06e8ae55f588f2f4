"""Whether a graph's feature columns are those that a model was trained with."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from pyg_gnn.data.graph.node_graph import Matrix, NodeGraph
from pyg_gnn.errors import InputError
from pyg_gnn.io.roles import simplify
from pyg_gnn.io.table import byte_lengths, quote_some


def spelled_as(graph: NodeGraph, names: set[str]) -> NodeGraph:
    """`graph`, with a column such as `Sign-up Date` renamed if `names` has it as `signup_date`."""
    found = {*(graph.number_names or []), *graph.texts}
    wanted, offered = _by_simple_name(names - found), _by_simple_name(found - names)
    new = {offered[key]: wanted[key] for key in wanted.keys() & offered.keys()}
    return replace(
        graph,
        number_names=graph.number_names and [new.get(name, name) for name in graph.number_names],
        date_names=[new.get(name, name) for name in graph.date_names],
        texts={new.get(name, name): column for name, column in graph.texts.items()},
    )


def require_columns(
    graph: NodeGraph, numbers: list[str], texts: list[str], dates: list[str] | None
) -> None:
    """Refuse a column that is missing, or of another kind. `dates` are among the `numbers`."""
    for name in set(numbers) & graph.texts.keys():
        row = pc.match_substring_regex(graph.texts[name], r"[^\d\s.,+-]").index(True).as_py()
        raise InputError(
            f"Column {name!r} held numbers in training, but node {graph.ids[row].as_py()!r} "
            f"has {graph.texts[name][row].as_py()!r}. Write a number there, or nothing."
        )
    found = dict.fromkeys(graph.number_names or [])
    missing = [name for name in numbers if name not in found]
    if missing := missing + [name for name in texts if name not in graph.texts]:
        raise InputError(
            f"The model was trained with the columns {quote_some(missing)}, which these nodes "
            f"lack. They have {quote_some([*found, *graph.texts]) or 'no named features'}. "
            "Add or rename the columns, or train a model on this graph."
        )
    if dates is not None and (changed := set(dates) ^ (set(graph.date_names) & set(numbers))):
        for name in sorted(changed.difference(empty_columns(graph))):
            then, now = ("dates", "numbers") if name in dates else ("numbers", "dates")
            raise InputError(
                f"Column {name!r} held {then} in training, and holds {now} here. A spreadsheet may "
                f"have changed its format: save it as {then}."
            )


def empty_columns(graph: NodeGraph) -> list[str]:
    """Those in which every value is missing."""
    texts = [name for name, column in graph.texts.items() if not byte_lengths(column).any()]
    if not graph.number_names:
        return texts
    suspects = np.flatnonzero(_count_gaps(graph.numbers[:1]))
    empty = suspects[_count_gaps(graph.numbers[:, suspects]) == graph.num_nodes]
    return [graph.number_names[i] for i in empty] + texts


def _count_gaps(numbers: Matrix) -> np.ndarray:
    return (numbers != numbers).sum(0)  # only NaN differs from itself, in a sparse matrix too


def _by_simple_name(names: set[str]) -> dict[str, str]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(simplify(name), []).append(name)
    return {key: group[0] for key, group in groups.items() if key and len(group) == 1}
