from collections import Counter
from itertools import combinations

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare
from torch.testing import assert_close

from pyg_gnn.ops import (
    CSR,
    dropout,
    random_walk,
    renumber,
    sample_neighbors,
    spmm,
    trace_backends,
    use_backend,
)

pytestmark = pytest.mark.usefixtures("two_threads")


def with_degrees(*degrees):
    """Node i's neighbours are nodes of their own, which have none."""
    rowptr = torch.tensor([0, *degrees, *[0] * sum(degrees)]).cumsum(0)
    return CSR(rowptr, len(degrees) + torch.arange(sum(degrees)), None, len(rowptr) - 1)


def rows_of(matrix):
    return [row.tolist() for row in matrix.col.split(matrix.rowptr.diff().tolist())]


def test_degrees_0_3_and_100_give_0_3_and_5_distinct_true_neighbours(kernels):
    backend, device = kernels
    graph, nodes = with_degrees(0, 3, 100), torch.arange(3, device=device)
    with use_backend(backend), trace_backends() as ran:
        rows = rows_of(sample_neighbors(graph.to(device), nodes, 5, nodes[2]))
    assert ran == {("sample_neighbors", backend)}
    assert [row[0] for row in rows] == [0, 1, 2]
    assert [len(set(row[1:])) for row in rows] == [len(row) - 1 for row in rows] == [0, 3, 5]
    assert all(set(row[1:]) <= set(true) for row, true in zip(rows, rows_of(graph), strict=False))


@pytest.mark.parametrize("varied", ["node", "seed"])
def test_every_subset_is_equally_likely(varied):
    graph, nodes = with_degrees(*[6] * 3000), torch.arange(3000)
    if varied == "node":
        picks = sample_neighbors(graph, nodes, 3, torch.tensor(1)).col.view(-1, 4)
    else:
        picks = torch.stack([sample_neighbors(graph, nodes[:1], 3, seed).col for seed in nodes])
    counts = Counter(frozenset(row) for row in (picks[:, 1:] % 6).tolist())
    assert chisquare([counts[frozenset(c)] for c in combinations(range(6), 3)]).pvalue > 0.001


def test_each_neighbour_of_a_hub_is_equally_likely():
    picks = sample_neighbors(with_degrees(*[100] * 2000), torch.arange(2000), 5, torch.tensor(0))
    assert chisquare((picks.col.view(-1, 6)[:, 1:] % 100).flatten().bincount()).pvalue > 0.001


@settings(max_examples=12)
@given(
    st.lists(st.integers(0, 12), min_size=1, max_size=6),
    st.sampled_from([None, 1, 3, 4]),
    st.integers(0, 2**32 - 1),
    st.booleans(),
)
def test_kernels_draw_what_the_reference_draws(kernels, degrees, fanout, seed, padded):
    backend, device = kernels
    graph, nodes = with_degrees(*degrees), torch.tensor([0, *range(len(degrees))])
    with use_backend("reference"):
        expected = sample_neighbors(graph, nodes, fanout, torch.tensor(seed), padded=padded)
    with use_backend(backend):
        seed = torch.tensor(seed, device=device)
        found = sample_neighbors(graph.to(device), nodes.to(device), fanout, seed, padded=padded)
    assert rows_of(found) == rows_of(expected)


def test_a_node_that_does_not_exist_is_refused():
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        sample_neighbors(with_degrees(2), torch.tensor([3]), 1, torch.tensor(0))


@given(st.lists(st.integers(0, 20), min_size=1), st.lists(st.integers(0, 20)))
def test_renumbering_keeps_the_targets_first(nodes, col):
    nodes, col = torch.tensor(nodes), torch.tensor(col, dtype=torch.int64)
    sources, local = renumber(nodes, col)
    assert sources[: len(nodes)].equal(nodes)
    assert sources[local].equal(col)
    assert len(sources) == len(nodes) + len(set(col.tolist()) - set(nodes.tolist()))
    with use_backend("reference"):
        assert_close(renumber(nodes, col), (sources, local))


def test_a_walk_follows_edges_and_rests_where_there_are_none():
    ring = torch.arange(50)
    graph = CSR.from_pairs(ring.repeat(2), torch.cat([ring - 1, ring + 1]) % 50, None, (51, 51))
    walks = random_walk(graph, torch.arange(51), 5, torch.tensor([7]))
    assert set((walks[:, :50].diff(dim=0, prepend=ring[None]) % 50).flatten().tolist()) == {1, 49}
    assert (walks[:, 50] == 50).all()


def test_dropout_keeps_the_mean_and_its_gradient_has_the_same_mask():
    torch.manual_seed(0)
    x = torch.ones(2000, 64, requires_grad=True)
    out = dropout(x, 0.75)
    assert out.unique().tolist() == [0, 4]
    assert (out.mean(0) - 1).abs().max() < 0.2
    assert (
        abs(torch.corrcoef(torch.stack([out.flatten(), dropout(x, 0.75).flatten()]))[0, 1]) < 0.02
    )
    upstream = torch.randn_like(x)
    assert_close(torch.autograd.grad(out, x, upstream)[0], upstream * out)
    assert dropout(x, 0.75, training=False) is x


def test_sparse_features_drop_and_select_like_dense_ones():
    torch.manual_seed(0)
    dense, index = torch.randn(9, 7).relu(), torch.tensor([4, 0, 4])
    row, col = dense.nonzero().T
    sparse = CSR.from_pairs(row, col, dense[row, col], dense.shape)
    assert_close(spmm(sparse.index_select(0, index), torch.eye(7)), dense[index])
    dropped = dropout(sparse, 0.5)
    assert 0 < dropped.weight.count_nonzero() < len(row)
    assert_close(spmm(dropped.T, torch.eye(9)).T, spmm(dropped, torch.eye(7)))
