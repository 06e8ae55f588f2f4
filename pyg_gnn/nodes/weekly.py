"""Starting from an earlier node model: its networks learn on, and gain the new features."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from pyg_gnn.data.graph.encoder import GraphEncoder
from pyg_gnn.errors import InputError
from pyg_gnn.nodes.config import NodeConfig
from pyg_gnn.nodes.model import NodeClassifier
from pyg_gnn.nodes.network import build_network
from pyg_gnn.nodes.targets import NodeTarget
from pyg_gnn.runs import RunConfig
from pyg_gnn.runs.weekly import fewer_epochs, load_what_fits
from pyg_gnn.training import TrainConfig

# These are the new run's even where it leaves them as they are by default.
_OWN = {*RunConfig.model_fields.keys() - TrainConfig.model_fields.keys(), "data", "nodes", "edges"}
_OWN |= {"seed", "device", "inductive"}
_SIZES = ("model", "hidden", "layers", "aggregator")


def candidates_after(earlier: NodeClassifier, asked: NodeConfig) -> dict[str, NodeConfig]:
    given = {k: v for k, v in asked if k in _OWN or v != NodeConfig.model_fields[k].default}
    for name in given.keys() & set(_SIZES):
        if any(getattr(member, name) != given[name] for member in earlier.members):
            raise InputError(f"{name} is {given[name]}, but --from keeps the networks of its run.")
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
    network: Module,
    config: NodeConfig,
    encoder: GraphEncoder,
    target: NodeTarget,
    earlier: NodeClassifier,
) -> None:
    """From the member that `config` is most like. Features and classes go by their names."""
    likeness = [
        (sum(getattr(member, name) == getattr(config, name) for name in _SIZES), -number)
        for number, member in enumerate(earlier.members)
    ]
    networks: Any = getattr(earlier.network, "members", [earlier.network])
    weights, own = networks[-max(likeness)[1]].state_dict(), network.state_dict()
    with torch.device("meta"):  # One more class shows which weights have a row for each.
        one_more = replace(target, names=[*target.names, ""])
        wider = build_network(config, encoder, one_more).state_dict()
    features = earlier.encoder.feature_names, encoder.feature_names
    classes = earlier.target.names, target.names
    for name in weights.keys() & own.keys():
        old, gained = weights[name], len(features[1]) - len(features[0])
        if old.dim() == 2 and gained and (more := own[name].shape[1] - old.shape[1]):
            old = _moved(old.T, *features, more // gained).T
        if old.dim() and all(classes) and (copies := len(wider[name]) - len(own[name])):
            old = _moved(old, *classes, copies)
        weights[name] = old
    load_what_fits(network, weights)


def _moved(rows: Tensor, before: list[str], now: list[str], copies: int) -> Tensor:
    """`rows` end in so many `copies` of a row for each name. A new name gets zeros."""
    place, start = {name: k for k, name in enumerate(before)}, len(rows) - copies * len(before)
    source = [place.get(name, -1) for name in now]
    blocks = [
        torch.cat([block, 0 * block[:1]])[source] for block in rows[start:].split(len(before))
    ]
    return torch.cat([rows[:start], *blocks])
