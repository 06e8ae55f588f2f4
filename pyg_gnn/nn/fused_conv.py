"""The rule for when a layer may skip `propagate`."""

from torch import Tensor
from torch_geometric.nn import MessagePassing

from pyg_gnn.ops import CSR, Graph
from pyg_gnn.ops.backend import is_traced

_STEPS = ("message", "aggregate", "update")


class FusedConv(MessagePassing):
    """A layer with a fused equivalent of its `message`, `aggregate` and `update`."""

    def can_fuse(self, owner: type, x: Tensor | CSR) -> bool:
        """False whenever someone could tell the difference from `owner`'s own `propagate`.

        They could through an explainer, a hook, an overridden step, a tracer or extra dimensions.
        """
        return not (
            is_traced()
            or self.explain
            or len(x.shape) != 2
            or self.flow != "source_to_target"
            or self._propagate_forward_pre_hooks
            or self._propagate_forward_hooks
            or self._message_forward_pre_hooks
            or self._message_forward_hooks
            or self._aggregate_forward_pre_hooks
            or self._aggregate_forward_hooks
            or any(
                getattr(getattr(self, step), "__func__", None) is not getattr(owner, step)
                for step in _STEPS
            )
        )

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
