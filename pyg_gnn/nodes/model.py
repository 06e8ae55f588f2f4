"""A trained model, with all that it needs to run on another graph."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from pyg_gnn.data.features.encoder import FeatureEncoder
from pyg_gnn.data.graph.sources import GraphSource, graph_files, load_graph
from pyg_gnn.data_check import Checking, DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import as_given
from pyg_gnn.io.output import table_writer
from pyg_gnn.loaders import GraphTensors
from pyg_gnn.loaders.inference import infer
from pyg_gnn.models.node_models import NodeModel
from pyg_gnn.nodes.config import NodeConfig
from pyg_gnn.nodes.explanation import NodeExplanation, attribute, edge_budget
from pyg_gnn.nodes.network import build_model
from pyg_gnn.nodes.surroundings import surroundings
from pyg_gnn.ops.cpu.cores import sharing_cores
from pyg_gnn.progress import working
from pyg_gnn.runs.files import as_read_then, load_run, own_files
from pyg_gnn.runs.settings import build, to_settings, with_reading
from pyg_gnn.storage.atomic import refuse_existing
from pyg_gnn.storage.files import Source
from pyg_gnn.storage.tensors import Meta, Tensors, pack_text, unpack_text

MAX_EXPLAINED = 1000  # neighbours, and features


@dataclass(kw_only=True, eq=False)
class NodeClassifier(Checking):
    """Each method takes a graph as `train` does: `data`, or `nodes` and `edges`."""

    config: NodeConfig  # of the chosen model, with nothing left open
    model: NodeModel = field(repr=False)
    encoder: FeatureEncoder = field(repr=False)
    classes: list[str]  # empty if it was trained without labels
    label_type: str | None = None  # the integer type that the labels came in, if any
    metrics: dict[str, Any] = field(repr=False)  # as in metrics.json
    path: Path | None = field(default=None, repr=False)  # the run folder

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

    def write_predictions(
        self,
        data: GraphSource | None = None,
        *,
        out: str | Path,
        overwrite: bool = False,
        **tables: Source | None,
    ) -> None:
        """Write the rows of `predict` as CSV or Parquet."""
        self._refuse_output(out, overwrite, data, *tables.values())
        with table_writer(out) as append:
            append(self.predict(data, **tables))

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
        self._refuse_output(out, overwrite, data, *tables.values())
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
        self._refuse_output(out, overwrite, data, *tables.values())
        ids, graph = self._read(data, **tables)
        if (position := ids.cast(pa.large_string()).index(str(node)).as_py()) < 0:
            raise InputError(f"No node has the id {node!r}; the first is {ids[0].as_py()!r}.")
        confidence, label = self._classify(graph, torch.tensor([position]))
        around = surroundings(graph, position, self.model.hops, edge_budget(self.model, graph))
        if (around.edge_weight > 1).any():
            self._alert(
                "The node has too many edges around it to try them all, so the effects are "
                f"estimated from a sample of {len(around.edge_weight):,}."
            )
        effect, feature_effect = attribute(self.model, graph, around, int(label))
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

    def pack(self) -> tuple[Tensors, Tensors, Meta]:
        """The weights, vocabularies and description that `load` reads."""
        vocabularies = pack_text("classes", pa.array(self.classes, pa.string()))
        vocabularies |= pack_text("encoder", pa.array([json.dumps(asdict(self.encoder))]))
        meta = {"config": to_settings(self.config), "label_type": self.label_type}
        return dict(self.model.state_dict()), vocabularies, meta

    def _refuse_output(
        self,
        out: str | Path | None,
        overwrite: bool,
        data: GraphSource | None,
        *tables: Source | None,
    ) -> None:
        if out is not None and Path(out).exists():
            inputs = graph_files(data, self.config.split == "public", *tables) + own_files(
                self.path
            )
            refuse_existing(out, overwrite=overwrite, inputs=inputs)

    def _read(
        self, data: GraphSource | None, nodes: Source | None = None, edges: Source | None = None
    ) -> tuple[pa.Array, GraphTensors]:
        graph = load_graph(
            data,
            nodes=nodes,
            edges=edges,
            public=self.config.split == "public",
            directed=self.config.directed,
            read=self.config.read,
            trained=self.encoder.columns,
        )
        unfamiliar = DataCheck()
        with working("Encoding the features"):
            x = self.encoder.encode(graph, unfamiliar)
        self._announce(graph.check | self.encoder.check(graph) | unfamiliar)
        unlabelled = torch.full((graph.num_nodes,), -1)
        return as_given(graph.ids, graph.id_type), GraphTensors(x, graph.adjacency, unlabelled)

    def _embeddings(self, ids: pa.Array, graph: GraphTensors) -> Iterator[pa.Table]:
        done = 0
        for part in infer(self.model, graph, torch.arange(len(ids)), embed=True):
            columns = {
                f"e{i}": values for i, values in enumerate(part.T.contiguous().cpu().numpy())
            }
            yield pa.table({"id": ids[done : done + len(part)], **columns})
            done += len(part)

    def _classify(self, graph: GraphTensors, nodes: Tensor) -> tuple[Tensor, Tensor]:
        best = [logits.softmax(1).max(1) for logits in infer(self.model, graph, nodes)]
        return torch.cat([b.values for b in best]).cpu(), torch.cat([b.indices for b in best]).cpu()

    def _names(self, labels: Tensor) -> pa.Array:
        classes = as_given(pa.array(self.classes, pa.large_string()), self.label_type)
        return classes.take(np.asarray(labels))

    def _require_classes(self) -> None:
        if not self.classes:
            raise InputError(
                "This model was trained without labels. Use embed, or label some nodes."
            )


@sharing_cores()
def load(run: str | Path, *, device: str = "auto", **settings: Any) -> NodeClassifier:
    """Open a run folder. Files are read as those of training were, unless `read=` is given."""
    saved = load_run(run, "nodes")
    config = build(
        NodeConfig, with_reading(as_read_then(saved.meta["config"], saved.format), settings)
    )
    classes = unpack_text("classes", saved.vocabularies).to_pylist()
    encoder = FeatureEncoder.from_dict(
        json.loads(unpack_text("encoder", saved.vocabularies)[0].as_py())
    )
    sizes = len(encoder.feature_names), max(1, len(classes))
    model = saved.restore(lambda: build_model(config, *sizes), device)
    return NodeClassifier(
        config=config,
        model=model,
        encoder=encoder,
        classes=classes,
        label_type=saved.meta.get("label_type"),
        metrics=saved.metrics,
        path=saved.path.absolute(),
    )


def _strongest(effect: Tensor) -> Tensor:
    order = effect.abs().argsort(descending=True, stable=True)[:MAX_EXPLAINED]
    return order[effect[order] != 0]
