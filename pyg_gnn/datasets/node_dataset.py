"""Node graphs as PyG data sets."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, InMemoryDataset

from pyg_gnn.data.features.encoder import FeatureEncoder, Scaling
from pyg_gnn.data.graph.citation_sets import is_named
from pyg_gnn.data.graph.classes import Classes
from pyg_gnn.data.graph.leaks import without_leaks
from pyg_gnn.data.graph.sources import GraphSource, load_graph
from pyg_gnn.data.splits import TEST, TRAIN, VALIDATION, SplitKind, SplitOptions, draw_split
from pyg_gnn.io.options import DEFAULT_OPTIONS, ReadOptions
from pyg_gnn.ops.csr import as_tensor
from pyg_gnn.storage.files import Source

MAX_DENSE_VALUES = 1 << 27


class NodeDataset(InMemoryDataset):
    """One graph: `x`, `edge_index`, `y` (-1 without a label) and the three masks.

    `x` is dense, as PyG's layers and transforms expect. With `sparse=True`, or if it would take
    over half a gigabyte, features that are wide and mostly zero are a sparse CSR tensor, on which
    our layers are quicker. The other arguments are those of `load_graph`, `SplitOptions` and
    `FeatureEncoder.fit`.

    Attributes:
        graph: What was read, with the `ids`, this split, and the `check` of the data.
        classes: The name of each value of `y`.
        encoder: Fitted without the validation and test nodes.
    """

    def __init__(
        self,
        data: GraphSource | None = None,
        *,
        nodes: Source | None = None,
        edges: Source | None = None,
        split: SplitKind | None = None,
        val_fraction: float | None = None,
        test_fraction: float | None = None,
        seed: int = 0,
        scaling: Scaling = "auto",
        directed: bool = False,
        read: ReadOptions = DEFAULT_OPTIONS,
        sparse: bool = False,
        root: str | Path | None = None,
        transform: Callable[[Data], Data] | None = None,
    ) -> None:
        super().__init__(transform=transform, log=False)
        graph = load_graph(
            data,
            nodes=nodes,
            edges=edges,
            public=split == "public",
            directed=directed,
            read=read,
            edge_data=True,
            root=None if root is None else Path(root).expanduser(),
        )
        options = SplitOptions(split=split, val_fraction=val_fraction, test_fraction=test_fraction)
        drawn = draw_split(graph.examples(citation=is_named(data)), options, seed)
        parts = drawn.parts
        labels, self.classes, _ = Classes.of_training(graph, parts)
        graph = without_leaks(graph, np.flatnonzero(parts == TRAIN), read.trusted_columns)
        graph.check.announce()
        self.graph = dataclasses.replace(graph, given_split=parts, given_by="public")
        self.read = read
        self.encoder = FeatureEncoder.fit(graph, np.flatnonzero(drawn.known_by(TRAIN)), scaling)
        x = as_tensor(self.encoder.encode(graph))
        self.data = Data(
            x=x if sparse or x.numel() > MAX_DENSE_VALUES else x.to_dense(),
            edge_index=torch.stack([graph.adjacency.col, graph.adjacency.row]),
            y=torch.from_numpy(labels),
            train_mask=torch.from_numpy(parts == TRAIN),
            val_mask=torch.from_numpy(parts == VALIDATION),
            test_mask=torch.from_numpy(parts == TEST),
        )

    @property
    def num_classes(self) -> int:
        return len(self.classes)


class _CitationDataset(NodeDataset):
    name: str

    def __init__(
        self, root: str | Path | None = None, *, scaling: Scaling = "none", **options: Any
    ) -> None:
        """`root` holds the files, or gets them. By default it is `$PYG_GNN_DATA`."""
        super().__init__(self.name, root=root, scaling=scaling, **options)


class CoraDataset(_CitationDataset):
    """2,708 papers, 1,433 words, 7 topics. `split="public"` gives the Planetoid split."""

    name = "cora"


class CiteSeerDataset(_CitationDataset):
    """3,312 papers (3,327 with `split="public"`), 3,703 words, 6 topics."""

    name = "citeseer"


class PubMedDataset(_CitationDataset):
    """19,717 papers, 500 words, 3 topics."""

    name = "pubmed"
