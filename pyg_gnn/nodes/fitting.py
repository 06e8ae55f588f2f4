"""Training the candidates through `fit`, and keeping the one that validation prefers."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from pyg_gnn.data.splits import stratified_order
from pyg_gnn.errors import InputError
from pyg_gnn.loaders import FullBatchLoader, Loader, NeighborLoader, WalkLoader
from pyg_gnn.loaders.inference import ExactLoader, infer
from pyg_gnn.models import GraphSAGE
from pyg_gnn.models.node_models import NodeModel
from pyg_gnn.nodes.config import NodeConfig
from pyg_gnn.nodes.network import BORROWED_ONE_IN, build_model
from pyg_gnn.nodes.objectives import Consistency, NodeClassification, WalkSimilarity
from pyg_gnn.nodes.stages import Stage
from pyg_gnn.progress import working
from pyg_gnn.runs.folder import RunFolder
from pyg_gnn.training import evaluate, fit
from pyg_gnn.training.checkpoint import History
from pyg_gnn.training.objective import Metrics
from pyg_gnn.training.seeding import seeded

_MAX_PROBE_NODES = 50_000


@dataclass(frozen=True)
class Trial:
    config: NodeConfig
    model: NodeModel
    history: History
    batch_seconds: float
    validation: Metrics  # empty without validation nodes


def choose(
    configs: dict[str, NodeConfig],
    train: Stage,
    validation: Stage,
    num_classes: int,
    folder: RunFolder,
) -> tuple[Trial, dict[str, Metrics]]:
    """The best trial, and each candidate's validation metrics."""
    # With nothing to choose on, some training nodes stand in, and are then given back.
    borrowed = len(configs) > 1 and not len(validation.nodes)
    stages = train, validation
    if borrowed:
        nodes = _in_random_order(train, configs["linear"].seed)
        cut = len(nodes) // BORROWED_ONE_IN
        stages = Stage(train.graph, nodes[cut:]), Stage(train.graph, nodes[:cut])
    trials = {
        n: run_trial(c, *stages, num_classes, folder.checkpoint(n)) for n, c in configs.items()
    }
    quality = NodeClassification().quality
    best = max(
        trials.values(), key=lambda trial: quality(trial.validation) if trial.validation else 0
    )
    if borrowed:
        epochs = next(int(row["epoch"]) for row in best.history if row["kept"])
        config = replace(best.config, epochs=epochs, patience=None)
        best = run_trial(config, train, validation, num_classes, folder.checkpoint())
    return best, {name: trial.validation for name, trial in trials.items() if len(trials) > 1}


def run_trial(
    config: NodeConfig, train: Stage, validation: Stage, num_classes: int, checkpoint: Path | None
) -> Trial:
    with seeded(config.seed, torch.device("cpu")):
        model = build_model(config, train.graph.x.shape[1], max(1, num_classes))
    objective = NodeClassification()
    if config.unsupervised:
        objective = WalkSimilarity()
    elif config.consistency:
        objective = Consistency(
            config.consistency, config.views, config.temperature, config.consistency_warm_up
        )
    watched = (
        ExactLoader(*validation) if len(validation.nodes) and not config.unsupervised else None
    )
    loader = training_loader(config, train)
    history = fit(model, loader, watched, objective=objective, config=config, checkpoint=checkpoint)
    if isinstance(model, GraphSAGE) and config.unsupervised and num_classes:
        _fit_head(model, train, config.seed)
    steps = min(len(history) * len(loader), config.max_steps or math.inf)
    seconds = sum(row["seconds"] for row in history) / steps
    return Trial(config, model, history, seconds, score(model, validation) if num_classes else {})


def score(model: NodeModel, stage: Stage) -> Metrics:
    return evaluate(model, ExactLoader(*stage), NodeClassification()) if len(stage.nodes) else {}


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


def _in_random_order(stage: Stage, seed: int) -> torch.Tensor:
    return stage.nodes[stratified_order(stage.graph.y[stage.nodes].numpy(), seed)]


@torch.no_grad()
def _fit_head(model: GraphSAGE, train: Stage, seed: int) -> None:
    """Logistic regression on the frozen embeddings, to judge them and to predict with."""
    from sklearn.linear_model import LogisticRegression

    nodes = _in_random_order(train, seed)[:_MAX_PROBE_NODES]
    embeddings = torch.cat([part.cpu() for part in infer(model, train.graph, nodes, embed=True)])
    with working("Fitting a logistic regression"):
        probe = LogisticRegression(max_iter=1000).fit(embeddings, train.graph.y[nodes])
    weight, bias = torch.zeros(model.head.weight.shape), torch.full(model.head.bias.shape, -30.0)
    rows = probe.classes_[-len(probe.coef_) :]  # of two classes, only the second has a row
    bias[probe.classes_] = 0
    weight[rows], bias[rows] = (torch.tensor(a).float() for a in (probe.coef_, probe.intercept_))
    model.head.load_state_dict({"weight": weight, "bias": bias})
