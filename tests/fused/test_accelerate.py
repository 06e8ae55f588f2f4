"""`accelerate`, and all that must go on working after it."""

import copy
import gc
import io
import pickle
from functools import partial

import pytest
import torch
import torch_geometric.nn as pyg
from onnx.reference import ReferenceEvaluator
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks

from pyg_gnn import fused
from pyg_gnn.fused import edges as shared
from pyg_gnn.ops import trace_backends

pytestmark = [
    pytest.mark.usefixtures("at_any_size"),
    pytest.mark.filterwarnings("ignore:.*(jit|trace)"),
]
MODELS = {
    "GCN": lambda width: pyg.GCN(width, 8, 2, 3),
    "GraphSAGE": lambda width: pyg.GraphSAGE(width, 8, 2, 3),
    "GIN": lambda width: pyg.GIN(width, 8, 2, 3),
    "GAT": lambda width: pyg.GAT(width, 8, 2, 3, heads=2),
    "GATv2": lambda width: pyg.GAT(width, 8, 2, 3, heads=2, v2=True),
}


@pytest.fixture
def graph():
    torch.manual_seed(0)
    edges = torch.randint(20, (2, 70))
    return torch.randn(20, 5), edges[:, edges[0] != edges[1]]


@pytest.fixture(params=MODELS)
def pair(request):
    model = MODELS[request.param](5)
    return fused.accelerate(copy.deepcopy(model)), model


def test_parameters_optimisers_and_checkpoints_go_on(pair, graph):
    model = pair[1]
    before, optimizer = copy.deepcopy(model), torch.optim.SGD(model.parameters(), 0.1)
    assert fused.accelerate(model) is model
    for own, steps in ((model, optimizer), (before, torch.optim.SGD(before.parameters(), 0.1))):
        with trace_backends() as ran:
            own(*graph).square().mean().backward()
        steps.step()
        assert bool(ran) == (own is model)
    assert_close(model.state_dict(), before.state_dict())
    assert_close(pickle.loads(pickle.dumps(model))(*graph), before(*graph))
    assert repr(model.convs) == repr(before.convs)


def test_tracers_hooks_and_explainers_get_pygs_own(pair, graph):
    (x, edges), found = graph, []
    for model in map(copy.deepcopy, pair):
        outputs = [torch.jit.trace(model, graph, check_trace=False)(x, edges[:, :9])]
        with torch.autocast("cpu"):
            outputs.append(model(x, edges))
        with forward_ad.dual_level(), torch.no_grad():
            outputs.append(forward_ad.unpack_dual(model(forward_ad.make_dual(x, x), edges)).tangent)
        set_masks(model, torch.linspace(-2, 2, edges.shape[1]), edges)
        outputs.append(model(x, edges))
        clear_masks(model)
        model.convs[0].register_message_forward_hook(lambda _, __, out: 2 * out)
        linear = next(part for part in model.convs[1].modules() if isinstance(part, pyg.Linear))
        linear.register_forward_hook(lambda _, __, out: out + 1)
        found.append([*outputs, model(x, edges)])
    assert_close(*found)


def test_export_gets_pygs_own(graph):
    model = fused.accelerate(MODELS["GraphSAGE"](5))
    assert_close(torch.export.export(model, graph).module()(*graph), model(*graph))


def test_torchscript_and_compile(graph):
    model = fused.accelerate(MODELS["GraphSAGE"](5))
    expected = model(*graph)
    assert_close(torch.compile(model, backend="eager", fullgraph=True)(*graph), expected)
    assert_close(torch.jit.script(model)(*graph), expected)
    pool = fused.TopKPooling(5)
    assert_close(torch.jit.script(pool)(*graph), pool(*graph))


def test_lazy_sizes_and_to_hetero(graph):
    x, edges = graph
    kinds = [("a", "to", "b"), ("b", "to", "a")]
    model = pyg.to_hetero(fused.accelerate(MODELS["GraphSAGE"](-1)), (["a", "b"], kinds))
    inputs = {"a": x, "b": x[:, :2]}, dict.fromkeys(kinds, edges)
    first = model(*inputs)
    with trace_backends() as ran:
        assert_close(model(*inputs), first)
    assert ("spmm", "cpu") in ran


def test_layers_share_one_sort_and_never_a_stale_one(pair, graph):
    (ours, theirs), (x, edges) = pair, graph
    with torch.inference_mode():
        ours(x, edges)
    ours(x, edges).sum().backward()
    with trace_backends() as ran:
        ours(x, edges).sum().backward()
    assert not {"adjacency", "group_rows"} & {name for name, _ in ran}
    edges.numpy()[0, :30] = 7  # torch does not notice this
    assert_close(ours(x, edges), theirs(x, edges))
    ours(x, passing := edges.clone())
    key = id(passing)
    assert key in shared._entries
    del passing
    gc.collect(0)
    assert key not in shared._entries


def test_learned_weights_train_after_inference_mode(graph):
    weight = torch.rand(graph[1].shape[1], requires_grad=True)
    layer = fused.GCNConv(5, 3, add_self_loops=False)
    with torch.inference_mode():
        expected = layer(*graph, weight)
    assert_close(layer(*graph, weight), expected)


def test_returned_attention_weights_get_pygs_gradient(graph):
    theirs, found = pyg.GATConv(5, 3, heads=2), []
    for layer in (fused.accelerate(copy.deepcopy(theirs)), theirs):
        out, (_, weights) = layer(*graph, return_attention_weights=True)
        found.append(torch.autograd.grad(out.sin().sum(), weights))
    assert_close(*found)


@pytest.mark.parametrize("width", [2, 8])
def test_selective_checkpointing(graph, width):
    layer, products = fused.SAGEConv(5, width), [torch.ops.aten.mm, torch.ops.aten.addmm]
    kept = partial(create_selective_checkpoint_contexts, [op.default for op in products])
    outputs = checkpoint(layer, *graph, use_reentrant=False, context_fn=kept), layer(*graph)
    assert_close(*(torch.autograd.grad(y.sin().sum(), [*layer.parameters()]) for y in outputs))


def test_gin_may_have_an_eps_for_each_channel(graph):
    theirs = pyg.GINConv(torch.nn.Identity())
    theirs.eps = torch.linspace(0, 1, 5)
    assert_close(fused.accelerate(copy.deepcopy(theirs))(*graph), theirs(*graph))


def test_cached_is_pygs_and_a_bad_edge_is_an_error(graph):
    (x, edges), layer = graph, fused.GCNConv(5, 3, cached=True)
    assert_close(layer(x, edges), layer(x, edges[:, :3]))
    with pytest.raises(IndexError, match="does not exist"):
        fused.SAGEConv(5, 3)(x, edges + 10)


def test_it_says_what_it_leaves_and_why(graph, capsys):
    class Doubled(fused.GraphConv):
        def message(self, x_j, edge_weight):
            return 2 * x_j

    class Own(pyg.GCNConv):
        pass

    layers = [pyg.GCNConv(5, 5), pyg.SAGEConv(5, 5, "std"), Own(5, 5), pyg.APPNP(1, 0.1)]
    fused.accelerate(torch.nn.ModuleList(layers), verbose=True)
    assert capsys.readouterr().out.splitlines() == [
        "0: GCNConv is swapped",
        "1: SAGEConv is left, as there is no kernel for aggr=std",
        "2: Own is left, as it is a subclass, whose own methods a swap would lose",
        "3: APPNP is left, as there is no fused form of it",
    ]
    assert [type(layer) for layer in layers[:3]] == [fused.GCNConv, pyg.SAGEConv, Own]
    doubled, plain = Doubled(5, 5), pyg.GraphConv(5, 5)
    plain.load_state_dict(doubled.state_dict())
    assert_close(doubled(*graph), plain(*graph, torch.full(graph[1].shape[1:], 2.0)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.filterwarnings("ignore:Exporting aten")
def test_onnx_export_follows_other_edges(pair, graph):
    (ours, theirs), (x, edges), file = pair, graph, io.BytesIO()
    torch.onnx.export(ours, graph, file, input_names=["x", "edges"], dynamo=False)
    inputs = {"x": x.numpy(), "edges": edges.flip(0).numpy()}
    (found,) = ReferenceEvaluator(file.getvalue()).run(None, inputs)
    assert_close(torch.from_numpy(found), theirs(x, edges.flip(0)))
