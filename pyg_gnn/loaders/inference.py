"""Exact outputs, with every neighbour, one layer at a time.

Memory holds a layer's input and output, [nodes, hidden] each, and one chunk of edges.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_gnn.loaders.base import Loader
from pyg_gnn.loaders.neighbor_loader import sample_blocks
from pyg_gnn.loaders.node_loader import GraphTensors, hide, is_shown
from pyg_gnn.nn.ensemble import members_of
from pyg_gnn.nn.layered import LayeredNetwork
from pyg_gnn.ops import sample_neighbors
from pyg_gnn.ops.memory import zeros
from pyg_gnn.progress import progress

CHUNK_EDGES = 1 << 19
_GATHERED_VALUES = 1 << 25  # of a chunk whose sources are copied
_NODE_COST = 16  # in edges


class ExactLoader(Loader):
    """So many `batches`, one for each rank, each of which only names a `graph` and its `nodes`."""

    def __init__(self, graph: GraphTensors, nodes: Tensor, batches: int = 1) -> None:
        super().__init__(nodes, max(1, math.ceil(len(nodes) / batches)), shuffle=False)
        self.graph = graph

    def to(self, device: torch.device | str) -> Self:
        self.graph = self.graph.near(super().to(device).device)
        return self

    def collate(self, index: Tensor) -> Data:
        nodes = index.to(self.graph.device)
        return Data(graph=self.graph, nodes=nodes, y=self.graph.y[nodes].to(self.device))


@torch.no_grad()
def infer(
    model: Any, graph: GraphTensors, nodes: Tensor, *, embed: bool = False
) -> Iterator[Tensor]:
    """The outputs or embeddings of `nodes`, in order, a chunk at a time, on the model's device.

    No node's output depends on its own label, and no embedding on any.
    """
    members = [getattr(model, "members", [model])[0]] if embed else members_of(model, graph.labels)
    if len(members) > 1:
        yield sum(torch.cat([*infer(member, graph, nodes)]) for member in members) / len(members)  # type: ignore[misc]
    elif embed or graph.labels is None or not members[0].takes_labels:
        yield from _infer(members[0], graph, nodes, None, embed)
    else:
        folds = folds_of(graph, nodes)
        outputs = [
            output
            for fold in folds.unique().tolist()
            for output in _infer(members[0], graph, nodes[folds == fold], labels_for(graph, fold))
        ]
        yield torch.cat(outputs)[folds.argsort(stable=True).argsort().to(outputs[0].device)]


def folds_of(graph: Any, nodes: Tensor) -> Tensor:
    """The fold of each node whose label is among the graph's `labels`, and -1 for the others."""
    at = nodes.to(graph.device)
    return graph.folds[at].where(is_shown(graph.labels[at]), -1).to(nodes.device)


def labels_for(graph: Any, fold: int) -> Tensor:
    return graph.labels if fold < 0 else hide(graph.labels, graph.folds == fold)


def _infer(
    model: Any, graph: GraphTensors, nodes: Tensor, labels: Any, embed: bool = False
) -> Iterator[Tensor]:
    device = next(model.parameters()).device
    size = len(graph.adjacency.col) + _NODE_COST * len(graph.y)
    if not isinstance(model, LayeredNetwork) or (
        size <= CHUNK_EDGES * 2 and not _has_wide_messages(model)
    ):
        graph = graph.to(device)
        run = (
            model.embed
            if embed
            else partial(model, labels=labels if labels is None else labels.to(device))
        )
        yield run(graph.x, graph.whole)[nodes.to(device)]
        return
    graph = graph.near(device)
    nodes = nodes.to(graph.device)
    finish = model.to_embedding if embed else model.to_logits
    depth = model.embedding_depth if embed else model.hops
    if not depth:
        for chunk in nodes.split(CHUNK_EDGES // _NODE_COST):
            yield finish(graph.x.index_select(0, chunk).to(device))  # type: ignore[arg-type]
        return
    needed = [nodes]  # the targets of each layer
    while len(needed) < depth:
        needed.insert(0, _reach(graph, needed[0]))
    if model.has_input_layer:
        table = zeros(graph.device, len(graph.y), model.convs[0].in_channels)
        for chunk in _reach(graph, needed[0]).split(CHUNK_EDGES // _NODE_COST):
            shown = labels if labels is None else labels[chunk.to(labels.device)].to(device)
            inputs = model.inputs(graph.x.index_select(0, chunk).to(device), shown)
            table.index_copy_(0, chunk, inputs.to(graph.device))
        graph = replace(graph, x=table)
    for layer, targets in enumerate(needed[:-1]):
        table = zeros(graph.device, len(graph.y), model.convs[layer].out_channels)
        for chunk, out in _run_layer(model, layer, graph, targets, device):
            table.index_copy_(0, chunk, out.to(graph.device))
        graph = replace(graph, x=table)
    for _, out in _run_layer(model, depth - 1, graph, nodes, device):
        yield finish(out)


def _run_layer(
    model: LayeredNetwork, layer: int, graph: GraphTensors, targets: Tensor, device: torch.device
) -> Iterator[tuple[Tensor, Tensor]]:
    conv = model.convs[layer]
    # Reading from the table pays if most of it is needed. Wide messages would make it too large.
    few = int(graph.degree[targets].sum()) + len(targets) < len(graph.y)
    gather = few or graph.device != device or _has_wide_messages(model)
    edges, projected = CHUNK_EDGES, None
    if gather:
        width = max(4 * conv.out_channels, conv.in_channels if isinstance(graph.x, Tensor) else 0)
        edges = min(edges, _GATHERED_VALUES // width)
    elif (
        not conv.commutes or not isinstance(graph.x, Tensor) or conv.in_channels > conv.out_channels
    ):
        projected = conv.project(graph.x)
    chunks, seed = _chunks(graph, targets, edges), targets.new_zeros(1)
    for chunk in progress(chunks, description=f"Layer {layer + 1}"):
        x, (block,) = sample_blocks(graph, chunk, [-1], seed, device, gather=gather)
        yield chunk, model.layer(layer, x, block, projected)


def _reach(graph: GraphTensors, nodes: Tensor) -> Tensor:
    """`nodes` and their neighbours."""
    if graph.degree[nodes].sum() > 4 * len(graph.y):  # nearly all; finding the rest costs more
        return torch.arange(len(graph.y), device=graph.device)
    reached = torch.zeros_like(graph.y, dtype=torch.bool)
    reached[sample_neighbors(graph.adjacency, nodes, None, nodes.new_zeros(1)).col] = True
    return reached.nonzero()[:, 0]


def _chunks(graph: GraphTensors, nodes: Tensor, edges: int) -> tuple[Tensor, ...]:
    """Runs of `nodes` with about so many `edges` each."""
    chunk = (graph.degree[nodes] + _NODE_COST).cumsum(0) // edges
    return nodes.split(chunk.unique_consecutive(return_counts=True)[1].tolist())


def _has_wide_messages(model: LayeredNetwork) -> bool:
    """As an LSTM's are, which has four gates."""
    return any(conv.projected_channels > conv.out_channels for conv in model.convs)
