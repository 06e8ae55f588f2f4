"""A graph's edges, with the matrices that layers derive from them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from pyg_gnn.ops.adjacency import adjacency
from pyg_gnn.ops.backend import is_traced
from pyg_gnn.ops.checks import is_capturing
from pyg_gnn.ops.csr import CSR, Features


@dataclass(eq=False)
class Graph:
    """Pass one to a layer in place of `edge_index`, and each matrix is built only once.

    Every matrix is [targets, sources]. A sampled block has fewer targets than sources, and its
    targets are its first sources. Do not change the tensors afterwards: build a new `Graph`.
    """

    edge_index: Tensor  # [2, edges] source and target
    num_sources: int
    num_targets: int
    edge_weight: Tensor | None = None  # [edges]; only `symmetric` uses it
    edge_attr: Tensor | None = None  # [edges, channels]

    def __post_init__(self) -> None:
        edges, weight = self.edge_index, self.edge_weight
        if edges.dim() != 2 or edges.shape[0] != 2 or edges.is_floating_point():
            raise ValueError(
                f"edge_index must be integers of shape [2, edges], "
                f"got {edges.dtype} of shape {list(edges.shape)}"
            )
        if weight is not None and weight.shape != edges.shape[1:]:
            raise ValueError(f"edge_weight must be [{edges.shape[1]}], got {list(weight.shape)}")

    @classmethod
    def of(
        cls, edges: "Tensor | Graph", num_nodes: int, edge_weight: Tensor | None = None
    ) -> "Graph":
        """`edges` itself, or the graph of an `edge_index` over `num_nodes` nodes."""
        if isinstance(edges, Graph):
            if edges.num_sources != num_nodes:
                raise ValueError(f"the graph has {edges.num_sources} nodes, but x has {num_nodes}")
            if edge_weight is not None:
                raise ValueError("give edge_weight to the Graph, not beside it")
            return edges
        return cls(edges, num_nodes, num_nodes, edge_weight)

    def targets(self, x: Features) -> Features:
        """The targets' rows of `x`, which has a row for each source."""
        if self.num_targets == self.num_sources:
            return x
        if isinstance(x, CSR):
            return x.index_select(0, torch.arange(self.num_targets, device=x.col.device))
        return x[..., : self.num_targets, :]

    @cached_property
    def neighbors(self) -> CSR:
        """The edges as given."""
        return adjacency(self.edge_index, self._shape, loops=False)

    @cached_property
    def entry_edges(self) -> Tensor:
        """[edges] for each entry of `neighbors`, its place in `edge_index`."""
        places = torch.arange(self.edge_index.shape[1], device=self.edge_index.device)
        return CSR.from_pairs(self.edge_index[1], places, None, (self.num_targets, len(places))).col

    @cached_property
    def with_self_loops(self) -> CSR:
        """The edges and a loop on each target, for reductions that repeats do not change."""
        return adjacency(self.edge_index, self._shape, loops=True)

    @cached_property
    def mean(self) -> CSR:
        """Averages the neighbours; a node without any gets zero."""
        return adjacency(self.edge_index, self._shape, loops=False, norm="mean")

    @cached_property
    def mean_with_self(self) -> CSR:
        """Averages a node, counted once, and its neighbours."""
        return adjacency(self.edge_index, self._shape, loops=True, norm="mean")

    @cached_property
    def symmetric(self) -> CSR:
        """GCN's D^-1/2 (A + I) D^-1/2, where D is the in-degree with the loop."""
        matrix = adjacency(
            self.edge_index, self._shape, loops=True, norm="symmetric", edge_weight=self.edge_weight
        )
        self.check_normalized(matrix.values)
        return matrix

    def check_normalized(self, weight: Tensor) -> None:
        """Refuse edge weights that gave NaN when they were divided by the roots of the degrees."""
        if self.edge_weight is None or is_traced() or is_capturing(weight):
            return
        if weight.isnan().any():
            raise ValueError(
                "edge_weight gives a node a negative, infinite or NaN degree, which cannot be "
                "normalised. Use finite weights that are not negative."
            )

    @property
    def _shape(self) -> tuple[int, int]:
        return self.num_targets, self.num_sources
