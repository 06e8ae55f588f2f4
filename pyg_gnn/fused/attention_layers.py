"""PyG's attention layers."""

from typing import Any, ClassVar, NamedTuple

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric.typing import Adj, OptPairTensor, OptTensor, Size
from torch_geometric.utils import add_self_loops, remove_self_loops

from pyg_gnn.fused.base import Call, Fused, is_plain, project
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
    passes: ClassVar[int]  # how much more PyG does for each edge than with a plain sum

    def _fewest_edges(self: Any, channels: int) -> int:
        return max(super()._fewest_edges(self.heads * self.out_channels * self.passes), 32)

    def _attention_call(
        self: Any, x: Any, edge_index: Any, size: Size, edge_attr: Any, with_weights: bool | None
    ) -> Call | None:
        by_edge = edge_attr is not None or with_weights
        if (call := self._call(x, edge_index, None, size)) is None:
            return None
        if by_edge and (call.edges.is_sparse or type(edge_index) is not Tensor):
            return None
        if edge_attr is not None and not (
            self.lin_edge is not None
            and is_plain(edge_attr[:, None] if edge_attr.dim() == 1 else edge_attr)
            and len(edge_attr) == edge_index.shape[1] > 0
        ):
            return None
        return None if call.edges.is_sparse and call.shape[0] != call.shape[1] else call

    def _attend(
        self: Any, call: Call, terms: _Terms, edge_attr: OptTensor, with_weights: bool | None
    ) -> Any:
        if edge_attr is None and not with_weights:
            key = "attention", call.shape, self.add_self_loops
            matrix = call.edges.derived(key, lambda: self._matrix(call))
            return self._summed(call, matrix, terms, self._weights(matrix, terms))
        index, edge_attr = self._with_loops(call, call.edges.given, edge_attr)
        matrix = scored = call.edges.places(call.shape, index, f"attention: {self.add_self_loops}")
        if edge_attr is not None:  # Each entry is scored as a source of its own.
            by_entry = edge_attr.index_select(0, matrix.values)
            own = self._edge_terms(by_entry.view(len(by_entry), -1))
            terms = terms._replace(sources=terms.sources.index_select(0, matrix.col).add_(own))
            entries = torch.arange(len(own), device=own.device)
            scored = CSR(matrix.rowptr, entries, None, len(own), check=False)
        weights = self._weights(scored, terms)
        out = self._summed(call, matrix, terms, weights)
        if not with_weights:
            return out
        return out, (index, torch.empty_like(weights).index_copy(0, matrix.values, weights))

    def _weights(self: Any, matrix: CSR, terms: _Terms) -> Tensor:
        weights = attention(matrix, terms.targets, terms.sources, terms.vector, self.negative_slope)
        if self.training and self.dropout:
            return dropout(weights, self.dropout) if self.dropout < 1 else weights * 0
        return weights

    def _summed(self: Any, call: Call, matrix: CSR, terms: _Terms, weights: Tensor) -> Tensor:
        out = spmm(matrix.with_weight(weights), terms.values)
        out = out if self.concat else self._by_head(out).mean(1)
        if self.res is not None and call.targets is not None:
            out = out.add_(project(self.res, call.targets))
        return out if self.bias is None else out.add_(self.bias)

    def _matrix(self, call: Call) -> CSR:
        source, target = self._with_loops(call, call.edges.index)[0]
        return CSR.from_pairs(target, source, None, call.shape)

    def _with_loops(
        self: Any, call: Call, index: Tensor, edge_attr: OptTensor = None
    ) -> tuple[Tensor, OptTensor]:
        if not self.add_self_loops:
            return index, edge_attr
        others = remove_self_loops(index, edge_attr)
        return add_self_loops(*others, self.fill_value, num_nodes=min(call.shape))

    def _by_head(self: Any, x: Tensor) -> Tensor:
        return x.unflatten(1, (self.heads, -1))


class GATConv(_FusedAttention, pyg.GATConv):
    original, passes = pyg.GATConv, 1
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
        used = None if self.lin_edge is None else edge_attr, return_attention_weights
        if (call := self._attention_call(x, edge_index, size, *used)) is None:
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
        return self._attend(call, terms, *used)

    def _edge_terms(self, edge_attr: Tensor) -> Tensor:
        return (edge_attr @ _folded(self.lin_edge, self.att_edge).T)[..., None]


class GATv2Conv(_FusedAttention, pyg.GATv2Conv):
    original, passes = pyg.GATv2Conv, 4
    # propagate_type: (x: PairTensor, alpha: Tensor)
    # edge_updater_type: (x: PairTensor, edge_attr: OptTensor)

    def forward(
        self,
        x: Tensor | OptPairTensor,
        edge_index: Adj,
        edge_attr: OptTensor = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        used = edge_attr, return_attention_weights
        call = self._attention_call(x, edge_index, None, *used)
        if call is None or call.targets is None:
            return super().forward(x, edge_index, edge_attr, return_attention_weights)
        values = project(self.lin_l, call.sources)
        shared = self.share_weights and call.targets is call.sources
        targets = values if shared else project(self.lin_r, call.targets)
        terms = _Terms(self._by_head(targets), self._by_head(values), self.att[0], values)
        return self._attend(call, terms, *used)

    def _edge_terms(self, edge_attr: Tensor) -> Tensor:
        return self._by_head(project(self.lin_edge, edge_attr))


def _folded(linear: Any, vectors: Tensor) -> Tensor:
    """[heads, inputs] A projection and then each head's vector, as one small weight."""
    return (linear.weight.unflatten(0, vectors.shape[1:]) * vectors[0, :, :, None]).sum(1)
