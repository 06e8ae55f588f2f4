"""Labels as inputs: used where they are known, and never where they would give the answer away."""

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

from pyg_gnn import nodes
from pyg_gnn.loaders import inference

BATCHINGS = [{"epochs": 60}, {"fanout": (8, 4), "batch_size": 64, "epochs": 15}]
DEEP = {"model": "deep", "hidden": 16, "layers": 2, "direction": False}
LABELS = {
    "class": lambda group: np.array(["a", "b", "c"])[group],
    "number": lambda group: group + np.linspace(0, 0.1, len(group)),
    "labels": lambda group: np.array(["a|b", "b|c", "a"])[group],
}


@pytest.fixture
def blind(make_tables):
    """The features are noise, so that a node's neighbours' labels are all that there is to use."""
    tables = make_tables(450, signal=0)
    split = np.random.default_rng(1).choice(["train", "train", "train", "validation", "test"], 450)
    return tables | {"nodes": tables["nodes"].assign(split=split)}


@pytest.mark.parametrize("batching", BATCHINGS, ids=["full", "sampled"])
def test_labels_help_and_a_table_without_them_is_still_scored(blind, batching):
    model, truth = nodes.train(**blind, **DEEP, **batching), blind["nodes"].label
    assert model.metrics["test"]["micro_f1"] > 0.9
    assert model.evaluate(**blind) == pytest.approx(model.metrics["test"], abs=1e-5)
    assert (model.predict(**blind).label == truth).mean() > 0.9
    none = model.predict(**blind | {"nodes": blind["nodes"].drop(columns="label")})
    assert none.confidence.mean() < (none.label == truth).mean() + 0.25
    assert_frame_equal(none, model.predict(**blind | {"nodes": blind["nodes"].assign(label="青")}))
    assert "Every label is '青'" in model.attention[0]
    without = nodes.train(**blind, **DEEP, **batching, label_inputs=False)
    unlabelled = blind | {"nodes": blind["nodes"].drop(columns="label")}
    assert_frame_equal(without.predict(**blind), without.predict(**unlabelled))


def test_a_graph_without_labels_gets_the_network_that_does_best_without(make_tables, tmp_path):
    tables, other = (
        make_tables(900, signal=0.6, linked=0.6),
        make_tables(900, signal=0.6, linked=0.6, seed=1),
    )
    truth, settings = other["nodes"].pop("label"), {"epochs": 60, "hidden": 16, "direction": False}
    assert "deep" in nodes.train(**tables, **settings, out=tmp_path).metrics["members"]
    models = nodes.load(tmp_path), nodes.train(**tables, **settings, label_inputs=False)
    ours, plain = ((model.predict(**other).label == truth).mean() for model in models)
    assert ours > plain - 0.03


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("settings", [{"hidden": 8}, DEEP | BATCHINGS[1]], ids=["all", "sampled"])
def test_test_labels_change_no_weight_and_no_held_out_prediction(blind, kind, settings):
    table, runs = blind["nodes"], []
    for shift in (0, 1):
        group = (np.arange(len(table)) + shift * (table.split == "test").to_numpy()) % 3
        graph = blind | {"nodes": table.assign(label=LABELS[kind](group))}
        runs.append(nodes.train(**graph, **settings | {"epochs": 4}))
    assert runs[0].target.kind == kind
    torch.testing.assert_close(*(run.network.state_dict() for run in runs), rtol=0, atol=0)
    assert_frame_equal(*(run.predictions.drop(columns="actual") for run in runs), check_exact=True)
    assert runs[0].metrics["test"] != runs[1].metrics["test"]


def test_validation_labels_are_no_input_either(blind):
    table, settings = blind["nodes"], DEEP | {"epochs": 1, "steps_per_epoch": 5}
    other = table.assign(label=table.label.where(table.split == "train", "grün"))
    first, second = (nodes.train(**blind | {"nodes": t}, **settings) for t in (table, other))
    assert_frame_equal(*(run.predictions.drop(columns="actual") for run in (first, second)))


@pytest.mark.parametrize("by_layer", [False, True])
def test_a_node_never_sees_its_own_label(blind, monkeypatch, by_layer):
    model = nodes.train(**blind, **DEEP, epochs=20)
    before = model.predict_proba(**blind).set_index("id").filter(like="p_")
    if by_layer:
        monkeypatch.setattr(inference, "CHUNK_EDGES", 1024)
    for node in (0, 1, 2, 3):
        table = blind["nodes"].copy()
        table.loc[node, "label"] = table.label[node + 1]
        after = model.predict_proba(**blind | {"nodes": table}).set_index("id").filter(like="p_")
        change = (after - before).abs().max(axis=1)
        assert change.iloc[node] < 1e-5 < 1e-3 < change.max()
    unlabelled = blind | {"nodes": blind["nodes"].drop(columns="label")}
    assert_frame_equal(model.embed(**blind), model.embed(**unlabelled))


@pytest.mark.parametrize("batching", BATCHINGS, ids=["full", "sampled"])
def test_training_cannot_learn_to_read_a_label_back_from_a_neighbour(batching):
    """Pairs with random labels: a node's own label is two hops away, and nothing else tells."""
    labels = np.random.default_rng(0).integers(2, size=600)
    table = pd.DataFrame({"id": range(600), "f": 1.0, "label": labels})
    edges = pd.DataFrame({"source": range(0, 600, 2), "target": range(1, 600, 2), "weight": 1.0})
    model = nodes.train(nodes=table, edges=edges, **DEEP, **batching)
    assert model.metrics["history"][-1]["loss"] > 0.6
