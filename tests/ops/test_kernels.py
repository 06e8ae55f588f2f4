"""Each kernel against its reference, under signed random upstream gradients."""

import math
from importlib import import_module

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from pyg_gnn.ops import CSR, linear, relu_max, spmm, topk_readout, trace_backends, use_backend
from pyg_gnn.ops.adjacency import adjacency
from pyg_gnn.ops.memory import empty, zeros
from pyg_gnn.ops.spans import spans
from pyg_gnn.ops.take_rows import take_rows

pytestmark = pytest.mark.usefixtures("two_threads")

seeds = st.integers(0, 2**31)
channels = st.sampled_from([1, 7, 12, 32, 130])


def run(backend, name, operator, *inputs):
    """The operator's outputs, then its inputs' gradients."""
    inputs = [x.clone().requires_grad_() for x in inputs]
    with use_backend(backend), trace_backends() as ran:
        outputs = operator(*inputs)
    assert (name, backend) in ran
    with use_backend(backend), torch.no_grad():
        assert_close(operator(*inputs), outputs)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    torch.manual_seed(0)
    sum((y * torch.randn_like(y)).sum() for y in outputs if y.requires_grad).backward()
    return [*outputs, *(x.grad for x in inputs)]


def assert_matches_reference(backend, *job):
    assert_close(run(backend, *job), run("reference", *job), atol=1e-4, rtol=1e-4)


def random_matrix(rows, cols, entries, weighted, device):
    row, col = torch.randint(rows, (entries,)), torch.randint(cols, (entries,))
    weight = torch.randn(entries, device=device) if weighted else None
    return CSR.from_pairs(row.to(device), col.to(device), weight, (rows, cols))


@given(seeds, st.integers(1, 12), st.integers(1, 12), st.integers(0, 90), st.booleans())
def test_group_rows(seed, rows, cols, entries, weighted):
    def build(backend):
        torch.manual_seed(seed)
        with use_backend(backend):
            matrix = random_matrix(rows, cols, entries, weighted, "cpu")
            return [(m.rowptr, m.col, m.weight) for m in (matrix, matrix.T)]

    assert_close(build("cpu"), build("reference"))


@pytest.mark.parametrize("norm", [None, "mean", "symmetric"])
@given(seeds, st.integers(1, 12), st.integers(0, 3), st.integers(0, 60), st.booleans())
def test_adjacency(norm, seed, targets, more_sources, entries, loops):
    torch.manual_seed(seed)
    shape = targets, targets + more_sources * (norm != "symmetric")
    edges = torch.stack([torch.randint(size, (entries,)) for size in reversed(shape)], dim=1).T

    def dense(backend):
        with use_backend(backend), trace_backends() as ran:
            matrix = spmm(adjacency(edges, shape, loops=loops, norm=norm), torch.eye(shape[1]))
        assert ("adjacency", backend) in ran
        return matrix > 0 if loops and norm is None else matrix

    assert_close(dense("cpu"), dense("reference"))


@given(st.lists(st.integers(0, 5), min_size=1, max_size=6), st.lists(st.integers(0, 30)))
def test_spans(sizes, picks):
    ptr, index = torch.tensor([0, *sizes]).cumsum(0), torch.tensor(picks).long() % len(sizes)
    with use_backend("reference"):
        expected = spans(ptr, index)
    assert_close(spans(ptr, index), expected)
    assert expected[2].tolist() == [k for i in index for k in range(ptr[i], ptr[i + 1])]
    for outside in (-1, len(sizes)):
        with pytest.raises(IndexError):
            spans(ptr, torch.tensor([outside]))


@pytest.mark.parametrize("width", [4, 100])
def test_take_rows(width):
    x, index = torch.randn(50, width), torch.randint(50, (40_000,))
    assert torch.equal(take_rows(x, index), x[index])
    with pytest.raises(IndexError, match="from 1 to 50"):
        take_rows(x, index + 1)


def test_a_target_that_is_no_source_cannot_have_a_loop():
    with pytest.raises(ValueError, match="10 targets and 3 sources"):
        adjacency(torch.tensor([[0], [9]]), (10, 3), loops=True)


def test_large_tensors_begin_on_a_cache_line():
    for tensor in (empty(torch.ones(1), 4099, 1024), zeros(torch.device("cpu"), 4099, 1024)):
        assert (tensor.shape, tensor.data_ptr() % 64) == ((4099, 1024), 0)
    assert not tensor.any()


@pytest.mark.parametrize("pair", [(3, 0), (0, 3), (-1, 0), (0, -1)])
def test_an_entry_outside_the_matrix_is_refused(pair):
    with pytest.raises(IndexError, match="does not exist"):
        CSR.from_pairs(*torch.tensor([pair]).T, None, (3, 3))
    with pytest.raises(IndexError, match="does not exist"):
        adjacency(torch.tensor([pair]).T, (3, 3), loops=True, norm="mean")


@given(seeds, st.integers(1, 12), st.integers(1, 12), st.integers(0, 90), channels, st.booleans())
def test_spmm(kernels, seed, rows, cols, entries, width, weighted):
    backend, device = kernels
    torch.manual_seed(seed)
    matrix = random_matrix(rows, cols, entries, weighted, device)
    x = torch.randn(cols, width, device=device)
    assert_matches_reference(backend, "spmm", lambda x: spmm(matrix, x), x)


@given(seeds, st.integers(1, 12), st.integers(1, 12), st.integers(0, 90), channels, st.booleans())
def test_relu_max_with_ties(kernels, seed, rows, cols, entries, width, masked):
    backend, device = kernels
    torch.manual_seed(seed)
    matrix = random_matrix(rows, cols, entries, False, device)
    x = torch.randint(-2, 3, (cols, width), device=device).float()
    active = torch.rand(cols, device=device) < 0.7 if masked else None
    assert_matches_reference(backend, "relu_max", lambda x: relu_max(matrix, x, active), x)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_relu_max_gives_a_tie_to_the_lowest_node_and_keeps_nan(kernels):
    backend, device = kernels
    matrix = CSR.from_pairs(*torch.tensor([[0, 0, 0], [2, 1, 1]], device=device), None, (1, 3))
    x = torch.tensor([[9.0, 0], [1, torch.nan], [1, 5]], device=device, requires_grad=True)
    with use_backend(backend):
        out = relu_max(matrix, x)
    out[0, 0].backward()
    assert x.grad[:, 0].tolist() == [0, 1, 0]
    assert out[0, 1].isnan()


@given(
    seeds,
    st.lists(st.sampled_from([0, 1, 2, 5, 10, 37]), min_size=1, max_size=3),
    channels,
    st.sampled_from([0.3, 0.8, 1.0, 3.0]),
)
@settings(max_examples=12)  # Triton's interpreter is slow.
def test_topk_readout_with_ties(kernels, seed, sizes, width, ratio):
    backend, device = kernels
    torch.manual_seed(seed)
    ptr = torch.tensor([0, *sizes], device=device).cumsum(0)
    x = torch.randn(6, width)[torch.randint(6, (sum(sizes),))].to(device)  # repeated rows tie
    direction = torch.randn(width, device=device) / (2 * width**0.5)
    active = torch.rand(len(x), device=device) < 0.8

    def pool(x, direction):
        return topk_readout(x, direction, ptr, active, ratio)

    assert_matches_reference(backend, "topk_readout", pool, x, direction)


def test_topk_keeps_the_exact_share_and_the_first_of_equals(kernels):
    backend, device = kernels
    sizes = [1, 4, 5, 10, 15, 85]
    ptr = torch.tensor([0, *sizes], device=device).cumsum(0)
    x = torch.full((sum(sizes), 2), 50.0, device=device)  # tanh saturates
    with use_backend(backend):
        _, kept, _ = topk_readout(x, x[0], ptr, x[:, 0] > 0, 0.8)
    assert kept.tolist() == [i < math.ceil(4 * n / 5) for n in sizes for i in range(n)]


@pytest.mark.parametrize("avx512", [False, True])
@given(
    seeds,
    st.lists(st.sampled_from([64, 128, 100]), min_size=1, max_size=2),
    st.sampled_from([64, 192, 70, 96]),
    st.sampled_from([0.0, 0.2, 1.0]),
    st.booleans(),
    st.sampled_from([50_000, 1 << 20]),
)
def test_linear(monkeypatch, avx512, seed, widths, out, density, relu, chunk):
    monkeypatch.setattr(import_module("pyg_gnn.ops.linear"), "_CHUNK_VALUES", chunk)
    for module in ("linear", "dense_products", "sparse_products"):
        monkeypatch.setattr(f"pyg_gnn.ops.cpu.{module}.AVX512", avx512)
    torch.manual_seed(seed)
    rows = 2049 + seed % 200
    # Whole numbers sum exactly in any order, so both sides rectify the same values.
    parts = [torch.randint(-3, 4, (rows, w)) * (torch.rand(rows, w) < density) for w in widths]
    weight, bias = torch.randint(-3, 4, (out, sum(widths))), torch.randint(-30, 4, (out,))

    def layer(weight, bias, *parts):
        return linear(parts, weight, bias, relu=relu)

    job = "linear", layer, *(x.float() for x in (weight, bias, *parts))
    assert_close(run("cpu", *job), run("reference", *job), atol=2e-3, rtol=1e-4)


def test_linear_has_a_second_derivative():
    def slope(backend):
        torch.manual_seed(0)
        x, weight = (torch.randn(n, 64).relu().requires_grad_() for n in (2100, 64))
        with use_backend(backend):
            (grad,) = torch.autograd.grad(linear(x, weight).sin().sum(), x, create_graph=True)
        return torch.autograd.grad(grad.square().mean(), weight)

    assert_close(slope("cpu"), slope("reference"), atol=1e-4, rtol=1e-3)


def test_linear_skips_zeros():
    weight = torch.ones(64, 64).index_fill(1, torch.tensor(0), torch.inf).requires_grad_()
    x = torch.eye(64)[[1] * 2100]  # a library would multiply the infinity by zero
    assert linear(x, weight).eq(1).all()


def test_other_precisions_take_the_reference():
    matrix = random_matrix(3, 3, 5, True, "cpu")
    with trace_backends() as ran:
        assert spmm(matrix, torch.ones(3, 2, dtype=torch.float64)).dtype == torch.float64
    assert ran == {("spmm", "reference")}


def test_whole_numbers_take_the_reference():
    matrix = CSR.from_pairs(torch.tensor([0, 0]), torch.tensor([0, 1]), None, (1, 2))
    assert spmm(matrix, torch.arange(8).view(2, 4)).tolist() == [[4, 6, 8, 10]]


@pytest.mark.parametrize("ptr", [[0, 9], [0, 2], [1, 3], [0, 5, 3]])
def test_graphs_that_do_not_cover_the_nodes_are_refused(ptr):
    with pytest.raises(ValueError, match="ptr must rise"):
        topk_readout(torch.ones(3, 2), torch.ones(2), torch.tensor(ptr), torch.ones(3) > 0, 0.5)
