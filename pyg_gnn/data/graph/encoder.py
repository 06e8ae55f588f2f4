"""From a graph as it was read to a network's inputs: features of its nodes and of its edges."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from pyg_gnn.data.features.columns import Columns, dense
from pyg_gnn.data.features.encoder import FeatureEncoder, Scaling, join_blocks
from pyg_gnn.data.features.reading import TrainedColumns
from pyg_gnn.data.graph.assembling import Trained
from pyg_gnn.data.graph.edge_rows import EdgeRows
from pyg_gnn.data.graph.node_graph import NodeGraph
from pyg_gnn.data.graph.structure import merge_rows, node_summaries, with_ages
from pyg_gnn.data_check import DataCheck
from pyg_gnn.io.headers import Headers
from pyg_gnn.io.table import thinned
from pyg_gnn.ops import CSR
from pyg_gnn.storage.tensors import Tensors, pack_text, unpack_text

MAX_EDGE_FEATURES = 24  # the numbers first, then the most frequent values and words
MAX_NAMED_NODES = 100_000  # In a larger graph, too few neighbours would be known by their ids.
_NARROW = 32  # With fewer numeric columns than this, each is also given as ranks.
_QUANTILES = np.linspace(0, 1, 65)
_FITTED_ROWS = 1_000_000
_BESIDE_A_BAG = 0.2  # The scale of the structure beside wide features, whose rows have length one.
_ENCODERS = ("nodes", "structure", "edges")


class Encoded(NamedTuple):
    x: Tensor | CSR  # [N, features]
    edge_attr: Tensor | None  # [entries of the adjacency, channels] float16


@dataclass(frozen=True, kw_only=True)
class GraphEncoder:
    """`x` holds the features of the nodes' columns, and then any of the graph's `structure`.

    Attributes:
        structure: Of `node_summaries`, and of the ranks of the columns in `quantiles`.
        edges: Of the edges' columns, of whose features those in `edge_features` are used.
        direction, repeats: Whether the way that an edge's rows point counts, and their number.
        headers: Those of the tables of training.
    """

    nodes: FeatureEncoder
    structure: FeatureEncoder | None = None
    edges: FeatureEncoder | None = None
    edge_features: list[int] = field(default_factory=list)
    quantiles: dict[str, list[float]] = field(default_factory=dict)
    direction: bool = False
    repeats: bool = False
    edge_channels: int = 0
    headers: Headers = field(default_factory=dict)

    @classmethod
    def fit(
        cls,
        graph: NodeGraph,
        known: np.ndarray,
        scaling: Scaling,
        *,
        structure: bool,
        direction: bool,
    ) -> tuple[Self, Encoded]:
        """Look only at the nodes in the mask `known`, and at the edges among them."""
        rows, edges = np.flatnonzero(known), graph.edges if structure else None
        # Neighbours' ids tie a model to its graph, so they are used only if nothing else is there.
        unnamed = structure and (
            direction or graph.num_nodes > MAX_NAMED_NODES or bool(edges and edges.has_columns)
        )
        encoder = cls(
            nodes=FeatureEncoder.fit(graph, rows, scaling, ["degree"] if unnamed else None),
            headers=graph.headers,
        )
        if not structure:
            return encoder, encoder.encode(graph)
        encoder = replace(encoder, quantiles=_quantiles(graph, rows), direction=direction)
        if edges is not None and len(edges.source):
            encoder = encoder._with_edges(graph, edges, known)
        summaries, edge_attr = encoder._summaries(graph)
        encoder = replace(
            encoder,
            structure=FeatureEncoder.fit(summaries, rows),
            edge_channels=0 if edge_attr is None else edge_attr.shape[1],
        )
        return encoder, Encoded(encoder._x(graph, summaries), edge_attr)

    def encode(self, graph: NodeGraph, check: DataCheck | None = None) -> Encoded:
        """With a `check`, values unlike training's are counted there, or refused."""
        if self.structure is None:
            return Encoded(self.nodes.encode(graph, check), None)
        if check and self.direction and not graph.has_direction:
            check.attention.append(
                "The model goes by the edges' direction, and these seem to have none."
            )
        graph = graph.spelled_as(set(self.nodes.names or []))
        self.nodes.require(graph)
        summaries, edge_attr = self._summaries(graph, check)
        return Encoded(self._x(graph, summaries, check), edge_attr)

    @property
    def feature_names(self) -> list[str]:
        return self.nodes.feature_names + (self.structure.feature_names if self.structure else [])

    @property
    def columns(self) -> Trained:
        of_edges = self.edges.columns if self.edges else TrainedColumns()
        return Trained(self.nodes.columns, of_edges, self.headers)

    def check(self, graph: NodeGraph) -> DataCheck:
        """How the columns of `graph` are used."""
        check = self.nodes.check(graph)
        if self.edges and graph.edges:
            of_edges = self.edges.check(graph.edges)
            check |= replace(of_edges, notes={f"edges: {k}": v for k, v in of_edges.notes.items()})
        return check

    def pack(self) -> Tensors:
        rest = {name: value for name, value in vars(self).items() if name not in _ENCODERS}
        tensors = pack_text("encoder.graph", pa.array([json.dumps(rest)]))
        for name in (name for name in _ENCODERS if getattr(self, name)):
            tensors |= getattr(self, name).pack(f"encoder.{name}")
        return tensors

    @classmethod
    def unpack(cls, tensors: Tensors) -> Self:
        present = (name for name in _ENCODERS if f"encoder.{name}.bytes" in tensors)
        fields: Any = {name: FeatureEncoder.unpack(f"encoder.{name}", tensors) for name in present}
        return cls(**fields, **json.loads(unpack_text("encoder.graph", tensors)[0].as_py()))

    def _with_edges(self, graph: NodeGraph, edges: EdgeRows, known: np.ndarray) -> Self:
        if not edges.has_columns:
            counts = merge_rows(graph, edges, np.zeros((len(edges.source), 0)), False)
            return replace(self, repeats=bool((counts > counts.min()).mean() > 0.01))
        inside = known[edges.source] & known[edges.target]
        rows = thinned(np.flatnonzero(inside if inside.any() else ~inside), _FITTED_ROWS)
        encoder = FeatureEncoder.fit(
            with_ages(edges).take(rows), np.arange(len(rows)), stand_ins=()
        )
        weights = [weight for vocabulary in encoder.vocabularies for weight in vocabulary.weights]
        idf = [0.0] * (len(encoder.feature_names) - len(weights)) + weights
        kept = sorted(np.argsort(idf, kind="stable")[:MAX_EDGE_FEATURES].tolist())
        return replace(self, edges=encoder, edge_features=kept, repeats=True)

    def _summaries(
        self, graph: NodeGraph, check: DataCheck | None = None
    ) -> tuple[Columns, Tensor | None]:
        merged, names, amounts = None, [], []
        if self.repeats or self.direction:
            edges = graph.edges or EdgeRows.between(
                graph.adjacency.col.numpy(), graph.adjacency.row.numpy()
            )
            values = np.zeros((len(edges.source), len(self.edge_features)), np.float16, "F")
            if self.edges:
                names = [self.edges.feature_names[f] for f in self.edge_features]
                amounts = [f < len(self.edges.in_bag) for f in self.edge_features]
                aged = with_ages(edges)
                for first in range(0, len(values), _FITTED_ROWS):  # The first rows are checked.
                    rows = slice(first, first + _FITTED_ROWS)
                    blocks = self.edges.blocks(aged.take(rows), None if first else check)
                    values[rows] = _selected(blocks, self.edge_features)
            merged = merge_rows(graph, edges, values, self.direction)
        summaries = node_summaries(graph, merged, names, amounts)
        if self.quantiles:
            summaries = _with_ranks(summaries, graph, self.quantiles)
        if merged is None:
            return summaries, None
        attributes = torch.from_numpy(merged)
        attributes[:, :, 0].log1p_()
        return summaries, attributes.flatten(1)

    def _x(self, graph: NodeGraph, summaries: Columns, check: DataCheck | None = None) -> Any:
        own = self.nodes.blocks(graph, check)
        bag, standardised = own[:2]
        is_wide = bag.shape[1] or len(self.nodes.feature_names) - standardised.shape[1] > 64
        scale = _BESIDE_A_BAG if is_wide else 1
        more = self.structure.blocks(summaries) if self.structure else []
        return join_blocks([*own, *(block * np.float32(scale) for block in more)])


def _selected(blocks: list[Any], features: list[int]) -> np.ndarray:
    parts, start = [], 0
    for block in blocks:
        own = [f - start for f in features if start <= f < start + block.shape[1]]
        parts.append(dense(block if len(own) == block.shape[1] else block[:, own]))
        start += block.shape[1]
    return np.hstack(parts, dtype=np.float32)


def _number_names(graph: NodeGraph) -> list[str]:
    return graph.number_names or [*map(str, range(graph.numbers.shape[1]))]


def _quantiles(graph: NodeGraph, rows: np.ndarray) -> dict[str, list[float]]:
    """Of each of a few numeric columns, but for those with next to no distinct values."""
    names = _number_names(graph)
    sample = (
        dense(graph.numbers[thinned(rows, 50_000)]) if len(names) < _NARROW else np.zeros((0, 0))
    )
    filled = [column[~np.isnan(column)] for column in sample.T]
    return {
        name: np.quantile(values, _QUANTILES).tolist()
        for name, values in zip(names, filled, strict=False)
        if len(np.unique(values)) > 10
    }


def _with_ranks(summaries: Columns, graph: NodeGraph, quantiles: dict[str, list[float]]) -> Columns:
    """A rank spreads out the values that crowd one end of a column."""
    names, ranks = _number_names(graph), []
    for name, ends in quantiles.items():
        values = dense(graph.numbers[:, [names.index(name)]])[:, 0]
        distinct, place = np.unique(ends, return_inverse=True)
        shares = np.bincount(place, _QUANTILES) / np.bincount(place)  # Ties share their mean rank.
        ranks.append(np.nan_to_num(np.interp(values, distinct, shares), nan=0.5))
    return replace(
        summaries,
        numbers=np.column_stack([summaries.numbers, *ranks]).astype(np.float32),
        number_names=[*(summaries.number_names or []), *(f"rank of {name}" for name in quantiles)],
    )
