"""`--from`, `compare`, drift, pruning and the loggers."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

from benchmarks.next_logs import wandering
from pyg_gnn import any_run, next_item, nodes, sessions
from pyg_gnn.data.clicks.graphs import build_graphs
from pyg_gnn.data.clicks.item_graph import Edge, Item
from pyg_gnn.datasets import demo_events
from pyg_gnn.errors import InputError
from pyg_gnn.nodes.objective import NodeObjective
from pyg_gnn.training import MLflow, TensorBoard

NEXT = {
    "hidden": 16,
    "epochs": 3,
    "lr": 0.02,
    "negatives": 32,
    "val_fraction": 0,
    "test_fraction": 0,
}


@pytest.fixture(scope="module")
def weeks():
    events = pd.read_csv(demo_events(4000, items=200)[0], dtype={"item_id": "Int64"})
    later = events.groupby("session_id").timestamp.transform("min") > "2024-03-01"
    return events[~later], events[later]


@pytest.fixture(scope="module")
def first(weeks, tmp_path_factory):
    return sessions.train(weeks[0], hidden=8, epochs=2, out=tmp_path_factory.mktemp("first"))


def test_a_session_model_keeps_its_items_and_users_and_gains_new_ones(weeks, first):
    renamed = weeks[1].assign(
        item_id=weeks[1].item_id.where(weeks[1].item_id > 50, weeks[1].item_id + 900)
    )
    model = sessions.train(renamed, start_from=first.path, lr=0)
    assert (model.config.hidden, model.config.epochs) == (8, 5)
    items = [m.encoder.vocabularies["item"] for m in (first, model)]
    assert {*items[0].ids.to_pylist(), "901"} < {*items[1].ids.to_pylist()}
    rates = [
        m.network.rates[own.rows(items[0].ids.filter([i == "7" for i in items[0].ids.to_pylist()]))]
        for m, own in zip((first, model), items, strict=True)
    ]
    assert rates[0].equal(rates[1])
    assert {*first.encoder.inputs.past.users} < {*model.encoder.inputs.past.users}
    model.evaluate(weeks[0])
    assert model.notes["sessions scored"] == first.metrics["split"]["test"]
    with pytest.raises(InputError, match="hidden is 16, but --from"):
        sessions.train(renamed, start_from=first.path, hidden=16)


def test_a_session_model_gains_values_that_change_nothing_at_first(weeks, tmp_path):
    items, users = (pd.read_csv(path) for path in demo_events(4000, items=200)[1:])
    items["brand"] = np.array(["Acme", "Bolt"])[items.item_id % 2]
    earlier = sessions.train(weeks[0], items=items, users=users, hidden=8, epochs=1, out=tmp_path)
    week = weeks[1].replace({"tablet": "watch", "phone": "PHONE"})
    week.loc[week.index[:5], "channel"] = "too rare"
    week.loc[week.index[-500:], "channel"] = "held out"
    newer = {"items": items[:50].assign(brand=["77", "78"] * 25)}
    newer["users"] = users[:500].replace({"gold": "platinum"})
    sessions.train(week, **newer, start_from=tmp_path, lr=0, out=tmp_path, overwrite=True)
    model = sessions.load(tmp_path)

    def embedded(model, **tables):
        log, scorer = model._read(week, **tables)
        tokens = scorer.encoded(build_graphs(log))["tokens"]
        return model.network.tokens(torch.from_numpy(tokens).long())

    before, now = ({*m.encoder.inputs._token_values} for m in (earlier, model))
    assert now - before == {
        ("log", "device", "watch"),
        ("item", "brand", "77"),
        ("item", "brand", "78"),
        ("user", "tier", "platinum"),
    }
    assert embedded(model).equal(embedded(earlier, **newer))


def test_a_table_that_is_given_replaces_that_of_the_generated_shop(monkeypatch):
    files = demo_events(4000, items=200)
    for module in ("sessions.reading", "datasets.named_logs"):
        monkeypatch.setattr(f"pyg_gnn.{module}.demo_events", lambda: files)
    items = [{"item_id": 1, "colour": "red"}]
    shop = sessions.TASK.read(sessions.SessionConfig(), "demo-events", None, None, items, None).data
    assert [[*table.texts] for table in shop.tables.values()] == [["colour"], ["tier"]]


def test_a_next_item_model_keeps_its_catalogue_and_its_counts(tmp_path):
    old, new = wandering(300, items=40), wandering(300, items=40, seed=1) + 20
    new["session_id"] += 1000
    next_item.train(old, **NEXT, out=tmp_path)
    model = next_item.train(pd.concat([old, new]), **NEXT, start_from=tmp_path)
    assert model.metrics["split"]["train"] == 300
    lists = model.predict(pd.DataFrame({"session_id": [1, 2], "item_id": [3, 45]}), top=3)
    assert {4, 46} < {*lists.item_id}
    stranger = model.predict([{"session_id": 1, "item_id": 999}], only=[{"item_id": 3}])
    assert stranger.item_id.tolist() == [3]
    both, graph = pd.concat([old, new]), model.graph
    source, target = model.encoder.numbers(
        model.encoder.catalogue.ids.filter(
            [i in ("25", "26") for i in model.encoder.catalogue.ids.to_pylist()]
        ).sort()
    )
    edges = slice(*graph.rowptr[source : source + 2])
    share = graph.weights[edges, Edge.NEXT][graph.neighbour[edges] == target]
    expected = ((both.groupby("session_id").item_id.shift() == 25) & (both.item_id == 26)).sum()
    assert share * (graph.counts[source, Item.CLICKS] + 2) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("name", ["sage", "deep"])
def test_a_node_model_gains_features_that_change_nothing_at_first(tables, tmp_path, name):
    tables["nodes"]["town"] = np.array(["Oslo", "Lima", None])[np.arange(300) // 7 % 3]
    earlier = nodes.train(**tables, model=name, hidden=8, epochs=4, out=tmp_path)
    tables["nodes"] = tables["nodes"].fillna({"town": "Rome"})
    model = nodes.train(**tables, start_from=tmp_path, lr=0)
    assert {*model.encoder.feature_names} - {*earlier.encoder.feature_names} == {"town: Rome"}
    assert_frame_equal(model.predict_proba(**tables), earlier.predict_proba(**tables), atol=1e-5)


def test_compare_pairs_the_rows_that_runs_share(weeks, first, run, tables):
    other = sessions.train(weeks[0], hidden=8, epochs=1, lr=0, test_fraction=0.2, out="untrained")
    found = any_run.compare(first.path, "untrained", first.path)
    tested = first.predictions.query("split == 'test'")
    rows = other.predictions.set_index("session_id").loc[tested.session_id]
    assert found.value[:2].tolist() == pytest.approx(
        [roc_auc_score(t.actual, t.score) for t in (tested, rows)]
    )
    assert (found.attrs["rows"], found.low[2], found.high[2]) == (len(tested), 0, 0)
    assert found.low[1] < found.difference[1] < found.high[1]
    assert "95% interval" in run(f"compare {first.path} untrained")[1]
    nodes.train(**tables, model="linear", epochs=1, out="graph")
    assert "different tasks" in run("compare untrained graph")[1]
    assert any_run.compare("graph", "graph").attrs["metric"] == "accuracy"
    sessions.train(weeks[1], hidden=8, epochs=1, out="later")
    assert "share next to no" in run("compare untrained later")[1]


def test_predict_says_what_has_drifted(weeks, first, tables):
    model, new = sessions.load(first.path), weeks[1]
    for usual in (new, new.groupby("session_id").head(1)):
        model.predict(usual)
        assert not model.attention
    model.predict(new.assign(device=new.device.iloc[0], discount=new.discount + 0.2))
    assert all(word in model.attention[-1] for word in ("drifted", "'device'", "'discount'"))
    model = nodes.train(**tables, model="linear", epochs=1)
    model.predict(nodes=tables["nodes"], edges=tables["edges"][:300])
    assert "drifted from that of training in 'degree'" in model.attention[-1]


def test_weak_trials_are_pruned(tables):
    rows = nodes.train(**tables, model="linear", epochs=20, trials=12).metrics["search"]
    assert {row["pruned"] for row in rows} == {False, True}
    assert all(row["pruned"] == (row["epochs"] < 20) for row in rows)


def test_a_search_keeps_the_default_team_unless_it_has_a_better_one(tables, monkeypatch):
    """Each trial beats all before it alone, but every team is judged the same."""
    script_qualities(monkeypatch, np.linspace(0, 1, 1000))
    monkeypatch.setattr("pyg_gnn.nodes.preparing.PreparedNodes._quality", lambda *_: 0.0)
    options = {"epochs": 1, "hidden": 8, "direction": False, "label_inputs": False}
    default = nodes.train(**tables, **options)
    searched = nodes.train(**tables, **options, trials=3)
    assert searched.config.replace(trials=1) == default.config


def script_qualities(monkeypatch, qualities):
    """The epochs of all trials get them in turn."""
    script = iter(qualities)
    monkeypatch.setattr(NodeObjective, "metrics", lambda *_: {"scripted": next(script, 0.0)})
    monkeypatch.setattr(NodeObjective, "quality", lambda _, metrics: metrics["scripted"])


def test_trials_are_stopped_by_the_epochs_that_patience_left_the_default(tables, monkeypatch):
    rising = np.linspace(0.5, 0.9, 15).tolist()
    script_qualities(monkeypatch, [0.5] * 10 + rising * 2 + [0.1] * 10)
    rows = nodes.train(**tables, model="linear", epochs=300, patience=9, trials=4).metrics["search"]
    assert [row["epochs"] for row in rows] == [10, 15, 15, 4]
    assert [row["pruned"] for row in rows] == [False, True, True, True]


@pytest.mark.parametrize(("budget", "grows"), [(0.01, False), (60, True)])
def test_a_trial_outgrows_the_default_only_if_the_budget_makes_that_cheap(tables, budget, grows):
    settings = {"model": "deep", "direction": False, "epochs": 1, "trials": 6}
    rows = nodes.train(**tables, **settings, time_budget=budget).metrics["search"]
    sizes = [row["hidden"] * row["layers"] for row in rows]
    assert min(sizes) < sizes[0]
    assert (max(sizes) > 1.5 * sizes[0]) == grows


def test_a_resumed_trial_is_pruned_by_all_of_its_epochs(tables, tmp_path, monkeypatch):
    """Its first epoch is its best, and keeps it ahead of the median to the end."""
    monkeypatch.setattr("pyg_gnn.training.loop.CHECKPOINT_SECONDS", 0)
    script_qualities(monkeypatch, [0.5] * 15 + [0.9] + [0.1] * 5)

    def kill(row):
        if row["quality"] == 0.1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        nodes.train(**tables, model="linear", epochs=5, trials=4, out=tmp_path, callbacks=kill)
    last = nodes.train(**tables, out=tmp_path, resume=True).metrics["search"][-1]
    assert (last["epochs"], last["pruned"], last["quality"]) == (5, False, 0.9)


def test_tensorboard_gets_each_epoch(tables, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    model = nodes.train(**tables, model="linear", epochs=3, callbacks=TensorBoard(tmp_path))
    logged = [
        event.value for event in events.EventAccumulator(str(tmp_path)).Reload().Scalars("loss")
    ]
    assert logged == pytest.approx([row["loss"] for row in model.metrics["history"]])


def test_mlflow_gets_each_epoch(tables, monkeypatch):
    logged = {}
    stand_in = SimpleNamespace(
        log_metrics=lambda metrics, step: logged.update({step: metrics["loss"]})
    )
    monkeypatch.setitem(sys.modules, "mlflow", stand_in)
    model = nodes.train(**tables, model="linear", epochs=3, callbacks=MLflow())
    assert logged == {row["epoch"]: row["loss"] for row in model.metrics["history"]}


@pytest.mark.parametrize("name", ["gcn", "deep", "diffusion"])
def test_a_class_keeps_its_weights_by_name(tables, tmp_path, name):
    earlier = nodes.train(**tables, model=name, hidden=8, epochs=4, out=tmp_path)
    renamed = tables | {"nodes": tables["nodes"].replace({"<b>red": "zinc"})}
    model = nodes.train(**renamed, start_from=tmp_path, lr=0)
    tables["nodes"] = tables["nodes"].drop(columns="label")
    odds = [(p := m.predict_proba(**tables))["p_grün"] / p["p_青"] for m in (earlier, model)]
    assert odds[1].tolist() == pytest.approx(odds[0].tolist(), rel=1e-3)
    with pytest.raises(InputError, match="keeps the networks"):
        nodes.train(**renamed, start_from=tmp_path, hidden=7)


def test_numbers_stay_numbers_and_changed_ones_are_still_the_same_nodes(tables, tmp_path):
    rng, table = np.random.default_rng(0), tables.pop("nodes")
    weeks = [table.assign(label=rng.integers(1, 6, 300)) for _ in range(2)]
    earlier = nodes.train(
        nodes=weeks[0], **tables, target="number", model="linear", epochs=1, out=tmp_path
    )
    model = nodes.train(nodes=weeks[1], **tables, start_from=tmp_path, seed=1)
    tested = [{*m.predictions.query("split == 'test'").id} for m in (model, earlier)]
    assert (model.target.kind, tested[0] < tested[1]) == ("number", True)


def test_a_small_week_keeps_the_embeddings_of_a_long_history(weeks, tmp_path):
    history, week = (log.assign(item_id=log.item_id % 3) for log in (weeks[0], weeks[1][:1500]))
    earlier = sessions.train(
        history, hidden=8, epochs=1, val_fraction=0, test_fraction=0, out=tmp_path
    )
    model = sessions.train(week, start_from=tmp_path, lr=0, epochs=1)
    assert earlier.shape.embedded_items > 0
    assert model.network.items.weight.equal(earlier.network.items.weight)


def test_a_value_in_another_spelling_keeps_its_weights(tables, tmp_path):
    tables["nodes"]["town"] = np.array(["Oslo", "Lima"])[np.arange(300) // 7 % 2]
    earlier = nodes.train(**tables, model="linear", epochs=4, out=tmp_path)
    tables["nodes"]["town"] = tables["nodes"].town.str.upper()
    model = nodes.train(**tables, start_from=tmp_path, lr=0)
    assert_frame_equal(model.predict_proba(**tables), earlier.predict_proba(**tables), atol=1e-5)
