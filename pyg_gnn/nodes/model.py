"""A trained model, with all that it needs to run on another graph."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from pyg_gnn.data.examples import Examples
from pyg_gnn.data.graph.classes import Classes, check_label_sets
from pyg_gnn.data.graph.encoder import GraphEncoder
from pyg_gnn.data.graph.node_graph import NodeGraph, link
from pyg_gnn.data.graph.sources import GraphSource, graph_files, load_graph
from pyg_gnn.data.splits import TRAIN
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import as_given
from pyg_gnn.io.output import table_writer
from pyg_gnn.io.table import TEXT, quote_some
from pyg_gnn.loaders import GraphTensors
from pyg_gnn.loaders.inference import ExactLoader, infer
from pyg_gnn.nn.ensemble import Ensemble
from pyg_gnn.nodes.config import NodeConfig
from pyg_gnn.nodes.explanation import NodeExplanation, attribute
from pyg_gnn.nodes.known_labels import showing, usable_labels
from pyg_gnn.nodes.network import NodeNetwork, build_network
from pyg_gnn.nodes.objective import NodeObjective
from pyg_gnn.nodes.targets import TARGETS, NodeTarget
from pyg_gnn.ops import CSR
from pyg_gnn.ops.cpu.cores import sharing_cores
from pyg_gnn.progress import working
from pyg_gnn.runs import Scores, TrainedModel
from pyg_gnn.runs.files import Saved
from pyg_gnn.storage.files import Source
from pyg_gnn.storage.tensors import Meta, Tensors, pack_text, unpack_text
from pyg_gnn.training import predict, ranks
from pyg_gnn.training.metrics import auc

MAX_EXPLAINED = 1000  # neighbours, and features


def read_graph(config: NodeConfig, **inputs: Any) -> NodeGraph:
    how: dict[str, Any] = {
        "directed": config.directed,
        "kinds": config.kinds,
        "edge_data": config.uses_structure,
    }
    return load_graph(**inputs, **how, public=config.split == "public", read=config.read)


@dataclass(kw_only=True, eq=False, repr=False)
class NodeClassifier(TrainedModel):
    """Each method takes a graph as `train` does: `data`, or `nodes` and `edges`.

    Where there are several kinds of node, a table of results has `kind` before `id`.
    """

    row_keys = ("id", "kind")

    config: NodeConfig
    network: NodeNetwork | Ensemble
    encoder: GraphEncoder
    target: NodeTarget
    members: list[NodeConfig]  # of each network in it, the best first
    labelled_share: float  # of the nodes, in training
    labelled_kinds: list[str]

    @property
    def classes(self) -> list[str]:
        """Empty if it predicts a number, or was trained without labels."""
        return [] if self.target.kind == "number" else self.target.names

    @sharing_cores()
    def predict(
        self,
        data: GraphSource | None = None,
        *,
        probabilities: bool = False,
        **tables: Source | None,
    ) -> pd.DataFrame:
        """`id`, `label` and `confidence`, a row for each node of the kinds that had labels.

        It may use the labels of the other nodes. `probabilities` adds `p_CLASS` for each class.
        """
        self._require_labels()
        graph, tensors = self._read(data, with_labels=True, **tables)
        nodes = np.arange(graph.num_nodes)
        if graph.kinds and self.labelled_kinds:
            nodes = nodes[graph.are_of(self.labelled_kinds)]
        if not len(nodes):
            raise InputError(f"No node is of the kind {quote_some(self.labelled_kinds)}.")
        answers = self._answers(tensors, torch.from_numpy(nodes), probabilities)
        columns = dict(zip(answers.column_names, answers.columns, strict=True))
        return pa.table(graph.id_columns(nodes) | columns).to_pandas()

    def predict_proba(self, data: GraphSource | None = None, **tables: Any) -> pd.DataFrame:
        """The table of `predict`, and a column `p_CLASS` for each class."""
        return self.predict(data, probabilities=True, **tables)

    @sharing_cores()
    def embed(self, data: GraphSource | None = None, **tables: Any) -> pd.DataFrame:
        """`id`, then `e0`, `e1`, ..., a row for each node. No label goes into them."""
        return pa.concat_tables(self._embeddings(*self._read(data, **tables))).to_pandas()

    @sharing_cores()
    def write_embeddings(
        self,
        data: GraphSource | None = None,
        *,
        out: str | Path,
        overwrite: bool = False,
        **tables: Any,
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
        """What decided the label of the node with the id `node`. `out` is a page that draws it."""
        self._require_labels()
        self._refuse_outputs([out], overwrite, data, **tables)
        graph, tensors = self._read(data, with_labels=True, **tables)
        position, ids = self._position(graph, node), graph.ids
        ids = ids if graph.kinds else as_given(ids, graph.id_type)
        output = next(infer(self.network, tensors, torch.tensor([position]))).cpu()
        found = attribute(
            self.network, tensors, position, lambda z: self.target.evidence(z, output[0])
        )
        if found.sampled:
            self._alert(
                "The node has too many edges around it to try them all, so the effects are "
                f"estimated from a sample of {found.sampled:,}."
            )
        near, columns = _strongest(found.node_effect), _strongest(found.feature_effect)
        answers = self._answers(tensors, torch.cat([torch.tensor([position]), near]))
        neighbors = {
            "id": ids.take(near.numpy()),
            "label": answers["label"][1:],
            "hops": found.hops[near].numpy(),
            "effect": found.node_effect[near].numpy(),
        }
        features = {
            "feature": pa.array(self.encoder.feature_names).take(columns.numpy()),
            "effect": found.feature_effect[columns].numpy(),
        }
        explanation = NodeExplanation(
            id=ids[position].as_py(),
            **answers[:1].to_pylist()[0],
            neighbors=pa.table(neighbors).to_pandas(),
            features=pa.table(features).to_pandas(),
        )
        if out is not None:
            explanation.draw(out)
        return explanation

    @sharing_cores()
    def warm_up(self) -> None:
        """Load or compile the kernels, which would otherwise delay the first predictions."""
        for size in (3, 2000):
            nodes, width = torch.arange(size), len(self.encoder.feature_names)
            ring = link(nodes.int().numpy(), nodes.roll(1).int().numpy(), size, False)[0]
            channels = self.encoder.edge_channels
            edge_attr = torch.ones(len(ring.col), channels).half() if channels else None
            sparse = CSR.from_pairs(nodes, nodes % width, torch.ones(size), (size, width))
            for x in (sparse, torch.ones(size, width)) if width < 10_000 else (sparse,):
                self._answers(
                    GraphTensors(x, ring, torch.full((size,), -1), edge_attr=edge_attr), nodes
                )

    def read_examples(self, data: GraphSource | None = None, **tables: Source | None) -> Examples:
        self._require_labels()
        graph, tensors = self._encode(data, **tables)
        tensors.y, check = self.target.y(graph, self.config.read), graph.check
        if self.target.kind == "labels":
            check |= check_label_sets(graph, self.classes)
        elif self.target.kind == "class" and graph.classes:
            if set(graph.classes).isdisjoint(self.classes):
                raise InputError(
                    f"These nodes have the classes {quote_some(graph.classes)}, and the model "
                    f"knows {quote_some(self.classes)}. Spell them alike, or check --column "
                    "label=NAME."
                )
            unknown = int((tensors.y >= len(self.classes)).sum())
            total = int((tensors.y >= 0).sum())
            label = "nodes of a class that the model does not know"
            check.count(label, unknown, of=total, meaning="They all count as wrong.")
        return replace(graph.examples(), data=(graph, tensors), check=check)

    def score(self, examples: Examples, rows: np.ndarray) -> Scores:
        graph, tensors = examples.data
        if self._takes_labels:
            tensors = showing(tensors, graph.ids, self._known(graph) & (examples.given == TRAIN))
        return self.score_nodes(graph, tensors, rows)

    def score_nodes(self, graph: NodeGraph, tensors: GraphTensors, nodes: np.ndarray) -> Scores:
        objective = NodeObjective(self.target)
        loader = ExactLoader(tensors, torch.from_numpy(nodes), ranks.world_size())
        answers = predict(self.network, loader, objective)
        columns = graph.id_columns(nodes) | self.target.columns(answers)
        columns["actual"] = self.target.actual(graph, nodes, self.config.read)
        columns |= self._probabilities(answers["chances"]) if "chances" in answers else {}
        return Scores(objective.metrics(answers), pa.table(columns), answers)

    def compared(self, rows: pd.DataFrame) -> tuple[str, float]:
        if self.target.kind == "number":
            return "mae", float((rows["label"] - rows["actual"]).abs().mean())
        if self.target.kind == "class" and len(self.classes) == 2:  # Accuracy misses a rare class.
            name = max(self.classes)
            return "auc", auc(
                (rows["actual"].astype(str) == name).to_numpy(), rows[f"p_{name}"].to_numpy()
            )
        return super().compared(rows)

    def keep_decisions(self, earlier: Self) -> None:
        if isinstance(self.network, Ensemble) and isinstance(earlier.network, Ensemble):
            self.network.team = earlier.network.team
            self.network.fallback = earlier.network.fallback
        offsets = dict(zip(earlier.target.names, earlier.target.offsets, strict=False))
        if offsets:  # A class that only now has training nodes is the rarest.
            kept = [offsets.get(name, max(offsets.values())) for name in self.target.names]
            self.target = replace(self.target, offsets=kept)

    def summary(self) -> dict[str, Any]:
        team = getattr(self.network, "team", 1)
        return {
            "model": self.config.model,
            "members": [member.model for member in self.members[:team]],
        }

    def pack(self) -> tuple[Tensors, Meta]:
        target = asdict(self.target) | {"kind": self.target.kind}
        tensors = pack_text("classes", pa.array(target.pop("names"), TEXT)) | self.encoder.pack()
        meta: Meta = {
            "target": target,
            "members": [m.model_dump(mode="json") for m in self.members],
        }
        if isinstance(self.network, Ensemble):
            meta["roles"] = [self.network.team, self.network.fallback]
        return tensors, meta | {n: getattr(self, n) for n in ("labelled_share", "labelled_kinds")}

    @classmethod
    def unpack(cls, config: NodeConfig, saved: Saved) -> Self:
        names = unpack_text("classes", saved.vocabularies).to_pylist()
        encoder, fitted = GraphEncoder.unpack(saved.vocabularies), dict(saved.meta["target"])
        target = TARGETS[fitted.pop("kind")](names=names, **fitted)
        members = [NodeConfig(**member) for member in saved.meta["members"]]
        networks = [build_network(member, encoder, target) for member in members]
        return cls(
            config=config,
            network=Ensemble(networks, *saved.meta["roles"]) if len(networks) > 1 else networks[0],
            encoder=encoder,
            target=target,
            members=members,
            labelled_share=saved.meta["labelled_share"],
            labelled_kinds=saved.meta["labelled_kinds"],
        )

    def _input_files(self, data: GraphSource | None = None, **tables: Any) -> list[Path]:
        public = self.config.split == "public"
        return graph_files(data, public, tables.get("nodes"), tables.get("edges"))

    @property
    def _takes_labels(self) -> bool:
        return any(member.model == "deep" and member.label_inputs for member in self.members)

    def _encode(self, data: GraphSource | None, **tables: Any) -> tuple[NodeGraph, GraphTensors]:
        """The graph, with the whole check of it; and its tensors, with no labels."""
        graph = read_graph(self.config, data=data, **tables, trained=self.encoder.columns)
        with working("Encoding the features"):
            x, edge_attr = self.encoder.encode(graph, unfamiliar := DataCheck())
        graph = replace(graph, check=graph.check | self.encoder.check(graph) | unfamiliar)
        unlabelled = torch.full((graph.num_nodes,), -1)
        return graph, GraphTensors(x, graph.adjacency, unlabelled, edge_attr=edge_attr)

    def _read(
        self, data: GraphSource | None, with_labels: Any = False, **tables: Any
    ) -> tuple[NodeGraph, GraphTensors]:
        graph, tensors = self._encode(data, **tables)
        if with_labels and self._takes_labels and graph.classes:
            shown = usable_labels(graph, self._known(graph), self.labelled_share, graph.check)
            if shown.any():
                tensors.y = self.target.y(graph, self.config.read)
                tensors = showing(tensors, graph.ids, shown)
        self._announce(graph.check | self._drift(graph.measures, graph.num_nodes))
        return graph, tensors

    def _known(self, graph: NodeGraph) -> np.ndarray:
        """[N] which nodes have a label that the network can read."""
        if self.target.kind != "class":
            return graph.labels >= 0
        labels, _, known = Classes.of(graph, self.classes)
        return (labels >= 0) & (labels < known)

    def _position(self, graph: NodeGraph, node: str | int) -> int:
        """Of several kinds, an id is `KIND:ID`, or that of a kind that had labels."""
        names = [str(node), *(f"{kind}:{node}" for kind in self.labelled_kinds)]
        for name in names:
            if (position := graph.ids.index(name).as_py()) >= 0:
                return int(position)
        raise InputError(f"No node has the id {node!r}; the first is {graph.ids[0].as_py()!r}.")

    def _embeddings(self, graph: NodeGraph, tensors: GraphTensors) -> Iterator[pa.Table]:
        done = 0
        for part in infer(self.network, tensors, torch.arange(graph.num_nodes), embed=True):
            columns = {
                f"e{i}": values for i, values in enumerate(part.T.contiguous().cpu().numpy())
            }
            yield pa.table(graph.id_columns(slice(done, done + len(part))) | columns)
            done += len(part)

    def _answers(self, graph: GraphTensors, nodes: Tensor, probabilities: bool = False) -> pa.Table:
        parts = []
        for output in (chunk.cpu() for chunk in infer(self.network, graph, nodes)):
            more = self._probabilities(self.target.chances(output)) if probabilities else {}
            parts.append(pa.table(self.target.columns(self.target.answers(output)) | more))
        return pa.concat_tables(parts)

    def _probabilities(self, chances: Tensor) -> dict[str, np.ndarray]:
        columns = chances.T.contiguous().numpy()
        return {f"p_{name}": column for name, column in zip(self.classes, columns, strict=True)}

    def _require_labels(self) -> None:
        if not self.target.names:
            raise InputError(
                "This model was trained without labels. Use embed, or label some nodes."
            )


def _strongest(effect: Tensor) -> Tensor:
    changed = effect.nonzero()[:, 0]
    return changed[effect[changed].abs().argsort(descending=True, stable=True)[:MAX_EXPLAINED]]
