"""The session networks against plain PyG, and across batches, padding and backends."""

import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.plain_recipe import PlainTopKNet
from pyg_gnn.data.clicks.item_rates import assign_folds, item_rates
from pyg_gnn.datasets import SessionDataset
from pyg_gnn.loaders import SessionLoader
from pyg_gnn.loaders.base import PADDING
from pyg_gnn.models import PurchaseNet, TopKNet
from pyg_gnn.models.purchase_objective import SessionObjective
from pyg_gnn.ops import trace_backends, use_backend
from pyg_gnn.training import fit, predict

ITEMS = 301
OBJECTIVE = SessionObjective()


@pytest.fixture(scope="module")
def dataset(sessions_dataset):
    return sessions_dataset.with_fields(fold=assign_folds(3000, torch.arange(2000).numpy()))


@pytest.fixture(params=["topk", "purchase"])
def network(request, dataset):
    torch.manual_seed(0)
    if request.param == "topk":
        return TopKNet(ITEMS, hidden=64, dropout=0)
    network = PurchaseNet(ITEMS, embedded_items=50, embedded_categories=9, dropout=0)
    network.set_rates(item_rates(dataset.fields, dataset.node_ptr, ITEMS))
    network.standardize(next(iter(SessionLoader(dataset))))
    return network


def loss_and_gradients(model, batch):
    names, parameters = zip(*model.named_parameters(), strict=True)
    loss = OBJECTIVE.loss(model, batch)
    return loss, dict(zip(names, torch.autograd.grad(loss, parameters), strict=True))


def twins():
    torch.manual_seed(0)
    ours, theirs = TopKNet(ITEMS, dropout=0), PlainTopKNet(ITEMS, dropout=0)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def test_outputs_and_gradients_equal_plain_pygs(dataset):
    ours, theirs = twins()
    batch = next(iter(SessionLoader(dataset, 256)))
    with trace_backends() as ran:
        assert_close(ours(batch), theirs(batch), atol=1e-6, rtol=1e-5)
    assert {("relu_max", "cpu"), ("topk_readout", "cpu"), ("linear", "cpu")} <= ran
    assert all(backend == "cpu" for _, backend in ran)
    assert_close(*(loss_and_gradients(model, batch) for model in twins()), atol=1e-7, rtol=1e-4)


def test_training_follows_plain_pygs_loss_curve(dataset):
    ours, theirs = twins()
    loader = SessionLoader(dataset[:512], 256)
    optimizer, expected = torch.optim.Adam(theirs.parameters(), lr=0.005), []
    for batch in [*loader] * 5:
        optimizer.zero_grad()
        expected.append(F.binary_cross_entropy_with_logits(theirs(batch), batch.y))
        expected[-1].backward()
        optimizer.step()
    curve = [row["loss"] for row in fit(ours, loader, epochs=5, lr=0.005, device="cpu")]
    assert curve == pytest.approx(torch.stack(expected).view(5, 2).mean(1).tolist(), rel=5e-3)
    assert curve[-1] < curve[0] / 2


def test_a_session_scores_the_same_alone_and_anywhere_in_a_batch(network, dataset):
    def scores(index, size):
        return predict(network, SessionLoader(dataset[index], size), OBJECTIVE)["score"]

    order = torch.randperm(1500)
    together = scores(torch.arange(1500), 1500)
    assert_close(scores(order, 333), together[order], atol=1e-6, rtol=0)
    assert_close(scores(order[:40], 1), together[order[:40]], atol=1e-6, rtol=0)


def test_one_click_and_5000_click_sessions_and_a_last_batch_of_one(network):
    items = [1, 2, *torch.randint(300, (5000,)).tolist()]
    clicks = pd.DataFrame({"session_id": ["a", "b", *"c" * 5000], "item_id": items})
    dataset = SessionDataset(clicks, clicks[-1:])
    history = fit(network, dataset, objective=OBJECTIVE, epochs=8, batch_size=2, lr=0.001)
    assert history[-1]["loss"] < history[0]["loss"]
    assert predict(network, dataset, OBJECTIVE)["score"].isfinite().all()


class Recorder(TorchDispatchMode):
    """The operators that run, with their result shapes."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        indexed_by_mask = "index" in str(operator) and "torch.bool" in str(
            [
                index.dtype
                for arg in args
                if isinstance(arg, list)
                for index in arg
                if index is not None
            ]
        )
        self.calls.append((str(operator), getattr(result, "shape", None), indexed_by_mask))
        return result


def test_the_padded_step_on_triton_equals_the_plain_one_and_could_be_captured(network, dataset):
    pytest.importorskip("triton")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    loader, recordings = SessionLoader(dataset, 6).to(device), []
    network.to(device)
    network(next(iter(loader)))  # On a GPU, the first launch is preceded by a trial.
    buyer = int(dataset.y.argmax())
    for index in ([buyer, 1, 2, 3, 4, 5], [9, buyer]):
        index = torch.tensor(index)
        assert loader.fits_fixed_shape(index)
        padded = F.pad(index, (0, 6 - len(index)), value=PADDING).to(device)
        with use_backend("cuda"), trace_backends() as ran, Recorder() as recorder:
            result = loss_and_gradients(network, loader.collate_fixed(padded))
        assert ("relu_max", "cuda") in ran
        with use_backend("reference"):
            assert_close(result, loss_and_gradients(network, loader.collate(index)))
        recordings.append(recorder.calls)
    assert recordings[0] == recordings[1]
    syncs = ("_local_scalar_dense", "nonzero", "masked_select", "unique", "bincount")
    assert not [call for call in recordings[0] if call[2] or any(s in call[0] for s in syncs)]


@pytest.mark.gpu
def test_captured_training_follows_the_cpus(network, dataset, monkeypatch):
    import copy

    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: replays.append(replay(g)))
    monkeypatch.setattr("pyg_gnn.loaders.graph_loader.DEVIATIONS", 0.5)  # some batches overflow
    settings = {"objective": OBJECTIVE, "epochs": 2, "batch_size": 128, "schedule": "cosine"}
    cpu, gpu = (fit(copy.deepcopy(network), dataset, device=d, **settings) for d in ("cpu", "cuda"))
    assert 0 < len(replays) < 48
    assert [row["loss"] for row in gpu] == pytest.approx([row["loss"] for row in cpu], rel=0.02)
