"""Starting from an earlier node model: its networks learn on, and gain the new features."""

from typing import Any

import torch
from torch.nn import Module

from pyg_gnn.data.graph.encoder import GraphEncoder
from pyg_gnn.nodes.config import NodeConfig
from pyg_gnn.nodes.model import NodeClassifier
from pyg_gnn.runs import RunConfig
from pyg_gnn.runs.weekly import fewer_epochs, load_what_fits
from pyg_gnn.training import TrainConfig

# These are the new run's even where it leaves them as they are by default.
_OWN = {*RunConfig.model_fields.keys() - TrainConfig.model_fields.keys(), "data", "nodes", "edges"}
_OWN |= {"seed", "device", "inductive"}
_SIZES = ("model", "hidden", "layers", "aggregator")


def candidates_after(earlier: NodeClassifier, asked: NodeConfig) -> dict[str, NodeConfig]:
    given = {k: v for k, v in asked if k in _OWN or v != NodeConfig.model_fields[k].default}
    found = {}
    for number, member in enumerate(earlier.members, 1):
        if member.start_from is None:  # Otherwise it has been slowed down and shortened already.
            member = member.replace(
                epochs=fewer_epochs(member.epochs or 1), lr=(member.lr or 0) / 2
            )
        found[f"{member.model}-{number}"] = member.replace(**given)
    return found


@torch.no_grad()
def carry_over(
    network: Module, config: NodeConfig, encoder: GraphEncoder, earlier: NodeClassifier
) -> None:
    """From the member that `config` is most like. A new feature starts with no weight."""
    likeness = [
        (sum(getattr(member, name) == getattr(config, name) for name in _SIZES), -number)
        for number, member in enumerate(earlier.members)
    ]
    networks: Any = getattr(earlier.network, "members", [earlier.network])
    weights, own = networks[-max(likeness)[1]].state_dict(), network.state_dict()
    before, now = earlier.encoder.feature_names, encoder.feature_names
    place = {name: column for column, name in enumerate(before)}
    source = torch.tensor([place.get(name, -1) for name in now])
    gained = len(now) - len(before)
    for name in weights.keys() & own.keys() if gained else ():
        # A first layer's columns end in the features, once or twice.
        old = weights[name]
        copies, rest = divmod(own[name].shape[-1] - old.shape[-1], gained)
        if (
            old.dim() == 2
            and copies > 0
            and not rest
            and (start := old.shape[1] - copies * len(before)) >= 0
        ):
            blocks = [
                block[:, source] * (source >= 0) for block in old[:, start:].split(len(before), 1)
            ]
            weights[name] = torch.cat([old[:, :start], *blocks], 1)
    load_what_fits(network, weights)
