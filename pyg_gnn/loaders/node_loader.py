"""A graph's tensors, and batches that hold the whole of it."""

from dataclasses import dataclass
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
    y: Tensor  # [N] -1 without a label
    edge_ids: Tensor | None = None  # for each entry, its place in a `Data`'s edge_index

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
        return Graph(torch.stack([self.adjacency.col, self.adjacency.row]), *self.adjacency.shape)

    def find_edges(self, edges: Tensor, nodes: Tensor | None = None) -> Tensor:
        """The ids of `edges` [2, e], whose ends are positions in `nodes` or else in the graph."""
        edges = edges.to(self.device)
        source, target = edges if nodes is None else nodes[edges]
        entry = torch.searchsorted(self._edge_keys, target * len(self.y) + source)
        return entry if self.edge_ids is None else self.edge_ids[entry.to(self.edge_ids.device)]

    @cached_property
    def _edge_keys(self) -> Tensor:
        return self.adjacency.row * len(self.y) + self.adjacency.col

    def near(self, device: torch.device) -> "GraphTensors":
        """On `device` if there is room. Otherwise it stays, and batches are streamed from it."""
        if device == self.device or device in self._copies:
            return self.to(device)
        x = [self.x] if isinstance(self.x, Tensor) else [self.x.col, self.x.values]
        hidden = torch.empty(len(self.y), 512, device="meta")  # what inference holds at a time
        return self.to(device) if has_room(device, *x, self.adjacency.col, hidden) else self

    def to(self, device: torch.device) -> "GraphTensors":
        if device == self.device:
            return self
        if device not in self._copies:
            moved = self.x.to(device), self.adjacency.to(device), self.y.to(device)
            self._copies[device] = GraphTensors(*moved, self.edge_ids)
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
        return Data(x=graph.x, edge_index=graph.whole, y=graph.y[nodes], nodes=nodes)

    def fits_fixed_shape(self, index: Tensor) -> bool:
        return True

    collate_fixed = collate

    def __len__(self) -> int:
        return self.steps


def as_index(nodes: Tensor, num_nodes: int) -> Tensor:
    """Positions on the host, from positions or a mask."""
    if nodes.dtype == torch.bool:
        if nodes.shape != (num_nodes,):
            raise ValueError(f"the mask is {list(nodes.shape)}; expected [{num_nodes}]")
        return nodes.nonzero()[:, 0].cpu()
    check_indices("nodes", positions := nodes.cpu(), num_nodes)
    return positions.long()
