"""PyG's attention layers, a head at a time."""

from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric.typing import Adj, OptPairTensor, OptTensor, Size
from torch_geometric.utils import add_self_loops, remove_self_loops

from pyg_gnn.fused.base import Call, Fused, project
from pyg_gnn.ops import CSR, dropout, spmm
from pyg_gnn.ops.attention import attention


class _FusedAttention(Fused):
    reductions = ("sum",)

    def _fewest_edges(self: Any, channels: int) -> int:
        values = 150_000 if self.heads > 1 else 30_000  # PyG takes all heads in one pass.
        return max(values // self.out_channels, 32)

    def _call(self, *arguments: Any) -> Call | None:
        call = super()._call(*arguments)
        return None if call and call.edges.is_sparse and call.shape[0] != call.shape[1] else call


class GATConv(_FusedAttention, pyg.GATConv):
    original = pyg.GATConv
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
        plain = (edge_attr is None or self.lin_edge is None) and not return_attention_weights
        if not plain or (call := self._call(x, edge_index, None, size)) is None:
            return super().forward(x, edge_index, edge_attr, size, return_attention_weights)
        of_source, of_target = (self.lin_src, self.lin_dst) if self.lin is None else [self.lin] * 2
        values, ones = _by_head(self, of_source, call.sources), call.sources.new_ones(self.heads, 1)
        sources = _logits(of_source, self.att_src, call.sources)
        if call.targets is None:
            targets = values.new_zeros(self.heads, call.shape[0], 1)
        else:
            targets = _logits(of_target, self.att_dst, call.targets)
        return _attend(self, call, targets, sources, ones, values)


class GATv2Conv(_FusedAttention, pyg.GATv2Conv):
    original = pyg.GATv2Conv
    # propagate_type: (x: PairTensor, alpha: Tensor)
    # edge_updater_type: (x: PairTensor, edge_attr: OptTensor)

    def forward(
        self,
        x: Tensor | OptPairTensor,
        edge_index: Adj,
        edge_attr: OptTensor = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        plain = edge_attr is None and not return_attention_weights
        if not plain or (call := self._call(x, edge_index)) is None or call.targets is None:
            return super().forward(x, edge_index, edge_attr, return_attention_weights)
        values = _by_head(self, self.lin_l, call.sources)
        shared = self.share_weights and call.targets is call.sources
        of_targets = values if shared else _by_head(self, self.lin_r, call.targets)
        return _attend(self, call, of_targets, values, self.att[0], values)


def _by_head(layer: Any, linear: Any, x: Tensor) -> Tensor:
    """[heads, nodes, channels]"""
    return project(linear, x).unflatten(1, (layer.heads, -1)).transpose(0, 1).contiguous()


def _logits(linear: Any, vectors: Tensor, x: Tensor) -> Tensor:
    """[heads, nodes, 1] The `vectors` are folded into the weight, which is far smaller than `x`."""
    folded = (linear.weight.unflatten(0, vectors.shape[1:]) * vectors[0, :, :, None]).sum(1)
    return (folded @ x.T)[:, :, None]


def _attend(layer: Any, call: Call, *by_head: Tensor) -> Tensor:
    """`by_head` are the arguments of `attention`, and then the values that are summed."""
    loops, outputs = layer.add_self_loops, []
    matrix = call.edges.derived(("attention", call.shape, loops), lambda: _matrix(call, loops))
    for targets, sources, vector, values in zip(*by_head, strict=True):
        weights = attention(matrix, targets, sources, vector, layer.negative_slope)
        if layer.training and layer.dropout:
            weights = dropout(weights, layer.dropout) if layer.dropout < 1 else weights * 0
        outputs.append(spmm(matrix.with_weight(weights), values))
    out = torch.cat(outputs, 1) if layer.concat else torch.stack(outputs).mean(0)
    if layer.res is not None and call.targets is not None:
        out = out + project(layer.res, call.targets)
    return out if layer.bias is None else out + layer.bias


def _matrix(call: Call, loops: bool) -> CSR:
    index = call.edges.index
    if loops:
        index = add_self_loops(remove_self_loops(index)[0], num_nodes=min(call.shape))[0]
    return CSR.from_pairs(index[1], index[0], None, call.shape)
