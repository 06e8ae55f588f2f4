"""Every command, and `fit`, on a GPU: a real one, or else the simulated one."""

import copy
import json
import logging
import os
import signal

import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Data
from torch_geometric.nn import GAT, GraphSAGE, global_mean_pool
from torch_geometric.nn import GCN as PygGCN

from benchmarks.next_logs import wandering
from pyg_gnn import fused, next_item, nodes, sessions
from pyg_gnn.loaders import SessionLoader
from pyg_gnn.models import GCN, TopKNet
from pyg_gnn.nn import GCNConv
from pyg_gnn.ops import CSR, backend, spmm, trace_backends
from pyg_gnn.training import Supervised, evaluate, fit

pytestmark = pytest.mark.gpu


@pytest.fixture
def replays(monkeypatch):
    """A list that grows with each replay of a CUDA graph."""
    calls, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: calls.append(replay(graph)))
    return calls


def losses(history):
    return [row["loss"] for row in history]


@pytest.mark.parametrize("flags", ["", "--finished", "--config recsys-tutorial --set hidden=64"])
def test_every_session_command(flags, run, shop, replays):
    for table, name in zip(shop, ("c.csv", "b.csv"), strict=True):
        table.to_csv(name, index=False)
    train = f"sessions train --clicks c.csv --buys b.csv --epochs 2 --batch-size 400 {flags}"
    for device in ("cpu", "auto"):
        assert run(f"{train} --set dropout=0 --device {device} --out {device}")[0] == 0
        assert bool(replays) == (device == "auto")
        items = "" if "tutorial" in flags else f"--items-out {device}-items.csv"
        predict = f"sessions predict cpu --clicks c.csv --out {device}.csv {items}"
        assert run(f"{predict} --device {device}")[0] == 0
    on_cpu, on_gpu = (losses(sessions.load(name).metrics["history"]) for name in ("cpu", "auto"))
    assert on_gpu == pytest.approx(on_cpu, rel=0.02)
    pd.testing.assert_frame_equal(pd.read_csv("auto.csv"), pd.read_csv("cpu.csv"), atol=1e-4)
    assert "auc" in run("sessions evaluate auto --clicks c.csv --buys b.csv")[1]
    assert "Wrote" in run("sessions explain auto --clicks c.csv --session 7")[1]


def test_every_next_command(run, replays):
    clicks = wandering(250, items=60)
    kinds = np.where(clicks.index % 7, "view", "cart")
    clicks.assign(event_type=kinds, category=clicks.item_id // 10).to_csv("c.csv", index=False)
    train = "next train --clicks c.csv --epochs 2 --set hidden=64 --set negatives=64"
    for device in ("cpu", "auto"):
        code, printed = run(f"{train} --set dropout=0 --device {device} --out {device}")
        assert (code, "could not be captured" in printed) == (0, False)
        assert bool(replays) == (device == "auto")
        predict = f"next predict cpu --clicks c.csv --top 3 --exclude-seen --out {device}.csv"
        assert run(f"{predict} --device {device}")[0] == 0
    on_cpu, on_gpu = (losses(next_item.load(name).metrics["history"]) for name in ("cpu", "auto"))
    assert on_gpu == pytest.approx(on_cpu, rel=0.1)
    assert pd.read_csv("auto.csv").score.tolist() == pytest.approx(
        pd.read_csv("cpu.csv").score, abs=1e-3
    )
    assert "mrr_20" in run("next evaluate auto --clicks c.csv")[1]
    assert "Wrote" in run("next explain auto --clicks c.csv --session 7")[1]


@pytest.mark.parametrize(
    ("flags", "captured"),
    [
        ("--epochs 6", True),
        ("--epochs 1 --set model=deep --set direction=true --set fanout=3,2", False),
        ("--epochs 3 --config graphsage --batch-size 64 --set hidden=64 --set fanout=3,2", True),
        ("--epochs 1 --set aggregator=max --batch-size 32 --set hidden=64 --set fanout=3,2", True),
        ("--epochs 1 --set aggregator=lstm --set hidden=64 --set fanout=3,2", False),
        ("--epochs 6 --config graphsage-unsupervised --set hidden=64 --set fanout=3,2", True),
        ("--epochs 6 --set model=diffusion --set consistency=1 --set logit_hops=2", True),
        ("--epochs 2 --set model=gcn --set deterministic=true --inductive", False),
    ],
)
def test_every_node_command(flags, captured, run, files, replays):
    code, printed = run(f"nodes train --data {files} --out r {flags}")
    assert (code, bool(replays), "could not be captured" in printed) == (0, captured, False)
    for device in ("cpu", "auto"):
        for verb in ("predict", "embed"):
            line = f"nodes {verb} r --data {files} --out {verb}-{device}.csv --device {device}"
            assert run(line)[0] == 0
    for verb in ("predict", "embed"):
        on_cpu, on_gpu = (pd.read_csv(f"{verb}-{device}.csv") for device in ("cpu", "auto"))
        pd.testing.assert_frame_equal(on_gpu, on_cpu, atol=1e-3)
    assert "Wrote" in run(f"nodes explain r --data {files} --node 0007")[1]


def test_sparse_features_train_in_a_captured_step(tables, replays):
    words = np.random.default_rng(0).integers(200, size=(300, 3))
    tables["nodes"]["text"] = [" ".join(f"w{word}" for word in row) for row in words]
    settings = {"model": "gcn", "epochs": 6, "dropout": 0, "input_dropout": 0}
    on_cpu, on_gpu = (nodes.train(**tables, **settings, device=d).metrics for d in ("cpu", "cuda"))
    assert losses(on_gpu["history"]) == pytest.approx(losses(on_cpu["history"]), rel=1e-3)
    assert len(replays) == 3


@pytest.mark.parametrize(
    ("kind", "options"),
    [(GAT, {"heads": 4}), (GAT, {"v2": True}), (PygGCN, {}), (GraphSAGE, {"aggr": "max"})],
)
def test_an_accelerated_model(kind, options):
    torch.manual_seed(0)
    model, inputs = kind(64, 64, 1, **options), (torch.randn(50, 64), torch.randint(50, (2, 1100)))
    ours = fused.accelerate(copy.deepcopy(model)).to("cuda")
    with trace_backends() as ran:
        ours(*(part.cuda() for part in inputs)).sin().sum().backward()
    model(*inputs).sin().sum().backward()
    assert "cuda" in {backend for _, backend in ran}
    grads = ([p.grad.cpu() for p in own.parameters()] for own in (ours, model))
    assert_close(*grads, atol=1e-3, rtol=1e-3)


class Own(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = GCNConv(2, 64)

    def forward(self, x, edge_index, batch):
        return global_mean_pool(self.conv(x, edge_index), batch).sum(1)


@pytest.mark.parametrize("settings", [{"lr": 1, "schedule": "cosine"}, {"optimizer": "sgd"}])
def test_fit_on_a_users_graphs_follows_the_cpu(settings):
    """A whole-number rate must not make an integer tensor, which a schedule would round to 0."""
    torch.manual_seed(0)
    edges, model = torch.tensor([[0, 1], [1, 2]]), Own()
    graphs = [Data(torch.randn(3, 2) + i % 2, edges, y=torch.tensor([i % 2])) for i in range(40)]
    on_cpu, on_gpu = (
        fit(trained := copy.deepcopy(model), graphs, graphs, epochs=3, device=device, **settings)
        for device in ("cpu", torch.device("cuda"))
    )
    assert losses(on_gpu) == pytest.approx(losses(on_cpu), rel=1e-3)
    assert evaluate(trained, graphs)["auc"] == pytest.approx(
        max(row["validation_auc"] for row in on_cpu)
    )


def test_strided_indices_and_float64_features_give_the_cpus_results():
    rowptr, col = (
        torch.tensor([0, 9, 2, 9, 3]).cuda()[::2],
        torch.tensor([1, 7, 2, 7, 0]).cuda()[::2],
    )
    x = torch.arange(192.0).view(3, 64)
    assert_close(spmm(CSR(rowptr, col, None, 3), x.cuda()).cpu(), torch.stack([x[1] + x[2], x[0]]))
    features, edges = torch.eye(3, dtype=torch.float64), torch.tensor([[0], [1]])
    model = GCN(3, 64, hidden=64).eval()
    expected = model(features.float(), edges)
    sparse = CSR.from_torch(features.to_sparse()).to("cuda")
    assert_close(model.to("cuda")(sparse, edges.cuda()).cpu(), expected)


def train_topk(dataset, device, objective=None, **settings):
    torch.manual_seed(0)
    model = TopKNet(301, hidden=64, layers=2, dropout=0)
    settings |= {"epochs": 2, "batch_size": 100, "optimizer": "sgd", "lr": 0.1, "device": device}
    history = fit(model, dataset[:400], objective=objective, **settings)
    return losses(history), model.cpu().state_dict()


def test_without_triton_the_reference_operators_are_captured(
    sessions_dataset, replays, monkeypatch
):
    monkeypatch.setattr(backend, "_has_triton", lambda: False)
    with trace_backends() as ran:
        on_gpu = train_topk(sessions_dataset, "cuda")
    assert ({kind for _, kind in ran}, len(replays)) == ({"reference"}, 5)
    assert_close(on_gpu, train_topk(sessions_dataset, "cpu"), atol=1e-4, rtol=1e-3)


def test_a_capture_that_fails_loses_no_step(sessions_dataset, replays, caplog):

    class Reading(Supervised):
        def loss(self, model, batch):
            loss = super().loss(model, batch)
            return loss * (loss.item() > 0)

    on_gpu = train_topk(sessions_dataset, "cuda", Reading())
    assert (replays, caplog.text.count("could not be captured")) == ([], 1)
    assert_close(on_gpu, train_topk(sessions_dataset, "cpu"), atol=1e-4, rtol=1e-3)
    assert torch.rand(2, device="cuda").shape == (2,)  # The generator has left capture mode.


def test_a_triton_that_cannot_build_gives_way_to_the_reference(monkeypatch, caplog):

    def no_compiler(*args, **kwargs):
        raise RuntimeError("Failed to find C compiler. Please specify via CC.\nMore.")

    monkeypatch.setattr(pytest.importorskip("triton").JITFunction, "run", no_compiler)
    backend._can_launch.cache_clear()
    layer, x, edges = GCNConv(2, 2), torch.randn(3, 2), torch.tensor([[0, 1], [1, 2]])
    try:
        expected = layer(x, edges)
        for _ in range(2):
            assert_close(layer.to("cuda")(x.cuda(), edges.cuda()).cpu(), expected)
    finally:
        backend._can_launch.cache_clear()
    ((_, level, message),) = caplog.record_tuples
    assert (level, "C compiler" in message, "\n" in message) == (logging.WARNING, True, False)


def test_training_resumes_on_the_gpu(sessions_dataset, tmp_path):
    class Interrupted(Supervised):
        def loss(self, model, batch):
            os.kill(os.getpid(), signal.SIGTERM)
            return super().loss(model, batch)

    with pytest.raises(KeyboardInterrupt):
        train_topk(sessions_dataset, "cuda", Interrupted(), checkpoint=tmp_path / "state")
    resumed = train_topk(sessions_dataset, "cuda", checkpoint=tmp_path / "state")
    assert_close(resumed, train_topk(sessions_dataset, "cuda"), atol=1e-5, rtol=1e-4)


def test_deterministic_training_repeats_its_bits(shop):
    settings = {"epochs": 1, "batch_size": 512, "deterministic": True, "sample": 1500}
    first, second = (sessions.train(*shop, **settings).metrics["test"] for _ in range(2))
    assert json.dumps(first) == json.dumps(second)
    assert not torch.are_deterministic_algorithms_enabled()


def test_the_splits_of_a_log_share_one_copy_on_the_gpu(sessions_dataset):
    train, test = (
        SessionLoader(part).to("cuda") for part in (sessions_dataset[:90], sessions_dataset[90:])
    )
    assert train._fields["features"].is_cuda
    assert all(train._fields[name] is array for name, array in test._fields.items())
