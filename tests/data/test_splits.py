import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyg_gnn import nodes, sessions
from pyg_gnn.data.examples import Examples
from pyg_gnn.data.splits import TEST, TRAIN, UNUSED, VALIDATION, SplitOptions, draw_split
from pyg_gnn.errors import InputError


@given(
    st.lists(st.tuples(st.integers(-1, 2), st.integers(0, 10**6)), min_size=1, max_size=60),
    st.sampled_from(["time", "random"]),
    st.sampled_from([0, 0.2, 0.4]),
    st.sampled_from([0, 0.3]),
)
def test_every_labelled_example_is_in_one_part(rows, kind, validation, test):
    labels, times = np.array(rows).T
    examples = Examples(
        data=None, noun="rows", ids=pa.array(times), labels=labels, classes="abc", times=times
    )
    split = draw_split(
        examples, SplitOptions(split=kind, val_fraction=validation, test_fraction=test), 0
    )
    assert ((split.parts == UNUSED) == (labels < 0)).all()
    assert split.sizes["test"] == round(test * (labels >= 0).sum())
    if kind == "time":
        in_order = [np.sort(times[split.parts == part]) for part in (TRAIN, VALIDATION, TEST)]
        assert (np.diff(np.concatenate(in_order)) >= 0).all()


def test_sessions_are_tested_from_a_date(shop, run, tmp_path):
    for table, name in zip(shop, ("c.csv", "b.csv"), strict=True):
        table.to_csv(name, index=False)
    train = "sessions train --clicks c.csv --buys b.csv --finished --epochs 1 --test-from"
    assert run(f"{train} 2014-08-15 --out r")[0] == 0
    held_out = pd.read_parquet(tmp_path / "r" / "predictions.parquet").set_index("session_id").split
    start = shop[0].groupby("session_id").timestamp.min()
    assert set(held_out.index[held_out == "test"]) == set(start.index[start >= "2014-08-15"])
    assert start[held_out.index].min() > start.drop(held_out.index).max()
    assert "are from 2014-04-01" in run(f"{train} 2015-01-01")[1]
    assert "test_from is '08/15/2014'" in run(f"{train} 08/15/2014")[1]


@pytest.mark.parametrize("written", ["dates", "epoch seconds"])
def test_nodes_are_tested_from_a_date(tables, written):
    joined = pd.Timestamp("2024-01-01 23:59:30") + pd.to_timedelta(np.arange(300), unit="D")
    named = {} if written == "dates" else {"read.columns.time": "joined"}
    tables["nodes"]["joined"] = (
        joined.astype(str) if written == "dates" else joined.as_unit("s").astype(int)
    )
    model = nodes.train(**tables, test_from="2024-09-01", model="linear", epochs=1, **named)
    tested = model.predictions.query("split == 'test'").id
    assert tested.tolist() == tables["nodes"].id[joined >= "2024-09-01"].tolist()
    assert len(model.predict(**tables)) == 300
    with pytest.raises(InputError, match="--column time=NAME"):
        nodes.train(**tables | {"nodes": tables["nodes"].drop(columns="joined")}, split="time")


def test_a_column_called_split_may_be_a_feature(tables):
    tables["nodes"]["split"] = ["arm A", "arm B"] * 150
    model = nodes.train(**tables, model="linear", epochs=1)
    assert (model.config.split, model.encoder.nodes.text_columns) == ("random", ["split"])
    assert "decides nothing" in model.metrics["attention"][0]


def test_a_table_of_labels_may_hold_the_split_but_one_of_buys_may_not(shop):
    labels = shop[0][["session_id"]].drop_duplicates()
    labels = labels.assign(
        label=labels.session_id.isin(shop[1].session_id), split=["train", "test"] * 1500
    )
    tested = sessions.train(shop[0], labels[::-1], epochs=1).predictions.query("split == 'test'")
    assert set(tested.session_id) == set(labels.session_id[1::2])
    with pytest.raises(InputError, match="only sessions that bought"):
        sessions.train(shop[0], shop[1].assign(split="train"))
    with pytest.raises(InputError, match="more than one split"):
        sessions.train(shop[0].assign(split=np.resize(["train", "test"], len(shop[0]))), shop[1])


def test_unlabelled_nodes_of_the_future_stay_out_of_an_inductive_model(tables):
    table = tables["nodes"].assign(
        joined=pd.date_range("2024-01-01", periods=300), town=["Oslo", "Lima"] * 150
    )
    table.loc[250:, ["label", "town"]] = None, "Future"
    for split in ({"test_from": "20240801"}, {"split": "time"}):
        model = nodes.train(
            nodes=table, edges=tables["edges"], inductive=True, model="gcn", epochs=1, **split
        )
        assert "town: Future" not in model.encoder.feature_names


def test_rows_of_one_date_are_not_cut_in_the_order_of_the_file(tables):
    table = tables["nodes"].sort_values("label").assign(joined=["2022-01-01", "2024-01-01"] * 150)
    model = nodes.train(nodes=table, edges=tables["edges"], split="time", model="gcn", epochs=1)
    assert model.predictions.query("split == 'test'").actual.nunique() == 3
    assert "same time" in model.metrics["attention"][0]
