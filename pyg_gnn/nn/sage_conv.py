"""GraphSAGE (Hamilton et al. 2017) with its four aggregators."""

from typing import Any, Literal, get_args

import torch.nn.functional as F
from torch import Tensor
from torch_geometric.utils import add_self_loops, remove_self_loops

from pyg_gnn.nn.fused_conv import FusedConv
from pyg_gnn.nn.linear import LazyLinear, Linear, linear_layer, set_width
from pyg_gnn.nn.lstm_aggregation import LSTMAggregation
from pyg_gnn.ops import CSR, Graph, linear, relu_max, spmm
from pyg_gnn.ops.csr import as_features

Aggregator = Literal["max", "mean", "gcn", "lstm"]


class SAGEConv(FusedConv):
    """out_i = ReLU(`update_lin`([a_i, x_i])), where a_i depends on `aggr`:

    - "max": the maximum of ReLU(`lin`(x_j)) over i and its neighbours.
    - "mean": the mean of the neighbours.
    - "gcn": the mean of i and its neighbours; x_i is not joined to it.
    - "lstm": an LSTM over the neighbours, in random order while training.

    This is the paper's layer, not PyG's `SAGEConv`. `normalize` scales each output to length one.
    `in_channels` may be -1, or a pair for the sources and the targets of a bipartite graph. There,
    i is no neighbour of its own, and "gcn" is the mean of the neighbours alone.
    """

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        aggr: Aggregator = "max",
        *,
        normalize: bool = False,
        **kwargs: Any,
    ) -> None:
        if aggr not in get_args(Aggregator):
            raise ValueError(f"aggr is {aggr!r}; expected one of {get_args(Aggregator)}")
        in_channels, own_channels = (
            in_channels if isinstance(in_channels, tuple | list) else (in_channels,) * 2
        )
        lazy = min(in_channels, own_channels) <= 0
        in_channels = -1 if lazy else in_channels
        if aggr == "lstm":
            super().__init__(aggr=LSTMAggregation(in_channels, out_channels), **kwargs)
        else:
            super().__init__(aggr="max" if aggr == "max" else "mean", **kwargs)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.aggregator, self.normalize = aggr, normalize
        self.projected_channels = out_channels * (4 if aggr == "lstm" else 1)
        self.commutes = aggr in ("mean", "gcn")
        if aggr == "max":
            self.lin = linear_layer(in_channels, out_channels)
        joined = -1 if lazy else self._joined_channels(own_channels)
        self.update_lin = linear_layer(joined, out_channels, bias=False)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for module in self.modules():
            if isinstance(module, Linear):
                module.reset_parameters()

    def forward(
        self,
        x: Tensor | CSR | tuple[Tensor, Tensor],
        edge_index: Tensor | Graph,
        *,
        active: Tensor | None = None,
        projected: Tensor | None = None,
    ) -> Tensor:
        """The new vectors of the graph's targets.

        Args:
            active: [nodes] bool, for "max" only. The other nodes send nothing.
            projected: `project(x)`, if several calls share it.
        """
        if active is not None and self.aggregator != "max":
            raise ValueError(f"active needs aggr='max', not {self.aggregator!r}")
        sources, targets = map(as_features, x if isinstance(x, tuple | list) else (x, None))
        if self.in_channels <= 0:
            self._set_widths(sources.shape[-1], (sources if targets is None else targets).shape[-1])
        if targets is None or isinstance(edge_index, Graph):
            graph = Graph.of(edge_index, sources.shape[-2])
        else:
            graph = Graph(edge_index, sources.shape[-2], targets.shape[-2])
        # In a sampled `Graph`, the targets are among the sources even if they are given apart.
        loops = targets is None or isinstance(edge_index, Graph)
        if graph.edge_weight is not None:
            raise ValueError("SAGEConv uses no edge_weight: leave it out, or use GCNConv")
        if self.can_fuse(SAGEConv, sources):
            return self._fused(sources, None if loops else targets, graph, active, projected)
        edges = graph.edge_index
        projected = self.project(sources) if projected is None else projected
        if loops and self.aggregator in ("max", "gcn") and self.must_add_loops(graph):
            edges, _ = add_self_loops(remove_self_loops(edges)[0], num_nodes=graph.num_sources)
        gate = (
            projected.new_ones(graph.num_sources) if active is None else active.to(projected.dtype)
        )
        # propagate_type: (x: Tensor, gate: Tensor, own: Tensor)
        if loops:
            return graph.targets(
                self.propagate(edges, x=projected, gate=gate[:, None], own=sources)
            )
        pairs, size = [(projected, None), (gate[:, None], None)], (len(gate), graph.num_targets)
        return self.propagate(edges, x=pairs[0], gate=pairs[1], own=targets, size=size)

    def project(self, x: Tensor | CSR) -> Tensor:
        """The linear part of a message, computed once a node and not once an edge."""
        if self.aggregator == "max":
            return self.lin(x)
        if self.aggregator == "lstm":
            return self.aggr_module.input_lin(x)
        return _product(x, self.update_lin.weight[:, : self.in_channels])  # commutes with a mean

    def message(self, x_j: Tensor, gate_j: Tensor) -> Tensor:
        return x_j.relu() * gate_j if self.aggregator == "max" else x_j

    def update(self, inputs: Tensor, own: Any) -> Tensor:  # PyG cannot parse `Tensor | CSR`
        weight = self.update_lin.weight
        if self.aggregator == "gcn":  # for the means, `project` has applied its part of the weight
            return self._scaled(inputs.relu())
        if self.aggregator != "mean":
            if isinstance(own, Tensor):
                return self._scaled(linear([inputs, own], weight, relu=True))
            inputs = linear(inputs, weight[:, : self.out_channels])
        return self._scaled(_product(own, weight[:, -own.shape[-1] :]).add_(inputs).relu_())

    def _fused(
        self, x: Any, own: Any, graph: Graph, active: Tensor | None, projected: Tensor | None
    ) -> Tensor:
        """`own` has the targets of a bipartite graph, or is None."""
        if loops := own is None:
            own = x if self.aggregator == "gcn" else graph.targets(x)
        if self.aggregator in ("mean", "gcn"):
            matrix = graph.mean_with_self if loops and self.aggregator == "gcn" else graph.mean
            if projected is None and isinstance(own, Tensor) and self.sums_first(x, graph):
                joined = [spmm(matrix, x), own] if self.aggregator == "mean" else spmm(matrix, x)
                return self._scaled(linear(joined, self.update_lin.weight, relu=True))
        projected = self.project(x) if projected is None else projected
        if self.aggregator == "max":
            matrix = graph.with_self_loops if loops else graph.neighbors
            return self.update(relu_max(matrix, projected, active), own)
        if self.aggregator == "lstm":
            return self.update(self.aggr_module.over_rows(graph.neighbors, projected), own)
        return self.update(spmm(matrix, projected), own)

    def _joined_channels(self, own_channels: int) -> int:
        if self.aggregator == "gcn":
            return self.in_channels
        return (self.in_channels if self.aggregator == "mean" else self.out_channels) + own_channels

    def _set_widths(self, in_channels: int, own_channels: int) -> None:
        self.in_channels = in_channels
        for layer in [module for module in self.modules() if isinstance(module, LazyLinear)]:
            joins = layer is self.update_lin
            set_width(layer, self._joined_channels(own_channels) if joins else in_channels)

    def _scaled(self, out: Tensor) -> Tensor:
        return F.normalize(out, dim=-1) if self.normalize else out


def _product(x: Tensor | CSR, weight: Tensor) -> Tensor:
    return spmm(x, weight.T) if isinstance(x, CSR) else linear(x, weight)
