"""What researchers bring to `fit`: targets, losses, optimisers, callbacks and typed graphs."""

import copy
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.optim import lr_scheduler
from torch.testing import assert_close
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GraphConv, HeteroConv, global_mean_pool, to_hetero

from pyg_gnn.errors import InputError
from pyg_gnn.training import Supervised, evaluate, fit

PART = torch.arange(300) % 3
MASKS = {f"{name}_mask": i == PART for i, name in enumerate(["train", "val", "test"])}


class Net(torch.nn.Module):
    def __init__(self, outputs=1):
        super().__init__()
        torch.manual_seed(0)
        self.conv = GraphConv(3, outputs)

    def forward(self, x, edge_index):
        return self.conv(x, edge_index)


def graph(target=lambda x: x[:, 0] - 2 * x[:, 1]):
    x = torch.randn(300, 3, generator=torch.Generator().manual_seed(0))
    return Data(x, torch.tensor([[0], [1]]), y=target(x), **MASKS)


@pytest.mark.parametrize(
    ("target", "outputs", "metric"),
    [
        (lambda x: 5 + x[:, 0], 1, "r2"),
        (lambda x: 5 + x[:, :1], 1, "r2"),
        (lambda x: x[:, :2] * 2, 2, "r2"),
        (lambda x: x > 0, 3, "micro_f1"),
        (lambda x: (x > 0).float().masked_fill(x.roll(1, 1) > 1, torch.nan), 3, "auc"),
    ],
    ids=["a number", "a column", "two numbers", "several labels", "some of them missing"],
)
def test_the_kind_of_target_follows_from_y(target, outputs, metric):
    model, data = Net(outputs), graph(target)
    fit(model, data, epochs=80, lr=0.2)
    assert evaluate(model, data)[metric] > 0.93


def test_a_loss_and_metrics_of_ones_own_see_only_the_rows_that_count():
    def worst(output, y):
        assert output.shape == y.shape == (100,)
        return (output - y).abs().max()

    model, data = Net(), graph(lambda x: (10 * x[:, :1]).round().long())
    history = fit(model, data, loss=F.l1_loss, metrics=[worst], minimize="worst", epochs=70, lr=0.3)
    kept = next(row for row in history if row["kept"])
    assert kept["validation_worst"] == min(row["validation_worst"] for row in history)
    found = evaluate(model, data, loss=F.l1_loss, metrics={"max": worst})
    assert found["loss"] == pytest.approx(found["mae"])
    assert found["mae"] < found["max"] < 3


SCHEDULERS = {
    "steps": partial(lr_scheduler.MultiStepLR, milestones=[2, 5], gamma=0.3),
    "plateau": partial(lr_scheduler.ReduceLROnPlateau, patience=0, threshold=0.5),
    "each batch": partial(lr_scheduler.OneCycleLR, max_lr=0.1, total_steps=16),
}


@pytest.mark.parametrize("kind", SCHEDULERS)
def test_an_optimiser_and_a_scheduler_of_ones_own_act_as_in_a_plain_loop(
    kind, tmp_path, monkeypatch
):
    def parts():
        optimizer = torch.optim.RMSprop((model := Net()).parameters(), lr=0.05)
        return model, optimizer, SCHEDULERS[kind](optimizer)

    def loss_on(mask):
        return F.mse_loss(plain(data.x, data.edge_index)[mask, 0], data.y[mask])

    data, (plain, optimizer, scheduler) = graph(), parts()
    for _ in range(8):
        for _ in range(2):
            optimizer.zero_grad()
            loss_on(data.train_mask).backward()
            optimizer.step()
            if kind == "each batch":
                scheduler.step()
        if kind != "each batch":
            scheduler.step(*[loss_on(data.val_mask).item()] * (kind == "plateau"))

    def train(callback):
        model, optimizer, scheduler = parts()
        settings = {
            "epochs": 8,
            "tolerance": 1e9,
            "checkpoint": tmp_path / "checkpoint",
            "device": "cpu",
        }
        fit(
            model,
            (data, data),
            data,
            optimizer=optimizer,
            scheduler=scheduler,
            callbacks=[callback],
            **settings,
        )
        return model

    monkeypatch.setattr("pyg_gnn.training.loop.CHECKPOINT_SECONDS", 0)
    with pytest.raises(ZeroDivisionError):
        train(lambda row: 1 / (row["epoch"] - 5))
    assert_close(train(lambda row: None).state_dict(), plain.state_dict())


def test_functions_may_make_the_optimiser_and_the_scheduler():
    frozen = partial(lr_scheduler.ExponentialLR, gamma=0)
    for optimizer in (partial(torch.optim.Adagrad, lr=0.1), "adam"):
        losses = [
            row["loss"]
            for row in fit(Net(), graph(), optimizer=optimizer, scheduler=frozen, epochs=3)
        ]
        assert losses[0] > losses[1] == losses[2]


def test_a_callback_logs_or_stops_and_the_stop_outlasts_a_resume(tmp_path):
    rows = []
    callbacks = [rows.append, lambda row: len(str(row)), lambda row: row["epoch"] == 3]
    for _ in range(2):
        history = fit(Net(), graph(), callbacks=callbacks, checkpoint=tmp_path / "checkpoint")
        assert [row | {"kept": row["epoch"] == 3} for row in rows] == history
    assert len(rows) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"objective": Supervised(), "loss": F.l1_loss}, "not both"),
        ({"optimizer": torch.optim.Adam, "lr": 0.1}, "lr= does not apply"),
        ({"scheduler": SCHEDULERS["steps"], "schedule": "cosine"}, "in its place"),
        (
            {"scheduler": SCHEDULERS["steps"](torch.optim.SGD(Net().parameters()))},
            "another optimiser",
        ),
        ({"optimizer": torch.optim.SGD(Net().parameters())}, "none of the model's"),
        ({"metrics": [lambda *_: 0, lambda *_: 1]}, "one name"),
        ({"loss": "mse"}, "expected a function"),
        ({"maximize": "accuracy"}, "one of: mae, r2, mse"),
    ],
)
def test_arguments_that_would_be_ignored_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        fit(Net(), graph(), **arguments)


class Typed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = HeteroConv({kind: GraphConv((-1, -1), 2) for kind in shop_graph(1).edge_types})

    def forward(self, x_dict, edge_index_dict, batch_dict=None):
        users = self.conv(x_dict, edge_index_dict)["user"]
        return users if batch_dict is None else global_mean_pool(users, batch_dict["user"])


class Lazy(Net):
    def __init__(self):
        super().__init__()
        self.conv = GraphConv((-1, -1), 2)


def shop_graph(size):
    """A user's class shows only in the item that they own."""
    data, pairs = HeteroData(), torch.arange(size).expand(2, -1).contiguous()
    data["item"].x, data["user"].x = torch.randn(size, 2), torch.ones(size, 1)
    data["item", "of", "user"].edge_index = data["user", "has", "item"].edge_index = pairs
    return data


@pytest.mark.parametrize("converted", [False, True])
def test_the_nodes_of_one_type_are_learned_by_their_masks(converted):
    torch.manual_seed(0)
    data = shop_graph(300)
    data["user"].update(MASKS | {"y": (data["item"].x[:, 0] > 0) ^ MASKS["test_mask"]})
    model, before = (
        to_hetero(Lazy(), data.metadata()) if converted else Typed(),
        copy.deepcopy(data),
    )
    assert fit(model, data, epochs=40, lr=0.1)[-1]["validation_micro_f1"] > 0.9
    assert evaluate(model, data)["micro_f1"] < 0.1  # The test nodes contradict the others.
    assert_close(data.to_dict(), before.to_dict())


def test_typed_graphs_are_classified():
    torch.manual_seed(0)
    graphs, model = [shop_graph(3) for _ in range(200)], Typed()
    for data in graphs:
        data.y = (data["item"].x[:, 0].sum() > 0).long().view(1)
    fit(model, graphs[:150], epochs=10, batch_size=16, lr=0.1)
    assert evaluate(model, graphs[150:])["micro_f1"] > 0.9


def test_a_loss_gets_amounts_as_they_are_and_no_missing_ones():
    def gaussian(output, y):
        return F.gaussian_nll_loss(output[:, 0], y, F.softplus(output[:, 1]))

    model, data = Net(2), graph(lambda x: (0.5 + x[:, 0] / 9).masked_fill(x[:, 1] > 1, torch.nan))
    fit(model, data, loss=gaussian, epochs=60, lr=0.05)
    assert model.cpu()(data.x, data.edge_index)[:, 0].mean().item() == pytest.approx(0.5, abs=0.05)
    assert evaluate(model, data, loss=gaussian).keys() == {"loss"}


def test_masks_may_be_numbers_but_no_positions_and_none_may_be_missing():
    model, data = Net(2), graph(lambda x: (x[:, 0] > 0).float().masked_fill(x[:, 1] > 1, torch.nan))
    as_numbers = copy.copy(data).update({name: mask.long() for name, mask in MASKS.items()})
    assert evaluate(model, as_numbers) == evaluate(model, data)
    for wrong, message in ((torch.arange(300), "true or false"), (None, "no train_mask")):
        data.train_mask = wrong
        with pytest.raises(InputError, match=message):
            fit(model, data)


def test_a_scheduler_goes_on_from_one_call_to_the_next():
    optimizer = torch.optim.SGD((model := Net()).parameters(), lr=0.1)
    scheduler = lr_scheduler.StepLR(optimizer, 1, 0.5)
    for epochs in (2, 1, 1):
        fit(model, graph(), epochs=epochs, optimizer=optimizer, scheduler=scheduler)
    assert scheduler.get_last_lr() == [0.1 / 16]
