"""GraphSAGE (Hamilton et al. 2017) with its four aggregators."""

from typing import Any, Literal, get_args

import torch.nn.functional as F
from torch import Tensor
from torch_geometric.utils import add_self_loops, remove_self_loops

from pyg_gnn.nn.fused_conv import FusedConv
from pyg_gnn.nn.linear import Linear
from pyg_gnn.nn.lstm_aggregation import LSTMAggregation
from pyg_gnn.ops import Graph, linear, relu_max, spmm

Aggregator = Literal["max", "mean", "gcn", "lstm"]


class SAGEConv(FusedConv):
    """out_i = ReLU(`update_lin`([a_i, x_i])), where a_i depends on `aggr`:

    - "max": the maximum of ReLU(`lin`(x_j)) over i and its neighbours.
    - "mean": the mean of the neighbours.
    - "gcn": the mean of i and its neighbours; x_i is not joined to it.
    - "lstm": an LSTM over the neighbours, in random order while training.

    This is the paper's layer, not PyG's `SAGEConv`. `normalize` scales each output to length one.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        aggr: Aggregator = "max",
        *,
        normalize: bool = False,
        **kwargs: Any,
    ) -> None:
        if aggr not in get_args(Aggregator):
            raise ValueError(f"aggr is {aggr!r}; expected one of {get_args(Aggregator)}")
        if aggr == "lstm":
            super().__init__(aggr=LSTMAggregation(in_channels, out_channels), **kwargs)
        else:
            super().__init__(aggr="max" if aggr == "max" else "mean", **kwargs)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.aggregator, self.normalize = aggr, normalize
        if aggr == "max":
            self.lin = Linear(in_channels, out_channels)
        joined = {"mean": in_channels, "gcn": 0}.get(aggr, out_channels) + in_channels
        self.update_lin = Linear(joined, out_channels, bias=False)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for module in self.modules():
            if isinstance(module, Linear):
                module.reset_parameters()

    def forward(
        self, x: Tensor, edge_index: Tensor | Graph, *, active: Tensor | None = None
    ) -> Tensor:
        """With `active` ([nodes] bool; "max" only), the other nodes send nothing."""
        if active is not None and self.aggregator != "max":
            raise ValueError(f"active needs aggr='max', not {self.aggregator!r}")
        graph = Graph.of(edge_index, x.shape[-2])
        if self.can_fuse(SAGEConv, x):
            own = x if graph.num_targets == graph.num_sources else x[: graph.num_targets]
            return self.update(self._fused_aggregate(x, graph, active), own)
        edges = graph.edge_index
        if self.aggregator in ("max", "gcn") and self.must_add_loops(graph):
            edges, _ = add_self_loops(remove_self_loops(edges)[0], num_nodes=graph.num_sources)
        sends = x.new_ones(graph.num_sources, 1) if active is None else active[:, None].to(x.dtype)
        # propagate_type: (x: Tensor, sends: Tensor)
        return self.propagate(edges, x=x, sends=sends)[..., : graph.num_targets, :]

    def message(self, x_j: Tensor, sends_j: Tensor) -> Tensor:
        return self.lin(x_j).relu() * sends_j if self.aggregator == "max" else x_j

    def _fused_aggregate(self, x: Tensor, graph: Graph, active: Tensor | None) -> Tensor:
        if self.aggregator == "max":
            return relu_max(graph.closed, self.lin(x), active)
        if self.aggregator == "lstm":
            return self.aggr_module.over_rows(graph.neighbors, x)
        return spmm(graph.mean if self.aggregator == "mean" else graph.closed_mean, x)

    def update(self, inputs: Tensor, x: Tensor) -> Tensor:
        if self.aggregator == "gcn":
            out = self.update_lin(inputs)
        else:  # `update_lin` of the joined vectors, without copying them side by side
            theirs, own = self.update_lin.weight.split([inputs.shape[-1], x.shape[-1]], dim=1)
            out = linear(inputs, theirs).add_(linear(x, own))
        return F.normalize(out.relu_(), dim=-1) if self.normalize else out.relu_()
