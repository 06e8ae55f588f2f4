"""Our layers against PyG's, and their fused path against their own `propagate`."""

import pytest
import torch
import torch_geometric.nn as pyg
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import set_masks

from pyg_gnn.nn import GCNConv, SAGEConv, TopKPooling
from pyg_gnn.ops import trace_backends, use_backend

LAYERS = {
    "gcn_conv": lambda: GCNConv(5, 8),
    **{a: lambda a=a: SAGEConv(5, 8, a) for a in ("max", "mean", "gcn", "lstm")},
}


@st.composite
def graphs(draw):
    """Directed, with repeated edges, loops and isolated nodes, or no edges at all."""
    torch.manual_seed(draw(st.integers(0, 2**31)))
    nodes = draw(st.integers(1, 9))
    return torch.randn(nodes, 5), torch.randint(nodes, (2, draw(st.integers(0, 30))))


def output_and_gradients(layer, x, *args):
    x = x.clone().requires_grad_()
    out = layer(x, *args)
    torch.manual_seed(0)
    names, parameters = zip(*layer.named_parameters(), strict=True)
    grads = torch.autograd.grad(out, [x, *parameters], torch.randn_like(out))
    return out, dict(zip(["x", *names], grads, strict=True))


@given(graphs(), st.booleans())
def test_gcn_conv_equals_pygs(graph, weighted):
    x, edges = graph
    if weighted:
        edges = edges.unique(dim=1)  # PyG does not say which of two loops' weights it keeps
    args = x, edges, torch.rand(edges.shape[1]) + 0.1 if weighted else None
    ours, theirs = GCNConv(5, 8), pyg.GCNConv(5, 8)
    torch.nn.init.normal_(theirs.bias)
    ours.load_state_dict(theirs.state_dict())
    with trace_backends() as ran:
        result = output_and_gradients(ours, *args)
    assert ("spmm", "cpu") in ran
    assert_close(result, output_and_gradients(theirs, *args))


@pytest.mark.parametrize("name", LAYERS)
@given(graphs())
def test_fused_path_equals_propagate(name, graph):
    layer = LAYERS[name]().eval()
    with trace_backends() as ran:
        fused = output_and_gradients(layer, *graph)
    assert ("adjacency", "cpu") in ran
    calls = []
    layer.register_message_forward_hook(lambda *_: calls.append(1))
    assert_close(fused, output_and_gradients(layer, *graph))
    assert calls


def test_edge_weights_can_be_learned():
    x, edges = torch.randn(3, 5), torch.tensor([[0, 1, 2], [1, 2, 1]])
    ours, theirs = GCNConv(5, 8), pyg.GCNConv(5, 8)
    ours.load_state_dict(theirs.state_dict())
    weight = torch.rand(3, requires_grad=True)
    assert_close(*(torch.autograd.grad(f(x, edges, weight).sum(), weight) for f in (ours, theirs)))


def test_a_layer_sees_each_new_graph():
    layer, x, edges = GCNConv(5, 8), torch.randn(3, 5), torch.tensor([[0], [1]])
    before = layer(x, edges)
    edges[1] = 2
    assert not torch.equal(before, layer(x, edges))


def test_a_subclass_is_not_bypassed():
    class Silent(SAGEConv):
        def message(self, x_j):
            return torch.zeros(len(x_j), self.out_channels)

    layer, x = Silent(5, 8), torch.randn(3, 5)
    expected = layer.update_lin(torch.cat([torch.zeros(3, 8), x], dim=1)).relu()
    assert_close(layer(x, torch.tensor([[0, 1], [1, 2]])), expected)


@pytest.mark.parametrize("name", ["gcn_conv", "max", "mean", "gcn"])
@pytest.mark.parametrize("loops", [[], [2], [3, 1, 0, 2]])
def test_an_edge_mask_reaches_the_edge_that_it_names(name, loops):
    torch.manual_seed(0)
    edges = torch.tensor([[*loops, 3, 0], [*loops, 2, 1]])
    layer, x, mask = LAYERS[name](), torch.randn(4, 5), torch.ones(edges.shape[1])
    mask.requires_grad_()
    set_masks(layer, mask, edges, apply_sigmoid=False)
    layer(x, edges)[1].sum().backward()
    assert mask.grad[-1] != 0
    assert mask.grad[-2] == 0


def test_layers_work_in_a_pyg_model_under_an_explainer():
    model = pyg.Sequential(
        "x, edge_index",
        [(SAGEConv(5, 8), "x, edge_index -> x"), (GCNConv(8, 2), "x, edge_index -> x")],
    )
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(model, GNNExplainer(epochs=3), "model", config, edge_mask_type="object")
    edges = torch.tensor([[0, 3], [1, 2]])
    mask = explainer(torch.randn(4, 5), edges, index=1).edge_mask
    assert mask[0] > 0
    assert mask[1] == 0


@pytest.mark.parametrize("name", ["gcn_conv", "max"])
def test_layers_can_be_compiled(name):
    layer, x, edges = LAYERS[name](), torch.randn(4, 5), torch.tensor([[0, 3], [1, 2]])
    assert_close(torch.compile(layer, backend="eager", fullgraph=True)(x, edges), layer(x, edges))


@given(graphs(), st.sampled_from([0.5, 0.8, 1, 2]), st.booleans())
def test_topk_pooling_equals_pygs(graph, ratio, grouped):
    x, edges = graph
    batch = torch.arange(len(x)) // 5 if grouped else torch.arange(len(x)) % 2
    ours, theirs = TopKPooling(5, ratio), pyg.TopKPooling(5, ratio)
    ours.load_state_dict(theirs.state_dict())
    args = x / 4, edges, torch.randn(edges.shape[1]), batch
    assert_close(ours(*args), theirs(*args))
    assert "TopKPool" in ours(*args)[0].grad_fn.name()

    def gradients(pool):
        x = args[0].clone().requires_grad_()
        out, *_, score = pool(x, *args[1:])
        return torch.autograd.grad(out.sin().sum() + score.sum(), [x, pool.select.weight])

    assert_close(gradients(ours), gradients(theirs))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_topk_pooling_breaks_ties_by_index_in_any_precision(dtype):
    pool = TopKPooling(2, 0.8).to(dtype)
    batch = torch.tensor([0] * 5 + [1] * 84)
    x = torch.ones(89, 2, dtype=dtype)
    kept = pool(x, torch.empty(2, 0, dtype=torch.long), batch=batch)[4]
    assert kept.tolist() == [*range(4), *range(5, 5 + 68)]


@given(st.integers(0, 2**31), st.integers(0, 200), st.sampled_from([0.1, 0.8, 7]), st.booleans())
def test_topk_pooling_equals_its_reference_on_ties_and_nan(seed, nodes, ratio, spoilt):
    torch.manual_seed(seed)
    rows = torch.randn(6, 40).index_fill(0, torch.tensor(0), -torch.nan if spoilt else 0) / 4
    x, batch = rows[torch.randint(6, (nodes,))], torch.randint(9, (nodes,))
    args = x, torch.randint(max(nodes, 1), (2, 2 * nodes)), torch.randn(2 * nodes, 3), batch
    pool = TopKPooling(40, ratio)
    with use_backend("reference"):
        expected = pool(*args)
    assert_close(pool(*args), expected, equal_nan=True)


@pytest.mark.parametrize("make", [*LAYERS.values(), lambda: TopKPooling(5)])
@pytest.mark.parametrize("wrap", [EdgeIndex, lambda edges: edges.T.contiguous().T])
def test_edges_may_be_an_edge_index_object_or_strided(make, wrap):
    layer, x, edges = make().eval(), torch.randn(4, 5), torch.tensor([[0, 3, 1], [1, 2, 2]])
    assert_close(layer(x, wrap(edges)), layer(x, edges))
