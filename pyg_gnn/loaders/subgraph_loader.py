"""Sampled neighbourhoods as PyG's `NeighborLoader` gives them, with no pyg-lib."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader.utils import filter_data

from pyg_gnn.loaders.base import Loader
from pyg_gnn.loaders.node_loader import as_index
from pyg_gnn.ops import CSR, renumber, sample_neighbors
from pyg_gnn.ops.checks import check_indices

# Sampling runs in the calling process, on all its threads, so these change nothing.
_OF_WORKERS = {"num_workers", "persistent_workers", "pin_memory", "prefetch_factor", "is_sorted"}
_USUAL = [
    ("replace", False),
    ("disjoint", False),
    ("directed", True),
    ("subgraph_type", "directional"),
]


class SubgraphLoader(Loader):
    """A batch is one `Data` with every attribute, whose first `batch_size` nodes are the seeds.

    It has PyG's `n_id`, `e_id`, `input_id`, `num_sampled_nodes` and `num_sampled_edges` too.
    Sampling is uniform and without replacement, in a graph of one kind of node.
    """

    def __init__(
        self,
        data: Data,
        num_neighbors: Sequence[int],
        input_nodes: Tensor | None = None,
        *,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        transform: Callable[[Data], Any] | None = None,
        **others: Any,
    ) -> None:
        asked = {
            name
            for name, value in others.items()
            if value is not None and (name, value) not in _USUAL
        }
        if unknown := asked - _OF_WORKERS:
            raise ValueError(f"{min(unknown)}= needs PyG's own NeighborLoader")
        if not isinstance(data, Data) or data.edge_index is None:
            raise ValueError("expected a Data with an edge_index; others need PyG's NeighborLoader")
        self.data, self.num_neighbors, size = data, list(num_neighbors), data.num_nodes
        self.drop_last, self.transform, edges = drop_last, transform, data.edge_index.long()
        self.nodes = (
            torch.arange(size)
            if input_nodes is None
            else as_index(torch.as_tensor(input_nodes), size)
        )
        super().__init__(torch.arange(len(self.nodes)), batch_size, shuffle)
        check_indices("edge_index", edges, size)
        self._source, ids = edges[0].contiguous(), torch.arange(edges.shape[1], device=edges.device)
        # Its columns are edges, numbered on from the nodes, as a sampled row begins with its node.
        self._incoming = CSR.from_pairs(edges[1], ids + size, None, (size, size + len(ids)))

    def plan(self) -> Sequence[Tensor]:
        return super().plan()[: len(self)]

    def __len__(self) -> int:
        return len(self.index) // self.batch_size if self.drop_last else super().__len__()

    def collate(self, index: Tensor) -> Any:
        size, nodes = self._incoming.num_rows, self.nodes[index].to(self._source.device)
        hops, counts, done = [nodes.new_empty(3, 0)], [len(nodes)], 0
        for count in self.num_neighbors:
            frontier, seed = nodes[done:] if count else nodes[:0], torch.randint(2**32, (1,))
            limit = count if count > 0 else None
            rows = sample_neighbors(self._incoming, frontier, limit, seed.to(nodes.device))
            places = (rows.col >= size).nonzero()[:, 0]
            edges, target, done = rows.col[places] - size, rows.row[places] + done, len(nodes)
            nodes, source = renumber(nodes, self._source[edges])
            hops.append(torch.stack([source, target, edges]))
            counts.append(len(nodes) - done)
        source, target, edges = torch.cat(hops, 1)
        batch = filter_data(self.data, nodes, source, target, edges)
        for name, ids in (("n_id", nodes), ("e_id", edges)):
            if name not in batch:
                batch[name] = ids
        batch.input_id, batch.batch_size = index, len(index)
        batch.num_sampled_nodes = counts
        batch.num_sampled_edges = [hop.shape[1] for hop in hops[1:]]
        batch = batch if self.transform is None else self.transform(batch)
        return batch if self.device.type == "cpu" else batch.to(self.device)
