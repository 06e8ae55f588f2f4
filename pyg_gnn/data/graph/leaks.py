"""Feature columns that give the label away. A model that saw them would learn nothing else."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from pyg_gnn.data.features.columns import dense
from pyg_gnn.data.graph.node_graph import NodeGraph
from pyg_gnn.data_check import DataCheck
from pyg_gnn.io.roles import simplify
from pyg_gnn.io.table import quote_some, thinned

_ENOUGH = 10  # so many nodes apart from the commonest value do not follow the labels by chance
_SCREENED_ROWS = 256


def without_leaks(graph: NodeGraph, rows: NDArray[np.int64], trusted: Collection[str]) -> NodeGraph:
    """`graph` less the named columns that give away the labels of `rows`, the training nodes."""
    class_size = np.bincount(graph.labels[rows])[graph.labels[rows]]
    rows = rows[class_size > 1]  # One node shows no pattern.
    classes, labels = np.unique(graph.labels[rows], return_inverse=True)
    if len(rows) < 2 * _ENOUGH or len(classes) < 2:
        return graph
    names, trusted = graph.number_names or [], set(map(simplify, trusted))
    counters, by_class = [], {}
    for column in _suspects(graph, rows) if names else ():
        values = dense(graph.numbers[:, [column]])[:, 0]
        if _counts_sorted_rows(values, rows, labels):
            counters.append(names[column])
        codes = np.unique(values[rows], return_inverse=True)[1]
        by_class[names[column]] = _value_of_each_class(codes, np.isnan(values[rows]), labels)
    for name, texts in graph.texts.items():
        codes = texts.take(rows).dictionary_encode().indices
        missing = pc.equal(texts.take(rows), "")
        by_class[name] = _value_of_each_class(np.asarray(codes), np.asarray(missing), labels)
    copies = {n: v for n, v in by_class.items() if v is not None and simplify(n) not in trusted}
    check = DataCheck()
    # One column, or a flag for each class, may tell all classes apart. Less may be a real feature.
    if copies and np.unique(list(copies.values()), axis=1).shape[1] < len(classes):
        check.attention.append(
            f"The label decides the value of {quote_some(list(copies))}. If that is not known "
            "before the label is, leave it out with --set read.ignored_columns=NAME."
        )
        copies = {}
    leaks = [*copies, *(name for name in counters if simplify(name) not in trusted)]
    return _left_out(graph, leaks, check)


def without_copies_of(
    amounts: np.ndarray, graph: NodeGraph, rows: NDArray[np.int64], trusted: Collection[str]
) -> NodeGraph:
    """`graph` less the named columns that order the training `rows` just as their `amounts` do."""
    rows, trusted = thinned(rows, 2000), set(map(simplify, trusted))
    if len(rows) < 2 * _ENOUGH or not graph.number_names:
        return graph
    ranks = pd.DataFrame(dense(graph.numbers[rows])).rank()
    with np.errstate(invalid="ignore", divide="ignore"):  # A column may be constant.
        alike = ranks.corrwith(pd.Series(amounts[rows]).rank()).abs() > 0.9999
    names = (name for name, same in zip(graph.number_names, alike, strict=True) if same)
    return _left_out(graph, [name for name in names if simplify(name) not in trusted], DataCheck())


def _left_out(graph: NodeGraph, leaks: list[str], check: DataCheck) -> NodeGraph:
    if leaks:
        check.attention.append(
            f"Columns that give the label away are left out: {quote_some(leaks)}. They copy it, "
            "or number the rows of a table that was sorted by it. If one is known wherever the "
            "label is not, keep it with --set read.trusted_columns=NAME."
        )
    return replace(graph.without(set(leaks)), check=graph.check | check)


def _suspects(graph: NodeGraph, rows: NDArray[np.int64]) -> np.ndarray:
    """The numeric columns that may be leaks, judged by a few nodes of each class."""
    rows = rows[np.argsort(graph.labels[rows], kind="stable")]
    labels = graph.labels[rows]
    rank = np.arange(len(rows)) - np.searchsorted(labels, labels)  # within the class
    few = rank < max(_SCREENED_ROWS // int(np.count_nonzero(rank == 0)), 2)
    values = dense(graph.numbers[rows[few]])
    gaps, changes = np.isnan(values), np.abs(np.diff(values, axis=0)) > 0  # False beside a NaN
    varies = changes.any(0) | (gaps.any(0) & ~gaps.all(0))
    copies = varies & ~changes[rank[few][1:] > 0].any(0)
    counters = (changes.mean(0) > 0.5) & (values == np.round(values)).all(0)
    return np.flatnonzero(copies | counters)


def _counts_sorted_rows(column: np.ndarray, rows: NDArray[np.int64], labels: np.ndarray) -> bool:
    """Whether `column` holds the row numbers, under any name, of a table sorted by its labels."""
    steps = np.diff(column)
    # Past 2^24, float32 gives neighbouring numbers one value.
    if (steps > 0).all() or (column[0] >= 2**24 and (steps >= 0).all()):
        by_chance = len(labels) - (np.bincount(labels) ** 2).sum() / len(labels)
        return bool(np.count_nonzero(np.diff(labels)) < by_chance / 4)
    # The rows may have been shuffled since. A rank would look alike, but for a few exceptions.
    if np.ptp(column) != len(column) - 1 or (np.diff(np.sort(column)) != 1).any():
        return False
    return bool(np.count_nonzero(np.diff(labels[column[rows].argsort()])) == labels.max())


def _value_of_each_class(
    codes: np.ndarray, missing: np.ndarray, labels: np.ndarray
) -> np.ndarray | None:
    """[classes] if the nodes of each class share a value, with or without the missing ones."""
    for counted in (np.ones_like(missing), *([~missing] if 0 < missing.mean() < 0.5 else [])):
        own, classes, of_class = codes[counted], labels[counted], np.full(labels.max() + 1, -1)
        of_class[classes] = own
        if (of_class[classes] == own).all() and len(own) - np.bincount(own).max() >= _ENOUGH:
            return of_class
    return None
