"""From the settings that were given to the models that are worth trying, each fully specified."""

import math
from typing import Any

from pyg_gnn.loaders import GraphTensors
from pyg_gnn.models import GCN, DiffusionNetwork, GraphSAGE
from pyg_gnn.nn.layered import LayeredNetwork
from pyg_gnn.nodes.config import ModelName, NodeConfig
from pyg_gnn.ops import CSR
from pyg_gnn.runs.fitting import BORROWED_ONE_IN

NodeNetwork = LayeredNetwork | DiffusionNetwork

MAX_FULL_BATCH = 2_000_000  # directed edges, with 20 more for each node
MIN_VALIDATION = 10
SAMPLED_STEPS = 1500
UNSUPERVISED_STEPS = 200


def candidates(
    config: NodeConfig, graph: GraphTensors, num_train: int, num_validation: int
) -> dict[str, NodeConfig]:
    """One, if the settings name a model. Otherwise validation is to choose among several.

    They fail on different graphs: "linear" ignores the edges; "sage" keeps a node apart from its
    neighbours, who may be unlike it; "gcn" mixes them, and "diffusion" does so over many hops.
    """
    num_train = max(1, num_train)  # unsupervised training may have none
    batching = config.batching or _batching(config, graph)
    names: list[ModelName] = ["linear", "sage", "gcn"]
    if config.model or config.needs_sage:
        names = [config.model or "sage"]
    elif (num_validation or num_train // BORROWED_ONE_IN) < MIN_VALIDATION:
        names = ["gcn"]  # a choice would be luck, and so few labels need the edges
    elif batching == "full":
        names.append("diffusion")
    found: dict[str, NodeConfig] = {
        name: _complete(config.replace(model=name, batching=batching), graph, num_train)
        for name in names
    }
    # Many dense columns and few labels call for a far stronger penalty than any of those has.
    strong = 0.25 * graph.x.shape[1] / num_train
    if (
        len(names) > 1
        and config.weight_decay is None
        and strong > 0.002
        and not isinstance(graph.x, CSR)
    ):
        found["linear-shrunk"] = found["linear"].replace(weight_decay=strong)
    return found


def build_network(config: NodeConfig, in_channels: int, num_classes: int) -> NodeNetwork:
    """The network of one of the `candidates`."""
    if config.model == "linear":
        return GraphSAGE(in_channels, num_classes, layers=0)
    names = ["hidden", "dropout", "input_dropout"]
    if config.model == "diffusion":
        names += ["hidden_hops", "logit_hops", "hop_decay", "node_dropout"]
        return DiffusionNetwork(in_channels, num_classes, **{n: getattr(config, n) for n in names})
    options = {name: getattr(config, name) for name in [*names, "layers"]}
    if config.model == "gcn":
        return GCN(in_channels, num_classes, **options)
    options |= {"aggr": config.aggregator, "normalize": config.normalize}
    return GraphSAGE(in_channels, num_classes, project=config.unsupervised, **options)


def _batching(config: NodeConfig, graph: GraphTensors) -> Any:
    asked = config.needs_sampling or config.aggregator == "lstm"  # a hub is a long sequence
    large = len(graph.adjacency.col) + 20 * len(graph.y) > MAX_FULL_BATCH
    return "sampled" if (asked or large) and config.model != "diffusion" else "full"


def _complete(config: NodeConfig, graph: GraphTensors, num_train: int) -> NodeConfig:
    linear = config.model == "linear"
    layers = config.layers or (len(config.fanout) if config.fanout else 2)
    # Dropping words makes a new text; dropping one of a few dense columns only loses it.
    wordy = isinstance(graph.x, CSR)
    usual: dict[str, Any] = {
        "layers": layers,
        "aggregator": "mean" if config.model == "sage" else None,
        # A fixed penalty against the summed loss: the more labels, the less it weighs.
        "weight_decay": min((0.05 if linear else 0.25) / num_train, 2e-3),
        "patience": None if config.epochs else 30,
    }
    if config.batching == "full":
        usual |= {"hidden": 64, "dropout": 0.5, "input_dropout": 0.5 * wordy}
        usual |= {"lr": 0.1 if linear else 0.02, "schedule": "constant", "epochs": 300}
    else:
        size = config.batch_size or 512
        usual |= {"hidden": 128, "dropout": 0.2, "input_dropout": 0.0}
        usual |= {"batch_size": size, "fanout": (25, 10, *[5] * layers)[:layers]}
        usual |= {"lr": 0.05 if linear else 0.01, "schedule": "cosine"}
        usual["epochs"] = _epochs_for(SAMPLED_STEPS, num_train, size)
        if config.unsupervised:
            usual |= {"dropout": 0.5, "input_dropout": 0.7 * wordy, "lr": 0.005}
            usual |= {"weight_decay": 0.0, "patience": None}
            usual["epochs"] = _epochs_for(UNSUPERVISED_STEPS, len(graph.y), size)
    return config.with_defaults(**usual)


def _epochs_for(steps: int, examples: int, batch_size: int) -> int:
    return min(100, math.ceil(steps / math.ceil(examples / batch_size)))
