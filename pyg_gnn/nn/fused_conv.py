"""The rule for when a layer may skip `propagate`."""

from operator import attrgetter
from typing import Any

from torch import Tensor
from torch.nn import Module
from torch_geometric.nn import MessagePassing

from pyg_gnn.ops import CSR, Graph
from pyg_gnn.ops.backend import is_traced

_STEPS = ("message", "aggregate", "update", "edge_update", "message_and_aggregate")
_HOOKED = ("propagate", "message", "aggregate", "edge_update", "message_and_aggregate")
_hooks_of = attrgetter(
    *(f"_{step}_forward_{kind}" for step in _HOOKED for kind in ("pre_hooks", "hooks"))
)
_steps_of = attrgetter(*_STEPS)


def is_watched(layer: MessagePassing, owner: type) -> bool:
    """Whether someone could tell if `owner`'s `propagate` were skipped.

    They could through a tracer, an explainer, a hook or an overridden step.
    """
    return bool(
        is_traced()
        or layer.explain
        or any(_hooks_of(layer))
        or _steps_of(type(layer)) != _steps_of(owner)
        or not vars(layer).keys().isdisjoint(_STEPS)
    )


def has_hooks(module: Module) -> bool:
    """A lazy size has one too, until the first call."""
    backward = module._backward_hooks or module._backward_pre_hooks
    return bool(module._forward_hooks or module._forward_pre_hooks or backward)


def as_instance_of(kind: type, module: Module) -> Any:
    """A module of another class that shares `module`'s parameters and settings."""
    twin: Any = object.__new__(kind)
    vars(twin).update(vars(module), _modules=dict(vars(module).get("_modules", {})))
    return twin


class FusedConv(MessagePassing):
    """A layer with a fused equivalent of its `message`, `aggregate` and `update`."""

    def can_fuse(self, owner: type, x: Tensor | CSR) -> bool:
        usual = len(x.shape) == 2 and self.flow == "source_to_target"
        return usual and not is_watched(self, owner)

    def sums_first(self, x: Tensor | CSR, graph: Graph) -> bool:
        """Whether it is cheaper to sum `x` over the neighbours before a linear map than after."""
        sampled = 2 * graph.num_targets < graph.num_sources
        return isinstance(x, Tensor) and (sampled or self.in_channels <= self.out_channels)

    def must_add_loops(self, graph: Graph) -> bool:
        """False while explaining a graph that has exactly one loop on every node.

        Explainers expect the caller's other edges and then the loops, but they tell that loops
        were added by the number of edges alone: here, moving them would credit the wrong edges.
        """
        if not self.explain:
            return True
        source, target = graph.edge_index
        return bool((source[source == target].bincount(minlength=graph.num_sources) != 1).any())
