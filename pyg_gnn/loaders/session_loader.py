"""Batches of sessions, which can also be padded to the fixed shape that a CUDA graph needs."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch

from pyg_gnn.data.clicks.schema import batch_levels
from pyg_gnn.datasets.session_dataset import SessionDataset, widen
from pyg_gnn.loaders.base import DEVIATIONS, PADDING
from pyg_gnn.loaders.collate import Selection, collate, fixed_spans
from pyg_gnn.loaders.graph_loader import GraphLoader


class SessionLoader(GraphLoader):
    """Yields the `Batch` objects that PyG's `DataLoader` would."""

    def __init__(
        self, dataset: SessionDataset, batch_size: int = 1024, shuffle: bool = False
    ) -> None:
        super().__init__(dataset, batch_size, shuffle)
        self.dataset = dataset

    @staticmethod
    def _accepts(dataset: Any) -> bool:
        return isinstance(dataset, SessionDataset) and dataset.transform is None

    def fits_fixed_shape(self, index: Tensor) -> bool:
        if self._ptrs["x"].device.type != self.device.type:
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
        joined = {
            kind: fixed_spans(self._ptrs[kind], index, real, fillers, capacity)
            for kind, capacity in (("x", num_nodes), ("edge_index", num_edges))
        }
        batch, owner = self._batch(index, joined), joined["edge_index"].owner
        batch.edge_index = batch.edge_index.where(real[owner], batch.ptr[owner])
        batch.loss_mask = real
        return batch

    def _unpack(self, dataset: Any) -> tuple[Tensor, dict[str, Tensor], dict[str, Any]]:
        slices = {name: dataset.offsets(name) for name in dataset.fields}
        return torch.from_numpy(dataset.positions), dataset.fields, slices

    _convert = staticmethod(widen)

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
        return size + fillers, 64 * math.ceil((nodes + fillers) / 64), int(edges)


class PrefixLoader(SessionLoader):
    """Each epoch is a new draw of prefixes, no larger than the whole `sessions` would be.

    All prefixes are equally likely. Drawing one from each session would favour the last clicks
    of short sessions, and the scores would no longer be chances.
    """

    def __init__(self, prefixes: SessionDataset, sessions: SessionDataset, batch_size: int) -> None:
        super().__init__(prefixes, batch_size, shuffle=True)
        prefix_nodes, session_nodes = (
            np.diff(part.node_ptr.numpy())[part.positions] for part in (prefixes, sessions)
        )
        with_as_many_nodes = int(session_nodes.sum() / prefix_nodes.mean())
        self.epoch_size = max(min(len(prefixes), len(sessions), with_as_many_nodes), 1)

    def plan(self) -> Sequence[Tensor]:
        return self.index[torch.randperm(len(self.index))[: self.epoch_size]].split(self.batch_size)

    def __len__(self) -> int:
        return math.ceil(self.epoch_size / self.batch_size)


def collate_all(graphs: Mapping[str, np.ndarray], device: torch.device) -> SimpleNamespace:
    """All that `build_graphs` gave as one batch. A data set would cost a single session 1 ms."""
    by_level = {}
    for level in ("node", "edge"):
        ptr = graphs[f"{level}_ptr"]
        owner = np.arange(len(ptr) - 1).repeat(ptr[1:] - ptr[:-1])
        offsets, owners = (torch.from_numpy(array).to(device) for array in (ptr, owner))
        by_level[level] = Selection(offsets, owners, None)
    levels = {name: level for name, level in batch_levels().items() if graphs.get(name) is not None}
    fields = {name: torch.from_numpy(graphs[name]).to(device) for name in levels}
    selections = {name: by_level.get(level, by_level["node"]) for name, level in levels.items()}
    return SimpleNamespace(**collate(fields, selections, widen))
