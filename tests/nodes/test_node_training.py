import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch.testing import assert_close
from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub

from pyg_gnn import nodes
from pyg_gnn.datasets import NodeDataset
from pyg_gnn.errors import InputError
from pyg_gnn.runs.settings import PRESETS, read_settings

ROOT = Path(__file__).parents[2]
QUICK = {"epochs": 6, "hidden": 8, "device": "cpu"}
FIRST_TRIED = ["linear", "sage", "gcn", "deep", "deep-directed"]
MODES = {
    "auto": {},
    "sampled": {"model": "sage", "fanout": (3, 2), "batch_size": 64},
    "deep": {"model": "deep", "direction": True},
    "deep, sampled": {"model": "deep", "fanout": (3, 2), "batch_size": 64, "direction": True},
    "lstm": {"aggregator": "lstm", "fanout": (2, 2)},
    "consistency": {"model": "diffusion", "consistency": 1, "hidden_hops": 2, "node_dropout": 0.3},
    "unsupervised": {"unsupervised": True, "fanout": (3, 2)},
}


@pytest.fixture
def fixed_split(monkeypatch):
    """A stratified split would move with the labels that these tests change."""
    order = lambda labels, _: np.random.default_rng(0).permutation(len(labels))  # noqa: E731
    monkeypatch.setattr("pyg_gnn.data.splits.stratified_order", order)


def assert_same_weights(first, second):
    assert_close(first.network.state_dict(), second.network.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("graph", "gain"),
    [({}, 0.2), ({"shift": 1}, 0.2), ({"linked": 0, "signal": 2}, -0.03)],
    ids=["alike", "unlike", "unrelated"],
)
def test_the_default_uses_the_edges_only_if_they_help(make_tables, graph, gain):
    tables = make_tables(1800, **graph)
    data, model = NodeDataset(**tables)[0], nodes.train(**tables, epochs=50)
    plain = LogisticRegression().fit(data.x[data.train_mask], data.y[data.train_mask])
    floor = plain.score(data.x[data.test_mask], data.y[data.test_mask])
    assert model.metrics["test"]["micro_f1"] >= floor + gain
    assert list(model.metrics["candidates"])[:5] == FIRST_TRIED


@pytest.mark.parametrize("placeholder", [False, True])
def test_a_graph_with_no_features_and_few_labels(tables, placeholder):
    truth = tables["nodes"].set_index("id").label
    tables["nodes"] = tables["nodes"][["id", "label"]][:90]
    if placeholder:
        tables["nodes"] = tables["nodes"].merge(truth.index.to_frame(False), "right").assign(x=1)
    found = nodes.train(**tables, epochs=40).predict(**tables).set_index("id").label
    assert (found == truth[found.index])[90:].mean() > 0.85


def test_a_large_graph_is_sampled_and_holds_out_nothing_if_told_so(tables, monkeypatch):
    monkeypatch.setattr("pyg_gnn.nodes.candidates.MAX_FULL_BATCH", 1000)
    model = nodes.train(**tables, val_fraction=0, test_fraction=0, epochs=15)
    assert (model.config.batching, len(model.members)) == ("sampled", 1)
    assert model.metrics["split"] == {"train": 300, "validation": 0, "test": 0}
    assert (model.predict(**tables).label == tables["nodes"].label).mean() > 0.9


@pytest.mark.parametrize("mode", MODES)
def test_in_inductive_mode_held_out_nodes_do_not_move_the_weights(tables, mode, fixed_split):
    # Validation picks the epoch, so its nodes can change only if there is just one to pick.
    settings = QUICK | MODES[mode] | {"inductive": True} | ({} if mode == "auto" else {"epochs": 1})
    data, before = NodeDataset(**tables)[0], nodes.train(**tables, **settings)
    held_out = (data.test_mask if mode == "auto" else ~data.train_mask).numpy()
    tables["nodes"].loc[held_out, ["f0", "f1", "label"]] = 9.0, None, "a new class"
    extra = pd.DataFrame({"source": tables["nodes"].id[held_out], "target": "0001"})
    tables["edges"] = pd.concat([extra, tables["edges"]])
    after = nodes.train(**tables, **settings)
    assert_same_weights(before, after)
    assert after.metrics["test"]["micro_f1"] == 0


def test_without_induction_held_out_labels_move_nothing(tables, fixed_split):
    before, test = nodes.train(**tables, **QUICK), NodeDataset(**tables)[0].test_mask.numpy()
    tables["nodes"].loc[test, "label"] = "grün"
    assert_same_weights(before, nodes.train(**tables, **QUICK))


def test_unsupervised_embeddings_need_no_labels_and_separate_the_classes(tables, tmp_path):
    labels = tables["nodes"].pop("label")
    nodes.train(**tables, config="graphsage-unsupervised", epochs=15, out=tmp_path)
    model = nodes.load(tmp_path)
    vectors = model.embed(**tables).drop(columns="id")
    assert (
        LogisticRegression().fit(vectors[:30], labels[:30]).score(vectors[30:], labels[30:]) > 0.85
    )
    with pytest.raises(InputError, match="without labels"):
        model.predict(**tables)


@pytest.mark.parametrize("mode", MODES)
def test_a_stopped_run_resumes_to_the_same_weights(files, tmp_path, monkeypatch, mode):
    settings, out, steps = QUICK | MODES[mode], tmp_path / "run", []

    def interrupt(self, done):
        steps.append(done)
        if len(steps) == (15 if mode == "auto" else 5):  # "auto" is at its third candidate
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr("pyg_gnn.training.optimizer.Optimizer.set_progress", interrupt)
        with pytest.raises(KeyboardInterrupt):
            nodes.train(files, out=out, **settings | {"schedule": "constant"})
    with pytest.raises(InputError, match="lr was"):
        nodes.train(out=out, resume=True, lr=0.5)
    unbroken = nodes.train(files, **settings | {"schedule": "constant"})
    assert_same_weights(nodes.train(out=out, resume=True), unbroken)
    assert_same_weights(nodes.train(config=out / "config.yaml"), unbroken)
    (files / "edges.csv").write_text("source,target\n0001,0002\n")
    with pytest.raises(InputError, match="the edges data has changed"):
        nodes.train(out=out, resume=True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's loopback")
def test_two_ranks_take_the_steps_of_one_process(files, tmp_path):
    # 180 training nodes leave a last batch of one, so one rank has nothing in it.
    settings = QUICK | {"batch_size": 179, "fanout": "3,2", "dropout": 0, "optimizer": "sgd"}
    settings["label_inputs"] = False  # As with dropout, each rank draws its own.
    command = [
        sys.executable,
        ROOT / "tests" / "training" / "forking_torchrun.py",
        "--nproc-per-node=2",
    ]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command += [ROOT / "scripts" / "train_cora.py", "--data", files, "--out", tmp_path / "run"]
    command += [f"--set={key}={value}" for key, value in settings.items()]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    result = subprocess.run(command, capture_output=True, text=True, timeout=200, env=env)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Next:") == 1
    shared, alone = nodes.load(tmp_path / "run", device="cpu"), nodes.train(files, **settings)
    assert_close(shared.network.state_dict(), alone.network.state_dict())
    for name, metrics in alone.metrics["candidates"].items():
        assert shared.metrics["candidates"][name] == pytest.approx(metrics, abs=1e-5)


def test_a_data_object_keeps_its_masks_and_isolated_nodes_stay_finite():
    y, position = torch.tensor([10, 2] * 10), torch.arange(20)
    data = Data(y[:, None].float(), torch.tensor([[0], [2]]), y=y)
    data.train_mask, data.test_mask = position < 12, position >= 15
    model = nodes.train(data, epochs=30)
    assert model.metrics["split"] == {"train": 12, "validation": 0, "test": 5}
    assert model.predict(data).label.tolist() == [10, 2] * 10
    assert np.isfinite(model.embed(data).iloc[:, 1:].to_numpy()).all()


def test_with_too_few_labels_to_choose_on_the_model_is_a_gcn():
    club = KarateClub()[0]  # one label for each of four classes
    model = nodes.train(club)
    assert model.config.model == "gcn"
    assert (model.predict(club).label.astype(int) == club.y.numpy()).mean() > 0.7


def test_a_node_dataset_brings_its_ids_columns_and_split(tables):
    dataset = NodeDataset(**tables, val_fraction=0.5, test_fraction=0)
    model = nodes.train(dataset, model="gcn", **QUICK)
    assert model.metrics["split"] == {"train": 150, "validation": 150, "test": 0}
    assert model.predict(dataset).equals(model.predict(**tables))


def test_seeds_are_summed_up(files, tmp_path):
    summary = nodes.repeat(2, files, out=tmp_path / "runs", seed=5, model="gcn", **QUICK)
    scores = [
        nodes.load(tmp_path / "runs" / f"seed-{s}").metrics["test"]["log_loss"] for s in (5, 6)
    ]
    assert scores[0] != scores[1]
    assert summary["test"]["log_loss"]["mean"] == pytest.approx(np.mean(scores))
    assert summary["test"]["log_loss"]["std"] == pytest.approx(np.std(scores, ddof=1))
    assert json.loads((tmp_path / "runs" / "summary.json").read_text()) == summary
    shutil.rmtree(tmp_path / "runs" / "seed-6")
    assert nodes.repeat(2, out=tmp_path / "runs", resume=True) == summary


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        ("a", {}, "one class, 'a'"),
        (None, {}, "No node has a label"),
        ([f"c{i}" for i in range(2050)] * 3, {}, "the limit is 2,000 classes"),
        ([0, 1] * 1050, {"split": "public"}, "needs a named set"),
        ([0, 1] * 1050, {"fanout": "5", "layers": 2}, "a number for each layer"),
        ([0, 1] * 1050, {"model": "diffusion", "batch_size": 5}, "Drop one or the other"),
        ([0, 1] * 1050, {"model": "gcn", "aggregator": "max"}, "need model=sage"),
        ([0, 1] * 1050, {"hiden": 3}, "Did you mean hidden"),
    ],
)
def test_what_cannot_be_trained_is_refused_before_a_folder_is_made(
    labels, settings, message, tmp_path
):
    size = len(labels) if isinstance(labels, list) else 2100
    table = pd.DataFrame({"id": range(size), "label": labels})
    edges = pd.DataFrame({"source": [0], "target": [1]})
    with pytest.raises(InputError, match=message):
        nodes.train(nodes=table, edges=edges, out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("preset", sorted(path.stem for path in (PRESETS / "nodes").iterdir()))
def test_each_preset_trains_on_another_graph(tables, preset):
    model = nodes.train(**tables, config=preset, split="random", epochs=2)
    assert model.config.model == read_settings("nodes", preset)["model"]
    assert np.isfinite(model.metrics["test"]["log_loss"])


@pytest.mark.parametrize(
    ("preset", "floor"), [("cora-gcn", 0.77), ("cora-graphsage-simple", 0.842)]
)
def test_presets_on_cora(real_data, monkeypatch, preset, floor):
    monkeypatch.setenv("PYG_GNN_DATA", str(real_data))
    assert nodes.train(config=preset).metrics["validation"]["micro_f1"] >= floor
