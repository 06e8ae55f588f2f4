"""The operators behind attention and ranking, beside plain torch."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize
from torch.testing import assert_close

from pyg_gnn.ops import CSR, sddmm, top_k, use_backend
from pyg_gnn.ops.softmax_weights import Catalogue


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@given(st.integers(1, 700), st.integers(1, 300), st.sampled_from([2, 10_000]), st.integers(0, 99))
def test_top_k_is_the_start_of_a_stable_sort(backend, two_threads, width, k, levels, seed):
    generator = torch.Generator().manual_seed(seed)
    scores = torch.randint(-levels, levels, (5, width), generator=generator) / -7
    scores[0, ::3] = -torch.inf
    with use_backend(backend):
        found = top_k(scores, min(k, width))
    assert_close(found, scores.sort(dim=1, descending=True, stable=True).indices[:, :k])


def test_sddmm_and_two_derivatives(kernels):
    backend, device = kernels
    generator = torch.Generator().manual_seed(0)
    row, col = (torch.randint(size, (60,), generator=generator).to(device) for size in (7, 9))
    matrix, results = CSR.from_pairs(row, col, None, (7, 9)), []
    sides = [torch.randn(n, 20, generator=generator).to(device).requires_grad_() for n in (7, 9)]
    for name in (backend, "reference"):
        with use_backend(name):
            out = sddmm(matrix, *sides)
            first = torch.autograd.grad(out.sin().sum(), sides, create_graph=True)
            second = torch.autograd.grad(sum(grad.sin().sum() for grad in first), sides)
        results.append([out, *first, *second])
    assert_close(*results, atol=2e-3, rtol=1e-3)
    assert_close(results[0][0], (sides[0] @ sides[1].T)[matrix.row, matrix.col], atol=1e-4, rtol=0)


@given(st.integers(1, 200), st.integers(1, 40), st.integers(1, 70))
def test_softmax_weights(two_threads, items, queries, channels):
    generator = torch.Generator().manual_seed(items)
    vectors, rows = (
        normalize(torch.randn(n, channels, generator=generator)) for n in (items, queries)
    )
    known = torch.rand(items, generator=generator) < 0.8
    catalogue, expected = Catalogue(vectors, known), (16 * rows @ vectors.T).exp() * known
    for backend in ("cpu", "reference"):
        with use_backend(backend):
            sums = catalogue.softmax_weights(
                16 * rows, out := torch.empty(queries, catalogue.width)
            )
        assert_close((out[:, :items], sums), (expected, expected.sum(1)), rtol=3e-5, atol=0)
        assert not out[:, items:].any()
