"""Batches of sessions, and of their prefixes."""

import math
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_gnn.data.clicks.schema import batch_levels
from pyg_gnn.datasets.session_dataset import SessionDataset, widen
from pyg_gnn.loaders.collate import Selection, collate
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

    def _unpack(self, dataset: Any) -> tuple[Tensor, dict[str, Tensor], dict[str, Any]]:
        slices = {name: dataset.offsets(name) for name in dataset.fields}
        return torch.from_numpy(dataset.positions), dataset.fields, slices

    _convert = staticmethod(widen)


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
