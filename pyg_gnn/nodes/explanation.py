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

from pyg_gnn.loaders import GraphTensors
from pyg_gnn.models import DiffusionNetwork, GraphSAGE
from pyg_gnn.nodes.drawing import draw_node
from pyg_gnn.nodes.network import NodeNetwork
from pyg_gnn.nodes.surroundings import Surroundings
from pyg_gnn.ops import CSR, Graph
from pyg_gnn.ops.csr import as_tensor
from pyg_gnn.progress import progress

STEPS = 12
MAX_VALUES = 20_000_000  # in the messages of one step
_NODE_OVERHEAD = 100  # what a node costs beside its features, in values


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
    model: NodeNetwork, graph: GraphTensors, around: Surroundings, label: int
) -> tuple[Tensor, Tensor]:
    """The effect of each node of `around` on the first one's `label`, and that of each feature."""
    explainer = Explainer(
        _OnSubgraph(copy.deepcopy(model).cpu().requires_grad_(False), graph, around),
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
    x, edges = as_tensor(graph.x.index_select(0, around.nodes)), explainer.model.graph.edge_index
    found = explainer(x, edges, target=torch.tensor(label), index=0)
    # An edge of a sample has the effect of all those that it stands for.
    source, target = around.edge_index
    own = found.edge_mask[: len(source)] / (around.edge_weight * around.node_weight[target])
    return torch.zeros(len(around.nodes)).index_add(0, source, own), found.node_mask[0]


def edge_budget(model: NodeNetwork, graph: GraphTensors) -> int:
    """How many edges an explanation can afford. Each holds a message in every layer."""
    features = graph.x.numel() if isinstance(graph.x, Tensor) else 8 * len(graph.x.col)
    per_node = features // len(graph.y) // 2 + _NODE_OVERHEAD
    if isinstance(model, DiffusionNetwork):
        hidden, classes = model.head.in_features, model.head.out_features
        per_edge = model.spread_hidden.hops * hidden + model.spread_logits.hops * classes + 1
        per_node += hidden
    else:
        per_edge = sum(conv.projected_channels for conv in model.convs) + 1
    # Each edge may bring a new node, until there are no more.
    with_all_nodes = (MAX_VALUES - len(graph.y) * per_node) // per_edge
    return max(MAX_VALUES // (per_edge + per_node), with_all_nodes)


class _OnSubgraph(Module):
    """The outermost nodes lack their own edges. A self-loop that weighs as much as those would
    keeps their degrees right.
    """

    def __init__(self, model: NodeNetwork, whole: GraphTensors, around: Surroundings) -> None:
        super().__init__()
        outer, size = (around.hops == max(model.hops, 1)).nonzero()[:, 0], len(around.nodes)
        edges = torch.cat([around.edge_index, outer.expand(2, -1)], dim=1)
        weight = torch.cat([around.edge_weight, whole.degree[around.nodes[outer]] + 1])
        self.model = model
        self.graph = Graph(edges, size, size, None if isinstance(model, GraphSAGE) else weight)

    def forward(self, x: Tensor | CSR, edge_index: Tensor) -> Tensor:
        return self.model(x, self.graph)


@torch.enable_grad()
def _integrate(function: Callable[[Tensor], Tensor], size: int, description: str) -> Tensor:
    total = torch.zeros(size)
    for step in progress(range(STEPS if size else 0), description=description):
        mask = torch.full((size,), (step + 0.5) / STEPS, requires_grad=True)
        total += torch.autograd.grad(function(mask), mask)[0]
    return total / STEPS
