"""One layer's sampled edges, as a `Graph` whose matrices need no sorting."""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from pyg_gnn.ops.csr import CSR, Features
from pyg_gnn.ops.graph import Graph


class Block(Graph):
    """The edges into some targets, which are also among the sources.

    Args:
        rows: [targets, sources] as `sample_neighbors` makes them: the target itself, its
            neighbours, and any padding, which repeats the first entry.
        degree: [sources] the number of neighbours in the whole graph.
        leading: Whether the targets are the first sources. If not, the sources are all the nodes
            of the graph, so that a layer reduces straight from the table of features.
        find_edges: Gives the ids of some edges, whose ends are numbered as sources.
    """

    def __init__(
        self, rows: CSR, degree: Tensor, find_edges: Callable[[Tensor], Tensor], *, leading: bool
    ) -> None:
        self.rows, self.degree, self.find_edges, self.leading = rows, degree, find_edges, leading
        self.num_targets, self.num_sources = rows.shape

    def __repr__(self) -> str:
        return f"Block(num_sources={self.num_sources}, num_targets={self.num_targets})"

    def to(self, device: torch.device) -> Self:
        return type(self)(
            self.rows.to(device), self.degree.to(device), self.find_edges, leading=self.leading
        )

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
        return self.find_edges(self.edge_index).to(self.degree.device)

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
