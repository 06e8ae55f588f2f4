"""Whatever the caller passes as data, as something that yields batches."""

import copy
from collections.abc import Iterable
from typing import Any

import torch
from torch_geometric.data import Data, Dataset
from torch_geometric.loader import DataLoader

from pyg_gnn.datasets.session_dataset import SessionDataset
from pyg_gnn.loaders.base import Loader
from pyg_gnn.loaders.session_loader import SessionLoader

Batches = Loader | Iterable[Any]


def as_batches(
    data: Any, batch_size: int, device: torch.device, *, mask: str, shuffle: bool = False
) -> Batches:
    """A data set gets a loader. One graph is one batch, in which the nodes in `mask` count."""
    if isinstance(data, Dataset) and len(data) == 1 and mask in data[0]:
        data = data[0]
    if isinstance(data, Data):
        graph = copy.copy(data)
        if mask in graph:
            graph.loss_mask = graph[mask]
        return (graph.to(device),)  # a list would be taken for a data set, if passed here again
    if isinstance(data, SessionDataset) and data.transform is None:
        data = SessionLoader(data, batch_size, shuffle=shuffle)
    elif isinstance(data, Dataset) or (isinstance(data, list) and data and type(data[0]) is Data):
        data = DataLoader(data, batch_size, shuffle=shuffle)
    return data.to(device) if isinstance(data, Loader) else data


def on_device(batch: Any, device: torch.device) -> Any:
    return copy.copy(batch).to(device)  # PyG moves a batch in place
