"""Labels and features keep their meaning, in training and afterwards."""

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal
from torch_geometric.data import Data

from pyg_gnn import nodes, sessions
from pyg_gnn.data.graph.sources import load_graph
from pyg_gnn.data.graph.tables import read_nodes
from pyg_gnn.data.splits import stratified_order
from pyg_gnn.datasets import NodeDataset
from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions

EDGES = pd.DataFrame({"source": [0], "target": [1]})
LINEAR = {"edges": EDGES, "model": "linear", "epochs": 40}


def table_of(**columns):
    return pd.DataFrame(columns).rename_axis("id")


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([-1, -1, 0, 1], ["0", "1"]),
        (["-1.0", "0", "1.0", "1"], ["0", "1"]),
        (["unknown", "licit", "illicit"], ["illicit", "licit"]),
        ([-1, 1], ["1", "-1"]),
        (["-1", "1", "unknown"], ["1", "-1"]),
        (["+", "-", "0"], ["0", "+", "-"]),
        (["unknown", "fraud"], ["fraud", "unknown"]),
        ([-2, -1, 0, 1], ["0", "1", "-1", "-2"]),
    ],
)
def test_a_stand_in_for_no_label_is_no_class(labels, classes):
    assert load_graph(nodes=table_of(label=labels), edges=EDGES).classes == classes


def test_the_classes_are_printed_and_a_stand_in_can_be_a_class(run):
    table_of(label=[-1] * 70 + [0] * 20 + [1] * 10).to_csv("n.csv")
    EDGES.to_csv("e.csv", index=False)
    train = "nodes train --nodes n.csv --edges e.csv --epochs 1 --set model=linear"
    printed = run(train)[1]
    assert "nodes by class: '0' (20), '1' (10)\n" in printed
    assert "\nAttention: The label '-1', on 70 nodes" in printed
    assert "'-1' (70), '0' (20)" in run(f"{train} --set read.unlabelled= --out other")[1]
    signs = Data(edge_index=torch.tensor([[0], [1]]), y=torch.tensor([-1, 1]), num_nodes=2)
    assert load_graph(signs).classes == ["1", "-1"]


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (np.random.default_rng(0).normal(50, 10, 300).round(2), "number"),
        (np.arange(300) % 100 / 100, "number"),
        (np.random.default_rng(0).integers(10**5, size=300), "number"),
        (["sport", "news", "sport|news"] * 100, "labels"),
        (["['a', 'b']", "['a']", "['b', 'c']"] * 100, "labels"),
    ],
)
def test_amounts_and_sets_are_no_classes(labels, kind):
    assert nodes.train(nodes=table_of(label=labels), **LINEAR).target.kind == kind


def test_ids_are_no_classes():
    with pytest.raises(InputError, match="as ids would be"):
        nodes.train(nodes=table_of(label=[f"name {i}" for i in range(300)]), **LINEAR)


@pytest.mark.parametrize(
    "labels",
    [
        [0.5, 1, 1.5],
        ["Portland, OR", "Portland, ME", "Salem, OR"],
        ["Men's shoes", "Women's shoes", "Men's bags"],
    ],
)
def test_ratings_and_names_with_commas_are_classes(labels):
    assert (
        len(nodes.train(nodes=table_of(label=labels * 20), **LINEAR | {"epochs": 1}).classes) == 3
    )


def test_labels_are_classes_if_that_is_said():
    table = table_of(label=["sport", "news", "sport|news"] * 20)
    assert len(nodes.train(nodes=table, **LINEAR, target="class").classes) == 3


SKEWS = {
    "outliers": lambda x, rng: np.where(np.arange(len(x)) % 333 == 7, 999_999, x),
    "stand-ins": lambda x, rng: np.where(rng.random(len(x)) < 0.05, -9999, x),
    "heavy tail": lambda x, rng: np.exp(3 * x),
}


@pytest.mark.parametrize("skew", SKEWS.values(), ids=SKEWS)
def test_outliers_and_heavy_tails_do_not_flatten_a_column(skew, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    table = table_of(a=skew(x, rng), b=rng.normal(size=1000), label=x > 0)
    model = nodes.train(nodes=table, edges=EDGES, model="gcn", out=tmp_path)
    assert model.metrics["test"]["micro_f1"] > 0.9
    assert [column for column, *_ in model.encoder.nodes.tails] == [0]
    graph = {"nodes": table, "edges": EDGES}
    assert_frame_equal(nodes.load(tmp_path).predict(**graph), model.predict(**graph))


@pytest.mark.parametrize("share", [0.05, 0.2])  # stored sparse, and dense
def test_an_outlier_does_not_flatten_a_sparse_amount(share):
    rng = np.random.default_rng(0)
    spend = rng.uniform(1, 2, (1000, 40)) * (rng.random((1000, 40)) < share)
    spend[::100, 0] = 1e7
    x = NodeDataset(nodes=pd.DataFrame(spend).add_prefix("s").rename_axis("id"), edges=EDGES)[0].x
    assert x.ne(0).numpy().tolist() == (spend != 0).tolist()
    assert x[:, 0][x[:, 0] > 0].median() > 0.1 * x[:, 1].max()


@pytest.fixture(scope="module")
def members():
    rng = np.random.default_rng(0)
    town, paid, size = rng.integers(2, size=(3, 400))
    table = table_of(
        town=np.array(["Oslo", "New York"])[town],
        paid=np.array(["no", "yes"])[paid],
        answer=np.array(["no", "yes", "maybe"])[rng.integers(3, size=400)],
        size=100 + size + rng.normal(size=400),
        label=(town + paid + rng.random(400)).astype(int) > 0,
    )
    return table, nodes.train(nodes=table, **LINEAR)


@pytest.mark.parametrize(
    "respell",
    [
        lambda t: t.assign(town=t.town.str.upper()),
        lambda t: t.assign(town=t.town.str.replace(" ", "_")),
        lambda t: t.assign(paid=t.paid == "yes"),
        lambda t: t.assign(paid=t.paid.str[0].str.upper()),
        lambda t: t.assign(answer=t.answer.replace({"yes": "TRUE", "no": "FALSE"})),
    ],
)
def test_another_spelling_of_a_category_is_matched(respell, members):
    table, model = members
    expected = model.predict(nodes=table, edges=EDGES)
    assert_frame_equal(model.predict(nodes=respell(table), edges=EDGES), expected)


def test_unknown_values_are_counted_and_refused_if_next_to_none_is_known(members, tmp_path):
    table, model = members
    model.predict(nodes=table.assign(town=table.town.mask(table.index < 150, "Lima")), edges=EDGES)
    assert model.notes["values of 'town' not seen in training"] == 150
    assert ["drifted" in sentence for sentence in model.attention] == [False, True]
    model.predict(nodes=table.assign(size=100 * table["size"]), edges=EDGES)
    assert "'size' lie far outside" in model.attention[0]
    with pytest.raises(InputError, match=r"next to none.*'Lima'.*read\.ignored_columns=town"):
        model.predict(nodes=table.assign(town="Lima"), edges=EDGES)
    nodes.train(nodes=table, **LINEAR, out=tmp_path)
    without = nodes.load(tmp_path, read={"ignored_columns": "town"})
    assert_frame_equal(
        without.predict(nodes=table.assign(town="Lima"), edges=EDGES),
        model.predict(nodes=table.assign(town=None), edges=EDGES),
    )


def test_a_model_without_features_refuses_other_ids(tables):
    model = nodes.train(nodes=tables["nodes"][["id", "label"]], edges=tables["edges"], epochs=1)
    with pytest.raises(InputError, match="next to none of the neighbours"):
        model.predict(edges="x" + tables["edges"])


def test_a_sessions_items_and_categories_are_matched_or_told_to_be_new(shop):
    clicks, buys = (table.assign(item_id="sku-" + table.item_id) for table in shop)
    settings = {"epochs": 1, "batch_size": 512, "hidden": 8}
    model, shouted = sessions.train(clicks, buys, **settings), clicks.item_id.str.upper()
    assert_frame_equal(model.predict(clicks.assign(item_id=shouted)), model.predict(clicks))
    model.predict(shop[0])
    assert "next to none of these items" in model.attention[0]
    with pytest.raises(InputError, match="next to none of these items"):
        sessions.train(clicks, buys, model="topk", **settings).predict(shop[0])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["[0.1, -0.2]", "[1, 2e1]", None], {"x[0]": [0.1, 1, None], "x[1]": [-0.2, 20, None]}),
        (["[ 0.1 -0.2]", "[1.  3. ]"], {"x[0]": [0.1, 1], "x[1]": [-0.2, 3]}),
        (["{1,2}", "{3,4}"], {"x[0]": [1, 3], "x[1]": [2, 4]}),
        (["0.5 1.5", "2.5 3.5"], {"x[0]": [0.5, 2.5], "x[1]": [1.5, 3.5]}),
        (["1 200", "35", "1 234 567,5"], {"x": [1200, 35, 1234567.5]}),
        (["0.5;1.5", "[]"], {"x[0]": [0.5, None], "x[1]": [1.5, None]}),
        (["[4, 18]", "[30, 4]"] * 10, {"x": ["[4, 18]", "[30, 4]"] * 10}),
        (["3.1 5.1", "0.1"], {"x": ["3.1 5.1", "0.1"]}),
        (["12 kg", "1.5 kg", None], {"x": [12, 1.5, None]}),
        (["Yes", "no"], {"x": [1, 0]}),
        (["[1, 5, 9]", "[4]"], {"x": ["[1, 5, 9]", "[4]"]}),
        (["101 202 303", "404 505"], {"x": ["101 202 303", "404 505"]}),
    ],
)
def test_numbers_written_as_text_are_numbers(cells, expected):
    assert read_nodes(table_of(x=cells)).features.to_pydict() == expected


def test_a_data_sets_direction_and_reading_are_kept(tables, tmp_path):
    tables["nodes"] = tables["nodes"].rename(columns={"id": "who"})
    dataset = NodeDataset(**tables, directed=True, read=ReadOptions(columns={"id": "who"}))
    trained = nodes.train(dataset, model="sage", epochs=3, out=tmp_path)
    assert nodes.load(tmp_path).config.directed
    assert_frame_equal(nodes.load(tmp_path).predict(**tables), trained.predict(dataset))
    both_ways = nodes.train(**tables, model="sage", epochs=3, read=dataset.read)
    assert_frame_equal(both_ways.predict(dataset), both_ways.predict(**tables))
    with pytest.raises(InputError, match="directed=True"):
        trained.predict(NodeDataset(**tables, read=dataset.read))


def test_a_split_does_not_repeat_the_draw_that_made_the_labels():
    label = np.zeros(1000, int)
    label[np.random.default_rng(0).permutation(1000)[:200]] = 1
    data = NodeDataset(nodes=table_of(label=label), edges=EDGES)[0]
    shares = [
        data.y[mask].float().mean() for mask in (data.train_mask, data.val_mask, data.test_mask)
    ]
    assert shares == pytest.approx([0.2] * 3, abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_even_the_smallest_class_has_a_training_node(seed):
    labels = np.repeat(np.arange(12), [50, 20, *[1, 2] * 5])
    order = stratified_order(labels, seed)
    assert sorted(order) == list(range(len(labels)))
    assert set(labels[order[len(order) // 2 :]]) == set(labels)


def test_minesweeper_trains_without_its_split_column(real_data):
    folder = real_data / "graphs" / "minesweeper"
    table = pd.read_parquet(folder / "nodes.parquet").drop(columns="split")
    model = nodes.train(nodes=table, edges=folder / "edges.parquet", model="linear", epochs=1)
    assert len(model.classes) == 2
