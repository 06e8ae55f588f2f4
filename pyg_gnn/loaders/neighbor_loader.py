"""Batches of nodes with sampled neighbourhoods."""

import math
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_gnn.loaders.base import PADDING, Loader
from pyg_gnn.loaders.node_loader import GraphTensors, as_index, hide
from pyg_gnn.loaders.subgraph_loader import SubgraphLoader
from pyg_gnn.ops import CSR, Block, random_walk, renumber, sample_neighbors
from pyg_gnn.ops.sample_neighbors import scramble
from pyg_gnn.ops.take_rows import take_rows

_NODE_BITS = 32  # above them, an entry of the plan carries its batch's seed
_MAX_FIXED_ENTRIES = 1 << 22


class NeighborLoader(Loader):
    """A batch has `x`, `y`, and in `edge_index` a `Block` for each layer, the first layer's first.

    Each block's targets are the sources of the next, and the last block's are the batch's nodes.
    Given PyG's arguments, `(data, num_neighbors, ...)`, it is a `SubgraphLoader` instead.

    Args:
        nodes: Positions, or a mask.
        fanout: How many neighbours to draw at each hop from the batch's nodes; -1 is all.
        gather: Whether `x` holds just the rows that the batch needs. If not, it is the whole
            table, which spares a first layer that begins with a sum from copying any.
        labels: Whether a batch has the graph's `labels` of the rows of `x`, its own nodes' hidden.
    """

    def __new__(cls, *args: Any, **options: Any) -> Any:
        ours = "fanout" in options or (len(args) > 2 and isinstance(args[2], Sequence))
        if cls is NeighborLoader and (args or options) and not ours:
            return SubgraphLoader(*args, **options)
        return super().__new__(cls)

    def __init__(
        self,
        graph: Data | GraphTensors,
        nodes: Tensor,
        fanout: Sequence[int],
        batch_size: int = 512,
        *,
        shuffle: bool = False,
        gather: bool = True,
        labels: bool = False,
    ) -> None:
        self.graph, self.fanout = GraphTensors.of(graph), tuple(fanout)
        self.gather, self.labels = gather, labels
        super().__init__(as_index(nodes, len(self.graph.y)), batch_size, shuffle)

    def to(self, device: torch.device | str) -> Self:
        self.graph = self.graph.near(super().to(device).device)
        return self

    def plan(self) -> list[Tensor]:
        """With the seed in the plan, a rank's share of a batch is sampled as the whole would be."""
        batches = super().plan()
        seeds = torch.randint(2**31, (len(batches),)) << _NODE_BITS
        return [batch | seed for batch, seed in zip(batches, seeds.tolist(), strict=True)]

    def collate(self, index: Tensor) -> Data:
        return self._batch(*self._decode(index.to(self.graph.device)), padded=False)

    def fits_fixed_shape(self, index: Tensor) -> bool:
        entries = self.batch_size * math.prod(1 + count for count in self.fanout)
        whole_table = not self.gather and bool(self.fanout)
        return (
            self.graph.device == self.device
            and isinstance(self.graph.x, Tensor)  # a choice of sparse rows has no fixed size
            and -1 not in self.fanout
            and not self.labels  # a padded batch holds copies of its own nodes
            and entries * (1 if whole_table else 1 + self.graph.x.shape[1] // 64)
            <= _MAX_FIXED_ENTRIES
        )

    def collate_fixed(self, index: Tensor) -> Data:
        real = index != PADDING
        batch = self._batch(*self._decode(index.where(real, index[:1])), padded=True)
        batch.loss_mask = real
        return batch

    def _decode(self, index: Tensor) -> tuple[Tensor, Tensor]:
        return index & (1 << _NODE_BITS) - 1, index[:1] >> _NODE_BITS

    def _batch(self, nodes: Tensor, seed: Tensor, padded: bool) -> Data:
        x, blocks = sample_blocks(
            self.graph, nodes, self.fanout, seed, self.device, gather=self.gather, padded=padded
        )
        batch = Data(x=x, edge_index=blocks, y=self.graph.y[nodes].to(self.device))
        if self.labels and (labels := self.graph.labels) is not None:
            read = blocks[0].nodes  # None if the whole table is
            own = torch.zeros(
                len(labels if read is None else read), dtype=torch.bool, device=nodes.device
            )
            own[nodes if read is None else slice(len(nodes))] = True
            batch.labels = hide(labels if read is None else labels[read], own).to(self.device)
        return batch


class WalkLoader(NeighborLoader):
    """For unsupervised training. The last block's targets are the batch's nodes, then for each a
    node on a random walk from it, then `negatives` nodes drawn by degree^0.75 that all share.
    """

    def __init__(
        self,
        graph: Data | GraphTensors,
        fanout: Sequence[int],
        batch_size: int = 512,
        *,
        walk_length: int = 5,
        negatives: int = 20,
        gather: bool = True,
    ) -> None:
        graph = GraphTensors.of(graph)
        super().__init__(graph, graph.degree > 0, fanout, batch_size, shuffle=True, gather=gather)
        self.walk_length, self.negatives = walk_length, negatives
        self._cumulative = graph.degree.double().pow(0.75).cumsum(0)

    def to(self, device: torch.device | str) -> Self:
        self._cumulative = self._cumulative.to(super().to(device).graph.device)
        return self

    def _batch(self, nodes: Tensor, seed: Tensor, padded: bool) -> Data:
        # All from `seed`, so that ranks and devices agree.
        walk_seed, stop_seed, negative_seed = (scramble(~seed & 0xFFFFFFFF ^ i) for i in range(3))
        walks = random_walk(self.graph.adjacency, nodes, self.walk_length, walk_seed)
        positives = walks.gather(0, scramble(nodes ^ stop_seed)[None] % self.walk_length)[0]
        draws = scramble(torch.arange(self.negatives, device=nodes.device) ^ negative_seed)
        points = draws.double() * self._cumulative[-1:] / 2**32
        negatives = torch.searchsorted(self._cumulative, points, right=True)
        batch = super()._batch(torch.cat([nodes, positives, negatives]), seed, padded)
        batch.num_pairs = len(nodes)
        return batch


def sample_blocks(
    graph: GraphTensors,
    nodes: Tensor,
    fanout: Sequence[int],
    seed: Tensor,
    device: torch.device,
    *,
    gather: bool,
    padded: bool = False,
) -> tuple[Tensor | CSR, tuple[Block, ...]]:
    """The input of the first layer, and a block for each, on `device`."""
    blocks: list[Block] = []
    for hop, count in enumerate(fanout, 1):
        limit = None if count == -1 else count
        rows = sample_neighbors(
            graph.adjacency, nodes, limit, seed + hop & 0xFFFFFFFF, padded=padded
        )
        if hop == len(fanout) and not gather and graph.device == device:
            return graph.x, (Block(rows, graph.degree, graph, None), *blocks)
        nodes, col = _unroll(nodes, rows) if padded else renumber(nodes, rows.col)
        local = CSR(rows.rowptr, col, None, len(nodes), check=False)
        blocks.insert(0, Block(local, graph.degree.index_select(0, nodes), graph, nodes).to(device))
    x = take_rows(graph.x, nodes) if isinstance(graph.x, Tensor) else graph.x.index_select(0, nodes)
    return x.to(device), tuple(blocks)


def _unroll(nodes: Tensor, rows: CSR) -> tuple[Tensor, Tensor]:
    """As `renumber`, but each slot is a source of its own: merging would make shapes vary."""
    table = rows.col.view(len(nodes), -1)  # [targets, 1 + fanout]
    place = torch.arange(table.numel(), device=nodes.device).view(-1, len(nodes)).T
    return table.T.flatten(), place.where(table != nodes[:, None], place[:, :1]).flatten()
