import copy
import os
import signal

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader, RandomNodeLoader
from torch_geometric.nn import GraphConv, global_mean_pool

from pyg_gnn.errors import InputError
from pyg_gnn.loaders import SessionLoader
from pyg_gnn.models import TopKNet
from pyg_gnn.ops import trace_backends, use_backend
from pyg_gnn.training import Supervised, evaluate, fit


class UsersNet(torch.nn.Module):
    def __init__(self, classes=1):
        super().__init__()
        self.conv = GraphConv(2, classes)

    def forward(self, x, edge_index, batch=None):
        out = self.conv(x, edge_index)
        return out if batch is None else global_mean_pool(out, batch)


class Scripted(Supervised):
    """Calls `on_step(n, loss)`, and takes each epoch's quality from a list."""

    def __init__(self, on_step=lambda _, loss: loss, qualities=None):
        super().__init__()
        self.on_step, self.qualities, self.steps, self.weights = on_step, qualities, 0, []

    def loss(self, model, batch):
        self.steps += 1
        return self.on_step(self.steps, super().loss(model, batch))

    def predict(self, model, batch):
        self.model = model
        return super().predict(model, batch)

    def quality(self, metrics):
        self.weights.append(copy.deepcopy(self.model.state_dict()))
        return self.qualities.pop(0) if self.qualities else super().quality(metrics)


@pytest.fixture
def graphs():
    torch.manual_seed(0)
    edges = torch.tensor([[0, 1], [1, 2]])
    return [
        Data(torch.randn(3, 2) + 3 * (i % 2), edges, y=torch.tensor([i % 2])) for i in range(60)
    ]


def small_net():
    torch.manual_seed(0)
    return TopKNet(301, hidden=16, layers=1)


@pytest.mark.parametrize("wrap", [list, lambda graphs: DataLoader(graphs, 8, shuffle=True)])
def test_a_users_module_learns_to_classify_graphs(graphs, wrap):
    model = UsersNet()
    history = fit(model, wrap(graphs[:40]), graphs[40:50], epochs=10, batch_size=8, lr=0.1)
    assert [row["epoch"] for row in history] == list(range(1, 11))
    assert evaluate(model, graphs[50:])["auc"] > 0.95


@pytest.mark.parametrize(
    "wrap", [lambda data: data, lambda data: [data], lambda data: RandomNodeLoader(data, 2)]
)
def test_held_out_nodes_do_not_train_however_the_graph_comes(wrap):
    def weights(flip):
        torch.manual_seed(0)
        x, held_out, model = torch.randn(40, 2), torch.arange(40) >= 20, UsersNet(2)
        y = ((x[:, 0] > 0) ^ (held_out & flip)).long()
        data = Data(x, torch.tensor([[0], [1]]), y=y, train_mask=~held_out)
        model.forward = lambda x, edge_index, batch=None: model.conv(x, edge_index)
        fit(model, wrap(data), epochs=3)
        with pytest.raises(InputError, match="no test_mask"):
            evaluate(model, wrap(data))
        return model.state_dict()

    assert_close(weights(False), weights(True))


def test_a_users_module_learns_from_one_graph_and_its_masks():
    torch.manual_seed(0)
    x, part = torch.randn(300, 2), torch.arange(300) % 3
    masks = {f"{name}_mask": part == i for i, name in enumerate(["train", "val", "test"])}
    y = torch.where(part == 2, x[:, 0] < 0, x[:, 0] > 0).long()  # the test nodes contradict
    data, model = Data(x, torch.empty(2, 0, dtype=torch.long), y=y, **masks), UsersNet(2)
    assert fit(model, data, epochs=40, lr=0.1)[-1]["validation_micro_f1"] > 0.9
    assert evaluate(model, data)["micro_f1"] < 0.1


def test_lazy_layers_are_trained(graphs):
    model = UsersNet()
    model.conv = GraphConv(-1, model.conv.out_channels)
    history = fit(model, graphs, epochs=5, lr=0.1)
    assert history[-1]["loss"] < history[0]["loss"]


def test_early_stopping_restores_the_best_weights(graphs):
    model, objective = UsersNet(), Scripted(qualities=[1, 3, 2, 3, 9])
    history = fit(model, graphs, graphs, objective=objective, epochs=9, patience=2)
    assert [row["kept"] for row in history] == [False, True, False, False]
    assert_close(model.state_dict(), objective.weights[1], atol=0, rtol=0)
    assert not torch.equal(model.conv.lin_rel.weight, objective.weights[3]["conv.lin_rel.weight"])


def test_a_later_epoch_within_the_tolerance_is_preferred(graphs):
    model, objective = UsersNet(), Scripted(qualities=[3, 2.6, 2.2])
    fit(model, graphs, graphs, objective=objective, epochs=3, tolerance=0.5)
    assert_close(model.state_dict(), objective.weights[1], atol=0, rtol=0)


def test_a_nan_loss_stops_with_advice_and_keeps_the_best_weights(graphs, caplog):
    model = UsersNet()
    objective = Scripted(lambda step, loss: loss * (torch.nan if step == 3 else 1), [1, 2])
    assert len(fit(model, graphs, graphs, objective=objective, epochs=9)) == 2
    assert "Lower lr" in caplog.text
    assert_close(model.state_dict(), objective.weights[1])
    with pytest.raises(InputError, match="NaN or infinite in epoch 1"):
        fit(model, graphs, objective=Scripted(lambda _, loss: loss * torch.nan))


def test_the_seed_decides_the_result_and_the_callers_generator_is_left_alone(sessions_dataset):
    def weights(seed):
        model = small_net()
        state = torch.get_rng_state()
        fit(model, sessions_dataset, epochs=1, seed=seed, device="cpu")
        assert torch.equal(state, torch.get_rng_state())
        return model.embedding.weight

    assert torch.equal(weights(0), weights(0))
    assert not torch.equal(weights(0), weights(1))


def test_deferred_adam_equals_dense_adam(sessions_dataset):
    class Sum(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second, self.head = (
                *(small_net().embedding for _ in "ab"),
                torch.nn.Linear(16, 1),
            )

        def forward(self, batch):
            item = batch.x[batch.ptr[:-1], 0]
            return self.head(self.first(item) + self.second(item))

    weights = {}
    for backend in ("cpu", "reference"):
        model = Sum()
        with use_backend(backend), trace_backends() as ran:  # rare rows wait hundreds of steps
            fit(model, sessions_dataset, epochs=1, batch_size=4, schedule="cosine", device="cpu")
        assert ("deferred_adam", backend) in ran
        weights[backend] = model.state_dict()
    assert_close(weights["cpu"], weights["reference"], atol=2e-5, rtol=0)
    assert (weights["cpu"]["first.weight"] - Sum().first.weight).abs().max() > 0.01


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("stop_at", [2, 6, 11, 12])
@pytest.mark.parametrize("make_loader", [SessionLoader, DataLoader])
def test_resuming_after_a_signal_gives_the_same_bits(
    sessions_dataset, tmp_path, number, stop_at, make_loader
):
    def train(objective, path):
        model, loader = small_net(), make_loader(sessions_dataset[:90], 32, shuffle=True)
        settings = {"epochs": 4, "schedule": "cosine", "device": "cpu", "checkpoint": path}
        history = fit(model, loader, sessions_dataset[90:400], objective=objective, **settings)
        return model.state_dict(), [row["loss"] for row in history]

    def interrupt(step, loss):
        if step == stop_at:
            os.kill(os.getpid(), number)
        return loss

    with pytest.raises(KeyboardInterrupt):
        train(Scripted(interrupt), tmp_path / "checkpoint")
    rest = Scripted()
    assert_close(train(rest, tmp_path / "checkpoint"), train(Scripted(), None), atol=0, rtol=0)
    assert rest.steps == 12 - stop_at - (stop_at % 3 > 0)  # the step after, or the validation


def test_a_full_disk_leaves_the_last_checkpoint(graphs, tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr("pyg_gnn.training.loop.CHECKPOINT_SECONDS", 0)
    limits, path = resource.getrlimit(resource.RLIMIT_FSIZE), tmp_path / "checkpoint"

    def fill_the_disk(step, loss):
        if step == 3:
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        return loss

    try:
        with pytest.raises(OSError, match="too large"):
            fit(UsersNet(), graphs, objective=Scripted(fill_the_disk), epochs=5, checkpoint=path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    rest = Scripted()
    assert len(fit(UsersNet(), graphs, objective=rest, epochs=5, checkpoint=path)) == 5
    assert (rest.steps, list(tmp_path.iterdir())) == (3, [path])
