"""Why a node got its class: integrated gradients, as an algorithm of `torch_geometric.explain`."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module
from torch_geometric.explain import Explainer, ExplainerAlgorithm, Explanation
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks

from pyg_gnn.loaders import GraphTensors
from pyg_gnn.loaders.inference import folds_of, labels_for
from pyg_gnn.models import DiffusionNetwork, GraphSAGE
from pyg_gnn.nn.ensemble import members_of
from pyg_gnn.nodes.drawing import draw_node, written
from pyg_gnn.nodes.network import NodeNetwork
from pyg_gnn.nodes.surroundings import Surroundings, surroundings
from pyg_gnn.ops import CSR, Graph
from pyg_gnn.ops.csr import as_tensor
from pyg_gnn.progress import progress

STEPS = 12
MAX_VALUES = 20_000_000  # in the messages of one step
_NODE_OVERHEAD = 100  # what a node costs beside its features, in values

Evidence = Callable[[Tensor], Tensor]


@dataclass(frozen=True, kw_only=True)
class NodeExplanation:
    """An `effect` is a share of the label's log-odds, or of the number; the strongest is first."""

    id: str | int
    label: str | int | float
    confidence: float | None = None  # A number has none.
    neighbors: pd.DataFrame  # id, label (predicted), hops, effect of the node's messages
    features: pd.DataFrame  # feature, effect of its values on the node and around it

    def draw(self, path: str | Path) -> None:
        """Write a self-contained HTML page."""
        away = self.neighbors["hops"].map(lambda hops: f"{hops} hops: " if hops > 1 else "")
        neighbors = self.neighbors.assign(
            label=away.astype(str) + self.neighbors["label"].map(written).astype(str)
        )
        draw_node(path, str(self.id), self.label, self.confidence, neighbors, self.features)


class IntegratedGradients(ExplainerAlgorithm):
    """Turns all edges up from zero, then all features, and integrates each one's gradient.

    The edges' effects add up to what the neighbours change in the `evidence` of the model's output.
    """

    def __init__(self, evidence: Evidence) -> None:
        super().__init__()
        self.evidence = evidence

    def forward(
        self, model: Module, x: Tensor, edge_index: Tensor, *, index: Any, **_: Any
    ) -> Explanation:
        features = x if x.layout == torch.strided else CSR.from_torch(x)

        def measured(inputs: Tensor | CSR) -> Tensor:
            return self.evidence(model(inputs, edge_index)[index].flatten())

        def with_edges(mask: Tensor) -> Tensor:
            set_masks(model, mask, edge_index, apply_sigmoid=False)
            try:
                return measured(features)
            finally:
                clear_masks(model)

        def with_features(mask: Tensor) -> Tensor:
            if isinstance(features, Tensor):
                return measured(features * mask)
            return measured(features.with_weight(features.values * mask[features.col]))

        return Explanation(
            edge_mask=_integrate(with_edges, edge_index.shape[1], "Edges"),
            node_mask=_integrate(with_features, x.shape[1], "Features")[None],
        )

    def supports(self) -> bool:
        return True


class Effects(NamedTuple):
    node_effect: Tensor  # [N] zero for the node itself
    hops: Tensor  # [N] the distance of each node that has an effect
    feature_effect: Tensor
    sampled: int  # the number of edges that were tried, if not all were


def attribute(network: Module, graph: GraphTensors, node: int, evidence: Evidence) -> Effects:
    """Of an ensemble, the mean effects of its members."""
    members, sampled = members_of(network, graph.labels), 0
    by_feature = torch.zeros(graph.x.shape[1])
    by_node, hops = torch.zeros(len(graph.y)), torch.full((len(graph.y),), 2**31)
    for member in members:
        around = surroundings(graph, node, member.hops, edge_budget(member, graph))
        of_nodes, of_features = _attribute(member, graph, around, evidence)
        by_node[around.nodes[1:]] += of_nodes[1:] / len(members)
        by_feature += of_features / len(members)
        hops[around.nodes] = hops[around.nodes].minimum(around.hops)
        sampled = max(sampled, len(around.edge_weight) * bool((around.edge_weight > 1).any()))
    return Effects(by_node, hops, by_feature, sampled)


def _attribute(
    model: NodeNetwork, graph: GraphTensors, around: Surroundings, evidence: Evidence
) -> tuple[Tensor, Tensor]:
    """The effect of each node of `around` on the first one, and that of each feature."""
    explainer = Explainer(
        _OnSubgraph(copy.deepcopy(model).cpu().requires_grad_(False), graph, around),
        IntegratedGradients(evidence),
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
    found = explainer(x, edges, target=torch.tensor(0), index=0)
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
        self.model, self.labels, attributes = model, None, None
        if whole.edge_attr is not None:
            source, target = around.nodes[around.edge_index]
            attributes = whole.edge_attr[whole.adjacency.find(target, source)]
            attributes = F.pad(attributes, (0, 0, 0, len(outer)))
        if whole.labels is not None:
            self.labels = labels_for(whole, int(folds_of(whole, around.nodes[:1])))[around.nodes]
        self.graph = Graph(
            edges, size, size, None if isinstance(model, GraphSAGE) else weight, attributes
        )

    def forward(self, x: Tensor | CSR, edge_index: Tensor) -> Tensor:
        return self.model(x, self.graph, self.labels)


@torch.enable_grad()
def _integrate(function: Callable[[Tensor], Tensor], size: int, description: str) -> Tensor:
    total = torch.zeros(size)
    for step in progress(range(STEPS if size else 0), description=description):
        mask = torch.full((size,), (step + 0.5) / STEPS, requires_grad=True)
        total += torch.autograd.grad(function(mask), mask)[0]
    return total / STEPS
