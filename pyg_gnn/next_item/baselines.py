"""Lists that need no network. Each is filled up with the most clicked items."""

import numpy as np

from pyg_gnn.data.clicks.evidence import RECALLED
from pyg_gnn.data.clicks.item_graph import Edge, ItemGraph
from pyg_gnn.data.clicks.sequences import Prefixes, Sequences
from pyg_gnn.next_item.outcomes import TOP

_CHUNK_PREFIXES = 1 << 15


def baseline_lists(
    graph: ItemGraph, clicks: Sequences, prefixes: Prefixes
) -> dict[str, np.ndarray]:
    """[P, TOP] by name."""
    clicks, prefixes = clicks.only(clicks.item >= 0, prefixes)
    source = np.arange(len(graph.known)).repeat(np.diff(graph.rowptr))
    # By source, and within one by falling count: the term that is taken off lies in (0, 0.5).
    by_count = np.argsort(
        source - 1 / (2 + 1 / graph.weights[:, Edge.AFTER].clip(1e-6).astype(float))
    )
    followers, items = np.append(graph.neighbour[by_count], -1), np.append(clicks.item, -1)
    popular = np.arange(min(TOP, len(graph.known)))  # Items are numbered from the most clicked.
    parts = []
    for first in range(0, len(prefixes.start), _CHUNK_PREFIXES):
        start, stop = (end[:, None] for end in prefixes.at(slice(first, first + _CHUNK_PREFIXES)))
        back = stop - 1 - np.arange(RECALLED)
        seen = items[np.where(back >= start, back, -1)]
        last, edges = seen[:, :1], graph.rowptr[seen[:, :1]] + np.arange(TOP)
        after = followers[np.where((last >= 0) & (edges < graph.rowptr[last + 1]), edges, -1)]
        parts.append([_filled(own, popular) for own in (seen[:, :0], seen, after)])
    names = "popularity", "recently seen", "item-to-item counts"
    return dict(zip(names, map(np.vstack, zip(*parts, strict=True)), strict=True))


def _filled(lists: np.ndarray, popular: np.ndarray) -> np.ndarray:
    """The first distinct items of each row, passing over -1."""
    lists = np.hstack([lists, np.tile(popular, (len(lists), 1))])
    order = lists.argsort(kind="stable")
    useless = np.empty(lists.shape, bool)
    np.put_along_axis(useless, order, np.diff(np.sort(lists), prepend=-1) == 0, axis=1)
    return np.take_along_axis(lists, useless.argsort(kind="stable")[:, : len(popular)], axis=1)
