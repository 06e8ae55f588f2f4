"""A trained model, with all that it needs to run on another graph."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from pyg_gnn.data.examples import Examples
from pyg_gnn.data.features.encoder import FeatureEncoder
from pyg_gnn.data.graph.classes import Classes
from pyg_gnn.data.graph.node_graph import NodeGraph
from pyg_gnn.data.graph.sources import GraphSource, graph_files, load_graph
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import as_given
from pyg_gnn.io.output import table_writer
from pyg_gnn.io.table import TEXT, quote_some
from pyg_gnn.loaders import GraphTensors
from pyg_gnn.loaders.inference import ExactLoader, infer
from pyg_gnn.nodes.config import NodeConfig
from pyg_gnn.nodes.explanation import NodeExplanation, attribute, edge_budget
from pyg_gnn.nodes.network import NodeNetwork, build_network
from pyg_gnn.nodes.objective import NodeClassification
from pyg_gnn.nodes.surroundings import surroundings
from pyg_gnn.ops.cpu.cores import sharing_cores
from pyg_gnn.progress import working
from pyg_gnn.runs import Scores, TrainedModel
from pyg_gnn.runs.files import Saved
from pyg_gnn.storage.files import Source
from pyg_gnn.storage.tensors import Meta, Tensors, pack_text, unpack_text
from pyg_gnn.training import predict, ranks

MAX_EXPLAINED = 1000  # neighbours, and features


@dataclass(kw_only=True, eq=False, repr=False)
class NodeClassifier(TrainedModel):
    """Each method takes a graph as `train` does: `data`, or `nodes` and `edges`."""

    config: NodeConfig
    network: NodeNetwork
    encoder: FeatureEncoder
    classes: list[str]  # empty if it was trained without labels
    label_type: str | None  # the integer type that the labels came in, if any

    @sharing_cores()
    def predict(self, data: GraphSource | None = None, **tables: Source | None) -> pd.DataFrame:
        """`id`, `label` and `confidence`, a row for each node."""
        self._require_classes()
        ids, graph = self._read(data, **tables)
        confidence, label = self._classify(graph, torch.arange(len(ids)))
        columns = {"id": ids, "label": self._names(label), "confidence": confidence.numpy()}
        return pa.table(columns).to_pandas()

    @sharing_cores()
    def embed(self, data: GraphSource | None = None, **tables: Source | None) -> pd.DataFrame:
        """`id`, then `e0`, `e1`, ..., a row for each node."""
        return pa.concat_tables(self._embeddings(*self._read(data, **tables))).to_pandas()

    @sharing_cores()
    def write_embeddings(
        self,
        data: GraphSource | None = None,
        *,
        out: str | Path,
        overwrite: bool = False,
        **tables: Source | None,
    ) -> None:
        """Write the rows of `embed` as Parquet or CSV, without holding them all."""
        self._refuse_outputs([out], overwrite, data, **tables)
        with table_writer(out) as append:
            for chunk in self._embeddings(*self._read(data, **tables)):
                append(chunk)

    @sharing_cores()
    def explain(
        self,
        data: GraphSource | None = None,
        *,
        node: str | int,
        out: str | Path | None = None,
        overwrite: bool = False,
        **tables: Source | None,
    ) -> NodeExplanation:
        """What decided the class of the node with the id `node`. `out` is a page that draws it."""
        self._require_classes()
        self._refuse_outputs([out], overwrite, data, **tables)
        ids, graph = self._read(data, **tables)
        if (position := ids.cast(pa.large_string()).index(str(node)).as_py()) < 0:
            raise InputError(f"No node has the id {node!r}; the first is {ids[0].as_py()!r}.")
        confidence, label = self._classify(graph, torch.tensor([position]))
        around = surroundings(graph, position, self.network.hops, edge_budget(self.network, graph))
        if (around.edge_weight > 1).any():
            self._alert(
                "The node has too many edges around it to try them all, so the effects are "
                f"estimated from a sample of {len(around.edge_weight):,}."
            )
        effect, feature_effect = attribute(self.network, graph, around, int(label))
        others, hops, effect = around.nodes[1:], around.hops[1:], effect[1:]
        near, columns = _strongest(effect), _strongest(feature_effect)
        neighbors = {
            "id": ids.take(others[near].numpy()),
            "label": self._names(self._classify(graph, others[near])[1] if len(near) else near),
            "hops": hops[near].numpy(),
            "effect": effect[near].numpy(),
        }
        features = {
            "feature": pa.array(self.encoder.feature_names).take(columns.numpy()),
            "effect": feature_effect[columns].numpy(),
        }
        explanation = NodeExplanation(
            id=ids[position].as_py(),
            label=self._names(label)[0].as_py(),
            confidence=float(confidence),
            neighbors=pa.table(neighbors).to_pandas(),
            features=pa.table(features).to_pandas(),
        )
        if out is not None:
            explanation.draw(out)
        return explanation

    def read_examples(self, data: GraphSource | None = None, **tables: Source | None) -> Examples:
        self._require_classes()
        graph, x = self._encode(data, **tables)
        labels, names, known = Classes.of(graph, self.classes)
        if graph.classes and set(graph.classes).isdisjoint(self.classes):
            raise InputError(
                f"These nodes have the classes {quote_some(graph.classes)}, and the model knows "
                f"{quote_some(self.classes)}. Spell them alike, or check --column label=NAME."
            )
        unknown, total = (labels >= known).sum(), int((labels >= 0).sum())
        label = "nodes of a class that the model does not know"
        graph.check.count(label, unknown, of=total, meaning="They all count as wrong.")
        tensors = GraphTensors(x, graph.adjacency, torch.from_numpy(labels))
        return replace(graph.examples(), data=tensors, labels=labels, classes=names)

    def score(self, examples: Examples, rows: np.ndarray) -> Scores:
        objective = NodeClassification()
        loader = ExactLoader(examples.data, torch.from_numpy(rows), ranks.world_size())
        outputs = predict(self.network, loader, objective)
        names = pa.array(examples.classes, TEXT)
        with suppress(pa.ArrowInvalid):  # Other data may have classes that are no numbers.
            names = as_given(names, self.label_type)
        columns = {"id": examples.ids.take(rows), "label": names.take(outputs["predicted"].numpy())}
        columns["confidence"] = outputs["log_confidence"].exp().numpy()
        columns["actual"] = names.take(outputs["y"].numpy())
        return Scores(objective.metrics(outputs), pa.table(columns), outputs)

    def summary(self) -> dict[str, Any]:
        return {"model": self.config.model}

    def pack(self) -> tuple[Tensors, Meta]:
        classes = pack_text("classes", pa.array(self.classes, TEXT))
        return classes | self.encoder.pack("encoder"), {"label_type": self.label_type}

    @classmethod
    def unpack(cls, config: NodeConfig, saved: Saved) -> Self:
        classes = unpack_text("classes", saved.vocabularies).to_pylist()
        encoder = FeatureEncoder.unpack("encoder", saved.vocabularies)
        return cls(
            config=config,
            network=build_network(config, len(encoder.feature_names), max(1, len(classes))),
            encoder=encoder,
            classes=classes,
            label_type=saved.meta["label_type"],
        )

    def _input_files(self, data: GraphSource | None = None, **tables: Source | None) -> list[Path]:
        return graph_files(data, self.config.split == "public", *tables.values())

    def _encode(self, data: GraphSource | None, **tables: Any) -> tuple[NodeGraph, Any]:
        """The graph, with the whole check of it, and its features."""
        config, unfamiliar = self.config, DataCheck()
        tables |= {"public": config.split == "public", "directed": config.directed}
        graph = load_graph(data, **tables, read=config.read, trained=self.encoder.columns)
        with working("Encoding the features"):
            x = self.encoder.encode(graph, unfamiliar)
        return replace(graph, check=graph.check | self.encoder.check(graph) | unfamiliar), x

    def _read(self, data: GraphSource | None, **tables: Any) -> tuple[pa.Array, GraphTensors]:
        graph, x = self._encode(data, **tables)
        self._announce(graph.check)
        unlabelled = torch.full((graph.num_nodes,), -1)
        return as_given(graph.ids, graph.id_type), GraphTensors(x, graph.adjacency, unlabelled)

    def _embeddings(self, ids: pa.Array, graph: GraphTensors) -> Iterator[pa.Table]:
        done = 0
        for part in infer(self.network, graph, torch.arange(len(ids)), embed=True):
            columns = {
                f"e{i}": values for i, values in enumerate(part.T.contiguous().cpu().numpy())
            }
            yield pa.table({"id": ids[done : done + len(part)], **columns})
            done += len(part)

    def _classify(self, graph: GraphTensors, nodes: Tensor) -> tuple[Tensor, Tensor]:
        best = [logits.softmax(1).max(1) for logits in infer(self.network, graph, nodes)]
        return torch.cat([b.values for b in best]).cpu(), torch.cat([b.indices for b in best]).cpu()

    def _names(self, labels: Tensor) -> pa.Array:
        classes = as_given(pa.array(self.classes, pa.large_string()), self.label_type)
        return classes.take(np.asarray(labels))

    def _require_classes(self) -> None:
        if not self.classes:
            raise InputError(
                "This model was trained without labels. Use embed, or label some nodes."
            )


def _strongest(effect: Tensor) -> Tensor:
    order = effect.abs().argsort(descending=True, stable=True)[:MAX_EXPLAINED]
    return order[effect[order] != 0]
