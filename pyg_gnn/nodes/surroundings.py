"""The part of a graph that a model can see from one node, in a bounded number of edges."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_gnn.loaders import GraphTensors
from pyg_gnn.ops import renumber
from pyg_gnn.ops.spans import join_ranges


class Surroundings(NamedTuple):
    """Where a node has too many neighbours, a sample of them stands for all."""

    nodes: Tensor  # [n] positions in the graph, by distance from the first
    hops: Tensor  # [n] those distances
    edge_index: Tensor  # [2, e] the edges into all but the outermost, as positions in `nodes`
    edge_weight: Tensor  # [e] how many of its target's edges each one stands for
    node_weight: Tensor  # [n] how many of the graph's nodes each one stands for


def surroundings(graph: GraphTensors, node: int, reach: int, max_edges: int) -> Surroundings:
    """Exact if that takes no more than `max_edges`. Otherwise each hop gets an equal share."""
    whole = _grow(graph, node, reach, max_edges, sample=False)
    return whole or _grow(graph, node, reach, max_edges, sample=True)  # type: ignore[return-value]


def _grow(
    graph: GraphTensors, node: int, reach: int, room: int, *, sample: bool
) -> Surroundings | None:
    rowptr, generator = graph.adjacency.rowptr.numpy(), np.random.default_rng(0)
    nodes, hops, node_weight = torch.tensor([node]), torch.tensor([0]), torch.ones(1)
    edges, weights = [nodes.new_zeros(2, 0)], [torch.zeros(0)]
    for hop in range(1, reach + 1):
        frontier = (hops == hop - 1).nonzero()[:, 0]
        start, degree = rowptr[nodes[frontier].numpy()], graph.degree[nodes[frontier]].numpy()
        if not sample and degree.sum() > room:
            return None
        count = np.minimum(degree, _fanout(degree, room // (reach + 1 - hop))) if sample else degree
        room -= count.sum()
        # Each pick is from a stretch of its own in the node's list, so none is taken twice.
        slot, owner = join_ranges(0 * count, count)[0], np.repeat(np.arange(len(count)), count)
        low, high = ((slot + step) * degree[owner] // count[owner] for step in (0, 1))
        picks = graph.adjacency.col[start[owner] + generator.integers(low, high)]
        known, (nodes, source) = len(nodes), renumber(nodes, picks)
        target, weight = frontier[owner], torch.from_numpy(degree[owner] / count[owner]).float()
        stands_for = torch.full((len(nodes),), torch.inf).scatter_reduce(
            0, source, weight * node_weight[target], "amin"
        )
        node_weight = torch.cat([node_weight, stands_for[known:]])
        hops = torch.cat([hops, hops.new_full((len(nodes) - known,), hop)])
        edges.append(torch.stack([source, target]))
        weights.append(weight)
    return Surroundings(nodes, hops, torch.cat(edges, dim=1), torch.cat(weights), node_weight)


def _fanout(degree: np.ndarray, room: int) -> int:
    """The most neighbours a node, at least one, with which all of them fit in `room` edges."""
    ordered = np.sort(degree)
    left = room - (np.cumsum(ordered) - ordered)  # after all the smaller nodes are taken whole
    return int((left // np.arange(len(ordered), 0, -1)).max(initial=1))
