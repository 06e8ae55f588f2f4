"""The library refuses what cannot be right, and does what is ordinary."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torch_geometric.transforms as T
from torch import tensor
from torch.testing import assert_close
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import global_mean_pool

from pyg_gnn import nodes, ops, sessions
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.datasets import CoraDataset, SessionDataset
from pyg_gnn.errors import InputError
from pyg_gnn.loaders import FullBatchLoader, GraphLoader, NeighborLoader, SessionLoader
from pyg_gnn.models import PurchaseNet
from pyg_gnn.nn import Diffusion, Embedding, GCNConv, SAGEConv, TopKPooling
from pyg_gnn.ops import CSR, Graph, use_backend
from pyg_gnn.training import evaluate, fit

X, EDGES, SEED = torch.ones(3, 4), tensor([[0, 1], [1, 2]]), tensor([0])
MATRIX = CSR(tensor([0, 1, 2, 2]), tensor([1, 2]), None, 3)
STRAY = [Data(X, tensor([[3], [4]]), y=tensor([0])), Data(X, EDGES, y=tensor([1]))]


class Net(torch.nn.Module):
    def __init__(self, outputs=1, finish=lambda logits: logits):
        super().__init__()
        self.conv, self.finish = GCNConv(4, outputs), finish

    def forward(self, x, edge_index, batch):
        return self.finish(global_mean_pool(self.conv(x, edge_index), batch))


def graphs(*labels):
    return [Data(X * (i % 2), EDGES, y=tensor([labels[i % len(labels)]])) for i in range(8)]


WRONG = {
    "a huge column": lambda: CSR(tensor([0, 1]), tensor([10**11]), None, 3),
    "a column one too far": lambda: CSR(tensor([0, 1]), tensor([3]), None, 3),
    "a negative column": lambda: CSR(tensor([0, 1]), tensor([-1]), None, 3),
    "rows past the entries": lambda: CSR(tensor([0, 9]), tensor([1]), None, 3),
    "rows that fall": lambda: CSR(tensor([0, 9, 1]), tensor([1]), None, 3),
    "too few weights": lambda: CSR(tensor([0, 2]), tensor([1, 2]), torch.ones(1), 3),
    "too few new weights": lambda: MATRIX.with_weight(torch.ones(1)),
    "uneven pairs": lambda: CSR.from_pairs(tensor([0, 1]), tensor([0]), None, (3, 3)),
    "a segment too far": lambda: CSR.from_segments(tensor([0, 2]), tensor([0, 5])),
    "a graph of one row": lambda: Graph(tensor([[0, 1]]), 3, 3),
    "too few edge weights": lambda: GCNConv(4, 2)(X, EDGES, torch.ones(1)),
    "an edge too far": lambda: SAGEConv(4, 2)(X, EDGES + 1),
    "a pooled edge from -1": lambda: TopKPooling(4)(X, EDGES - 1),
    "a negative ratio": lambda: TopKPooling(4, -0.5)(X, EDGES),
    "a padded sample": lambda: ops.sample_neighbors(MATRIX, tensor([3]), 2, SEED, padded=True),
    "a walk from -1": lambda: ops.random_walk(MATRIX, tensor([-1]), 2, SEED),
    "a seed node from -1": lambda: FullBatchLoader(Data(X, EDGES), tensor([-1])),
    "a short mask": lambda: NeighborLoader(Data(X, EDGES), tensor([True]), [2]),
    "an edge in the next graph": lambda: GraphLoader(STRAY),
    "the same from PyG's loader": lambda: fit(Net(), DataLoader(STRAY, 2)),
}


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("call", WRONG.values(), ids=WRONG)
def test_every_way_in_checks_its_indices(call, backend):
    with use_backend(backend), pytest.raises((IndexError, ValueError, RuntimeError)) as error:
        call()
    assert any(word in str(error.value) for word in ("expected", "must", "not exist", "only 3"))


@pytest.mark.parametrize(
    ("outputs", "labels"),
    [(1, (-1, 1)), (1, (1, 2)), (1, (0.0, 7.0)), (3, (0.0, 1.5)), (3, (0, 3))],
)
def test_labels_that_the_loss_cannot_use_are_refused(outputs, labels):
    for call in (fit, evaluate):
        with pytest.raises(InputError, match="Number the classes from 0"):
            call(Net(outputs), graphs(*labels))


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    ("outputs", "finish"),
    [(1, lambda x: x.sigmoid().squeeze(1).clamp(1e-6)), (2, lambda x: x.softmax(1))],
)
def test_a_model_that_returns_probabilities_is_refused(outputs, finish, compiled):
    model = Net(outputs, finish)
    for call in (fit, evaluate):
        with pytest.raises(InputError, match="returns probabilities"):
            call(torch.compile(model, backend="aot_eager") if compiled else model, graphs(0, 1))


def test_log_probabilities_and_boolean_labels_train():
    for model, data in (
        (Net(2, lambda x: x.log_softmax(1)), graphs(0, 1)),
        (Net(), graphs(False, True)),
    ):
        history = fit(model, data, epochs=5, lr=0.1)
        assert history[-1]["loss"] < history[0]["loss"]


def test_edge_weights_are_used_or_refused():
    for learned in (False, True):
        negative = tensor([-3.0, 1.0], requires_grad=learned)
        with pytest.raises(ValueError, match="negative"):
            GCNConv(4, 2)(X, EDGES, negative)
    with pytest.raises(ValueError, match="negative"):
        Diffusion(2)(X, Graph.of(EDGES, 3, negative.detach()))
    with pytest.raises(ValueError, match="uses no edge_weight"):
        SAGEConv(4, 2)(X, Graph.of(EDGES, 3, torch.ones(2)))


def test_cora_works_as_the_tutorials_expect(real_data):
    data, conv = CoraDataset(real_data)[0], SAGEConv(1433, 16)
    sparse = CoraDataset(str(real_data / "cora"), sparse=True)[0]
    assert_close(conv(data.x, data.edge_index), conv(sparse.x, sparse.edge_index))
    assert_close(
        CoraDataset(real_data, transform=T.NormalizeFeatures())[0].x.sum(1), torch.ones(2708)
    )


class Lookup(torch.nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.table = (
            torch.nn.Embedding(301, 4, sparse=True) if kind == "sparse" else Embedding(301, 4)
        )
        self.kind, self.other = kind, torch.nn.Linear(4, 301)
        if kind == "tied":
            self.other.weight = self.table.weight

    def forward(self, batch):
        h = self.table(batch.x[batch.ptr[:-1], 0])
        return (h @ self.table.weight.T if self.kind == "read whole" else self.other(h)).mean(1)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("kind", ["sparse", "tied", "read whole", "compiled"])
def test_tables_train_as_in_plain_torch(kind, optimizer, sessions_dataset):
    weights = []
    for backend in ("cpu", "reference"):
        torch.manual_seed(0)
        model = Lookup(kind)
        start, settings = model.table.weight.clone(), {"optimizer": optimizer, "batch_size": 50}
        with use_backend(backend):
            wrapped = torch.compile(model, backend="eager") if kind == "compiled" else model
            fit(wrapped, sessions_dataset[:200], epochs=1, device=torch.device("cpu"), **settings)
        weights.append(model.table.weight)
    assert_close(*weights)
    assert not weights[0].equal(start)


def test_a_compiled_model_gets_the_batchs_fields():
    history = fit(
        torch.compile(Net(), backend="eager"), graphs(0, 1), graphs(0, 1), epochs=5, lr=0.3
    )
    assert history[-1]["validation_auc"] == 1


def test_purchase_net_trains_both_its_heads_in_fit(sessions_dataset):
    torch.manual_seed(0)
    model = PurchaseNet(sessions_dataset.num_items)
    fit(model, sessions_dataset, epochs=3, batch_size=128)
    metrics = evaluate(model, sessions_dataset)
    assert min(metrics["auc"], metrics["item_auc"]) > 0.65


def test_patience_ends_a_plateau_despite_a_tolerance():
    data = graphs(0, 1)
    history = fit(Net(), data, data, epochs=50, lr=0, patience=2, tolerance=0.01)
    assert [row["kept"] for row in history] == [False, False, True]


def test_a_new_field_is_sliced_by_what_it_has_a_row_for(sessions_dataset):
    whole = sessions_dataset
    fields = {"twice": 2 * whole.x, "own_y": whole.y, "source": whole.fields["edge_index"][0]}
    part = whole.with_fields(**fields)[100:110]
    for batch in (*SessionLoader(part), *DataLoader(part, 10), *SessionLoader(part.copy())):
        assert batch.twice.equal(2 * batch.x)
        assert batch.own_y.equal(batch.y)
        assert batch.source.equal(batch.edge_index[0] - batch.ptr[batch.batch[batch.edge_index[0]]])
    with pytest.raises(ValueError, match="for each node or 3,000 for each session"):
        part.with_fields(short=torch.ones(10))
    with pytest.raises(IndexError, match="but only"):
        part.with_fields(edge_index=whole.fields["edge_index"] + 1)


def test_a_packed_log_keeps_the_types_of_its_ids(shop):
    log = SessionDataset(shop[0].astype({"session_id": "int32", "item_id": "int64"})).click_log
    for found in (log, ClickLog.unpack(*log.pack())):
        assert (found.session_type, found.item_type, "category" in found.fields) == (
            "int32",
            "int64",
            True,
        )


def test_threads_that_share_a_model_each_get_their_own_notes(shop, live_model, tables):
    node_model = nodes.train(**tables, model="linear", epochs=1)
    together = threading.Barrier(3)

    def call(size):
        live_model.predict(shop[0].drop_duplicates("session_id")[:size])
        node_model.predict(nodes=tables["nodes"], edges=tables["edges"][:size])
        together.wait(60)
        return live_model.notes["sessions scored"], node_model.notes["edge rows"]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(call, [1, 2, 3])) == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.parametrize("name", ["vocabularies.safetensors", "model.safetensors", "run.json"])
def test_a_file_of_another_run_is_refused(name, shop, tmp_path):
    for seed in (0, 1):
        sessions.train(*shop, out=tmp_path / str(seed), max_steps=1, seed=seed)
    shutil.copy(tmp_path / "1" / name, tmp_path / "0")
    with pytest.raises(InputError, match="not all of one run"):
        sessions.load(tmp_path / "0")


def test_a_vocabulary_of_another_size_is_refused_in_format_1(tmp_path, live_run):
    old = shutil.copytree(
        Path(__file__).parents[1] / "sessions/format-1/purchase", tmp_path / "old"
    )
    shutil.copy(live_run / "vocabularies.safetensors", old)
    with pytest.raises(InputError, match="not all of one run"):
        sessions.load(old)
