"""Each private API of torch, PyG and Numba that we use, pinned to show when it changes."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.datasets import FakeDataset

from pyg_gnn.nn import GCNConv
from pyg_gnn.ops.backend import is_traced
from pyg_gnn.ops.cpu import launch
from pyg_gnn.training.objective import uncompiled


def test_an_assertion_that_needs_no_sync():
    torch._assert_async(torch.tensor(True), "holds")
    with pytest.raises(RuntimeError, match="fails"):
        torch._assert_async(torch.tensor(False), "fails")


def test_function_transforms_are_noticed():
    assert not is_traced()
    assert torch.func.grad(lambda x: x * is_traced())(torch.ones(())) == 1
    with torch.autograd.forward_ad.dual_level():
        assert is_traced()


def test_compiled_modules_are_noticed():
    module = torch.nn.Linear(1, 1)
    assert uncompiled(torch.compile(module, backend="eager")) is module
    assert module._compiled_call_impl is None
    module.compile(backend="eager")
    assert module._compiled_call_impl is not None


def test_a_sparse_gradient_keeps_its_repeats():
    table = torch.nn.Embedding(5, 2, sparse=True)
    table(torch.tensor([3, 1, 3])).sum().backward()
    assert table.weight.grad._indices().tolist() == [[3, 1, 3]]
    assert table.weight.grad._values().tolist() == [[1, 1]] * 3


@pytest.mark.parametrize(
    "step", ["propagate", "message", "aggregate", "edge_update", "message_and_aggregate"]
)
@pytest.mark.parametrize("kind", ["forward_pre_hook", "forward_hook"])
def test_a_layers_hooks_are_noticed(step, kind):
    conv, x = GCNConv(2, 2), torch.ones(3, 2)
    assert conv.can_fuse(GCNConv, x)
    getattr(conv, f"register_{step}_{kind}")(lambda *_: None)
    assert not conv.can_fuse(GCNConv, x)


def test_a_sparse_matrix_counts_its_entries():
    assert torch.eye(3).to_sparse()._nnz() == 3


def test_where_pyg_keeps_joined_graphs():
    batch = Batch.from_data_list([Data(torch.ones(n, 1), torch.zeros(2, 1).long()) for n in (2, 3)])
    assert (batch._num_graphs, batch._slice_dict["x"].tolist()) == (2, [0, 2, 5])
    assert batch._inc_dict["edge_index"].tolist() == [0, 2]
    dataset = FakeDataset(3, avg_num_nodes=20)
    assert len(dataset._data.x) == sum(graph.num_nodes for graph in dataset)
    assert (dataset._indices, list(dataset[1:]._indices)) == (None, [1, 2])


def _double(x, out, part, parts):
    for i in range(part, len(x), parts):
        out[i] = 2 * x[i]


def test_a_kernel_called_by_address_is_the_one_for_its_arguments():
    kernel, values = launch.parallel(_double), np.arange(4096, dtype=np.float32)
    frozen = values.copy()
    frozen.flags.writeable = False
    for x in (values, values[::2], values.astype(np.int64), frozen, values):
        kernel(x, out := np.empty(len(x)))
        assert (out == 2 * x).all()
