"""Outputs and all gradients of the fused layers beside PyG's, over their arguments."""

import copy

import pytest
import torch
import torch_geometric.nn as pyg
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves
from torch_geometric import EdgeIndex
from torch_geometric.utils import to_torch_coo_tensor, to_torch_csr_tensor

from pyg_gnn import fused
from pyg_gnn.ops import trace_backends, use_backend

pytestmark = [
    pytest.mark.usefixtures("at_any_size"),
    pytest.mark.filterwarnings("ignore:.*[Ss]parse"),
]
FLAG, WIDTH = st.booleans(), st.sampled_from([1, 3, 8, 19])
AGGR = st.sampled_from(["sum", "mean", "max", "min"])
ATTENTION = dict.fromkeys(["concat", "add_self_loops", "bias", "residual"], FLAG)
ATTENTION |= {
    "heads": st.sampled_from([1, 3, 4]),
    "negative_slope": st.sampled_from([0.2, 0.0, 1.5]),
}
ATTENTION |= {
    "edge_dim": st.sampled_from([None, 1, 3]),
    "fill_value": st.sampled_from(["mean", 2.0]),
}
OPTIONS = {
    "GCNConv": {"add_self_loops": st.sampled_from([None, False])}
    | dict.fromkeys(["improved", "normalize", "bias"], FLAG),
    "SAGEConv": {"aggr": AGGR} | dict.fromkeys(["normalize", "root_weight", "bias"], FLAG),
    "GraphConv": {"aggr": AGGR, "bias": FLAG},
    "GINConv": {"aggr": AGGR, "train_eps": FLAG, "eps": st.just(0.3)},
    "GATConv": ATTENTION,
    "GATv2Conv": ATTENTION | {"share_weights": FLAG},
}
FORMS = ["plain", "plain", "bipartite", "no targets", "csr", "coo", "EdgeIndex"]


def example(name, data, device="cpu"):
    """PyG's layer, its arguments, the tensors among those, and whether a kernel can take them."""
    torch.manual_seed(data.draw(st.integers(0, 1000)))
    options, form = (
        data.draw(st.fixed_dictionaries(OPTIONS[name])),
        data.draw(st.sampled_from(FORMS)),
    )
    extreme = options.get("aggr") in ("max", "min")
    lacks = {"GCNConv": ["bipartite", "no targets"], "GATv2Conv": ["no targets"]}.get(name, [])
    gpu_lacks = extreme and device != "cpu" and form == "csr"
    form = "plain" if gpu_lacks or form in lacks or (extreme and form == "coo") else form
    sources, width, out = data.draw(st.integers(2, 12)), data.draw(WIDTH), data.draw(WIDTH)
    targets = data.draw(st.integers(1, 12)) if form in ("bipartite", "no targets") else sources
    if targets > sources and "fill_value" in options:  # PyG cannot take such a mean.
        options["fill_value"] = 2.0
    sizes = (torch.nn.Linear(width, out),) if name == "GINConv" else (width, out)
    layer, count = getattr(pyg, name)(*sizes, **options).to(device), data.draw(st.integers(1, 50))
    for parameter in layer.parameters():
        parameter.data.normal_(std=0.5)
    edges = torch.stack([torch.randint(n, (count,)) for n in (sources, targets)]).to(device)
    x, own = (torch.randn(n, width).to(device).requires_grad_() for n in (sources, targets))
    weight, inputs, more = torch.rand(count).to(device) + 0.1, [x], {}
    if form in ("csr", "coo"):
        to_sparse = to_torch_csr_tensor if form == "csr" else to_torch_coo_tensor
        edges = to_sparse(edges.flip(0), weight, size=sources)
    elif name in ("GCNConv", "GraphConv") and data.draw(FLAG):
        edges = edges.unique(dim=1).contiguous()  # Of repeated loops, PyG keeps any one.
        more["edge_weight"] = weight[: edges.shape[1]].requires_grad_()
        inputs.append(more["edge_weight"])
    elif "heads" in options and form != "EdgeIndex":
        more["return_attention_weights"] = data.draw(st.sampled_from([None, True]))
        if options["edge_dim"]:
            more["edge_attr"] = torch.randn(count, options["edge_dim"]).to(device).squeeze(1)
            inputs.append(more["edge_attr"].requires_grad_())
    edges = EdgeIndex(edges, sparse_size=(sources, targets)) if form == "EdgeIndex" else edges
    if form == "bipartite":
        x, inputs = (x, own), [*inputs, own]
    elif form == "no targets":
        x, more = (x, None), more | {"size": (sources, targets)}
    return layer, (x, edges), more, inputs


def results(layer, args, more, inputs, order):
    found, leaves = tree_leaves(layer(*args, **more)), [*inputs, *layer.parameters()]
    loss = sum(part.sin().sum() for part in found)
    for last in [False] * (order - 1) + [True]:
        grads = torch.autograd.grad(loss, leaves, create_graph=not last, materialize_grads=True)
        loss, found = sum(grad.sin().sum() for grad in grads), [*found, *grads]
    return found


def assert_alike(found, expected):
    for own, theirs in zip(found, expected, strict=True):
        assert_close(own, theirs, atol=2e-3 * max(theirs.abs().max().item(), 1), rtol=0)


@pytest.mark.parametrize("name", OPTIONS)
@settings(max_examples=40)
@given(data=st.data())
def test_outputs_and_two_derivatives(name, two_threads, data):
    layer, args, more, inputs = example(name, data)
    ours = fused.accelerate(copy.deepcopy(layer))
    order = data.draw(st.integers(1, 2)) if args[1].layout == torch.strided else 1
    with trace_backends() as ran:
        found = results(ours, args, more, inputs, order)
    assert {("spmm", "cpu"), ("relu_max", "cpu")} & ran
    assert_alike(found, results(layer, args, more, inputs, order))


@pytest.mark.parametrize("name", ["GraphConv", "GATv2Conv"])
@settings(max_examples=8)
@given(data=st.data())
def test_on_triton(name, data):
    pytest.importorskip("triton")
    layer, *call = example(name, data, "cuda" if torch.cuda.is_available() else "cpu")
    with use_backend("cuda"):
        found = results(fused.accelerate(copy.deepcopy(layer)), *call, 1)
    assert_close(found, results(layer, *call, 1), atol=2e-3, rtol=1e-3)


@given(st.integers(0, 1000), st.sampled_from([0.3, 0.8, 2]), FLAG)
def test_topk_pooling(seed, ratio, thresholded):
    torch.manual_seed(seed)
    layer = pyg.TopKPooling(8, ratio, min_score=0.1 if thresholded else None)
    x, edges, batch = (
        torch.randn(30, 8).requires_grad_(),
        torch.randint(30, (2, 80)),
        torch.arange(30) // 7,
    )
    ours, args = fused.accelerate(copy.deepcopy(layer)), (x, edges, torch.randn(80, 2), batch)
    assert_close(ours(*args), layer(*args))
    for pool in (ours, layer):
        pool.register_forward_hook(lambda _, __, out: out[0] + out[-1][:, None])
    assert_alike(*(results(pool, args, {}, [x], 2) for pool in (ours, layer)))


def test_gin_lends_its_network_our_products():
    torch.manual_seed(0)
    layer, x = pyg.GINConv(pyg.MLP([64, 64, 3], act="tanh")), torch.randn(2100, 64).requires_grad_()
    call = (x, torch.randint(2100, (2, 3000))), {}, [x], 1
    with trace_backends() as ran:
        found = results(fused.accelerate(copy.deepcopy(layer)), *call)
    assert ("linear", "cpu") in ran
    assert_alike(found, results(layer, *call))


@given(st.integers(0, 1000), WIDTH, st.sampled_from([None, 9]))
def test_global_max_pool(seed, width, size):
    torch.manual_seed(seed)
    x, batch = torch.randn(12, width, requires_grad=True), torch.randint(7, (12,))
    with trace_backends() as ran:
        ours, theirs = (side.global_max_pool(x, batch, size) for side in (fused, pyg))
    assert ("relu_max", "cpu") in ran
    assert_close(*([y, *torch.autograd.grad(y.sin().sum(), x)] for y in (ours, theirs)))
    assert_close(torch.jit.script(fused.global_max_pool)(x, batch, size), theirs)


@pytest.mark.parametrize("weighted", [False, True])
def test_of_tied_maxima_the_lowest_node_takes_the_gradient(kernels, weighted):
    backend, device = kernels
    x = torch.tensor([[-5.0], [-2], [-2], [9]], device=device, requires_grad=True)
    edges = torch.tensor([[2, 1, 1, 0], [3, 3, 3, 3]], device=device)
    layer = fused.GraphConv(1, 1, aggr="max", bias=False).to(device)
    layer.lin_rel.weight.data.fill_(1)
    layer.lin_root.weight.data.zero_()
    with use_backend(backend):
        out = layer(x, edges, x.new_ones(4) if weighted else None)
    out.sum().backward()
    assert (out.flatten().tolist(), x.grad.flatten().tolist()) == ([0, 0, 0, -2], [0, 1, 0, 0])


def test_attention_dropout_drops_weights_and_keeps_the_mean():
    torch.manual_seed(0)
    layer, x = fused.GATConv(1, 1, dropout=0.25, bias=False), torch.ones(20_000, 1)
    out = layer(x, torch.zeros(2, 0, dtype=torch.long)) / layer.lin.weight
    assert (out == 0).float().mean().item() == pytest.approx(0.25, abs=0.02)
    assert out.mean().item() == pytest.approx(1, abs=0.02)
