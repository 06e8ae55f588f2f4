"""PyG's layers that take a sum, a mean or an extreme of the neighbours.

PyG reads the comments on types, for a subclass, from the first class of each name.
"""

from contextlib import nullcontext
from typing import Any

import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor
from torch.nn import Module
from torch.overrides import TorchFunctionMode
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.typing import Adj, OptPairTensor, OptTensor, Size
from torch_geometric.utils import add_self_loops

from pyg_gnn.fused.base import (
    Call,
    Fused,
    aggregate,
    aggregate_and_project,
    is_plain,
    matrix_of,
    project,
)
from pyg_gnn.fused.edges import weighted
from pyg_gnn.ops import CSR, linear, spmm
from pyg_gnn.ops.adjacency import adjacency
from pyg_gnn.ops.backend import is_traced

_MANY_VALUES = 1 << 17  # From here on, our dense products are worth their longer call.
_STOCK_PACKAGES = "torch.nn.", "torch_geometric.nn."


class GCNConv(Fused, pyg.GCNConv):
    """As in PyG, `cached` applies the first graph to all later ones. It gains nothing here."""

    _cached_edge_index: OptPairTensor | None
    original, reductions = pyg.GCNConv, ("sum",)
    # propagate_type: (x: Tensor, edge_weight: OptTensor)

    def forward(self, x: Tensor, edge_index: Adj, edge_weight: OptTensor = None) -> Tensor:
        if is_traced() or not isinstance(x, Tensor) or not isinstance(edge_index, Tensor):
            return super().forward(x, edge_index, edge_weight)
        if self.cached and self.normalize and self._cached_edge_index is None:
            how = x.size(self.node_dim), self.improved, self.add_self_loops, self.flow, x.dtype
            self._cached_edge_index = gcn_norm(edge_index, edge_weight, *how)
        stored = self._cached_edge_index if self.normalize else None
        if (call := self._call(x, *(stored or (edge_index, edge_weight)))) is None:
            return super().forward(x, edge_index, edge_weight)
        matrix = self._normalized(call) if self.normalize and stored is None else matrix_of(call)
        weight = self.lin.weight
        if weight.shape[1] <= weight.shape[0]:
            return linear(spmm(matrix, x), weight, self.bias)
        out = spmm(matrix, linear(x, weight))
        return out if self.bias is None else out.add_(self.bias)

    def _fewest_edges(self, nodes: int, channels: int) -> int:
        return 32 if self.normalize else super()._fewest_edges(nodes, channels)

    def _normalized(self, call: Call) -> CSR:
        edges, shape, loops = call.edges, call.shape, self.add_self_loops
        if edges.weight is None and not self.improved:
            return edges.derived(
                ("symmetric", shape, loops),
                lambda: adjacency(edges.index, shape, loops=loops, norm="symmetric"),
            )
        index, weight, name = edges.index, edges.weight, f"loops: {loops}"
        if edges.is_sparse and loops:  # PyG adds to the loops that such a matrix has.
            index, weight = add_self_loops(index, weight, 1.0 + self.improved, shape[0])
        index, weight = gcn_norm(
            index,
            weight,
            shape[0],
            self.improved,
            loops and not edges.is_sparse,
            dtype=call.sources.dtype,
        )
        return weighted(edges.numbered(shape, index, name), weight)


class SAGEConv(Fused, pyg.SAGEConv):
    original = pyg.SAGEConv
    # propagate_type: (x: OptPairTensor)

    def forward(self, x: Tensor | OptPairTensor, edge_index: Adj, size: Size = None) -> Tensor:
        if (call := self._call(x, edge_index, None, size)) is None:
            return super().forward(x, edge_index, size)
        sources = project(self.lin, call.sources).relu() if self.project else call.sources
        out = aggregate_and_project(
            call, self.lin_l, self.lin_r if self.root_weight else None, sources
        )
        return F.normalize(out, dim=-1) if self.normalize else out


class GraphConv(Fused, pyg.GraphConv):
    original = pyg.GraphConv
    # propagate_type: (x: OptPairTensor, edge_weight: OptTensor)

    def forward(
        self,
        x: Tensor | OptPairTensor,
        edge_index: Adj,
        edge_weight: OptTensor = None,
        size: Size = None,
    ) -> Tensor:
        if (call := self._call(x, edge_index, edge_weight, size)) is None:
            return super().forward(x, edge_index, edge_weight, size)
        return aggregate_and_project(call, self.lin_rel, self.lin_root, call.sources)


class GINConv(Fused, pyg.GINConv):
    original = pyg.GINConv
    # propagate_type: (x: OptPairTensor)

    def forward(self, x: Tensor | OptPairTensor, edge_index: Adj, size: Size = None) -> Tensor:
        if (call := self._call(x, edge_index, None, size)) is None:
            return super().forward(x, edge_index, size)
        out = aggregate(call, call.sources)
        if (targets := call.targets) is not None:
            is_number = self.eps.numel() == 1 and self.eps.is_cpu and not self.eps.requires_grad
            if is_number and out.shape == targets.shape:  # This spares two passes.
                out = out.add_(targets, alpha=1 + self.eps.item())
            else:
                out = out.addcmul(targets, 1 + self.eps)
        is_large = out.is_cpu and out.numel() >= _MANY_VALUES
        with _OwnProducts() if is_large and _is_stock(self.nn) else nullcontext():
            return self.nn(out)


class _OwnProducts(TorchFunctionMode):
    """Inside it, dense layers use `linear`, and their modules stay as they are."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), named: Any = None) -> Any:
        is_dense = function is F.linear and not named and all(map(is_plain, args[:2]))
        return (linear if is_dense else function)(*args, **named or {})


def _is_stock(network: Any) -> bool:
    """A user's module might use checkpointing, whose second pass is outside `_OwnProducts`."""
    parts = network.modules() if isinstance(network, Module) else [network]
    return all(type(part).__module__.startswith(_STOCK_PACKAGES) for part in parts)
