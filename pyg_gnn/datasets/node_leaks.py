"""Feature columns that give the label away. A model that saw them would learn nothing else."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pyg_gnn.data_check import DataCheck
from pyg_gnn.datasets.node_graph import NodeGraph, dense
from pyg_gnn.io.roles import simplify
from pyg_gnn.io.table import quote_some

_ENOUGH = 10  # so many nodes apart from the commonest value do not follow the labels by chance
_SCREENED_ROWS = 256


def without_leaks(graph: NodeGraph, rows: NDArray[np.int64], trusted: Collection[str]) -> NodeGraph:
    """`graph` less the named columns that copy the labels of `rows`, the training nodes."""
    labels = graph.labels[rows]
    if len(rows) < 2 * _ENOUGH or labels.min() == labels.max():
        return graph
    names, trusted = graph.number_names or [], set(map(simplify, trusted))
    numbers = [
        column
        for column in (_suspects(graph, rows) if names else ())
        if simplify(names[column]) not in trusted
        if _gives_away(dense(graph.numbers[:, [column]])[:, 0], rows, labels)
    ]
    texts = [
        name
        for name, column in graph.texts.items()
        if simplify(name) not in trusted
        if _follows_labels(column.take(rows).dictionary_encode().indices.to_numpy(), labels)
    ]
    if not numbers and not texts:
        return graph
    leaks, kept = [names[c] for c in numbers] + texts, np.delete(np.arange(len(names)), numbers)
    attention = (
        f"Columns that give the label away are left out: {quote_some(leaks)}. On the training "
        "nodes, each is the label under another name, or a row number of a table sorted by it. "
        "If one is known wherever the label is not, keep it with --set read.trusted_columns=NAME."
    )
    return replace(
        graph,
        numbers=graph.numbers[:, kept] if numbers else graph.numbers,
        number_names=graph.number_names and [names[column] for column in kept],
        date_names=[name for name in graph.date_names if name not in leaks],
        texts={name: column for name, column in graph.texts.items() if name not in texts},
        check=graph.check | DataCheck(attention=[attention]),
    )


def _suspects(graph: NodeGraph, rows: NDArray[np.int64]) -> np.ndarray:
    """The numeric columns that may be leaks, judged by a few nodes of each class."""
    rows = rows[np.argsort(graph.labels[rows], kind="stable")]
    labels = graph.labels[rows]
    rank = np.arange(len(rows)) - np.searchsorted(labels, labels)  # within the class
    few = rank < max(_SCREENED_ROWS // int(np.count_nonzero(rank == 0)), 2)
    values = np.nan_to_num(dense(graph.numbers[rows[few]]), nan=np.inf)
    changes = values[1:] != values[:-1]
    copies = changes.any(0) & ~changes[rank[few][1:] > 0].any(0)
    counters = changes.all(0) & (values == np.round(values)).all(0)
    return np.flatnonzero(copies | counters)


def _gives_away(column: np.ndarray, rows: NDArray[np.int64], labels: np.ndarray) -> bool:
    if _follows_labels(np.unique(column[rows], return_inverse=True)[1], labels):
        return True
    # Row numbers, under any name and in any order, of a table that was more or less sorted.
    changes = np.count_nonzero(np.diff(labels[column[rows].argsort()]))
    by_chance = len(labels) - (np.bincount(labels) ** 2).sum() / len(labels)
    return bool(changes < by_chance / 4 and (np.diff(np.sort(column)) == 1).all())


def _follows_labels(codes: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the nodes of each class share one value, and the classes do not all share it."""
    of_class = np.zeros(labels.max() + 1, codes.dtype)
    of_class[labels] = codes
    return bool(
        (of_class[labels] == codes).all() and len(codes) - np.bincount(codes).max() >= _ENOUGH
    )
