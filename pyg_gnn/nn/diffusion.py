"""Propagation over many hops without weights, as in APPNP and GRAND."""

from typing import Any

from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from pyg_gnn.nn.fused_conv import FusedConv
from pyg_gnn.ops import Graph, spmm


class Diffusion(FusedConv):
    """The mean of Â^k x over k = 0 to `hops`, weighted by `decay`^k. Â is GCN's matrix."""

    def __init__(self, hops: int, decay: float = 0.9, **kwargs: Any) -> None:
        super().__init__(aggr="add", **kwargs)
        self.hops, self.decay = hops, decay

    def forward(self, x: Tensor, edge_index: Tensor | Graph) -> Tensor:
        if not self.hops:
            return x
        graph = Graph.of(edge_index, x.shape[-2])
        fused = self.can_fuse(Diffusion, x)
        if not fused:
            loops = self.must_add_loops(graph)
            edges, norm = gcn_norm(
                graph.edge_index, graph.edge_weight, graph.num_sources, add_self_loops=loops
            )
            graph.check_normalized(norm)
        out = x = x / sum(self.decay**hop for hop in range(self.hops + 1))
        for _ in range(self.hops):  # Horner's rule
            # propagate_type: (x: Tensor, edge_weight: Tensor)
            out = (
                spmm(graph.symmetric, out)
                if fused
                else self.propagate(edges, x=out, edge_weight=norm)
            )
            out = x.add(out, alpha=self.decay)
        return out

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        return edge_weight.view(-1, 1) * x_j
