"""Whether a graph's feature columns are those that a model was trained with."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from pyg_gnn.datasets.node_graph import NodeGraph
from pyg_gnn.errors import InputError
from pyg_gnn.io.roles import simplify
from pyg_gnn.io.table import quote_some, used_bytes


def spelled_as(graph: NodeGraph, names: Collection[str]) -> NodeGraph:
    """`graph`, with a column such as `Sign-up Date` renamed if `names` has it as `signup_date`."""
    found = {*(graph.number_names or []), *graph.texts}
    lacking, spare = ([n for n in a if n not in b] for a, b in ((names, found), (found, names)))
    wanted, offered = _by_simple_name(lacking), _by_simple_name(spare)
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
    first = graph.numbers[:1]
    gaps = np.flatnonzero(np.isnan(first if isinstance(first, np.ndarray) else first.toarray()))
    names = graph.number_names or []
    part = graph.numbers[:, gaps if names else gaps[:0]]
    counts = (part != part).sum(0)
    numbers = [names[i] for i, count in zip(gaps, counts, strict=False) if count == graph.num_nodes]
    return numbers + [name for name, column in graph.texts.items() if not used_bytes(column)]


def _by_simple_name(names: list[str]) -> dict[str, str]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(simplify(name), []).append(name)
    return {key: group[0] for key, group in groups.items() if key and len(group) == 1}
