"""GraphSAGE, for classes or for embeddings."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import ModuleList

from pyg_gnn.nn import Linear, SAGEConv
from pyg_gnn.nn.layered import LayeredNetwork
from pyg_gnn.nn.sage_conv import Aggregator
from pyg_gnn.ops import dropout


class GraphSAGE(LayeredNetwork):
    """Hamilton et al. (2017), with a linear head. With no layers, it is logistic regression.

    `project` ends the embedding in a linear map and scales it to length one, for unsupervised
    training: vectors that come from a ReLU could never point away from each other.
    """

    convs: Any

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
