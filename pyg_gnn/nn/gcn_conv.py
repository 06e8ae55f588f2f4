"""The graph convolution of Kipf and Welling (2017)."""

from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.parameter import is_lazy
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.typing import OptTensor

from pyg_gnn.nn.fused_conv import FusedConv
from pyg_gnn.nn.linear import linear_layer, set_width
from pyg_gnn.ops import CSR, Block, Graph, linear, spmm
from pyg_gnn.ops.csr import as_features


class GCNConv(FusedConv):
    """out_i = b + sum over j in N(i) and i itself of W x_j / sqrt(d_i d_j).

    d is the in-degree with the self loop. Arguments, results and parameter names are those of
    PyG's layer, but `cached` does nothing: it would apply the first graph to all later ones. To
    normalise a graph once, pass a `Graph` in place of `edge_index`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        improved: bool = False,
        cached: bool = False,
        add_self_loops: bool | None = None,
        normalize: bool = True,
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"aggr": "add"} | kwargs)
        if add_self_loops and not normalize:
            raise ValueError("GCNConv does not support adding self-loops without normalize")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.improved, self.cached, self.normalize = improved, cached, normalize
        self.add_self_loops = normalize if add_self_loops is None else add_self_loops
        self.projected_channels, self.commutes = out_channels, True
        self.lin = linear_layer(in_channels, out_channels, bias=False)
        self.bias = torch.nn.Parameter(torch.empty(out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if not is_lazy(self.lin.weight):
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
        if isinstance(x, tuple | list):
            raise ValueError("GCNConv does not support bipartite message passing. Use SAGEConv.")
        x = as_features(x)
        if self.in_channels <= 0:
            fresh, self.in_channels = is_lazy(self.lin.weight), x.shape[-1]
            set_width(self.lin, self.in_channels)
            if fresh:
                torch.nn.init.xavier_uniform_(self.lin.weight)
        graph = Graph.of(edge_index, x.shape[-2], edge_weight)
        learned = graph.edge_weight is not None and graph.edge_weight.requires_grad
        usual = self.add_self_loops and not self.improved and self.aggr in ("add", "sum")
        usual &= self.lin.weight.dtype == torch.float32 and not learned
        if usual and self.can_fuse(GCNConv, x):
            if projected is None and self.sums_first(x, graph):
                return linear(spmm(graph.symmetric, cast(Tensor, x)), self.lin.weight, self.bias)
            return self.update(
                spmm(graph.symmetric, self.project(x) if projected is None else projected)
            )
        h = self.project(x) if projected is None else projected
        if isinstance(graph, Block):  # its edges alone do not tell the degrees
            if not self.add_self_loops:
                raise ValueError("a sampled Block needs the usual add_self_loops and normalize")
            matrix = graph.symmetric
            edges = torch.stack([matrix.col, matrix.row])
            return self.propagate(
                edges, x=(h, None), edge_weight=matrix.values, size=matrix.shape[::-1]
            )
        edges, norm = graph.edge_index, graph.edge_weight
        if self.normalize:
            loops = self.add_self_loops and self.must_add_loops(graph)
            size = graph.num_sources
            edges, norm = gcn_norm(edges, norm, size, self.improved, loops, self.flow, h.dtype)
            graph.check_normalized(norm)
        # propagate_type: (x: Tensor, edge_weight: OptTensor)
        return self.propagate(edges, x=h, edge_weight=norm)

    def project(self, x: Tensor | CSR) -> Tensor:
        """The linear part of a message, computed once a node and not once an edge."""
        return self.lin(x)

    def message(self, x_j: Tensor, edge_weight: OptTensor) -> Tensor:
        return x_j if edge_weight is None else edge_weight.view(-1, 1) * x_j

    def update(self, inputs: Tensor) -> Tensor:
        return inputs if self.bias is None else inputs + self.bias
