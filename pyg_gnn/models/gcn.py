"""The graph convolutional network."""

from itertools import pairwise
from typing import Any

from torch import Tensor
from torch.nn import ModuleList

from pyg_gnn.nn import GCNConv
from pyg_gnn.nn.layered import LayeredNetwork
from pyg_gnn.ops import CSR, Graph


class GCN(LayeredNetwork):
    """Kipf and Welling (2017). As there, only the first layer's weights decay."""

    convs: Any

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
        self, depth: int, x: Tensor | CSR, graph: Graph, projected: Tensor | None = None
    ) -> Tensor:
        out = super().layer(depth, x, graph, projected)
        return out if depth == len(self.convs) - 1 else out.relu_()

    def parameter_groups(self) -> list[dict[str, Any]]:
        first, later = self.convs[0].parameters(), self.convs[1:].parameters()
        return [{"params": list(first)}, {"params": list(later), "weight_decay": 0.0}]
