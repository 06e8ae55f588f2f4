"""The simulated GPU catches what it is there to catch. It comes last, to see all launches."""

import pytest
import torch

from pyg_gnn import sessions
from pyg_gnn.datasets import SessionDataset

pytestmark = pytest.mark.simulated_gpu


@pytest.fixture
def gpu():
    from tests.cuda.simulation import gpu

    return gpu


def test_devices_do_not_mix():
    x = torch.ones(3, device="cuda")
    assert (x[1:] * 2).is_cuda
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(3)
    with pytest.raises(TypeError, match="can't convert"):
        x.numpy()


@pytest.mark.parametrize(
    "wait",
    [torch.Tensor.item, torch.Tensor.cpu, torch.Tensor.tolist, torch.nonzero, lambda x: x[x > 0]],
)
def test_a_capture_cannot_wait(wait):
    x = torch.ones(1, device="cuda")
    with pytest.raises(RuntimeError, match="capturing"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        wait(x)


def test_a_graph_follows_tensors_on_the_device_and_freezes_all_else():
    total, step, factor = (
        torch.zeros(1, device="cuda"),
        torch.ones(1, device="cuda"),
        torch.tensor(2),
    )
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        total += step * factor
    assert total.item() == 0
    step.fill_(10)
    factor.fill_(3)
    graph.replay()
    graph.replay()
    assert total.item() == 40


def test_training_uploads_the_log_once(shop, gpu):
    size = sum(array.nbytes for array in SessionDataset(*shop).fields.values())
    uploaded = []
    for epochs in (1, 4):
        before = gpu.uploaded_bytes
        sessions.train(*shop, live=False, epochs=epochs, batch_size=1024, hidden=2)
        uploaded.append(gpu.uploaded_bytes - before)
    assert uploaded[0] > size > 4 * (uploaded[1] - uploaded[0])


def test_every_kernel_was_launched_and_compiled_for_an_h100(gpu):
    assert {name for name, _ in gpu.binaries} == {
        "attention._logits",
        "attention._sum_slopes",
        "relu_max._forward",
        "relu_max._backward",
        "sample_neighbors._fill",
        "spmm._entry_products",
        "spmm._forward",
        "topk_readout._forward",
        "topk_readout._backward",
    }
    assert all(gpu.binaries.values())
