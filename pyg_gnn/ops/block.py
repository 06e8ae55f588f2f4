"""One layer's sampled edges, as a `Graph` whose matrices need no sorting."""

from functools import cached_property
from typing import Protocol, Self

import torch
from torch import Tensor

from pyg_gnn.ops.csr import CSR, Features
from pyg_gnn.ops.graph import Graph


class Origin(Protocol):
    """The graph that a block is sampled from."""

    adjacency: CSR
    edge_ids: Tensor | None  # for each entry of `adjacency`, if that is not its position
    edge_attr: Tensor | None  # for each entry


class Block(Graph):
    """The edges into some targets, which are also among the sources.

    Args:
        rows: [targets, sources] as `sample_neighbors` makes them: the target itself, its
            neighbours, and any padding, which repeats the first entry.
        degree: [sources] the number of neighbours in the whole graph.
        nodes: [sources] their positions in the graph, the targets first. If it is None, the sources
            are all the nodes, so that a layer reduces straight from the table of features.
    """

    def __init__(self, rows: CSR, degree: Tensor, origin: Origin, nodes: Tensor | None) -> None:
        self.rows, self.degree, self.origin, self.nodes = rows, degree, origin, nodes
        self.leading, (self.num_targets, self.num_sources) = nodes is not None, rows.shape

    def __repr__(self) -> str:
        return f"Block(num_sources={self.num_sources}, num_targets={self.num_targets})"

    def to(self, device: torch.device) -> Self:
        return type(self)(self.rows.to(device), self.degree.to(device), self.origin, self.nodes)

    def targets(self, x: Features) -> Features:
        return super().targets(x) if self.leading else x.index_select(0, self._own)

    @cached_property
    def edge_index(self) -> Tensor:  # type: ignore[override]
        """Without loops or padding, and with both ends numbered as sources."""
        row = self.neighbors.row
        return torch.stack([self.neighbors.col, row if self.leading else self._own[row]])

    @cached_property
    def edge_ids(self) -> Tensor:
        """[edges] where each of `edge_index` is among the whole graph's, to index `edge_attr`."""
        ids, entries = self.origin.edge_ids, self._entries
        return (entries if ids is None else ids[entries.to(ids.device)]).to(self.degree.device)

    @cached_property
    def edge_attr(self) -> Tensor | None:  # type: ignore[override]
        whole = self.origin.edge_attr
        return (
            None if whole is None else whole.index_select(0, self._entries).to(self.degree.device)
        )

    @cached_property
    def entry_edges(self) -> Tensor:
        return torch.arange(len(self.neighbors.col), device=self.degree.device)

    @cached_property
    def neighbors(self) -> CSR:
        rowptr = torch.cat([self._count.new_zeros(1), self._count.cumsum(0)])
        return CSR(rowptr, self.rows.col[self._is_neighbor], None, self.num_sources, check=False)

    @cached_property
    def with_self_loops(self) -> CSR:
        return self.rows

    @cached_property
    def mean(self) -> CSR:
        return self._weighted(1 / self._count.clamp(min=1), None)

    @cached_property
    def mean_with_self(self) -> CSR:
        share = 1 / (self._count + 1)
        return self._weighted(share, share)

    @cached_property
    def symmetric(self) -> CSR:
        """An unbiased estimate of the whole graph's: the sample stands in for all neighbours."""
        degree = self.degree[self._own]
        scale = (degree + 1).rsqrt()
        matrix = self._weighted(scale * degree / self._count.clamp(min=1), scale)
        matrix.values.mul_((self.degree.index_select(0, matrix.col) + 1).rsqrt())
        return matrix

    @cached_property
    def _entries(self) -> Tensor:
        edges = self.edge_index.to(self.origin.adjacency.col.device)
        source, target = edges if self.nodes is None else self.nodes[edges]
        return self.origin.adjacency.find(target, source)

    @cached_property
    def _own(self) -> Tensor:
        return self.rows.col.index_select(0, self.rows.rowptr[:-1])

    @cached_property
    def _is_neighbor(self) -> Tensor:
        return self.rows.col != self._own.index_select(0, self.rows.row)

    @cached_property
    def _count(self) -> Tensor:
        return torch.minimum(self.rows.rowptr.diff() - 1, self.degree.index_select(0, self._own))

    def _weighted(self, for_neighbors: Tensor, for_target: Tensor | None) -> CSR:
        rows = self.rows
        weight = for_neighbors.index_select(0, rows.row).mul_(self._is_neighbor)
        if for_target is not None:
            weight.index_copy_(0, rows.rowptr[:-1], for_target)
        matrix = CSR(rows.rowptr, rows.col, weight, rows.num_cols, check=False)
        matrix.__dict__["row"] = rows.row
        return matrix
