"""A split graph as the batches that a network learns from, and the model that comes of it."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from pyg_gnn.data.examples import Examples
from pyg_gnn.data.features.encoder import FeatureEncoder
from pyg_gnn.data.graph.classes import Classes, check_classes
from pyg_gnn.data.graph.leaks import without_leaks
from pyg_gnn.data.splits import PARTS, TEST, TRAIN, Split, stratified_order
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import as_given
from pyg_gnn.loaders import FullBatchLoader, GraphTensors, Loader, NeighborLoader, WalkLoader
from pyg_gnn.loaders.inference import ExactLoader, infer
from pyg_gnn.models import GraphSAGE
from pyg_gnn.nodes.config import NodeConfig
from pyg_gnn.nodes.model import NodeClassifier
from pyg_gnn.nodes.network import build_network, candidates
from pyg_gnn.nodes.objective import Consistency, NodeClassification, WalkSimilarity
from pyg_gnn.nodes.report import MAX_MAP_NODES, describe
from pyg_gnn.progress import working
from pyg_gnn.runs import Findings, Prepared, Scores, Setup
from pyg_gnn.training import ranks
from pyg_gnn.training.metrics import f1_scores

_MAX_PROBE_NODES = 50_000


class Stage(NamedTuple):
    """What the model may see while it trains, while it is chosen, or while it is tested."""

    graph: GraphTensors
    nodes: torch.Tensor  # the positions, in that graph, of the nodes whose labels count


class PreparedNodes(Prepared):
    """The stages share the whole graph; or, if `inductive`, each lacks the nodes of later ones."""

    scores_training = False  # That would take another pass over most of the graph.

    def __init__(self, config: NodeConfig, examples: Examples, split: Split) -> None:
        super().__init__(config, examples, split)
        trusted, parts = config.read.trusted_columns, split.parts
        self.classes = Classes.of_training(examples.data, parts)
        if self.classes.names or not config.unsupervised:
            self.check = check_classes(self.classes, parts, trusted="label" in trusted)
        graph = without_leaks(
            replace(examples.data, check=DataCheck()), split.rows("train"), trusted
        )
        self.stages: dict[str, Stage] = {}
        self._ids = {}
        with working("Encoding the features"):
            for name, part in PARTS.items():
                if part == TRAIN or (config.inductive and split.sizes[name]):
                    keep = split.known_by(part if config.inductive else TEST)
                    seen, y = graph.subgraph(keep), torch.from_numpy(self.classes.labels[keep])
                    if part == TRAIN:
                        not_held_out = np.flatnonzero(split.known_by(TRAIN)[keep])
                        self.encoder = FeatureEncoder.fit(seen, not_held_out, config.scaling)
                    tensors = GraphTensors(self.encoder.encode(seen), seen.adjacency, y)
                nodes = torch.from_numpy(np.flatnonzero(parts[keep] == part))
                self.stages[name], self._ids[name] = Stage(tensors, nodes), seen.ids
        self.check = graph.check | self.check | self.encoder.check(graph)

    def candidates(self) -> dict[str, NodeConfig]:
        sizes = self.split.sizes
        return candidates(
            self.config, self.stages["train"].graph, sizes["train"], sizes["validation"]
        )

    def setup(self, config: NodeConfig) -> Setup:
        train, validation = self.stages["train"], self.stages["validation"]
        network = build_network(config, train.graph.x.shape[1], max(1, self.classes.num_known))
        loader, objective = training_loader(config, train), NodeClassification()
        if config.unsupervised:
            return Setup(network, loader, None, WalkSimilarity())
        if config.consistency:
            objective = Consistency(
                config.consistency, config.views, config.temperature, config.consistency_warm_up
            )
        watched = ExactLoader(*validation, ranks.world_size()) if len(validation.nodes) else None
        return Setup(network, loader, watched, objective)

    def model(self, config: NodeConfig, network: Any) -> NodeClassifier:
        if config.unsupervised and self.classes.num_known:
            _fit_head(network, self.stages["train"], config.seed)
        return NodeClassifier(
            config=config,
            network=network,
            encoder=self.encoder,
            classes=self.classes.names[: self.classes.num_known],
            label_type=self.examples.data.label_type,
        )

    def score(self, model: NodeClassifier, part: str) -> Scores:
        graph, nodes = self.stages[part]
        ids = as_given(self._ids[part], self.examples.data.id_type)
        staged = replace(self.examples, data=graph, ids=ids, classes=self.classes.names)
        return model.score(staged, nodes.numpy())

    def findings(self, model: NodeClassifier, scores: dict[str, Scores], part: str) -> Findings:
        title = "Node embeddings" if self.config.unsupervised else "Node classes"
        if not scores:
            return Findings(title, "No node has a label, so nothing was measured.")
        (graph, nodes), outputs = self.stages[part], scores[part].details
        order = np.random.default_rng(0).permutation(len(nodes))  # The map takes the first.
        labels, predicted = outputs["y"].numpy()[order], outputs["predicted"].numpy()[order]
        vectors = torch.cat(
            [*infer(model.network, graph, nodes[order[:MAX_MAP_NODES]], embed=True)]
        )
        commonest = np.bincount(self.classes.labels[self.split.rows("train")]).argmax()
        baseline = f1_scores(labels, np.full_like(labels, commonest))
        lead, charts = describe(part, labels, predicted, self.classes.names, vectors.cpu().numpy())
        return Findings(title, lead, charts, {f"{part}, the commonest class": baseline})


def training_loader(config: NodeConfig, train: Stage) -> Loader:
    if config.fanout is None or config.batch_size is None:
        return FullBatchLoader(*train, config.steps_per_epoch)
    graph, fanout = train.graph, () if config.model == "linear" else config.fanout
    # The whole table serves if the first layer only sums from it, or if a batch reaches most of it.
    sums = isinstance(graph.x, torch.Tensor) and config.aggregator not in ("max", "lstm")
    usual_degree = len(graph.adjacency.col) / len(graph.y)
    reach = config.batch_size * math.prod(1 + min(n % 2**31, usual_degree) for n in fanout)
    gather = not ((sums and not config.input_dropout) or reach >= len(graph.y))
    if not config.unsupervised:
        return NeighborLoader(*train, fanout, config.batch_size, shuffle=True, gather=gather)
    if not len(graph.adjacency.col):
        raise InputError("Unsupervised training learns from edges, and the graph has none.")
    walks = {"walk_length": config.walk_length, "negatives": config.negatives}
    return WalkLoader(graph, fanout, config.batch_size, gather=gather, **walks)


@torch.no_grad()
def _fit_head(model: GraphSAGE, train: Stage, seed: int) -> None:
    """Logistic regression on the frozen embeddings, to judge them and to predict with."""
    from sklearn.linear_model import LogisticRegression

    nodes = train.nodes[
        stratified_order(train.graph.y[train.nodes].numpy(), seed)[:_MAX_PROBE_NODES]
    ]
    embeddings = torch.cat([part.cpu() for part in infer(model, train.graph, nodes, embed=True)])
    with working("Fitting a logistic regression"):
        probe = LogisticRegression(max_iter=1000).fit(embeddings, train.graph.y[nodes])
    weight, bias = torch.zeros(model.head.weight.shape), torch.full(model.head.bias.shape, -30.0)
    rows = probe.classes_[-len(probe.coef_) :]  # of two classes, only the second has a row
    bias[probe.classes_] = 0
    weight[rows], bias[rows] = (torch.tensor(a).float() for a in (probe.coef_, probe.intercept_))
    model.head.load_state_dict({"weight": weight, "bias": bias})
