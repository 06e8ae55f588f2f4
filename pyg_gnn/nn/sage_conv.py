"""GraphSAGE (Hamilton et al. 2017) with its four aggregators."""

from typing import Any, Literal, get_args

import torch.nn.functional as F
from torch import Tensor
from torch_geometric.utils import add_self_loops, remove_self_loops

from pyg_gnn.nn.fused_conv import FusedConv
from pyg_gnn.nn.linear import Linear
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
        self.projected_channels = out_channels * (4 if aggr == "lstm" else 1)
        self.commutes = aggr in ("mean", "gcn")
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
        self,
        x: Tensor | CSR,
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
        x = as_features(x)
        graph = Graph.of(edge_index, x.shape[-2])
        if graph.edge_weight is not None:
            raise ValueError("SAGEConv uses no edge_weight: leave it out, or use GCNConv")
        if self.can_fuse(SAGEConv, x):
            return self._fused(x, graph, active, projected)
        edges, projected = graph.edge_index, self.project(x) if projected is None else projected
        if self.aggregator in ("max", "gcn") and self.must_add_loops(graph):
            edges, _ = add_self_loops(remove_self_loops(edges)[0], num_nodes=graph.num_sources)
        gate = (
            projected.new_ones(graph.num_sources) if active is None else active.to(projected.dtype)
        )
        # propagate_type: (x: Tensor, gate: Tensor, own: Tensor)
        return graph.targets(self.propagate(edges, x=projected, gate=gate[:, None], own=x))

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
        return self._scaled(_product(own, weight[:, -self.in_channels :]).add_(inputs).relu_())

    def _fused(
        self, x: Any, graph: Graph, active: Tensor | None, projected: Tensor | None
    ) -> Tensor:
        own = x if self.aggregator == "gcn" else graph.targets(x)
        if self.aggregator in ("mean", "gcn"):
            matrix = graph.mean if self.aggregator == "mean" else graph.mean_with_self
            if projected is None and self.sums_first(x, graph):
                joined = [spmm(matrix, x), own] if self.aggregator == "mean" else spmm(matrix, x)
                return self._scaled(linear(joined, self.update_lin.weight, relu=True))
        projected = self.project(x) if projected is None else projected
        if self.aggregator == "max":
            return self.update(relu_max(graph.with_self_loops, projected, active), own)
        if self.aggregator == "lstm":
            return self.update(self.aggr_module.over_rows(graph.neighbors, projected), own)
        return self.update(spmm(matrix, projected), own)

    def _scaled(self, out: Tensor) -> Tensor:
        return F.normalize(out, dim=-1) if self.normalize else out


def _product(x: Tensor | CSR, weight: Tensor) -> Tensor:
    return spmm(x, weight.T) if isinstance(x, CSR) else linear(x, weight)
