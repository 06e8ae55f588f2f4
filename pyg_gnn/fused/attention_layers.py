"""PyG's attention layers."""

from typing import Any, ClassVar, NamedTuple

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric.typing import Adj, OptPairTensor, OptTensor, Size
from torch_geometric.utils import add_self_loops, remove_self_loops

from pyg_gnn.fused.base import Call, Fused, is_plain, project
from pyg_gnn.fused.edges import weighted
from pyg_gnn.ops import CSR, dropout, spmm
from pyg_gnn.ops.attention import attention


class _Terms(NamedTuple):
    """The arguments of `attention`, and the values that are summed."""

    targets: Tensor
    sources: Tensor
    vector: Tensor
    values: Tensor  # [sources, heads * channels]


class _FusedAttention(Fused):
    reductions = ("sum",)
    cost_of_a_value: ClassVar[int]  # in PyG's layer, beside that in a plain sum

    def _fewest_edges(self: Any, nodes: int, channels: int) -> int:
        width = self.heads * self.out_channels
        return max(super()._fewest_edges(0, width * self.cost_of_a_value), 32)

    def _attention_call(
        self: Any, x: Any, edge_index: Any, size: Size, edge_attr: Any, return_weights: bool | None
    ) -> Call | None:
        if (call := self._call(x, edge_index, None, size)) is None:
            return None
        needs_edge_order = edge_attr is not None or return_weights
        if needs_edge_order and (call.edges.is_sparse or type(edge_index) is not Tensor):
            return None
        if edge_attr is not None and not (
            self.lin_edge is not None
            and is_plain(edge_attr[:, None] if edge_attr.dim() == 1 else edge_attr)
            and len(edge_attr) == edge_index.shape[1] > 0
        ):
            return None
        return None if call.edges.is_sparse and call.shape[0] != call.shape[1] else call


class GATConv(_FusedAttention, pyg.GATConv):
    original, cost_of_a_value = pyg.GATConv, 1
    # propagate_type: (x: OptPairTensor, alpha: Tensor)
    # edge_updater_type: (alpha: OptPairTensor, edge_attr: OptTensor)

    def forward(
        self,
        x: Tensor | OptPairTensor,
        edge_index: Adj,
        edge_attr: OptTensor = None,
        size: Size = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        options = None if self.lin_edge is None else edge_attr, return_attention_weights
        if (call := self._attention_call(x, edge_index, size, *options)) is None:
            return super().forward(x, edge_index, edge_attr, size, return_attention_weights)
        of_source, of_target = (self.lin_src, self.lin_dst) if self.lin is None else [self.lin] * 2
        folded = _folded(of_source, self.att_src), _folded(of_target, self.att_dst)
        if call.targets is call.sources:  # One product serves both ends.
            sources, targets = (call.sources @ torch.cat(folded).T).chunk(2, dim=1)
        else:
            sources = call.sources @ folded[0].T
            nothing = sources.new_zeros(call.shape[0], self.heads)
            targets = nothing if call.targets is None else call.targets @ folded[1].T
        ones, values = sources.new_ones(self.heads, 1), project(of_source, call.sources)
        terms = _Terms(targets[..., None], sources[..., None], ones, values)
        return _attend(self, call, terms, *options)

    def _edge_terms(self, edge_attr: Tensor) -> Tensor:
        return (edge_attr @ _folded(self.lin_edge, self.att_edge).T)[..., None]


class GATv2Conv(_FusedAttention, pyg.GATv2Conv):
    original, cost_of_a_value = pyg.GATv2Conv, 4
    # propagate_type: (x: PairTensor, alpha: Tensor)
    # edge_updater_type: (x: PairTensor, edge_attr: OptTensor)

    def forward(
        self,
        x: Tensor | OptPairTensor,
        edge_index: Adj,
        edge_attr: OptTensor = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        options = edge_attr, return_attention_weights
        call = self._attention_call(x, edge_index, None, *options)
        if call is None or call.targets is None:
            return super().forward(x, edge_index, edge_attr, return_attention_weights)
        values = project(self.lin_l, call.sources)
        shared = self.share_weights and call.targets is call.sources
        targets = values if shared else project(self.lin_r, call.targets)
        terms = _Terms(_by_head(self, targets), _by_head(self, values), self.att[0], values)
        return _attend(self, call, terms, *options)

    def _edge_terms(self, edge_attr: Tensor) -> Tensor:
        return _by_head(self, project(self.lin_edge, edge_attr))


def _folded(linear: Any, vectors: Tensor) -> Tensor:
    """[heads, inputs] A projection and then each head's vector, as one small weight."""
    return (linear.weight.unflatten(0, vectors.shape[1:]) * vectors[0, :, :, None]).sum(1)


def _attend(
    layer: Any, call: Call, terms: _Terms, edge_attr: OptTensor, return_weights: bool | None
) -> Any:
    """The layer's output and, with `return_weights`, its edges and their weights."""
    loops = layer.add_self_loops
    if edge_attr is None and not return_weights:
        matrix = call.edges.derived(("attention", call.shape, loops), lambda: _matrix(layer, call))
        return _output(layer, call, matrix.with_weight(_weights(layer, matrix, terms)), terms)
    index, edge_attr = _with_loops(layer, call, call.edges.given, edge_attr)
    matrix = call.edges.numbered(call.shape, index, f"attention: {loops}")
    if edge_attr is None:
        weights = _weights(layer, matrix, terms)
    else:
        weights = _weights_with_attributes(layer, matrix, terms, edge_attr)
    if not return_weights:
        return _output(layer, call, matrix.with_weight(weights), terms)
    # The output is made of the very tensor that is returned, which so gets its gradient.
    by_edge = torch.empty_like(weights).index_copy(0, matrix.values, weights)
    return _output(layer, call, weighted(matrix, by_edge), terms), (index, by_edge)


def _weights(layer: Any, matrix: CSR, terms: _Terms) -> Tensor:
    weights = attention(matrix, terms.targets, terms.sources, terms.vector, layer.negative_slope)
    if layer.training and layer.dropout:
        return dropout(weights, layer.dropout) if layer.dropout < 1 else weights * 0
    return weights


def _weights_with_attributes(layer: Any, matrix: CSR, terms: _Terms, edge_attr: Tensor) -> Tensor:
    """The kernel knows only nodes. So each edge gets a source of its own, with its term added."""
    attributes = edge_attr.index_select(0, matrix.values).view(len(edge_attr), -1)
    sources = terms.sources.index_select(0, matrix.col).add_(layer._edge_terms(attributes))
    entries = torch.arange(len(sources), device=sources.device)
    apart = CSR(matrix.rowptr, entries, None, len(sources), check=False)
    return _weights(layer, apart, terms._replace(sources=sources))


def _output(layer: Any, call: Call, matrix: CSR, terms: _Terms) -> Tensor:
    out = spmm(matrix, terms.values)
    out = out if layer.concat else _by_head(layer, out).mean(1)
    if layer.res is not None and call.targets is not None:
        out = out.add_(project(layer.res, call.targets))
    return out if layer.bias is None else out.add_(layer.bias)


def _matrix(layer: Any, call: Call) -> CSR:
    source, target = _with_loops(layer, call, call.edges.index, None)[0]
    return CSR.from_pairs(target, source, None, call.shape)


def _with_loops(
    layer: Any, call: Call, index: Tensor, edge_attr: OptTensor
) -> tuple[Tensor, OptTensor]:
    if not layer.add_self_loops:
        return index, edge_attr
    others = remove_self_loops(index, edge_attr)
    return add_self_loops(*others, layer.fill_value, num_nodes=min(call.shape))


def _by_head(layer: Any, x: Tensor) -> Tensor:
    return x.unflatten(1, (layer.heads, -1))
