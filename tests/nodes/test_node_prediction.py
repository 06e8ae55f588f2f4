import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from pyg_gnn import nodes
from pyg_gnn.cli import main
from pyg_gnn.errors import InputError
from pyg_gnn.nodes.explanation import _OnSubgraph
from pyg_gnn.nodes.surroundings import surroundings

MODELS = [
    {"model": "gcn"},
    {"model": "deep", "direction": True, "layers": 2, "input_dropout": 0, "dropout": 0},
    {"model": "diffusion", "logit_hops": 2},
    *(
        {"aggregator": name, "fanout": (5,), "batch_size": 128}
        for name in ("mean", "gcn", "max", "lstm")
    ),
]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(["nodes", *shlex.split(line)])
        return stop.value.code, "".join(capsys.readouterr())

    return run


def test_the_commands_in_turn(run, files, tables):
    code, printed = run("train --nodes graph/nodes.csv --edges graph/edges.csv --epochs 20 --out r")
    assert code == 0
    assert "micro_f1" in printed
    report = Path("r/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;red" in report
    assert "<b>red" not in report
    assert run(printed.split("Next: pyg-gnn nodes ")[1])[0] == 0
    labels = pd.read_csv("labels.csv", dtype={"id": str})
    assert list(labels) == ["id", "label", "confidence"]
    assert labels.id.equals(tables["nodes"].id)
    assert (labels.label == tables["nodes"].label).mean() > 0.9
    assert run("predict r --data graph --out labels.csv") == (
        1,
        "Error: labels.csv exists. Choose another name, or pass --overwrite.\n",
    )
    assert run("embed r --data graph --out e.parquet")[0] == 0
    assert pd.read_parquet("e.parquet").equals(nodes.load("r").embed(files))
    code, printed = run("explain r --data graph --node 0007")
    assert (
        f"Node 0007 is {labels.label[7]}, with a confidence of {labels.confidence[7]:.4f}"
        in printed
    )
    assert "Neighbours" in Path("node-0007.html").read_text(encoding="utf-8")
    assert "No node has the id '7'" in run("explain r --data graph --node 7")[1]
    assert "+-" in run("train --data graph --seeds 2 --epochs 1 --set model=gcn")[1]


def test_a_saved_model_runs_on_another_graph(make_tables, tmp_path):
    first, other = make_tables(600), make_tables(150, seed=1)
    first["nodes"]["grade"], other["nodes"]["grade"] = ["1", "x"] * 300, [1, 9] * 75
    trained = nodes.train(**first, inductive=True, epochs=40, out=tmp_path)
    truth = other["nodes"].pop("label")
    other["nodes"] = other["nodes"].iloc[:, ::-1]
    found = nodes.load(tmp_path).predict(**other)
    assert found.equals(trained.predict(**other))
    assert (found.label == truth).mean() > 0.85
    with pytest.raises(InputError, match="columns 'f1', which these rows lack"):
        trained.predict(nodes=other["nodes"].drop(columns="f1"), edges=other["edges"])


@pytest.mark.parametrize("form", ["frames", "parquet", "data"])
def test_integer_ids_and_labels_come_back_as_integers(form, tmp_path):
    table = pd.DataFrame({"id": np.arange(90, dtype=np.int32), "size": np.arange(90) % 2.0})
    table["label"] = (1000 + table["size"]).where(table.id % 5 > 0)  # the gaps make it float
    edges = pd.DataFrame({"source": table.id, "target": (table.id + 2) % 90})
    graph = {"nodes": table, "edges": edges}
    if form == "parquet":
        graph = {name: tmp_path / f"{name}.parquet" for name in graph}
        table.to_parquet(graph["nodes"]), edges.to_parquet(graph["edges"])
    elif form == "data":
        x, edge_index, y = (torch.tensor(t.to_numpy()) for t in (table["size"], edges, table.label))
        graph = {"data": Data(x[:, None], edge_index.T, y=y)}
    nodes.train(**graph, model="gcn", epochs=30, out=tmp_path / "run")
    model = nodes.load(tmp_path / "run")
    found = table.merge(model.predict(**graph), on="id").merge(model.embed(**graph), on="id")
    assert found.label_y.tolist() == [1000, 1001] * 45
    why = model.explain(**graph, node=7, out=tmp_path / "why.html")
    assert (why.id, why.label, set(why.neighbors.id)) == (7, 1001, {3, 5, 9, 11})


def test_integer_ids_of_several_widths_stay_integers():
    table = pd.DataFrame({"id": np.arange(20, dtype=np.int8), "label": ["a", "b"] * 10})
    edges = pd.DataFrame({"source": table.id.astype("int32"), "target": 2**40 + np.arange(20) % 2})
    graph = {"nodes": table, "edges": edges}
    assert nodes.train(**graph, epochs=1).predict(**graph).id.tolist()[-3:] == [
        19,
        2**40,
        2**40 + 1,
    ]


@pytest.mark.parametrize(("version", "name"), [(1, "sage"), (1, "diffusion"), (2, "sage")])
def test_runs_of_every_format_give_the_labels_that_they_gave(version, name):
    folder = Path(__file__).parent / f"format-{version}"
    found, expected = nodes.load(folder / name).predict(folder), pd.read_csv(folder / f"{name}.csv")
    assert found.label.tolist() == expected.label.tolist()
    assert found.confidence.tolist() == pytest.approx(expected.confidence.tolist(), abs=1e-5)


def planted(sparse):
    """Each of 600 members knows three people, and is "exposed" if the second carries a mark."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": [f"p{i}" for i in range(1800)], "mark": np.arange(1800) % 6 == 1})
    members = pd.DataFrame({"id": [f"m{i}" for i in range(600)], "mark": False})
    table = pd.concat([people, members.assign(label=["exposed", "safe"] * 300)], ignore_index=True)
    if sparse:
        words = [f"word w{number}" for number in rng.integers(80, size=len(table))]
        table["text"] = words + table.pop("mark").map({True: " mark", False: ""})
    else:
        table["noise"] = rng.normal(size=len(table))
    return {
        "nodes": table,
        "edges": pd.DataFrame({"source": people.id, "target": members.id.repeat(3).to_numpy()}),
    }


@pytest.mark.parametrize("settings", MODELS, ids=str)
@pytest.mark.parametrize("sparse", [False, True])
def test_an_explanation_finds_the_planted_neighbour_and_feature(settings, sparse):
    tables = planted(sparse)
    model = nodes.train(**tables, **settings, epochs=30, hidden=16, lr=0.05, val_fraction=0)
    assert model.metrics["test"]["micro_f1"] > 0.85
    found = model.explain(**tables, node="m4")
    assert found.label == "exposed"
    assert found.neighbors.loc[found.neighbors.effect.idxmax(), ["id", "hops"]].tolist() == [
        "p13",
        1,
    ]
    assert found.features.feature[0] == ("text: mark" if sparse else "mark")
    assert found.features.effect[0] > 0


@pytest.mark.parametrize("settings", [{"model": "linear"}, *MODELS], ids=str)
def test_the_subgraph_that_is_explained_gives_the_whole_graphs_logits(tables, settings):
    trained = nodes.train(**tables, **settings, epochs=1, device="cpu")
    model, (_, graph) = trained.network, trained._read(None, **tables)
    around = surroundings(graph, 7, model.hops, max_edges=10_000)
    assert len(around.nodes) < 300
    logits = _OnSubgraph(model, graph, around)(graph.x[around.nodes], None)
    torch.testing.assert_close(logits[0], model(graph.x, graph.whole)[7])
    assert len(trained.explain(**tables, node="0007").features) >= 3


@pytest.mark.parametrize("model", ["gcn", "sage"])
def test_a_sample_stands_for_the_neighbours_of_a_hub(model, monkeypatch):
    leaves = np.arange(1, 3000)
    table = pd.DataFrame({"id": range(3000), "f": np.linspace(1, 2, 3000) ** 4})
    table["label"] = np.random.default_rng(0).integers(2, size=3000)
    graph = {"nodes": table, "edges": pd.DataFrame({"source": leaves, "target": 0})}
    trained = nodes.train(**graph, model=model, hidden=8, epochs=1)
    exact = trained.explain(**graph, node=5)
    assert not trained.attention
    monkeypatch.setattr("pyg_gnn.nodes.explanation.MAX_VALUES", 80_000)
    sampled = trained.explain(**graph, node=5)
    assert "estimated from a sample" in trained.attention[0]
    assert sampled.neighbors.id[0] == exact.neighbors.id[0] == 0
    assert sampled.features.effect[0] == pytest.approx(exact.features.effect[0], rel=0.1, abs=1e-3)
    assert sampled.neighbors.effect[0] == pytest.approx(exact.neighbors.effect[0], rel=0.1)


def test_evaluate_tells_the_training_graph_from_another_with_the_same_ids(tables, files, run):
    assert run(f"train --data {files} --epochs 30 --set model=gcn --out r")[0] == 0
    assert "nodes scored: 60\n" in run(f"evaluate r --data {files}")[1]
    renamed = dict(zip(tables["nodes"].id, np.roll(tables["nodes"].id, 1), strict=True))
    other, model = {name: table.replace(renamed) for name, table in tables.items()}, nodes.load("r")
    assert model.evaluate(**other)["micro_f1"] > 0.9
    assert (model.notes["nodes scored"], "unrelated labels" in model.attention[0]) == (300, True)
    model.evaluate(**tables | {"nodes": tables["nodes"].replace("青", "grün")})
    assert model.notes["nodes scored"] == 60
    for labels, message in ((None, "has a label"), ("other", "Spell them alike")):
        with pytest.raises(InputError, match=message):
            model.evaluate(**tables | {"nodes": tables["nodes"].assign(label=labels)})


def test_resuming_a_finished_run_of_format_1_does_nothing(run):
    folder = Path(__file__).parent / "format-1"
    shutil.copytree(folder / "sage", "old")
    assert run(f"train --resume --out old --data {folder}")[0] == 0
    assert Path("old/run.json").read_bytes() == (folder / "sage" / "run.json").read_bytes()
