"""A graph's tensors, and batches that hold the whole of it."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import coalesce, remove_self_loops

from pyg_gnn.loaders.base import Loader, has_room
from pyg_gnn.ops import CSR, Graph
from pyg_gnn.ops.checks import check_indices
from pyg_gnn.ops.csr import as_features


@dataclass(eq=False)
class GraphTensors:
    """What the node loaders read. They share one, and so one copy on the device."""

    x: Tensor | CSR  # [N, features]
    adjacency: CSR  # [N, N] row i lists, in order and once each, the other nodes that send to i
    y: Tensor  # [N] a class or -1; or [N, targets] values or NaN
    edge_ids: Tensor | None = None  # for each entry, its place in a `Data`'s edge_index
    edge_attr: Tensor | None = None  # [entries, channels]
    labels: Tensor | None = None  # as `y`: those that a network may read
    folds: Tensor | None = None  # [N] nodes of one fold are scored with all its labels hidden

    @classmethod
    def of(cls, data: "Data | GraphTensors") -> "GraphTensors":
        """The self loops and repeated edges of a `Data` are left out."""
        if isinstance(data, GraphTensors):
            return data
        size = data.num_nodes
        check_indices("edge_index", data.edge_index, size)
        ids = torch.arange(data.edge_index.shape[1], device=data.edge_index.device)
        edges, ids = remove_self_loops(data.edge_index, ids)
        (source, target), ids = coalesce(edges, ids, size, reduce="min", sort_by_row=False)
        y = target.new_full((size,), -1) if data.y is None else data.y.view(-1)
        if len(y) != size:
            raise ValueError(f"y is {list(data.y.shape)}; expected one class for each node")
        return cls(as_features(data.x), CSR.from_pairs(target, source, None, (size, size)), y, ids)

    @property
    def device(self) -> torch.device:
        return self.y.device

    @cached_property
    def degree(self) -> Tensor:
        return self.adjacency.rowptr.diff()

    @cached_property
    def whole(self) -> Graph:
        edges = torch.stack([self.adjacency.col, self.adjacency.row])
        return Graph(edges, *self.adjacency.shape, edge_attr=self.edge_attr)

    def near(self, device: torch.device) -> "GraphTensors":
        """On `device` if there is room. Otherwise it stays, and batches are streamed from it."""
        if device == self.device or device in self._copies:
            return self.to(device)
        x = [self.x] if isinstance(self.x, Tensor) else [self.x.col, self.x.values]
        edges = [self.adjacency.col, *([] if self.edge_attr is None else [self.edge_attr])]
        hidden = torch.empty(len(self.y), 512, device="meta")  # what inference holds at a time
        return self.to(device) if has_room(device, *x, *edges, hidden) else self

    def to(self, device: torch.device) -> "GraphTensors":
        if device == self.device:
            return self
        if device not in self._copies:
            parts = {field.name: getattr(self, field.name) for field in fields(self)}
            moved = {name: part.to(device) for name, part in parts.items() if part is not None}
            self._copies[device] = GraphTensors(**moved)
        return self._copies[device]

    @cached_property
    def _copies(self) -> dict[torch.device, "GraphTensors"]:
        return {}


class FullBatchLoader(Loader):
    """`steps` batches an epoch, each the whole `x` and `edge_index`, and `nodes` with their `y`."""

    def __init__(self, graph: Data | GraphTensors, nodes: Tensor, steps: int = 1) -> None:
        self.graph, self.steps = GraphTensors.of(graph), steps
        index = as_index(nodes, len(self.graph.y))
        super().__init__(index, max(1, len(index)), shuffle=False)

    def to(self, device: torch.device | str) -> Self:
        self.graph = self.graph.to(super().to(device).device)
        return self

    def plan(self) -> list[Tensor]:
        return [self.index] * self.steps

    def collate(self, index: Tensor) -> Data:
        graph, nodes = self.graph, index.to(self.device)
        return Data(graph.x, graph.whole, y=graph.y[nodes], nodes=nodes, labels=graph.labels)

    def fits_fixed_shape(self, index: Tensor) -> bool:
        return True

    collate_fixed = collate

    def __len__(self) -> int:
        return self.steps


def hide(labels: Tensor, hidden: Tensor) -> Tensor:
    """`labels` as those of unlabelled nodes, where `hidden` [nodes] is true."""
    if labels.is_floating_point():
        return labels.masked_fill(hidden[:, None], torch.nan)
    return labels.masked_fill(hidden, -1)


def is_shown(labels: Tensor) -> Tensor:
    return ~labels.isnan().all(1) if labels.is_floating_point() else labels >= 0


def as_index(nodes: Tensor, num_nodes: int) -> Tensor:
    """Positions on the host, from positions or a mask."""
    if nodes.dtype == torch.bool:
        if nodes.shape != (num_nodes,):
            raise ValueError(f"the mask is {list(nodes.shape)}; expected [{num_nodes}]")
        return nodes.nonzero()[:, 0].cpu()
    check_indices("nodes", positions := nodes.cpu(), num_nodes)
    return positions.long()
