"""The layer of deep networks: normalise, attend to the neighbours, and add an MLP's result."""

from typing import Any

import torch
from torch import Tensor, nn

from pyg_gnn.nn.fused_conv import FusedConv
from pyg_gnn.nn.linear import Linear
from pyg_gnn.ops import Graph, dropout, linear, spmm
from pyg_gnn.ops.memory import empty_like

HEADS = 4
_CHUNK = 1 << 14  # rows
_MAX_SCORE = 4.0  # so that an exponential of it needs no running maximum


class ResidualConv(FusedConv):
    """out_i = x_i + MLP([z_i, a_i]), where z = LayerNorm(x) and a_i is a weighted mean of the z_j.

    In each head, j weighs exp(`score`(z_j)). That is GAT's order of the neighbours, and as it
    does not depend on i, it is computed once a node. With `edge_channels` there are two more
    means, in which each weight is multiplied by exp(`gate` @ the edge's attributes).
    """

    commutes = False

    def __init__(self, channels: int, edge_channels: int = 0, dropout: float = 0.0) -> None:
        super().__init__(aggr="add")
        self.in_channels = self.out_channels = self.projected_channels = channels
        self.heads, self.dropout = 1 if channels % HEADS else HEADS, dropout
        self.norm, self.score = nn.LayerNorm(channels), Linear(channels, self.heads)
        # The two gates begin as opposites, so that they soon tell the edges apart.
        slope = torch.randn(edge_channels) / max(edge_channels, 1) ** 0.5
        self.gate = nn.Parameter(torch.stack([slope, -slope])) if edge_channels else None
        self.mix = Linear((4 if edge_channels else 2) * channels, channels)
        self.out = Linear(channels, channels)

    def forward(self, x: Tensor, edge_index: Tensor | Graph, *, projected: Any = None) -> Tensor:
        """The attributes are the `Graph`'s `edge_attr`."""
        graph = Graph.of(edge_index, x.shape[0])
        own = graph.targets(x)
        if projected is None:
            projected, z = self._weighted(z := self.norm(x)), graph.targets(z)
        else:
            z = self.norm(own)
        gates: list[Tensor | None] = [None]
        if self.gate is not None:
            if graph.edge_attr is None:
                raise ValueError("this layer needs a Graph with an edge_attr")
            gates += _weight_of(self.gate @ graph.edge_attr.to(x.dtype).T).unbind(0)
        means = [self._mean(graph, projected[0], projected[1], gate) for gate in gates]
        hidden = linear([z, *means], self.mix.weight, self.mix.bias, relu=True)
        return own + self.out(dropout(hidden, self.dropout, self.training))

    def project(self, x: Any) -> tuple[Tensor, Tensor]:
        """A chunk at a time, as `x` may be the table of millions of nodes."""
        weighted, weight = empty_like(x), x.new_empty(len(x), self.heads)
        for rows in (slice(first, first + _CHUNK) for first in range(0, len(x), _CHUNK)):
            weighted[rows], weight[rows] = self._weighted(self.norm(x[rows]))
        return weighted, weight

    def message(self, x_j: Tensor, gate: Tensor) -> Tensor:
        return x_j * gate[:, None]

    def _weighted(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """[nodes, channels] each head's part of `z` times its weight, and [nodes, heads] those."""
        weight = _weight_of(self.score(z))
        return (z.unflatten(1, (self.heads, -1)) * weight[:, :, None]).flatten(1), weight

    def _mean(self, graph: Graph, weighted: Tensor, weight: Tensor, gate: Tensor | None) -> Tensor:
        matrix = graph.neighbors
        if gate is not None:
            matrix = matrix.with_weight(gate.index_select(0, graph.entry_edges))
        if self.can_fuse(ResidualConv, weighted):
            total = spmm(matrix, weighted)
        else:  # An explainer's mask scales the messages, but not the sum of their weights.
            gate = weight.new_ones(graph.edge_index.shape[1]) if gate is None else gate
            # propagate_type: (x: Tensor, gate: Tensor)
            total = graph.targets(self.propagate(graph.edge_index, x=weighted, gate=gate))
        share = (spmm(matrix, weight) + 1e-9).reciprocal()
        return (total.unflatten(1, (self.heads, -1)) * share[:, :, None]).flatten(1)


def _weight_of(score: Tensor) -> Tensor:
    return (_MAX_SCORE * torch.tanh(score / _MAX_SCORE)).exp()
