"""Whatever the caller passes as data, as something that yields batches."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch.utils.data import DataLoader as TorchLoader
from torch.utils.data import DistributedSampler, Subset
from torch_geometric.data import Data, Dataset, HeteroData
from torch_geometric.loader import DataLoader

from pyg_gnn.datasets import SessionDataset
from pyg_gnn.errors import InputError
from pyg_gnn.loaders import GraphLoader, Loader, SessionLoader, SubgraphLoader
from pyg_gnn.loaders.graph_loader import UnsuitedGraphs, check_batch

MASKS = ("train_mask", "val_mask", "test_mask")
Graphs: TypeAlias = Data | HeteroData


@dataclass(frozen=True)
class ForeignBatches:
    """The batches of any iterable, on the device, with `loss_mask` on the nodes that count."""

    source: Any
    device: torch.device
    mask: str  # one of `MASKS`

    def __len__(self) -> int:
        return len(self.source)

    def __iter__(self) -> Iterator[Any]:
        for batch in self.source:
            check_batch(batch)
            batch = copy.copy(batch).to(self.device)  # PyG moves a batch in place
            if isinstance(batch, Graphs) and "loss_mask" not in (part := labelled_part(batch)[1]):
                part.loss_mask = self._counted(part)
            yield batch

    def share(self, rank: int, world: int) -> "ForeignBatches | None":
        """A rank's part, in order, if the batches come from a loader with a `DistributedSampler`.

        That sampler itself is passed over, as it repeats examples to make the parts equal.
        """
        loader = self.source
        if not isinstance(getattr(loader, "sampler", None), DistributedSampler):
            return None
        size = len(loader.dataset)
        part = Subset(loader.dataset, range(size * rank // world, size * (rank + 1) // world))
        source = TorchLoader(part, loader.batch_size, collate_fn=loader.collate_fn)
        return ForeignBatches(source, self.device, self.mask)

    def _counted(self, batch: Any) -> torch.Tensor | None:
        if "batch_size" in batch and "n_id" in batch:  # PyG's samplers put their seed nodes first
            seeds = torch.arange(len(batch.n_id), device=self.device) < batch.batch_size
            training = self.mask == "train_mask" and self.mask in batch
            return seeds & batch.train_mask.bool() if training else seeds
        if self.mask not in batch:
            for other in (name for name in MASKS if name in batch):
                raise InputError(
                    f"The graph has a {other} but no {self.mask}. Add it, or a loss_mask of the "
                    "nodes that should count."
                )
            return None
        mask, y = batch[self.mask], getattr(batch, "y", None)
        misfits = mask.dim() != 1 or (y is not None and len(mask) != len(y))
        if misfits or (mask.dtype != torch.bool and (mask != mask.bool()).any()):
            raise InputError(
                f"{self.mask} is {mask.dtype} of shape {list(mask.shape)}, expected true or false "
                "for each row of y. Of several splits, choose one column."
            )
        return mask.bool()


Batches = Loader | ForeignBatches


def as_batches(
    data: Any, batch_size: int, device: torch.device, *, mask: str, shuffle: bool = False
) -> Batches:
    """A data set gets a loader. One graph is one batch, in which the nodes in `mask` count."""
    if isinstance(data, ForeignBatches):
        return data
    if isinstance(data, Loader) and not isinstance(data, SubgraphLoader):
        return data.to(device)
    if (graph := masked_graph(data, mask)) is not None:
        data = graph
    if isinstance(data, Graphs):
        return ForeignBatches([copy.copy(data).to(device)], device, mask)  # not moved every epoch
    is_list = isinstance(data, list) and data and type(data[0]) in (Data, HeteroData)
    if isinstance(data, Dataset) or is_list:
        kind: Any = SessionLoader if isinstance(data, SessionDataset) else GraphLoader
        with suppress(UnsuitedGraphs):
            loader = kind(data, batch_size, shuffle)
            if len(data) and set(MASKS).isdisjoint(data[0].keys()):
                return loader.to(device)
        data = DataLoader(data, batch_size, shuffle=shuffle and len(data) > 0)
    return ForeignBatches(data, device, mask)


def masked_graph(data: Any, mask: str) -> Graphs | None:
    """The graph that `data` is, or holds alone, if it has `mask`."""
    graph = data[0] if isinstance(data, Dataset) and len(data) == 1 else data
    return graph if isinstance(graph, Graphs) and mask in labelled_part(graph)[1] else None


def labelled_part(batch: Any) -> tuple[str | None, Any]:
    """What holds `y`: the batch itself, or one type of a `HeteroData`'s nodes, with its name."""
    if not isinstance(batch, HeteroData) or hasattr(batch, "y"):
        return None, batch
    labelled = [(name, nodes) for name, nodes in batch.node_items() if "y" in nodes]
    for mark in ("batch_size", "train_mask", "test_mask"):  # a sampler's seed nodes, or masks
        labelled = [pair for pair in labelled if mark in pair[1]] or labelled
    if len(labelled) > 1:
        raise InputError(
            f"The node types {', '.join(name for name, _ in labelled)} all have a y. Keep it on "
            "the one to predict, or give only that one a train_mask."
        )
    return labelled[0] if labelled else (None, batch)
