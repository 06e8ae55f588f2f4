"""`place` is [nodes]: where each stands among the kept ones, or -1."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_gnn.ops.cpu.gating import quota_of, score_of, sort_key, through_gate
from pyg_gnn.ops.cpu.launch import parallel, serial, sums_by_thread
from pyg_gnn.ops.cpu.rows import share_of
from pyg_gnn.ops.cpu.simd import load_like, store, zeros
from pyg_gnn.ops.cpu.tiles import lanes_dividing
from pyg_gnn.ops.memory import empty, empty_like


def forward(x: Tensor, direction: Tensor, graph: Tensor, ratio: float) -> tuple[Tensor, ...]:
    owner = graph.contiguous().numpy()
    score, keys = np.empty(len(owner), np.float32), np.empty(len(owner), np.int64)
    _score(lanes_dividing(x.shape[1]))(x, direction, score, keys)
    keys.sort()
    nodes, place = np.empty_like(keys), np.empty_like(keys)
    nodes = nodes[: _choose(keys, owner, np.bincount(owner), ratio, nodes, place)]
    gated, score = empty(x, len(nodes), x.shape[1]), score.take(nodes)
    _gate(x, nodes, score, gated)
    return gated, *map(torch.from_numpy, (score, nodes, place))


def backward(x: Tensor, direction: Tensor, *rest: Tensor) -> tuple[Tensor, Tensor]:
    grad_x, sums = empty_like(x), sums_by_thread(*direction.shape)
    _backward(lanes_dividing(x.shape[1]))(x, direction, *rest, grad_x, sums)
    return grad_x, torch.from_numpy(sums.sum(0))


def surviving_edges(edge_index: Tensor, place: Tensor) -> tuple[Tensor, Tensor]:
    ends = np.ascontiguousarray(edge_index.numpy())
    renumbered, edges = np.empty_like(ends), np.empty_like(ends[0])
    count = _filter(ends, place.numpy(), renumbered, edges)
    return torch.from_numpy(renumbered[:, :count].copy()), torch.from_numpy(edges[:count])


@cache
def _score(lanes: int) -> Any:
    @parallel
    def kernel(
        x: np.ndarray,
        direction: np.ndarray,
        score: np.ndarray,
        keys: np.ndarray,
        part: int,
        parts: int,
    ) -> None:
        """`keys` sort by falling score and then by node, which is in their low half."""
        for i in range(*share_of(len(x), part, parts)):
            score[i] = score_of(zeros(lanes), x, i, direction)
            keys[i] = -sort_key(score[i]) << 32 | i

    return kernel


@serial
def _choose(
    keys: np.ndarray,
    graph: np.ndarray,
    size: np.ndarray,
    ratio: float,
    nodes: np.ndarray,
    place: np.ndarray,
) -> int:
    """Deal the nodes, best first, to their graphs until each has its quota."""
    cursor, end, count = np.empty_like(size), np.empty_like(size), 0
    for g in range(len(size)):
        cursor[g] = count
        count += quota_of(size[g], ratio)
        end[g] = count
    for key in keys:
        i = key & 0xFFFFFFFF
        g, place[i] = graph[i], -1
        if cursor[g] < end[g]:
            nodes[cursor[g]], place[i] = i, cursor[g]
            cursor[g] += 1
    return count


@parallel
def _gate(
    x: np.ndarray, nodes: np.ndarray, score: np.ndarray, gated: np.ndarray, part: int, parts: int
) -> None:
    for k in range(*share_of(len(nodes), part, parts)):
        i, gate = nodes[k], score[k]
        for c in range(x.shape[1]):
            gated[k, c] = x[i, c] * gate


@serial
def _filter(ends: np.ndarray, place: np.ndarray, renumbered: np.ndarray, edges: np.ndarray) -> int:
    count = 0
    for e in range(len(edges)):
        if not (0 <= ends[0, e] < len(place) and 0 <= ends[1, e] < len(place)):
            raise IndexError("an edge names a node that does not exist")
        source, target = place[ends[0, e]], place[ends[1, e]]
        renumbered[0, count], renumbered[1, count], edges[count] = source, target, e
        count += (source >= 0) & (target >= 0)  # no branch on this: it is too hard to predict
    return count


@cache
def _backward(lanes: int) -> Any:
    @parallel
    def kernel(
        x: np.ndarray,
        direction: np.ndarray,
        score: np.ndarray,
        place: np.ndarray,
        grad: np.ndarray,
        grad_score: np.ndarray,
        grad_x: np.ndarray,
        sums: np.ndarray,
        part: int,
        parts: int,
    ) -> None:
        channels, zero, own_sums = x.shape[1], zeros(lanes), sums[part]
        for i in range(*share_of(len(x), part, parts)):
            k = place[i]
            for c in range(0, channels, lanes):
                store(
                    grad_x,
                    i * channels + c,
                    load_like(grad, k * channels + c, zero) if k >= 0 else zero,
                )
            if k >= 0:
                through_gate(zero, i, x, direction, score[k], grad_score[k], grad_x, own_sums)

    return kernel
