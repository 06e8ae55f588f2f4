"""The graph convolution of Kipf and Welling (2017)."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from pyg_gnn.nn.fused_conv import FusedConv
from pyg_gnn.nn.linear import Linear
from pyg_gnn.ops import CSR, Graph, spmm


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
        self.lin = Linear(in_channels, out_channels, bias=False)
        self.bias = torch.nn.Parameter(torch.empty(out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        torch.nn.init.xavier_uniform_(self.lin.weight)
        if self.bias is not None:
            torch.nn.init.zeros_(self.bias)

    def forward(
        self, x: Tensor | CSR, edge_index: Tensor | Graph, edge_weight: Tensor | None = None
    ) -> Tensor:
        h = self.lin(x)  # nodes are fewer than edges
        graph = Graph.of(edge_index, h.shape[-2], edge_weight)
        learned = graph.edge_weight is not None and graph.edge_weight.requires_grad
        if self.can_fuse(GCNConv, h) and h.dtype == torch.float32 and not learned:
            return self.update(spmm(graph.symmetric, h))
        edges, norm = gcn_norm(
            graph.edge_index,
            graph.edge_weight,
            graph.num_sources,
            add_self_loops=self.must_add_loops(graph),
            flow=self.flow,
            dtype=h.dtype,
        )
        # propagate_type: (x: Tensor, edge_weight: Tensor)
        return self.propagate(edges, x=h, edge_weight=norm)

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        return edge_weight.view(-1, 1) * x_j

    def update(self, inputs: Tensor) -> Tensor:
        return inputs if self.bias is None else inputs + self.bias
