import json
import pickle
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from filelock import FileLock

from pyg_gnn import sessions
from pyg_gnn.errors import InputError

SETTINGS = {
    "live": False,
    "epochs": 4,
    "val_fraction": 0.2,
    "test_fraction": 0.2,
}  # those of `shop_run`


@pytest.fixture
def run(shop_run, tmp_path):
    return Path(shutil.copytree(shop_run, tmp_path / "run"))


def test_a_run_folder_holds_what_it_should_and_opens_without_pickle(run, monkeypatch):
    assert sorted(path.name for path in run.glob("[!.]*")) == [
        "config.yaml",
        "metrics.json",
        "model.safetensors",
        "predictions.parquet",
        "report.html",
        "run.json",
        "vocabularies.safetensors",
    ]
    for module, name in (
        (pickle, "load"),
        (pickle, "loads"),
        (pickle, "Unpickler"),
        (torch, "load"),
    ):
        monkeypatch.delattr(module, name)
    assert [row["epoch"] for row in sessions.load(run).metrics["history"]] == [1, 2, 3, 4]


def test_a_run_is_replaced_only_when_asked_and_other_files_stay(run, shop):
    (run / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        sessions.train(*shop, out=run)
    with pytest.raises(InputError, match="do not say who bought"):
        sessions.train(shop[0], out=run, overwrite=True)
    with FileLock(run / ".lock"), pytest.raises(InputError, match="Another process"):
        sessions.train(*shop, out=run, overwrite=True)
    assert len(sessions.load(run).metrics["history"]) == 4
    sessions.train(*shop, out=run, overwrite=True, epochs=1)
    assert len(sessions.load(run).metrics["history"]) == 1
    assert (run / "notes.txt").read_text() == "mine"


def test_resume_refuses_changed_data_or_settings_by_name(run, shop, caplog):
    manifest = json.loads((run / "run.json").read_text())
    del manifest["settings"]["read"]["ignored_columns"]  # as if a later release had added it
    (run / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=r"read\.decimal was None and is now comma"):
        sessions.train(*shop, out=run, resume=True, read={"decimal": "comma"})
    with pytest.raises(InputError, match="epochs was 4 and is now 5"):
        sessions.train(*shop, out=run, resume=True, epochs=5)
    with pytest.raises(InputError, match="the buys data has changed"):
        sessions.train(shop[0], shop[1][1:], out=run, resume=True)
    with pytest.raises(InputError, match="trained on data in memory"):
        sessions.train(out=run, resume=True)
    finished = sessions.train(*shop, out=run, resume=True, **SETTINGS)
    assert "has finished already" in caplog.text
    assert finished.metrics == json.loads((run / "metrics.json").read_text())


@pytest.mark.parametrize("name", ["model.safetensors", "vocabularies.safetensors", "run.json"])
def test_a_damaged_file_is_named(run, name):
    (run / name).write_bytes((run / name).read_bytes()[:-4] + b"????")
    with pytest.raises(InputError, match=f"{name} is damaged"):
        sessions.load(run)


def test_a_later_format_is_refused(run):
    manifest = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(manifest | {"format": 3}))
    with pytest.raises(InputError, match="Upgrade pyg-gnn"):
        sessions.load(run)


@pytest.mark.parametrize(
    ("version", "name", "method", "output"),
    [
        (1, "purchase", "predict", "scores"),
        (1, "purchase", "predict_items", "items"),
        (1, "topk", "predict", "scores"),
        (2, "purchase", "predict", "scores"),
        (2, "purchase", "predict_items", "items"),
    ],
)
def test_runs_of_every_format_give_the_scores_that_they_gave(version, name, method, output):
    folder = Path(__file__).parent / f"format-{version}"
    model = sessions.load(folder / name)
    scores = getattr(model, method)(folder.with_name("format-1") / "clicks.csv").score
    expected = pd.read_csv(folder / f"{name}-{output}.csv").score
    assert scores.tolist() == pytest.approx(expected.tolist(), abs=1e-5)


def test_a_run_of_format_2_still_knows_its_training_sessions():
    folder = Path(__file__).parent / "format-2"
    clicks = pd.read_csv(folder / "seen.csv")
    metrics = sessions.load(folder / "purchase").evaluate(clicks, clicks[["session_id"]][:1])
    assert metrics["seen_in_training"] == 1
