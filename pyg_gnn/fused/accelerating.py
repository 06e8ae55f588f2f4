"""Swapping the fused layers into anyone's model."""

from typing import Any, TypeVar

import torch_geometric.nn as pyg
from torch.nn import Module
from torch_geometric.nn.pool.select import SelectTopK

from pyg_gnn.fused.attention_layers import GATConv, GATv2Conv
from pyg_gnn.fused.base import Fused
from pyg_gnn.fused.layers import GCNConv, GINConv, GraphConv, SAGEConv
from pyg_gnn.nn import TopKPooling
from pyg_gnn.nn.fused_conv import FusedConv, as_instance_of
from pyg_gnn.nn.topk_pooling import StableSelect

Model = TypeVar("Model", bound=Module)

_CONVS = GATConv, GATv2Conv, GCNConv, GINConv, GraphConv, SAGEConv
_SWAPS: dict[type, type] = {ours.original: ours for ours in _CONVS} | {pyg.TopKPooling: TopKPooling}


def accelerate(model: Model, *, verbose: bool = False) -> Model:
    """Make PyG's layers in `model` fused ones, in place, and return it. `verbose` prints `plan`.

    Only their class changes, so parameters, hooks, optimisers and checkpoints go on working.
    """
    for name, outcome in plan(model).items() if verbose else ():
        print(f"{name or type(model).__name__}: {outcome}")
    for module in model.modules():
        if type(module) in _SWAPS and _obstacle(module) is None:
            module.__class__ = _SWAPS[type(module)]
            if isinstance(module, TopKPooling) and type(module.select) is SelectTopK:
                module.select.__class__ = StableSelect
    return model


def plan(model: Module) -> dict[str, str]:
    """For each graph layer, by name: whether `accelerate` swaps it or leaves it, and why."""
    found = {}
    for name, module in model.named_modules():
        if isinstance(module, pyg.MessagePassing | pyg.TopKPooling):
            ours = isinstance(module, Fused | FusedConv | TopKPooling)
            outcome = "is fused already" if ours else "is swapped"
            if reason := _obstacle(module):
                outcome = f"is left, as {reason}"
            found[name] = f"{type(module).__name__} {outcome}"
    return found


def _obstacle(module: Any) -> str | None:
    if isinstance(module, Fused):
        return module.obstacle()
    if isinstance(module, FusedConv | TopKPooling) or type(module) is pyg.TopKPooling:
        return None
    if type(module) in _SWAPS:
        return as_instance_of(_SWAPS[type(module)], module).obstacle()
    if isinstance(module, tuple(_SWAPS)):
        return "it is a subclass, whose own methods a swap would lose"
    return "there is no fused form of it"
