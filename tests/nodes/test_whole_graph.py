"""Edge data, kinds of node, and the search among models."""

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal
from torch_geometric.data import Data

from benchmarks.node_graphs import labelled_by_edges, payments
from pyg_gnn import nodes
from pyg_gnn.errors import InputError
from pyg_gnn.loaders import inference
from pyg_gnn.nodes.candidates import CandidatePlan, Sizes
from pyg_gnn.nodes.config import NodeConfig
from pyg_gnn.runs import Trial

DEEP = {"model": "deep", "hidden": 16, "layers": 1, "epochs": 80, "lr": 0.03, "dropout": 0}


@pytest.mark.parametrize("carrier", ["weight", "amount", "kind", "direction", "repeats"])
def test_a_label_that_lies_in_the_edges_alone_is_learned(carrier):
    tables = labelled_by_edges(carrier, 800)
    model = nodes.train(**tables, **DEEP)
    assert model.metrics["test"]["macro_f1"] > 0.88
    assert model.config.direction or carrier != "direction"
    other = labelled_by_edges(carrier, 500, seed=1)
    truth = other["nodes"].pop("label")
    assert (model.predict(**other).label == truth).mean() > 0.88


def test_edge_data_goes_through_sampling_chunks_files_and_explanations(tmp_path, monkeypatch):
    tables = labelled_by_edges("kind", 800)
    sampled = {"fanout": (-1,), "batch_size": 64, "epochs": 15, "direction": False}
    model = nodes.train(**tables, **DEEP | sampled, out=tmp_path / "run")
    assert model.metrics["test"]["macro_f1"] > 0.88
    whole, edges = model.predict_proba(**tables), tables["edges"]
    found = model.explain(**tables, node=3).neighbors
    friends = edges[(edges.relation == "friend") & ((edges.source == 3) | (edges.target == 3))]
    assert found.id[0] in {*friends.source, *friends.target}
    monkeypatch.setattr(inference, "CHUNK_EDGES", 2048)
    edges.sample(frac=1, random_state=0).iloc[:, ::-1].to_csv(tmp_path / "e.csv", index=False)
    again = nodes.load(tmp_path / "run").predict_proba(
        nodes=tables["nodes"], edges=tmp_path / "e.csv"
    )
    assert_frame_equal(again, whole, atol=1e-3)
    with pytest.raises(InputError, match="relation"):
        model.predict(nodes=tables["nodes"], edges=edges.drop(columns="relation"))


@pytest.mark.parametrize("name", ["edge_weight", "edge_attr"])
def test_the_edge_data_of_a_data_object(name):
    table, edges = labelled_by_edges("weight", 800).values()
    data = Data(torch.tensor(table[["group", "noise"]].values), y=torch.tensor(table.label.values))
    data.edge_index = torch.tensor(edges[["source", "target"]].values.T)
    data[name] = torch.tensor(edges.weight.values)
    assert nodes.train(data, **DEEP, direction=False).metrics["test"]["macro_f1"] > 0.88


def test_dates_on_edges_mean_the_same_a_year_later():
    tables = payments(1000)
    model = nodes.train(**tables, **DEEP | {"epochs": 3}, direction=True)
    later = tables["edges"].assign(time=tables["edges"].time + pd.Timedelta(days=365))
    assert_frame_equal(
        model.predict(**tables), model.predict(**tables | {"edges": later}), atol=1e-3
    )


def test_an_order_of_the_ends_is_no_direction(tables):
    """In a table that is sorted by class, which end has the lower id would give the class away."""
    tables["edges"] = pd.DataFrame(np.sort(tables["edges"], axis=1), columns=["source", "target"])
    assert "deep-directed" not in nodes.train(**tables, epochs=1).metrics["candidates"]


@pytest.mark.parametrize("with_products", [True, False])
def test_users_and_products_with_the_same_ids(tmp_path, run, with_products):
    rng = np.random.default_rng(0)
    taste, user = rng.integers(2, size=300), rng.integers(300, size=2000)
    users = pd.DataFrame({"user_id": range(300), "age": rng.normal(40, 9, 300), "label": taste})
    products = pd.DataFrame({"product_id": range(100), "aisle": ["toys", "tools"] * 50})
    bought = pd.DataFrame(
        {"user_id": user, "product_id": 2 * rng.integers(50, size=2000) + taste[user]}
    )
    for name, table in {"users": users, "products": products, "bought": bought}.items():
        table.to_csv(f"{name}.csv", index=False)
    graph = f"--nodes users.csv {'products.csv' * with_products} --edges bought.csv"
    code, said = run(f"nodes train {graph} --out r --epochs 60 --set model=deep --set hidden=16")
    assert code == 0, said
    model = nodes.load("r")
    assert (model.metrics["data"]["nodes"], model.metrics["test"]["micro_f1"] > 0.9) == (400, True)
    assert run(f"nodes predict r {graph} --out p.csv")[0] == 0
    found = pd.read_csv("p.csv")
    assert (found.kind.unique().tolist(), found.id.tolist()) == (["user"], list(range(300)))
    assert run(f"nodes embed r {graph} --out e.csv")[0] == 0
    assert pd.read_csv("e.csv").kind.value_counts().to_dict() == {"user": 300, "product": 100}
    assert "product:" in run(f"nodes explain r {graph} --node 7")[1]


def test_a_large_graph_without_features_goes_by_structure_and_labels(make_tables, monkeypatch):
    monkeypatch.setattr("pyg_gnn.data.graph.encoder.MAX_NAMED_NODES", 100)
    tables = make_tables(600)
    tables["nodes"] = tables["nodes"][["id", "label"]]
    model = nodes.train(
        **tables, model="deep", hidden=16, batch_size=64, epochs=10, direction=False
    )
    assert len(model.encoder.feature_names) < 20
    assert model.metrics["test"]["micro_f1"] > 0.9


def test_the_budget_goes_to_the_deep_network_only_while_it_gains(make_tables, tmp_path):
    tables = make_tables(600, signal=0, linked=0.55)
    model = nodes.train(**tables, time_budget=2, hidden=8, direction=False, out=tmp_path)
    assert "deeper" in model.metrics["candidates"]
    assert model.config.model == "deep"
    assert_frame_equal(nodes.load(tmp_path).predict(**tables), model.predict(**tables))
    easy = nodes.train(**make_tables(signal=9), time_budget=2, hidden=8, direction=False)
    assert "deeper" not in easy.metrics["candidates"]


@pytest.mark.parametrize(("best_epoch", "last"), [(12, "deep-long"), (3, "deep-shrunk")])
def test_the_deep_network_trains_longer_only_if_its_best_epoch_was_late(best_epoch, last):
    plan = CandidatePlan(NodeConfig(), Sizes(600, 4800, 8, None, False), 360, 120, False)
    history = [{"epoch": epoch, "kept": epoch == best_epoch} for epoch in range(1, 13)]
    trials, candidates = {}, plan.first()
    while candidates:
        for name, config in candidates.items():
            trials[name] = Trial(config, None, history, 0, {}, 0.7 if name == "deep" else 0.3)
        candidates = plan.further(trials)
    assert list(trials)[-1] == last


def test_an_ensemble_is_saved_refitted_and_explained(tables, tmp_path, monkeypatch):
    monkeypatch.setattr("pyg_gnn.nodes.preparing.PreparedNodes._best_team", lambda _, some: some)
    monkeypatch.setattr("pyg_gnn.nodes.preparing.MAX_MEMBERS", 9)
    model = nodes.train(**tables, epochs=5, hidden=8, direction=False, refit=True, out=tmp_path)
    assert {"linear", "gcn", "deep"} <= set(model.metrics["members"])
    found = nodes.load(tmp_path).predict(**tables)
    assert_frame_equal(found, model.predict(**tables))
    why = model.explain(**tables, node="0007")
    assert (why.label, why.confidence) == (found.label[7], pytest.approx(found.confidence[7]))
    assert why.neighbors.hops.min() == 1


def test_ends_are_known_by_their_names_in_any_order(tmp_path):
    tables = labelled_by_edges("direction", 300)
    edges = tables["edges"].rename(columns={"source": "caller", "target": "called"})
    nodes.train(nodes=tables["nodes"], edges=edges, **DEEP | {"epochs": 3}, out=tmp_path)
    found = [
        nodes.load(tmp_path).predict_proba(nodes=tables["nodes"], edges=table)
        for table in (edges, edges[["called", "caller"]])
    ]
    assert_frame_equal(*found)


def test_a_stray_date_does_not_age_the_other_edges():
    rng = np.random.default_rng(0)
    age, edges = rng.integers(90, size=300), pd.DataFrame(rng.integers(300, size=(1200, 2)))
    edges.columns = ["source", "target"]
    edges["when"] = pd.Timestamp("2024-06-01") - pd.to_timedelta(age[edges.source], "D")
    table = pd.DataFrame({"id": range(300), "label": age < 30})
    model = nodes.train(nodes=table, edges=edges, **DEEP | {"epochs": 30}, direction=True)
    edges.loc[0, "when"] = pd.Timestamp("2099-01-01")
    found = model.predict(nodes=table[["id"]], edges=edges).label.astype(str).str.lower()
    assert (found == table.label.astype(str).str.lower()).mean() > 0.85


def test_a_stand_in_for_every_label_is_no_number():
    tables = labelled_by_edges("weight", 200)
    table = tables.pop("nodes").assign(label=np.linspace(0, 1, 200))
    model = nodes.train(nodes=table, **tables, **DEEP | {"epochs": 2})
    without = model.predict(nodes=table.drop(columns="label"), **tables)
    assert_frame_equal(model.predict(nodes=table.assign(label="tbd"), **tables), without)
