"""Top-k pooling (Gao and Ji 2019) whose choice of nodes does not depend on the batch."""

from collections.abc import Callable
from typing import Any

import torch
import torch_geometric
from torch import Tensor
from torch_geometric.nn.pool.select import SelectOutput, SelectTopK

from pyg_gnn.nn.fused_conv import as_instance_of, has_hooks
from pyg_gnn.ops import topk_readout
from pyg_gnn.ops.backend import is_traced
from pyg_gnn.ops.topk_pool import top_nodes, topk_pool


class TopKPooling(torch_geometric.nn.TopKPooling):
    """Keeps the ceil(ratio * n) nodes of each graph that score highest, times their scores.

    The score is tanh(x . w / |w|). Arguments, results and the parameter are PyG's, except that of
    nodes with equal scores the one with the lowest index is kept.
    """

    def __init__(
        self,
        in_channels: int,
        ratio: float = 0.5,
        min_score: float | None = None,
        multiplier: float = 1.0,
        nonlinearity: str | Callable[[Tensor], Tensor] = "tanh",
    ) -> None:
        super().__init__(in_channels, ratio, min_score, multiplier, nonlinearity)
        if min_score is None:  # a threshold has no ties to break
            self.select = StableSelect(in_channels, ratio, None, nonlinearity)

    def __prepare_scriptable__(self) -> Any:
        return as_instance_of(torch_geometric.nn.TopKPooling, self)

    @property
    def _plain(self) -> bool:
        act = self.select.act
        is_tanh = act is torch.tanh or type(act) is torch.nn.Tanh
        return is_tanh and self.select.min_score is None and self.multiplier == 1

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_attr: Tensor | None = None,
        batch: Tensor | None = None,
        attn: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None, Tensor, Tensor]:
        """The kept nodes' `x`, `edge_index`, `edge_attr` and `batch`, their indices and scores."""
        if batch is None:
            batch = edge_index.new_zeros(x.shape[0])
        unusual = attn is not None or x.dim() != 2 or type(edge_index) is not Tensor
        watched = is_traced() or has_hooks(self.select) or has_hooks(self.connect)
        if unusual or watched or not self._plain:
            return super().forward(x, edge_index, edge_attr, batch, attn)
        pooled = topk_pool(x, self._direction(), edge_index, batch, self.select.ratio)
        gated, score, nodes, edge_index, edges = pooled
        edge_attr = None if edge_attr is None else edge_attr.index_select(0, edges)
        return gated, edge_index, edge_attr, batch.index_select(0, nodes), nodes, score

    def readout(
        self, x: Tensor, ptr: Tensor, active: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Pool the `active` nodes in place and read each graph out, in one fused step.

        Returns `x` gated (zero where dropped), the mask of kept nodes, and each graph's joined
        maximum and mean. No shape depends on the scores, so the edges need no relabelling.
        """
        if not self._plain:
            raise ValueError("readout needs the default min_score, multiplier and nonlinearity")
        if active is None:
            active = x.new_ones(x.shape[0], dtype=torch.bool)
        return topk_readout(x, self._direction(), ptr, active, self.ratio)

    def _direction(self) -> Tensor:
        weight = self.select.weight.view(-1)
        return weight / torch.linalg.vector_norm(weight)


class StableSelect(SelectTopK):
    def __prepare_scriptable__(self) -> Any:
        return as_instance_of(SelectTopK, self)

    def forward(self, x: Tensor, batch: Tensor | None = None) -> SelectOutput:
        if self.min_score is not None or torch.jit.is_tracing() or torch.compiler.is_exporting():
            return super().forward(x, batch)
        if batch is None:
            batch = x.new_zeros(x.shape[0], dtype=torch.long)
        x = x.view(-1, 1) if x.dim() == 1 else x
        score = self.act((x * self.weight).sum(dim=-1) / self.weight.norm())
        kept = top_nodes(score, batch, self.ratio)
        return SelectOutput(
            node_index=kept,
            num_nodes=x.shape[0],
            cluster_index=torch.arange(len(kept), device=x.device),
            num_clusters=len(kept),
            weight=score[kept],
        )
