"""What a graph's edges say: attributes for each entry of the adjacency, and sums for each node."""

from dataclasses import replace

import numpy as np
import torch

from pyg_gnn.data.features.columns import Columns, dense
from pyg_gnn.data.graph.edge_rows import EdgeRows
from pyg_gnn.data.graph.node_graph import NodeGraph


def with_ages(edges: EdgeRows) -> EdgeRows:
    """Dates become days before the latest, which mean the same in next month's graph.

    The last hundredth count as the latest, so that a stray 9999-12-31 does not age all others.
    """
    dated = np.isin(edges.number_names or [], edges.date_names)
    if not dated.any() or not len(edges.source):
        return edges
    numbers = dense(edges.numbers).copy()
    for days in (numbers[:, column] for column in np.flatnonzero(dated)):
        if len(known := days[~np.isnan(days)]):
            days[:] = (np.quantile(known, 0.99, method="lower") - days).clip(min=0)
    return replace(edges, numbers=numbers)


def merge_rows(
    graph: NodeGraph, edges: EdgeRows, values: np.ndarray, direction: bool
) -> np.ndarray:
    """[entries, sides, 1 + F] how many rows each entry stands for, and the means of their `values`.

    With `direction` the sides are the rows that go the entry's way, and those that go against it.
    Without, there is one side, and it makes no difference whether a row is also listed reversed.
    """
    size, sides = len(graph.adjacency.col), 2 if direction and not graph.directed else 1
    merged = np.zeros((size, sides, 1 + values.shape[1]), np.float16)
    source, target = torch.from_numpy(edges.source), torch.from_numpy(edges.target)
    index = np.min_scalar_type(-size - 1)
    ways = [(target, source), (source, target)][: 1 if graph.directed else 2]
    entries = [graph.adjacency.find(*way).numpy().astype(index) for way in ways]

    def total(places: list[np.ndarray], column: np.ndarray | np.float32) -> np.ndarray:
        sums = np.zeros(size, np.float32)
        for place in places:
            np.add.at(sums, place, column)
        return sums

    for side, places in enumerate([entries] if sides == 1 else [[way] for way in entries]):
        counts = [total([place], np.float32(1)) for place in places]
        merged[:, side, 0] = np.maximum(counts[0], counts[-1]).clip(max=60_000)  # float16's range
        divisor = sum(counts).clip(min=1)  # type: ignore[union-attr]
        del counts
        for f in range(values.shape[1]):
            merged[:, side, 1 + f] = total(places, values[:, f].astype(np.float32)) / divisor
    return merged


def node_summaries(
    graph: NodeGraph, merged: np.ndarray | None, names: list[str], amounts: list[bool]
) -> Columns:
    """Each node's degree, its neighbours', and the `merged` attributes of its edges summed up.

    `names` are those of the attributes, and `amounts` says which of them are more than flags.
    """
    rowptr = graph.adjacency.rowptr.numpy()
    degree, linked = np.diff(rowptr), np.flatnonzero(np.diff(rowptr))

    def reduced(function: np.ufunc, by_entry: np.ndarray) -> np.ndarray:
        by_node = np.zeros(len(degree), np.float32)
        by_node[linked] = function.reduceat(by_entry, rowptr[linked])
        return np.nan_to_num(by_node)

    log_degree = np.log1p(degree, dtype=np.float32)
    around = reduced(np.add, log_degree[graph.adjacency.col.numpy()]) / degree.clip(min=1)
    columns = {"degree": log_degree, "neighbours' degree": around}
    sides = {}  # by name: [entries, 1 + F]
    if merged is not None:
        side_names = ["incoming edges", "outgoing edges"] if merged.shape[1] == 2 else ["edges"]
        sides = {name: merged[:, side] for side, name in enumerate(side_names)}
    for edges, attributes in sides.items():
        count = attributes[:, 0].astype(np.float32)
        rows = reduced(np.add, count)
        columns[edges] = np.log1p(rows)
        for f, (name, is_amount) in enumerate(zip(names, amounts, strict=True), 1):
            values = attributes[:, f].astype(np.float32)
            total = reduced(np.add, values * count)
            columns[f"{edges}: mean of {name}"] = total / rows.clip(min=1)
            columns[f"{edges}: sum of {name}"] = np.arcsinh(total)
            if is_amount:
                values[count == 0] = np.nan
                columns[f"{edges}: most {name}"] = reduced(np.fmax, values)
                columns[f"{edges}: least {name}"] = reduced(np.fmin, values)
    numbers = np.stack(list(columns.values()), axis=1, dtype=np.float32)
    return Columns(ids=graph.ids, numbers=numbers, number_names=list(columns))
