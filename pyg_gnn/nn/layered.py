"""A stack of layers, which can be sampled or run one layer after another."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.nn import Module

from pyg_gnn.nn.layer import Layer
from pyg_gnn.ops import CSR, Graph, dropout
from pyg_gnn.ops.csr import as_features

Edges = Tensor | Graph | Sequence[Graph]  # one graph for all layers, or a sampled block for each


class LayeredNetwork(Module):
    """Call it as `model(x, edge_index)`.

    The first `embedding_depth` layers and `to_embedding` give a node's embedding; all layers and
    `to_logits` give its class.
    """

    convs: Sequence[Layer]  # a ModuleList
    embedding_depth: int
    capturable = True
    has_input_layer = False  # whether `inputs` does more than drop features while training
    takes_labels = False  # whether it reads `labels`: [nodes] -1 or [nodes, targets] NaN if hidden

    def __init__(self, dropout: float, input_dropout: float) -> None:
        super().__init__()
        self.dropout, self.input_dropout = dropout, input_dropout

    @property
    def hops(self) -> int:
        return len(self.convs)

    def forward(self, x: Tensor | CSR, edge_index: Edges, labels: Tensor | None = None) -> Tensor:
        return self.to_logits(self._run(self.inputs(x, labels), edge_index, len(self.convs)))

    def embed(self, x: Tensor | CSR, edge_index: Edges) -> Tensor:
        return self.to_embedding(self._run(self.inputs(x, None), edge_index, self.embedding_depth))

    def inputs(self, x: Tensor | CSR, labels: Tensor | None) -> Any:
        """What the first layer reads. A node's row depends on that node alone."""
        return dropout(as_features(x), self.input_dropout, self.training)

    def layer(
        self, depth: int, x: Tensor | CSR, graph: Graph, projected: Tensor | None = None
    ) -> Tensor:
        return self.convs[depth](x, graph, projected=projected)

    def to_logits(self, h: Tensor) -> Tensor:
        return h

    def to_embedding(self, h: Tensor) -> Tensor:
        return h

    def _run(self, h: Any, edges: Edges, layers: int) -> Any:
        if not isinstance(edges, Sequence):
            edges = [Graph.of(edges, h.shape[0])] * len(self.convs)
        if len(edges) != len(self.convs):
            raise ValueError(f"got {len(edges)} blocks for {len(self.convs)} layers")
        for depth in range(layers):
            h = dropout(h, self.dropout, self.training and depth > 0)
            h = self.layer(depth, h, edges[depth])
        return h
