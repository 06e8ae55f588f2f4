"""What all fused layers do alike: know when they may, and otherwise be PyG's."""

from typing import Any, ClassVar, NamedTuple

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch.nn import Parameter
from torch_geometric import EdgeIndex

from pyg_gnn.fused.edges import Edges, Shape, weighted
from pyg_gnn.nn.fused_conv import as_instance_of, has_hooks, is_watched
from pyg_gnn.ops import CSR, linear, relu_max, spmm
from pyg_gnn.ops.adjacency import adjacency
from pyg_gnn.ops.backend import is_traced
from pyg_gnn.ops.relu_max import weighted_max

_FEW_VALUES = 1 << 16
_SORT_VALUES = 12  # Sorting takes as long for a node as PyG does for so many values of messages.
REDUCTIONS = {
    pyg.SumAggregation: "sum",
    pyg.MeanAggregation: "mean",
    pyg.MaxAggregation: "max",
    pyg.MinAggregation: "min",
}
_EXTREMES = pyg.MaxAggregation, pyg.MinAggregation


class Call(NamedTuple):
    """The arguments of a call that can be fused."""

    sources: Tensor
    targets: Tensor | None
    edges: Edges
    shape: Shape
    reduction: str


class Fused:
    """Comes before one of PyG's layers among the bases of a class. It has no state of its own."""

    original: ClassVar[type]
    reductions: ClassVar[tuple[str, ...]] = tuple(REDUCTIONS.values())

    def __prepare_scriptable__(self) -> Any:
        """TorchScript cannot call the kernels, so it gets PyG's layer."""
        return as_instance_of(self.original, self) if self._is_ours() else self  # type: ignore[arg-type]

    def _set_jittable_templates(self: Any, raise_on_error: bool = False) -> None:
        """Share PyG's generated `propagate`. One made for a subclass would ignore explainers."""
        layer = as_instance_of(self.original, self) if self._is_ours() else super()
        layer._set_jittable_templates(raise_on_error)  # type: ignore[union-attr]

    def obstacle(self: Any) -> str | None:
        """What in the layer's settings makes every call PyG's own."""
        if REDUCTIONS.get(type(self.aggr_module)) not in self.reductions:
            return f"there is no kernel for aggr={self.aggr}"
        if self.flow != "source_to_target" or self.node_dim not in (-2, 0):
            return "its flow or node_dim is not the usual one"
        return None

    def _call(
        self: Any, x: Any, edge_index: Any, weight: Any = None, size: Any = None
    ) -> Call | None:
        if is_traced() or not isinstance(edge_index, Tensor):
            return None
        sources, targets = x if isinstance(x, tuple | list) else (x, x)
        if not is_plain(sources) or self._is_small(edge_index, *sources.shape):
            return None
        if not (targets is None or is_plain(targets)):
            return None
        if is_watched(self, self.original) or self.obstacle():
            return None
        if torch.is_autocast_enabled(sources.device.type) or not all(map(_may_skip, self._parts())):
            return None
        if (edges := Edges.of(edge_index, weight)) is None or edge_index.device != sources.device:
            return None
        if isinstance(edge_index, EdgeIndex):
            size = edge_index.sparse_size()
        elif edges.is_sparse:
            size = edge_index.shape[::-1]
        given_sources, given_targets = size or (None, None)
        usual = len(sources) if given_targets is None else given_targets
        shape = usual if targets is None else len(targets), len(sources)
        if given_targets not in (None, shape[0]) or given_sources not in (None, shape[1]):
            return None
        return Call(sources, targets, edges, shape, REDUCTIONS[type(self.aggr_module)])

    def _is_small(self: Any, edge_index: Tensor, nodes: int, channels: int) -> bool:
        """An extreme never is, so that the rule for ties does not depend on the size."""
        count = edge_index.numel() // 2 if edge_index.layout == torch.strided else edge_index._nnz()
        is_extreme = type(self._modules.get("aggr_module")) in _EXTREMES
        return count < self._fewest_edges(nodes, channels) and not is_extreme

    def _fewest_edges(self, nodes: int, channels: int) -> int:
        """With fewer, PyG's few operations take less time than sorting and launching kernels."""
        return max(_FEW_VALUES, _SORT_VALUES * nodes) // max(channels, 1)

    def _parts(self: Any) -> list[Any]:
        """The submodules whose calls the fused path replaces."""
        return [part for name, part in self._modules.items() if name != "nn" and part is not None]

    def _is_ours(self) -> bool:
        return "original" in vars(type(self))


def project(layer: Any, x: Tensor) -> Tensor:
    return linear(x, layer.weight, layer.bias)


def aggregate(call: Call, x: Tensor) -> Tensor:
    """The reduction of `x`, which has a row for each source, over each target's neighbours."""
    if call.reduction == "max":
        return _maximum(call, x)
    if call.reduction == "min":
        return -_maximum(call, -x)
    return spmm(matrix_of(call), x)


def _maximum(call: Call, x: Tensor) -> Tensor:
    if (edges := call.edges).weight is None:
        return relu_max(matrix_of(call), x, relu=False)
    # Transposed twice, each row has its lowest source first.
    matrix = edges.derived(("by source", call.shape), lambda: edges.numbered(call.shape).T.T)
    return weighted_max(weighted(matrix, edges.weight), x)


def aggregate_and_project(call: Call, layer: Any, root: Any, x: Tensor) -> Tensor:
    """`layer(aggregate(x)) + root(targets)`. A sum is taken at whichever width is narrower."""
    own = None if root is None else call.targets
    narrows = 2 * layer.out_channels * call.shape[1] <= layer.in_channels * call.shape[0]
    if narrows and call.reduction in ("sum", "mean"):
        out = aggregate(call, linear(x, layer.weight))
        if own is not None:
            return out.add_(linear(own, root.weight, layer.bias))
        return out if layer.bias is None else out.add_(layer.bias)
    if own is None:
        return project(layer, aggregate(call, x))
    if x.numel() < _FEW_VALUES:  # Joining the weights would cost more than it saves.
        return project(layer, aggregate(call, x)) + linear(own, root.weight)
    return linear([aggregate(call, x), own], torch.cat([layer.weight, root.weight], 1), layer.bias)


def matrix_of(call: Call) -> CSR:
    edges, shape, norm = call.edges, call.shape, "mean" if call.reduction == "mean" else None
    if edges.weight is None:
        make = lambda: adjacency(edges.index, shape, loops=False, norm=norm)  # type: ignore[arg-type]  # noqa: E731
        return edges.derived(("plain", shape, norm), make)
    matrix = weighted(edges.numbered(shape), edges.weight)
    if norm:
        return matrix.with_weight(matrix.values / matrix.rowptr.diff().index_select(0, matrix.row))
    return matrix


def is_plain(x: Any) -> bool:
    dense = type(x) in (Tensor, Parameter) and x.layout == torch.strided
    return dense and x.dim() == 2 and x.dtype == torch.float32


def _may_skip(part: Any) -> bool:
    if has_hooks(part) or "forward" in vars(part):
        return False
    return type(part) in REDUCTIONS or (type(part) is pyg.Linear and is_plain(part.weight))
