"""Columns that could mislead the default model."""

import numpy as np
import pandas as pd
import pytest

from pyg_gnn import nodes
from pyg_gnn.errors import InputError

EDGES = pd.DataFrame({"source": [0], "target": [1]})


def test_sparse_amounts_keep_their_size():
    rng = np.random.default_rng(0)
    spend = rng.lognormal(3, 1, (1500, 40)) * (rng.random((1500, 40)) < 0.1)
    table = pd.DataFrame(spend).add_prefix("shop").assign(id=range(1500))
    table["label"] = spend.sum(1) > np.median(spend.sum(1))
    assert nodes.train(nodes=table, edges=EDGES, model="linear").metrics["test"]["micro_f1"] > 0.9


def test_a_second_column_of_labels_is_refused():
    table = pd.DataFrame({"id": [0, 1], "f": [0.5, 2], "label": [0, 1], "class_name": ["a", "b"]})
    with pytest.raises(InputError, match="'label' and 'class_name' look like labels"):
        nodes.train(nodes=table, edges=EDGES)


@pytest.fixture(scope="module")
def members():
    """A table, and a model that was trained on it."""
    position = np.arange(120)
    table = pd.DataFrame({"id": position, "label": position % 2, "Leak": position % 2})
    table["Sign-up"] = (pd.Timestamp("2024-01-01") + pd.to_timedelta(position, "D")).astype(str)
    table["Age"], table["Town"] = 20 + position % 7, ["Oslo", "Lima", "Pune"] * 40
    table["Name"] = [f"Person {i}" for i in position]
    read = {"ignored_columns": "leak"}
    return table, nodes.train(nodes=table, edges=EDGES, model="linear", epochs=5, read=read)


def test_a_run_says_how_it_read_the_columns(members):
    _, model = members
    assert {note for note in model.metrics["data"] if note.startswith("feature")} == {
        "feature columns read as numbers ('Age')",
        "feature columns read as dates ('Sign-up')",
        "feature columns read as categories ('Town')",
        "feature columns not used ('Name')",  # its one common word is in every row
    }
    assert "Leak" not in model.encoder.feature_names


def test_a_column_to_ignore_must_exist_in_training_only(members):
    table, model = members
    assert len(model.predict(nodes=table.drop(columns="Leak"), edges=EDGES)) == 120
    with pytest.raises(InputError, match="no feature 'leek' to ignore"):
        nodes.train(nodes=table, edges=EDGES, read={"ignored_columns": "leek"})


def test_letter_case_and_punctuation_of_feature_names_do_not_count(members):
    table, model = members
    shouted = table.rename(columns=lambda name: name.upper().replace("-", "_"))
    assert model.embed(nodes=shouted, edges=EDGES).equals(model.embed(nodes=table, edges=EDGES))


def test_dates_and_numbers_do_not_stand_in_for_each_other(members):
    table, model = members
    with pytest.raises(InputError, match="'Sign-up' held dates in training"):
        model.predict(nodes=table.assign(**{"Sign-up": 45292 + table.id}), edges=EDGES)
    with pytest.raises(InputError, match="'Age' held numbers in training, and holds dates"):
        model.predict(nodes=table.assign(Age=table["Sign-up"]), edges=EDGES)


@pytest.mark.parametrize("zeros", [0, 60])  # with many zeros, the numbers are held sparse
def test_columns_that_arrive_empty_are_named(members, zeros):
    table, model = members
    table = table.assign(**{"Sign-up": None, "Town": None}, **{f"z{i}": 0 for i in range(zeros)})
    model.predict(nodes=table, edges=EDGES)
    assert model.notes["feature columns that are empty ('Sign-up', 'Town')"] == 2
