"""Rare classes, numbers, and several labels a node."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from torch_geometric.data import Data

from pyg_gnn import nodes
from pyg_gnn.errors import InputError
from pyg_gnn.nodes.decisions import best_threshold

QUICK = {"epochs": 40, "hidden": 16, "direction": False}


@given(
    st.lists(st.tuples(st.booleans(), st.integers(-5, 5)), min_size=2, max_size=20), st.booleans()
)
def test_no_threshold_beats_the_best(rows, macro):
    truth, logits = (np.array(column) for column in zip(*rows, (True, 9), (False, -9), strict=True))

    def f1(line):
        return metrics.f1_score(truth, logits > line, average="macro" if macro else "binary")

    assert f1(best_threshold(truth, logits, macro=macro)) >= max(map(f1, set(logits) - {9})) - 1e-9


@pytest.mark.parametrize("settings", [{}, {"refit": True}, {"val_fraction": 0}], ids=str)
@pytest.mark.parametrize("classes", [2, 3])
def test_a_rare_class_is_flagged(make_tables, tmp_path, settings, classes):
    tables, rng = make_tables(4000, linked=0), np.random.default_rng(0)
    rare, common = rng.random(4000) < 0.03, rng.integers(classes - 1, size=4000)
    label = np.where(rare, "fraud", np.array(["fine", "good"])[common])
    columns = {"f0": rng.normal(1.5 * rare), "f1": rng.normal(6 * common), "label": label}
    tables["nodes"] = tables["nodes"].assign(**columns)
    model = nodes.train(**tables, **QUICK | {"hidden": 4, "layers": 1}, **settings)
    found = model.predict_proba(**tables)
    flagged, likeliest = found.label == "fraud", found.p_fraud > 0.5
    assert metrics.f1_score(rare, flagged) > metrics.f1_score(rare, likeliest) + 0.03
    assert found.p_fraud.mean() == pytest.approx(0.03, abs=0.02)  # The chances are not shifted.
    chances = found.filter(like="p_")
    assert chances.sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)
    assert (found.confidence == found.p_fraud)[found.label == "fraud"].all()
    if classes == 2:
        test = model.predictions.query("split == 'test'")
        pair, said = (test.actual == "fraud", test.p_fraud), model.metrics["test"]
        assert said["auc"] == pytest.approx(metrics.roc_auc_score(*pair))
        assert said["average_precision"] == pytest.approx(metrics.average_precision_score(*pair))


def test_probabilities_and_curves_from_the_command(files, run, tmp_path):
    assert run(f"nodes train --data {files} --epochs 5 --set model=gcn --out r")[0] == 0
    page = (tmp_path / "r" / "report.html").read_text()
    assert all(title in page for title in ("ROC", "Precision and recall", "Thresholds"))
    assert run(f"nodes predict r --data {files} --out p.csv --probabilities")[0] == 0
    assert list(pd.read_csv("p.csv")) == ["id", "label", "confidence", "p_<b>red", "p_grün", "p_青"]


@pytest.mark.parametrize("written", [float, "{:.2f}".format, round], ids=["float", "text", "whole"])
def test_a_numeric_target(make_tables, tmp_path, written):
    tables = make_tables(900)
    price = 250_000 + 40_000 * (np.arange(900) % 3) + 9000 * tables["nodes"].f0
    tables["nodes"] = tables["nodes"].assign(label=price.map(written), thousands=price / 1000)
    model = nodes.train(**tables, **QUICK, out=tmp_path)
    assert "'thousands'" in model.metrics["attention"][0]
    test, said = model.predictions.query("split == 'test'"), model.metrics["test"]
    assert said["r2"] == pytest.approx(metrics.r2_score(test.actual, test.label), abs=1e-4)
    assert said["mae"] == pytest.approx((test.actual - test.label).abs().mean(), rel=1e-3)
    assert said["r2"] > 0.7
    assert "the mean" in (tmp_path / "report.html").read_text()
    model = nodes.load(tmp_path)
    assert (model.predict(**tables).label - price).abs().mean() < 20_000
    assert model.evaluate(**tables) == pytest.approx(said)
    assert model.explain(**tables, node="0007", out=tmp_path / "why.html").confidence is None
    with pytest.raises(InputError, match="no probabilities"):
        model.predict_proba(**tables)


@pytest.mark.parametrize(
    "written", ["|".join, "; ".join, str, list], ids=["|", ";", "repr", "list"]
)
def test_several_labels_a_node(make_tables, tmp_path, written):
    tables = make_tables(900)
    table = tables["nodes"]
    truth = np.column_stack([np.arange(900) % 3 > 0, table.f0 > 0.3, np.arange(900) % 3 == 0])
    sets = [[name for name, has in zip("abc", row, strict=True) if has] for row in truth]
    table["label"] = [written(own) for own in sets]
    model = nodes.train(**tables, **QUICK, out=tmp_path)
    assert model.metrics["test"]["micro_f1"] > 0.88
    test = model.predictions.query("split == 'test'")
    said, actual = (test[name].str.get_dummies() for name in ("label", "actual"))
    for average in ("micro", "macro"):
        expected = metrics.f1_score(actual, said, average=average)
        assert model.metrics["test"][f"{average}_f1"] == pytest.approx(expected)
    found = nodes.load(tmp_path).predict_proba(**tables)
    assert ((found[["p_a", "p_b", "p_c"]] > 0.5) == truth).to_numpy().mean() > 0.88
    assert model.explain(**tables, node="0007").label == found.label[7]


@pytest.mark.parametrize("kind", ["number", "labels"])
def test_the_y_of_a_data_object_says_what_is_asked(kind):
    x = torch.randn(200, 3, generator=torch.Generator().manual_seed(0))
    data = Data(
        x, torch.tensor([[0], [1]]), y=x[:, 0] + x[:, 1] if kind == "number" else (x > 0).float()
    )
    model = nodes.train(data, model="linear", epochs=60)
    assert model.target.kind == kind
    assert model.metrics["test"]["r2" if kind == "number" else "auc"] > 0.95
