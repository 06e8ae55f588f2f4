import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.utils import scatter, softmax

from pyg_gnn.nn import ResidualConv
from pyg_gnn.ops import Graph, use_backend


def by_formula(conv, x, edges, attributes):
    (source, target), z = edges, conv.norm(x)
    scores = [4 * torch.tanh(conv.score(z) / 4)[source]]
    if conv.gate is not None:
        scores += [scores[0] + 4 * torch.tanh(attributes @ g / 4)[:, None] for g in conv.gate]
    messages = z[source].unflatten(1, (conv.heads, -1))
    weights = (softmax(score, target, num_nodes=len(x))[:, :, None] for score in scores)
    means = [scatter(w * messages, target, 0, len(x)).flatten(1) for w in weights]
    return x + conv.out(conv.mix(torch.cat([z, *means], 1)).relu())


@given(st.integers(0, 99), st.sampled_from([6, 16]), st.sampled_from([0, 3]), st.booleans())
def test_outputs_and_gradients_follow_the_formula(seed, channels, edge_channels, hooked):
    torch.manual_seed(seed)
    conv, x = ResidualConv(channels, edge_channels), torch.randn(9, channels, requires_grad=True)
    edges, attributes = torch.randint(9, (2, 20)), torch.randn(20, edge_channels)
    if hooked:  # which makes it take `propagate`
        conv.register_message_forward_hook(lambda *_: None)
    found, expected = (
        conv(x, Graph(edges, 9, 9, None, attributes)),
        by_formula(conv, x, edges, attributes),
    )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    grads = (
        torch.autograd.grad(out.square().sum(), [x, *conv.parameters()])
        for out in (found, expected)
    )
    torch.testing.assert_close(*grads, atol=1e-3, rtol=1e-3)


def test_each_backend_learns_the_gates_alike(kernels):
    torch.manual_seed(0)
    (backend, device), grads = kernels, []
    conv, x = ResidualConv(8, 2).to(device), torch.randn(12, 8).to(device)
    for name in (backend, "reference"):
        torch.manual_seed(1)
        graph = Graph(
            torch.randint(12, (2, 40)).to(device), 12, 12, None, torch.randn(40, 2).to(device)
        )
        with use_backend(name):
            grads.append(torch.autograd.grad(conv(x, graph).square().sum(), conv.gate))
    torch.testing.assert_close(*grads, atol=1e-4, rtol=1e-4)
    with pytest.raises(ValueError, match="edge_attr"):
        conv(x, graph.edge_index)
