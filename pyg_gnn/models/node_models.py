"""Networks that classify and embed nodes. Call them as `model(x, edge_index)`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module, ModuleList

from pyg_gnn.nn import Diffusion, GCNConv, Linear, SAGEConv
from pyg_gnn.nn.sage_conv import Aggregator
from pyg_gnn.ops import CSR, Graph, dropout
from pyg_gnn.ops.csr import as_features

Edges = Tensor | Graph | Sequence[Graph]  # one graph for all layers, or a sampled block for each


class LayeredNetwork(Module):
    """Layers that each reach one hop, so that they can be sampled, or run one after another.

    The first `embedding_depth` layers and `to_embedding` give a node's embedding; all layers and
    `to_logits` give its class.
    """

    convs: Any  # a ModuleList of GCNConv or SAGEConv
    embedding_depth: int
    capturable = True

    def __init__(self, dropout: float, input_dropout: float) -> None:
        super().__init__()
        self.dropout, self.input_dropout = dropout, input_dropout

    @property
    def hops(self) -> int:
        return len(self.convs)

    def forward(self, x: Tensor | CSR, edge_index: Edges) -> Tensor:
        return self.to_logits(self._run(x, edge_index, len(self.convs)))

    def embed(self, x: Tensor | CSR, edge_index: Edges) -> Tensor:
        return self.to_embedding(self._run(x, edge_index, self.embedding_depth))

    def layer(
        self, depth: int, x: Tensor | CSR, graph: Graph, sent: Tensor | None = None
    ) -> Tensor:
        return self.convs[depth](x, graph, sent=sent)

    def to_logits(self, h: Tensor) -> Tensor:
        return h

    def to_embedding(self, h: Tensor) -> Tensor:
        return h

    def _run(self, x: Tensor | CSR, edges: Edges, layers: int) -> Any:
        h: Any = dropout(as_features(x), self.input_dropout, self.training)
        if not isinstance(edges, Sequence):
            edges = [Graph.of(edges, h.shape[0])] * len(self.convs)
        if len(edges) != len(self.convs):
            raise ValueError(f"got {len(edges)} blocks for {len(self.convs)} layers")
        for depth in range(layers):
            h = dropout(h, self.dropout, self.training and depth > 0)
            h = self.layer(depth, h, edges[depth])
        return h


class GCN(LayeredNetwork):
    """Kipf and Welling (2017). As there, only the first layer's weights decay."""

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        hidden: int = 16,
        layers: int = 2,
        dropout: float = 0.5,
        input_dropout: float = 0.0,
    ) -> None:
        super().__init__(dropout, input_dropout)
        widths = [in_channels, *[hidden] * (layers - 1), num_classes]
        self.convs = ModuleList(GCNConv(*pair) for pair in pairwise(widths))
        self.embedding_depth = max(1, layers - 1)

    def layer(
        self, depth: int, x: Tensor | CSR, graph: Graph, sent: Tensor | None = None
    ) -> Tensor:
        out = super().layer(depth, x, graph, sent)
        return out if depth == len(self.convs) - 1 else out.relu_()

    def parameter_groups(self) -> list[dict[str, Any]]:
        first, later = self.convs[0].parameters(), self.convs[1:].parameters()
        return [{"params": list(first)}, {"params": list(later), "weight_decay": 0.0}]


class GraphSAGE(LayeredNetwork):
    """Hamilton et al. (2017), with a linear head. With no layers, it is logistic regression.

    `project` ends the embedding in a linear map and scales it to length one, for unsupervised
    training: vectors that come from a ReLU could never point away from each other.
    """

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        hidden: int = 128,
        layers: int = 2,
        aggr: Aggregator = "mean",
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        *,
        normalize: bool = False,
        project: bool = False,
    ) -> None:
        super().__init__(dropout, input_dropout)
        widths = [in_channels, *[hidden] * layers]
        self.convs = ModuleList(SAGEConv(*p, aggr, normalize=normalize) for p in pairwise(widths))
        for conv in self.convs:  # torch's default shrinks the signal to under a half in each layer
            torch.nn.init.xavier_uniform_(conv.update_lin.weight)
        self.projection = Linear(hidden, hidden) if project else None
        self.head = Linear(widths[-1], num_classes)
        self.embedding_depth, self.capturable = layers, aggr != "lstm"

    def to_logits(self, h: Tensor) -> Tensor:
        if self.projection is not None:
            return self.head(self.to_embedding(h))
        return self.head(dropout(h, self.dropout, self.training and self.hops > 0))

    def to_embedding(self, h: Tensor) -> Tensor:
        if not self.convs:
            return self.head(h)  # the features themselves may be sparse, and of any width
        return h if self.projection is None else F.normalize(self.projection(h), dim=-1)


class DiffusionNetwork(Module):
    """Two linear maps, with diffusion of the hidden vectors between them and of the logits after.

    With `logit_hops` it resembles APPNP (Gasteiger et al. 2019). With `hidden_hops` and a
    consistency loss among several `views` it resembles GRAND (Feng et al. 2020), which diffuses the
    features themselves: mapping them first is the same in evaluation, and far narrower.
    """

    capturable = True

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

    def forward(self, x: Tensor | CSR, edge_index: Tensor | Graph) -> Tensor:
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


NodeModel = LayeredNetwork | DiffusionNetwork
