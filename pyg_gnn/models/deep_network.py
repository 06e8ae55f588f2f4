"""A deep residual network that also reads the labels of other nodes."""

from typing import Any

import torch
from torch import Tensor, nn

from pyg_gnn.nn import Linear, ResidualConv
from pyg_gnn.nn.layered import LayeredNetwork
from pyg_gnn.ops import CSR, dropout


class DeepNetwork(LayeredNetwork):
    """`ResidualConv` layers between a linear map of the inputs and a linear head.

    Args:
        labels: What it is shown of the labels: "classes", "values" (one for each output) or
            nothing. Whoever calls it must hide those of the nodes that it is asked about.
        edge_channels: The width of the graph's `edge_attr`, which the first and last layer read.
    """

    convs: Any
    has_input_layer = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hidden: int = 64,
        layers: int = 4,
        dropout: float = 0.2,
        input_dropout: float = 0.0,
        *,
        labels: str | None = None,
        edge_channels: int = 0,
    ) -> None:
        super().__init__(0.0, input_dropout)  # No dropout lies on the residual path.
        self.input, self.takes_labels = Linear(in_channels, hidden), labels is not None
        # Zero stands for a hidden label, so that a graph without any needs no such input.
        width = {None: 0, "classes": out_channels + 1, "values": 2 * out_channels}[labels]
        self.label_weight = nn.Parameter(0.3 * torch.randn(width, hidden))
        self.convs = nn.ModuleList(
            ResidualConv(hidden, edge_channels * (depth in (0, layers - 1)), dropout)
            for depth in range(layers)
        )
        self.norm, self.head = nn.LayerNorm(hidden), Linear(hidden, out_channels)
        self.embedding_depth, self.head_dropout = layers, dropout

    @torch.no_grad()
    def start_from(self, x: Tensor | CSR, usual_output: Tensor) -> None:
        """Hidden vectors of about unit size, however long the rows of `x` are; and that output."""
        self.head.bias.copy_(usual_output)
        values = x.values if isinstance(x, CSR) else x
        length = values.square().sum().div(x.shape[0]).sqrt().clamp(min=1e-3)
        nn.init.normal_(self.input.weight, std=0.7 / float(length))

    def inputs(self, x: Tensor | CSR, labels: Tensor | None) -> Tensor:
        h = self.input(super().inputs(x, labels))
        if labels is None or not self.takes_labels:
            return h
        if labels.is_floating_point():
            return h + torch.cat([labels.nan_to_num(), ~labels.isnan()], 1) @ self.label_weight
        return h + (self.label_weight - self.label_weight[0]).index_select(0, labels + 1)

    def to_embedding(self, h: Tensor) -> Tensor:
        return self.norm(h)

    def to_logits(self, h: Tensor) -> Tensor:
        return self.head(dropout(self.norm(h), self.head_dropout, self.training))
