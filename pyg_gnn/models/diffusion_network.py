"""A shallow network that spreads its results over many hops."""

import torch
from torch import Tensor
from torch.nn import Module

from pyg_gnn.nn import Diffusion, Linear
from pyg_gnn.ops import CSR, Graph, dropout
from pyg_gnn.ops.csr import as_features


class DiffusionNetwork(Module):
    """Two linear maps, with diffusion of the hidden vectors between them and of the logits after.

    With `logit_hops` it resembles APPNP (Gasteiger et al. 2019). With `hidden_hops` and a
    consistency loss among several `views` it resembles GRAND (Feng et al. 2020), which diffuses the
    features themselves: mapping them first is the same in evaluation, and far narrower.
    """

    capturable = True
    takes_labels = False

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        hidden: int = 64,
        hidden_hops: int = 0,
        logit_hops: int = 10,
        hop_decay: float = 0.9,
        dropout: float = 0.5,
        input_dropout: float = 0.0,
        node_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.dropout, self.input_dropout, self.node_dropout = dropout, input_dropout, node_dropout
        self.hops = hidden_hops + logit_hops
        self.lin, self.head = Linear(in_channels, hidden, bias=False), Linear(hidden, num_classes)
        self.bias = torch.nn.Parameter(torch.zeros(hidden))
        self.register_buffer("steps", torch.zeros(()))  # counted by a loss that warms up
        self.spread_hidden = Diffusion(hidden_hops, hop_decay)
        self.spread_logits = Diffusion(logit_hops, hop_decay)

    def forward(self, x: Tensor | CSR, edge_index: Tensor | Graph, labels: object = None) -> Tensor:
        graph = Graph.of(edge_index, x.shape[0])
        h = dropout(self._hidden(x, graph), self.dropout, self.training)
        return self.spread_logits(self.head(h), graph)

    def embed(self, x: Tensor | CSR, edge_index: Tensor | Graph) -> Tensor:
        graph = Graph.of(edge_index, x.shape[0])
        return self.spread_logits(self._hidden(x, graph), graph)

    def _hidden(self, x: Tensor | CSR, graph: Graph) -> Tensor:
        h = self.lin(dropout(as_features(x), self.input_dropout, self.training))
        if self.training and self.node_dropout:
            h = h * dropout(h.new_ones(len(h), 1), self.node_dropout)
        return (self.spread_hidden(h, graph) + self.bias).relu_()
