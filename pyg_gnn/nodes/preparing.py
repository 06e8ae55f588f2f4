"""A split graph as the batches that a network learns from, and the model that comes of it."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from pyg_gnn.data.examples import Examples
from pyg_gnn.data.graph.classes import amounts_of
from pyg_gnn.data.graph.encoder import GraphEncoder
from pyg_gnn.data.graph.leaks import without_copies_of, without_leaks
from pyg_gnn.data.graph.node_graph import NodeGraph
from pyg_gnn.data.splits import PARTS, TEST, TRAIN, Split, stratified_order
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.table import thinned
from pyg_gnn.loaders import FullBatchLoader, GraphTensors, Loader, NeighborLoader, WalkLoader
from pyg_gnn.loaders.inference import ExactLoader, infer
from pyg_gnn.models import DeepNetwork, GraphSAGE
from pyg_gnn.nn.ensemble import Ensemble
from pyg_gnn.nodes import weekly
from pyg_gnn.nodes.candidates import CandidatePlan, Sizes, batch_reach, direction_helps
from pyg_gnn.nodes.config import NodeConfig
from pyg_gnn.nodes.known_labels import showing
from pyg_gnn.nodes.model import NodeClassifier
from pyg_gnn.nodes.network import build_network
from pyg_gnn.nodes.objective import ByAccuracy, Consistency, NodeObjective, WalkSimilarity
from pyg_gnn.nodes.report import MAX_MAP_NODES, describe
from pyg_gnn.nodes.targets import TARGETS, ClassTarget, NodeTarget
from pyg_gnn.progress import working
from pyg_gnn.runs import Findings, Prepared, Scores, Setup, Trial
from pyg_gnn.training import ranks

MAX_MEMBERS = 4  # of an ensemble
_MAX_PROBE_NODES = 50_000
_WATCHED_NODES, _WATCHED_RARE = 10_000, 200
_MAX_NODES_ENCODED_TWICE = 1_000_000  # with and without direction, held at once
_MAX_OUTPUTS = 1 << 24  # of validation nodes, held at once


class Stage(NamedTuple):
    """What the model may see while it trains, while it is chosen, or while it is tested."""

    graph: GraphTensors
    nodes: torch.Tensor  # the positions, in that graph, of the nodes whose labels count


class Encoding(NamedTuple):
    encoder: GraphEncoder
    stages: dict[str, Stage]


class PreparedNodes(Prepared):
    """The stages share the whole graph; or, if `inductive`, each lacks the nodes of later ones.

    In every stage, a network is shown the labels of training nodes alone.
    """

    scores_training = False  # That would take another pass over most of the graph.

    def __init__(self, config: NodeConfig, examples: Examples, split: Split) -> None:
        super().__init__(config, examples, split)
        graph, kind = examples.data
        self.target: NodeTarget = ClassTarget()
        if graph.classes or not config.unsupervised:
            self.target, self.check = TARGETS[kind].fit(graph, split.parts, config.read)
        if kind != "class" and (config.monitor == "accuracy" or config.consistency):
            raise InputError("monitor=accuracy and consistency need one class for each node.")
        graph, rows = replace(graph, check=DataCheck()), split.rows("train")
        if kind == "number":
            amounts = amounts_of(graph, config.read)
            graph = without_copies_of(amounts, graph, rows, config.read.trusted_columns)
        else:
            graph = without_leaks(graph, rows, config.read.trusted_columns)
        self.graph: NodeGraph = graph
        self._encodings: dict[bool, Encoding] = {}
        self._roles: tuple[int, int | None] = 1, None  # in an ensemble, as `select` found them
        self._chosen: list[Trial] = []  # by the last `select`: the team, and then any fallback
        self.check = graph.check | self.check | self._encoding(config).encoder.check(graph)

    def candidates(self) -> dict[str, NodeConfig]:
        earlier = self.examples.earlier
        return weekly.candidates_after(earlier, self.config) if earlier else self._plan.first()

    def further_candidates(self, trials: dict[str, Trial]) -> dict[str, NodeConfig]:
        return {} if self.examples.earlier else self._plan.further(trials)

    def search_space(self, config: Any) -> dict[str, Any]:
        decay = config.weight_decay
        space = super().search_space(config) | {"weight_decay": (decay / 20, decay * 20 or 1e-3)}
        if config.model == "linear":
            return space
        space |= {"dropout": (0, 0.7), "input_dropout": (0, 0.8 if config.input_dropout else 0.3)}
        if not self.examples.earlier:
            space["hidden"] = [32, 64, 128]
            if config.model == "deep" and config.fanout is None:
                space["layers"] = [2, 3, 5]
        return space

    def affords(self, config: Any, default: Trial) -> bool:
        return self._plan.affords(config, default)

    def carry_over(self, network: Any, config: Any) -> None:
        encoder = self._encoding(config).encoder
        weekly.carry_over(network, config, encoder, self.target, self.examples.earlier)

    def setup(self, config: NodeConfig) -> Setup:
        encoder, stages = self._encoding(config)
        train, validation = stages["train"], stages["validation"]
        network = build_network(config, encoder, self.target)
        if isinstance(network, DeepNetwork):
            network.start_from(train.graph.x, self.target.baseline()[1])
        watched = None
        if len(validation.nodes) and not config.unsupervised:
            watched = ExactLoader(validation.graph, self._watched(validation), ranks.world_size())
        return Setup(network, training_loader(config, train), watched, self._objective(config))

    def select(self, ranked: list[Trial]) -> list[Trial]:
        """The best few together if validation prefers that, and one for graphs without labels.

        An earlier choice competes too, as a search's best trials may be too alike to beat it.
        """
        dropped = [trial for trial in self._chosen if not any(trial is own for own in ranked)]
        ranked = [*ranked, *dropped]
        direction = direction_helps(ranked)
        rivals = [trial for trial in ranked if bool(trial.config.direction) == direction]
        if len(rivals) < 2:
            return rivals
        team = rivals[:1] if self._plan.is_large else self._best_team(rivals[:MAX_MEMBERS])
        chosen, fallback = team, None
        if any(trial.network.takes_labels for trial in team):
            alone = max(rivals, key=self._quality_without_labels)
            chosen = team if any(alone is trial for trial in team) else [*team, alone]
            fallback = next(place for place, trial in enumerate(chosen) if trial is alone)
        self._roles, self._chosen = (len(team), fallback), chosen
        return chosen

    def model(self, *trials: Trial) -> NodeClassifier:
        config, target, graph = trials[0].config, self.target, self.graph
        (encoder, stages), network = self._encoding(config), trials[0].network
        if len(trials) > 1:
            network = Ensemble((trial.network for trial in trials), *self._roles)
        if config.unsupervised and target.names:
            _fit_head(trials[0].network, stages["train"], config.seed)
        if (
            target.has_rare_class
            and config.monitor == "balanced"
            and len(stages["validation"].nodes)
        ):
            target = target.decided(*self._validated(config, network))
        trained = self.split.parts == TRAIN
        return NodeClassifier(
            config=config.replace(read=config.read.replace(edge_ends=graph.edge_ends)),
            network=network.eval(),
            encoder=encoder,
            target=target,
            members=[trial.config for trial in trials],
            labelled_share=len(stages["train"].nodes) / len(stages["train"].graph.y),
            labelled_kinds=[kind for kind in graph.kinds if graph.are_of([kind])[trained].any()],
        )

    def score(self, model: NodeClassifier, part: str) -> Scores:
        graph, nodes = self._encoding(model.config).stages[part]
        return model.score_nodes(self._visible[part][0], graph, nodes.numpy())

    def findings(self, model: NodeClassifier, scores: dict[str, Scores], part: str) -> Findings:
        title = "Node numbers" if self.target.kind == "number" else "Node classes"
        title = "Node embeddings" if self.config.unsupervised else title
        if not scores:
            return Findings(title, "No node has a label, so nothing was measured.")
        (graph, nodes), answers = self._encoding(model.config).stages[part], scores[part].details
        order = np.random.default_rng(0).permutation(len(nodes))  # The map takes the first.
        vectors = torch.cat(
            [*infer(model.network, graph, nodes[order[:MAX_MAP_NODES]], embed=True)]
        )
        answers = {name: values[order] for name, values in answers.items()}
        lead, charts = describe(part, model.target, self.graph, answers, vectors.cpu().numpy())
        (name, constant), objective = self.target.baseline(), NodeObjective(self.target)
        outputs = constant.expand(len(nodes), -1).split(1 << 14)
        baseline = objective.metrics(objective.answers(outputs, answers["y"]))
        return Findings(title, lead, charts, {f"{part}, {name}": baseline})

    @cached_property
    def _plan(self) -> CandidatePlan:
        config, sizes = self.config, self.split.sizes
        graph = self._encoding(config).stages["train"].graph
        has_direction = config.uses_structure and not config.directed and self.graph.has_direction
        return CandidatePlan(
            config, Sizes.of(graph), max(1, sizes["train"]), sizes["validation"], has_direction
        )

    @cached_property
    def _visible(self) -> dict[str, tuple[NodeGraph, np.ndarray]]:
        """Each stage's graph, and the mask of its nodes among all."""
        found = {}
        for name, part in PARTS.items():
            if part == TRAIN or (self.config.inductive and self.split.sizes[name]):
                keep = self.split.known_by(part if self.config.inductive else TEST)
                seen = self.graph.subgraph(keep)
            found[name] = seen, keep
        return found

    def _encoding(self, config: NodeConfig) -> Encoding:
        if (direction := bool(config.direction)) not in self._encodings:
            if self.graph.num_nodes > _MAX_NODES_ENCODED_TWICE:
                self._encodings.clear()
            with working("Encoding the features"):
                self._encodings[direction] = self._encode(direction)
        return self._encodings[direction]

    def _encode(self, direction: bool) -> Encoding:
        config, stages, (graph, keep) = self.config, {}, self._visible["train"]
        options = {"structure": config.uses_structure, "direction": direction}
        known = self.split.known_by(TRAIN)[keep]
        if earlier := self.examples.earlier:
            earlier.encoder.nodes.require(graph)
            grown = earlier.encoder.nodes.grown(graph, np.flatnonzero(known))
            encoder = replace(earlier.encoder, nodes=grown)
            encoded = encoder.encode(graph)
        else:
            encoder, encoded = GraphEncoder.fit(graph, known, config.scaling, **options)
        for name, (seen, keep) in self._visible.items():
            parts = self.split.parts[keep]
            if name == "train" or seen is not graph:
                graph, (x, edge_attr) = seen, encoded if name == "train" else encoder.encode(seen)
                y = self.target.y(seen, config.read)
                tensors = GraphTensors(x, seen.adjacency, y, edge_attr=edge_attr)
                if config.label_inputs and config.model in (None, "deep"):
                    tensors = showing(tensors, seen.ids, parts == TRAIN)
            stages[name] = Stage(tensors, torch.from_numpy(np.flatnonzero(parts == PARTS[name])))
        return Encoding(encoder, stages)

    def _objective(self, config: NodeConfig) -> NodeObjective:
        if config.unsupervised:
            return WalkSimilarity()
        if config.consistency:
            views: dict[str, Any] = {"views": config.views, "temperature": config.temperature}
            return Consistency(
                weight=config.consistency, warm_up=config.consistency_warm_up, **views
            )
        # A deep layer picks a block's real edges, whose number only the device knows.
        capturable = config.model != "deep" or config.batching == "full"
        return (ByAccuracy if config.monitor == "accuracy" else NodeObjective)(
            self.target, capturable
        )

    def _watched(self, validation: Stage) -> torch.Tensor:
        """In a large graph, a sample of the validation nodes. A rare class needs a larger one."""
        if not self._plan.is_large:
            return validation.nodes
        rarest = min(self.target.means) if self.target.has_rare_class else 1
        return thinned(validation.nodes, max(_WATCHED_NODES, int(_WATCHED_RARE / rarest)))

    def _best_team(self, ranked: list[Trial]) -> list[Trial]:
        teams = [ranked[:count] for count in range(1, len(ranked) + 1)]
        earlier = self._chosen[: self._roles[0]]
        if earlier and earlier[0].config.direction == ranked[0].config.direction:
            teams.insert(0, earlier)
        trials = {id(trial): trial for team in teams for trial in team}
        outputs = {key: self._validated(t.config, t.network) for key, t in trials.items()}

        def quality(team: list[Trial]) -> float:
            members, ys = zip(*(outputs[id(trial)] for trial in team), strict=True)
            return self._quality(torch.stack(members).mean(0), ys[0])

        return max(teams, key=quality)

    def _quality_without_labels(self, trial: Trial) -> float:
        if not trial.network.takes_labels:
            return trial.quality
        return self._quality(*self._validated(trial.config, trial.network, with_labels=False))

    def _quality(self, output: torch.Tensor, y: torch.Tensor) -> float:
        objective = self._objective(self.config)
        return objective.quality(objective.metrics(objective.answers([output], y)))

    def _validated(
        self, config: NodeConfig, network: Any, with_labels: bool = True
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The outputs and the `y` of validation nodes."""
        stage = self._encoding(config).stages["validation"]
        graph = stage.graph if with_labels else replace(stage.graph, labels=None)
        nodes = thinned(self._watched(stage), _MAX_OUTPUTS // len(self.target.names))
        return torch.cat([part.cpu() for part in infer(network, graph, nodes)]), graph.y[nodes]


def training_loader(config: NodeConfig, train: Stage) -> Loader:
    if config.fanout is None or config.batch_size is None:
        return FullBatchLoader(*train, config.steps_per_epoch or 1)
    graph, fanout = train.graph, () if config.model == "linear" else config.fanout
    # The whole table serves if the first layer only sums from it, or if a batch reaches most of it.
    sums = isinstance(graph.x, torch.Tensor) and config.aggregator not in ("max", "lstm")
    reach = batch_reach(config.batch_size, fanout, len(graph.adjacency.col) / len(graph.y))
    gather = not ((sums and not config.input_dropout) or reach >= len(graph.y))
    if not config.unsupervised:
        deep = config.model == "deep"
        gather, labels = gather or deep, deep and config.label_inputs
        return NeighborLoader(
            *train, fanout, config.batch_size, shuffle=True, gather=gather, labels=labels
        )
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
