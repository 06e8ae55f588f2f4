"""Batches of sessions by index arithmetic on flat arrays, with no Python object per graph."""

import math
from functools import cached_property
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch

from pyg_gnn.datasets.session_dataset import NODE_FIELDS, SessionDataset, widen
from pyg_gnn.loaders.base import PADDING, Loader, has_room

DEVIATIONS = 4  # fixed shapes leave this much room above a batch's mean size


class SessionLoader(Loader):
    """Yields the `Batch` objects that PyG's `DataLoader` would.

    The arrays live on the device if they fit there; otherwise batches are made on the host.
    """

    def __init__(
        self, dataset: SessionDataset, batch_size: int = 1024, shuffle: bool = False
    ) -> None:
        if dataset.transform is not None:
            raise ValueError("a transform works on single graphs: use PyG's DataLoader with it")
        super().__init__(torch.from_numpy(dataset.positions), batch_size, shuffle)
        self.dataset = dataset
        self._arrays = {
            "node_ptr": dataset.node_ptr,
            "edge_ptr": dataset.edge_ptr,
            **dataset.fields,
        }

    def to(self, device: torch.device | str) -> Self:
        super().to(device)
        home = self.device if has_room(self.device, *self._arrays.values()) else "cpu"
        self._arrays = {name: array.to(home) for name, array in self._arrays.items()}
        return self

    def collate(self, index: Tensor) -> Batch:
        index = index.to(self._arrays["node_ptr"].device)
        node_ptr, owner, nodes = _spans(self._arrays["node_ptr"], index)
        edge_ptr, edge_owner, edges = _spans(self._arrays["edge_ptr"], index)
        ends = self._arrays["edge_index"].index_select(1, edges)
        batch = self._batch(index, nodes, node_ptr, owner, ends + node_ptr[edge_owner])
        # What `to_data_list` and indexing need to take the batch apart.
        steps = torch.arange(len(index) + 1)
        names = self.dataset.fields
        batch._slice_dict = {name: node_ptr if name in NODE_FIELDS else steps for name in names}
        batch._inc_dict = dict.fromkeys(names, torch.zeros_like(steps[1:]))
        batch._slice_dict["edge_index"], batch._inc_dict["edge_index"] = edge_ptr, node_ptr[:-1]
        return batch if index.device.type == self.device.type else batch.to(self.device)

    def fits_fixed_shape(self, index: Tensor) -> bool:
        if self._arrays["node_ptr"].device.type != self.device.type:
            return False
        graphs, nodes, edges = self._capacity
        used_nodes, used_edges = self._sizes[index].sum(0).tolist()
        return used_nodes + graphs - len(index) <= nodes and used_edges <= edges

    def collate_fixed(self, index: Tensor) -> Batch:
        """Spare nodes and edges (as loops) are dealt out to graphs that `loss_mask` leaves out."""
        num_graphs, num_nodes, num_edges = self._capacity
        index = F.pad(index, (0, num_graphs - len(index)), value=PADDING)
        real = index != PADDING
        index, fillers = index * real, (~real).cumsum(0)
        node_ptr, owner, nodes = _fixed_spans(
            self._arrays["node_ptr"], index, real, fillers, num_nodes
        )
        _, edge_owner, edges = _fixed_spans(
            self._arrays["edge_ptr"], index, real, fillers, num_edges
        )
        ends = self._arrays["edge_index"].index_select(1, edges) * real[edge_owner]
        batch = self._batch(index, nodes, node_ptr, owner, ends + node_ptr[edge_owner])
        batch.loss_mask = real
        return batch

    def _batch(
        self, index: Tensor, nodes: Tensor, ptr: Tensor, owner: Tensor, edge_index: Tensor
    ) -> Batch:
        fields = {
            name: widen(self._arrays[name].index_select(0, nodes if name in NODE_FIELDS else index))
            for name in self.dataset.fields
            if name != "edge_index"
        }
        batch = Batch(edge_index=edge_index, batch=owner, ptr=ptr, **fields)
        batch._num_graphs = len(index)
        return batch

    @cached_property
    def _sizes(self) -> Tensor:
        """[sessions, 2] nodes and edges, on the host."""
        return torch.stack([self.dataset.node_ptr.diff(), self.dataset.edge_ptr.diff()], 1).int()

    @cached_property
    def _capacity(self) -> tuple[int, int, int]:
        """Graphs, nodes and edges. Many small filler graphs keep a GPU evenly loaded."""
        size, fillers = self.batch_size, self.batch_size // 16 + 1
        deviation, mean = torch.std_mean(self._sizes[self.index].float(), 0, correction=0)
        nodes, edges = (mean * size + DEVIATIONS * deviation * math.sqrt(size)).ceil().tolist()
        return size + fillers, -(-(int(nodes) + fillers) // 64) * 64, int(edges)


def _spans(ptr: Tensor, index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For the ranges `ptr[i]:ptr[i + 1]` joined: offsets, each element's range, and its source."""
    start = ptr.index_select(0, index)
    size = ptr[1:].index_select(0, index) - start
    offsets, owner = F.pad(size.cumsum(0), (1, 0)), torch.repeat_interleave(size)
    shift = (start - offsets[:-1]).index_select(0, owner)
    return offsets, owner, shift.add_(torch.arange(len(owner), device=ptr.device))


def _fixed_spans(
    ptr: Tensor, index: Tensor, real: Tensor, fillers: Tensor, capacity: int
) -> tuple[Tensor, Tensor, Tensor]:
    """As `_spans`, with exactly `capacity` elements. Those of filler graphs have source zero."""
    start = ptr[index]
    used = ((ptr[1:][index] - start) * real).cumsum(0)
    offsets = F.pad(used + (capacity - used[-1:]) * fillers // fillers[-1:], (1, 0))
    place = torch.arange(capacity, device=ptr.device)
    owner = torch.searchsorted(offsets[1:], place, right=True)
    return offsets, owner, (place + (start - offsets[:-1])[owner]) * real[owner]
