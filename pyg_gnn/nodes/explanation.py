"""Why a node got its class: integrated gradients, as an algorithm of `torch_geometric.explain`."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.explain import Explainer, ExplainerAlgorithm, Explanation
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks

from pyg_gnn.datasets.node_dataset import as_torch
from pyg_gnn.errors import InputError
from pyg_gnn.loaders import GraphTensors
from pyg_gnn.models.node_models import NodeModel
from pyg_gnn.ops import CSR, Graph, renumber
from pyg_gnn.progress import progress
from pyg_gnn.report import draw_node

STEPS = 12
MAX_EDGES = 5_000_000


@dataclass(frozen=True, kw_only=True)
class NodeExplanation:
    """An `effect` is a share of the class's log-odds; the strongest comes first."""

    id: str | int
    label: str | int
    confidence: float
    neighbors: pd.DataFrame  # id, label (predicted), hops, effect of the node's messages
    features: pd.DataFrame  # feature, effect of its values on the node and around it

    def draw(self, path: str | Path) -> None:
        """Write a self-contained HTML page."""
        away = self.neighbors["hops"].map(lambda hops: f"{hops} hops: " if hops > 1 else "")
        neighbors = self.neighbors.assign(
            label=away.astype(str) + self.neighbors["label"].astype(str)
        )
        draw_node(path, str(self.id), str(self.label), self.confidence, neighbors, self.features)


class IntegratedGradients(ExplainerAlgorithm):
    """Turns all edges up from zero, then all features, and integrates each one's gradient.

    The edges' effects add up to what the neighbours change in the log-odds of the target class.
    """

    def forward(
        self, model: Module, x: Tensor, edge_index: Tensor, *, target: Tensor, index: Any, **_: Any
    ) -> Explanation:
        features = x if x.layout == torch.strided else CSR.from_torch(x)

        def log_odds(inputs: Tensor | CSR) -> Tensor:
            logits = model(inputs, edge_index)[index].flatten()
            others = torch.arange(len(logits)) != target
            return logits[target] - logits[others].logsumexp(0)

        def with_edges(mask: Tensor) -> Tensor:
            set_masks(model, mask, edge_index, apply_sigmoid=False)
            try:
                return log_odds(features)
            finally:
                clear_masks(model)

        def with_features(mask: Tensor) -> Tensor:
            if isinstance(features, Tensor):
                return log_odds(features * mask)
            return log_odds(features.with_weight(features.values * mask[features.col]))

        return Explanation(
            edge_mask=_integrate(with_edges, edge_index.shape[1], "Edges"),
            node_mask=_integrate(with_features, x.shape[1], "Features")[None],
        )

    def supports(self) -> bool:
        return True


def attribute(
    model: NodeModel, graph: GraphTensors, node: int, label: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The other nodes in the model's reach, their distance and effect; each feature's effect."""
    nodes, hops, local = _surroundings(graph, node, model.hops)
    explainer = Explainer(
        _OnSubgraph(copy.deepcopy(model).cpu().requires_grad_(False), graph, nodes, local),
        IntegratedGradients(),
        explanation_type="phenomenon",
        model_config={
            "mode": "multiclass_classification",
            "task_level": "node",
            "return_type": "raw",
        },
        node_mask_type="common_attributes",
        edge_mask_type="object",
    )
    x, edges = as_torch(graph.x.index_select(0, nodes)), explainer.model.graph.edge_index
    found = explainer(x, edges, target=torch.tensor(label), index=0)
    effect = torch.zeros(len(nodes)).index_add(0, edges[0], found.edge_mask)
    return nodes[1:], hops[1:], effect[1:], found.node_mask[0]


class _OnSubgraph(Module):
    """The outermost nodes lack their edges; a loop as heavy as those keeps the degrees right."""

    def __init__(self, model: NodeModel, whole: GraphTensors, nodes: Tensor, local: CSR) -> None:
        super().__init__()
        outer = torch.arange(local.num_rows, len(nodes))
        edges = torch.cat([torch.stack([local.col, local.row]), outer.expand(2, -1)], dim=1)
        weight = torch.cat([local.values, whole.degree[nodes[outer]] + 1])
        self.model, self.graph = model, Graph(edges, len(nodes), len(nodes), weight)

    def forward(self, x: Tensor | CSR, edge_index: Tensor) -> Tensor:
        return self.model(x, self.graph)


def _surroundings(graph: GraphTensors, node: int, reach: int) -> tuple[Tensor, Tensor, CSR]:
    """The nodes by distance, those distances, and the edges into all but the outermost."""
    nodes, hops = torch.tensor([node]), torch.zeros(1, dtype=torch.int64)
    local = CSR(hops.repeat(2), hops[:0], None, 1)
    for hop in range(1, reach + 1):
        if (edges := int(graph.degree[nodes].sum())) > MAX_EDGES:
            raise InputError(
                f"The node has {edges:,} edges within {hop} hops; the limit for an explanation is "
                f"{MAX_EDGES:,}. Pick another node, or train a model with fewer layers."
            )
        rows = graph.adjacency.index_select(0, nodes)
        nodes, col = renumber(nodes, rows.col)
        hops = torch.cat([hops, hops.new_full((len(nodes) - len(hops),), hop)])
        local = CSR(rows.rowptr, col, None, len(nodes))
    return nodes, hops, local


@torch.enable_grad()
def _integrate(function: Callable[[Tensor], Tensor], size: int, description: str) -> Tensor:
    total = torch.zeros(size)
    for step in progress(range(STEPS if size else 0), description=description):
        mask = torch.full((size,), (step + 0.5) / STEPS, requires_grad=True)
        total += torch.autograd.grad(function(mask), mask)[0]
    return total / STEPS
