"""The graph convolution of Kipf and Welling (2017)."""

from typing import Any, cast

import torch
from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from pyg_gnn.nn.fused_conv import FusedConv
from pyg_gnn.nn.linear import Linear
from pyg_gnn.ops import CSR, Block, Graph, linear, spmm
from pyg_gnn.ops.csr import as_features


class GCNConv(FusedConv):
    """out_i = b + sum over j in N(i) and i itself of W x_j / sqrt(d_i d_j).

    d is the in-degree with the self loop. Results and parameter names are those of PyG's layer.
    There is no `cached`: to normalise a graph once, pass a `Graph` in place of `edge_index`.
    """

    def __init__(
        self, in_channels: int, out_channels: int, *, bias: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(aggr="add", **kwargs)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.projected_channels, self.commutes = out_channels, True
        self.lin = Linear(in_channels, out_channels, bias=False)
        self.bias = torch.nn.Parameter(torch.empty(out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        torch.nn.init.xavier_uniform_(self.lin.weight)
        if self.bias is not None:
            torch.nn.init.zeros_(self.bias)

    def forward(
        self,
        x: Tensor | CSR,
        edge_index: Tensor | Graph,
        edge_weight: Tensor | None = None,
        *,
        projected: Tensor | None = None,
    ) -> Tensor:
        """`projected` is `project(x)`, if several calls share it."""
        x = as_features(x)
        graph = Graph.of(edge_index, x.shape[-2], edge_weight)
        learned = graph.edge_weight is not None and graph.edge_weight.requires_grad
        if self.can_fuse(GCNConv, x) and self.lin.weight.dtype == torch.float32 and not learned:
            if projected is None and self.sums_first(x, graph):
                return linear(spmm(graph.symmetric, cast(Tensor, x)), self.lin.weight, self.bias)
            return self.update(
                spmm(graph.symmetric, self.project(x) if projected is None else projected)
            )
        h = self.project(x) if projected is None else projected
        if isinstance(graph, Block):  # its edges alone do not tell the degrees
            matrix = graph.symmetric
            edges = torch.stack([matrix.col, matrix.row])
            return self.propagate(
                edges, x=(h, None), edge_weight=matrix.values, size=matrix.shape[::-1]
            )
        edges, norm = gcn_norm(
            graph.edge_index,
            graph.edge_weight,
            graph.num_sources,
            add_self_loops=self.must_add_loops(graph),
            flow=self.flow,
            dtype=h.dtype,
        )
        graph.check_normalized(norm)
        # propagate_type: (x: Tensor, edge_weight: Tensor)
        return self.propagate(edges, x=h, edge_weight=norm)

    def project(self, x: Tensor | CSR) -> Tensor:
        """The linear part of a message, computed once a node and not once an edge."""
        return self.lin(x)

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        return edge_weight.view(-1, 1) * x_j

    def update(self, inputs: Tensor) -> Tensor:
        return inputs if self.bias is None else inputs + self.bias
