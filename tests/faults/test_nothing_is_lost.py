"""No run, file, row or session that the user had goes missing."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pyg_gnn import nodes, sessions
from pyg_gnn.data.clicks.reading import read_events
from pyg_gnn.datasets import SessionDataset, session_dataset
from pyg_gnn.errors import InputError
from pyg_gnn.runs import folder as run_folder

QUICK = {"epochs": 1, "batch_size": 512, "device": "cpu"}


@pytest.fixture
def old_run(live_run, tmp_path):
    return Path(shutil.copytree(live_run, tmp_path / "run"))


def epochs_of(path):
    return len(sessions.load(path).metrics["history"])


def contents(path):
    return {file.name: file.read_bytes() for file in path.glob("[!.]*")}


def test_an_overwrite_that_diverges_leaves_the_old_run(shop, old_run):
    before = contents(old_run)
    with pytest.raises(InputError, match="NaN or infinite"):
        sessions.train(*shop, out=old_run, overwrite=True, lr=1e30, **QUICK)
    assert (contents(old_run), epochs_of(old_run)) == (before, 3)
    assert not (old_run / ".next").exists()


@pytest.mark.parametrize("task", ["sessions", "nodes"])
def test_an_overwrite_that_fills_the_disk_leaves_the_old_run(
    task, shop, tables, tmp_path, monkeypatch
):
    def full(*_):
        raise OSError(28, "No space left on device")

    module = {"sessions": sessions, "nodes": nodes}[task]
    data = tables if task == "nodes" else {"clicks": shop[0], "buys": shop[1]}
    module.train(**data, out=tmp_path, epochs=1, batch_size=512)
    before = contents(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(run_folder, "save_tensors", full)
        with pytest.raises(OSError, match="No space"):
            module.train(**data, out=tmp_path, overwrite=True, epochs=2, batch_size=512)
    assert contents(tmp_path) == before
    module.train(**data, out=tmp_path, resume=True)
    assert len(module.load(tmp_path).metrics["history"]) == 2


def test_an_interrupted_overwrite_resumes_while_the_old_run_serves(shop, old_run, interrupt_once):
    with pytest.raises(KeyboardInterrupt):
        sessions.train(*shop, out=old_run, overwrite=True, **QUICK)
    assert epochs_of(old_run) == 3
    resumed = sessions.train(*shop, out=old_run, resume=True)
    assert resumed.metrics["test"]["auc"] == sessions.train(*shop, **QUICK).metrics["test"]["auc"]
    assert (epochs_of(old_run), (old_run / ".next").exists()) == (1, False)


@pytest.mark.parametrize("moved", range(6))
def test_a_kill_while_the_new_files_move_in_leaves_the_new_run(moved, shop, old_run, monkeypatch):
    def die_midway(path):
        for name in run_folder.FILES[:moved]:
            (path / ".next" / name).replace(path / name)
        raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(run_folder, "_publish", die_midway)
        with pytest.raises(SystemExit):
            sessions.train(*shop, out=old_run, overwrite=True, **QUICK)
    assert epochs_of(old_run) == 1
    sessions.train(*shop, out=old_run, resume=True)
    assert (epochs_of(old_run), (old_run / ".next").exists()) == (1, False)


def test_an_unfinished_run_of_format_1_starts_again_with_its_own_settings(shop, old_run, caplog):
    manifest = json.loads((old_run / "run.json").read_text()) | {"format": 1, "finished": False}
    manifest["settings"] |= {"live": False, "epochs": 1}
    (old_run / "run.json").write_text(json.dumps(manifest))
    (old_run / "checkpoint-model.safetensors").write_text("of another split")
    assert not sessions.train(*shop, out=old_run, resume=True).config.live
    assert (epochs_of(old_run), "starts again" in caplog.text) == (1, True)


def test_a_file_that_is_replaced_as_it_is_read_spoils_no_cache_entry(saved, monkeypatch):
    text = "session,item\n" + "".join(f"{i},5\n" for i in range(500))
    path, untouched, replacements = saved(text), saved(text, "copy.csv"), ["session,item\n1,5\n"]

    def replace_then_read(*args, **options):
        if replacements:
            path.write_text(replacements.pop())
        return read_events(*args, **options)

    monkeypatch.setattr(session_dataset, "read_events", replace_then_read)
    assert (len(SessionDataset(path)), len(SessionDataset(untouched))) == (1, 500)


@pytest.fixture
def daily(shop, tmp_path):
    """The clicks in three files of different forms, in a folder whose name is like a pattern."""
    folder, (first, second, third) = tmp_path / "[days]", (shop[0][i::3] for i in range(3))
    folder.mkdir()
    first.assign(note="only here").to_csv(folder / "1.csv", index=False)
    second.iloc[:, ::-1].rename(columns=str.upper).to_csv(folder / "2.csv.gz", sep=";", index=False)
    third.to_parquet(folder / "3.parquet")
    (folder / "README.txt").write_text("The exports.")
    return folder


def test_all_the_files_of_a_folder_a_pattern_or_a_list_are_read(daily, shop, live_model):
    expected, files = live_model.predict(shop[0]), sorted(daily.glob("[123]*"))
    (daily / "4.csv").touch()
    for source in (daily, f"{daily}/[1-3].*", files, [shop[0][::3], *files[1:]]):
        assert_frame_equal(live_model.predict(source), expected)
    assert live_model.notes["clicks: files"] == 3


def test_a_fault_in_one_of_several_files_is_named_there(daily):
    (daily / "4.csv").write_text("session_id,timestamp,item_id,category\n1,soon,5,S\n")
    with pytest.raises(InputError, match=r"4\.csv, row 2, column 'timestamp'"):
        read_events(daily)
    (daily / "4.csv").write_text("session_id,item_id\n1,5\n")
    with pytest.raises(InputError, match=r"4\.csv does not fit"):
        read_events(daily)


def test_repeated_flags_all_count(run, shop, tables):
    for name, table in {
        "c": shop[0],
        "b": shop[1],
        "n": tables["nodes"],
        "e": tables["edges"],
    }.items():
        for half in (0, 1):
            table[half::2].to_csv(f"{name}{half}.csv", index=False)
    both = "--clicks c0.csv --clicks c1.csv --buys b0.csv --buys b1.csv"
    printed = run(f"sessions train {both} --finished --epochs 1 --batch-size 512 --out r")[1]
    assert f"sessions: 3,000\nsessions that buy: {shop[1].session_id.nunique()}\n" in printed
    assert "sessions scored: 3,000" in run(printed.split("Next: pyg-gnn ")[1])[1]
    assert run("sessions train --resume --out r")[0] == 0
    both = "--nodes n0.csv n1.csv --edges e0.csv --edges e1.csv"
    ignoring = "--set read.ignored_columns=f0 --set read.ignored_columns=f1"
    printed = run(f"nodes train {both} {ignoring} --epochs 1 --set model=linear")[1]
    assert "nodes: 300\nedge rows: 1,200\n" in printed
    assert "read as numbers ('f2')" in printed
    assert "--data is given 2 times" in run("nodes train --data cora --data citeseer")[1]


def test_no_output_replaces_an_input(run, shop, old_run, files):
    shop[0].to_csv("c.csv", index=False)
    Path("link.csv").symlink_to("c.csv")
    assert run(f"nodes train --data {files} --epochs 1 --set model=linear --out n")[0] == 0
    before = Path("c.csv").read_bytes(), contents(files), contents(old_run)
    for line in (
        "sessions predict run --clicks c.csv --out c.csv",
        "sessions predict run --clicks 'c*.csv' --out s.csv --items-out link.csv",
        "sessions explain run --clicks c.csv --session 7 --out run/report.html",
        f"nodes predict n --data {files} --out {files}/nodes.csv",
        "nodes embed n --nodes graph/nodes.csv --edges graph/edges.csv --out graph/edges.csv",
    ):
        assert "is an input of this command" in run(f"{line} --overwrite")[1]
    assert (Path("c.csv").read_bytes(), contents(files), contents(old_run)) == before


@pytest.mark.parametrize("gap", [None, 30])
@pytest.mark.parametrize("clicks", [0, 1])
def test_every_session_gets_a_row(clicks, gap, live_run, tmp_path):
    live_model = sessions.load(live_run, read={"session_gap": gap})
    events = pd.DataFrame(
        {
            "session_id": [1, 2, 3, 4],
            "event": ["add_to_cart", "search", "page_view", "view" if clicks else "purchase"],
            "item_id": ["5", None, None, "5"],
        }
    ).assign(timestamp="2014-04-01T10:00:07.123Z", category="S")
    scores = live_model.predict(events).set_index("session_id").score
    scores = scores.rename(lambda name: int(name.partition("@")[0])) if gap else scores
    assert sorted(scores.index) == [1, 2, 3, 4]
    assert scores[[1, 2, 3]].tolist() == pytest.approx([live_model.shape.purchase_rate] * 3)
    assert any("without a click" in sentence for sentence in live_model.attention)
    live_model.write_predictions(events, tmp_path / "s.csv", tmp_path / "i.csv", tmp_path / "s.dat")
    assert [len(pd.read_csv(tmp_path / name)) for name in ("s.csv", "i.csv")] == [4, clicks]
