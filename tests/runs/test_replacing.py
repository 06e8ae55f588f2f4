"""Seeds that replace a single run or other seeds, and a single run that replaces seeds."""

import itertools
import shutil
from pathlib import Path

import pandas as pd
import pytest

from pyg_gnn import runs
from pyg_gnn.errors import InputError
from pyg_gnn.runs.folder import locked
from tests.runs.toy_task import TASK

ROWS = pd.DataFrame({"id": range(40), "a": [i % 7 for i in range(40)], "label": [0, 1] * 20})
OLD = {"epochs": 1, "hidden": 2, "batch_size": 64}
NEW = OLD | {"hidden": 3, "overwrite": True}


def train(out, seeds=None, **options):
    if seeds:
        return runs.repeat(TASK, seeds, out=out, rows=ROWS, **options)
    return runs.train(TASK, out=out, rows=ROWS, **options)


def widths(out):
    """Of every model under `out`, by its folder."""
    places = [file.parent for file in out.rglob("model.safetensors")]
    return {p.relative_to(out).as_posix(): runs.load(TASK, p).config.hidden for p in places}


def contents(out):
    return {file: file.read_bytes() for file in out.rglob("[!.]*") if file.is_file()}


def killing(epoch):
    epochs = itertools.count(1)

    def kill(_):
        if next(epochs) == epoch:
            raise KeyboardInterrupt

    return kill


@pytest.mark.parametrize(
    ("before", "seeds", "first", "places"),
    [
        (None, 2, 0, ["seed-0", "seed-1"]),
        (3, None, 0, ["."]),
        (3, 3, 0, ["seed-0", "seed-1", "seed-2"]),
        (2, 3, 1, ["seed-1", "seed-2", "seed-3"]),
    ],
)
def test_a_killed_overwrite_loses_nothing_and_resumes_as_the_new_run(
    tmp_path, before, seeds, first, places
):
    train(tmp_path, before, **OLD)
    (tmp_path / "notes.txt").write_text("mine")
    held = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, seeds, **NEW, seed=first, callbacks=killing(2 if seeds else 1))
    assert held.items() <= contents(tmp_path).items()
    train(tmp_path, seeds, resume=True)
    assert widths(tmp_path) == dict.fromkeys(places, 3)
    names = {path.name for path in tmp_path.iterdir()} - {".lock"}
    if seeds:
        assert names == {*places, "summary.json", "notes.txt"}
        with pytest.raises(InputError, match="Name one, such as"):
            runs.load(TASK, tmp_path)
    else:
        assert names & {"seed-0", "summary.json", "notes.txt"} == {"notes.txt"}


@pytest.mark.parametrize("moves", [0, 3, 7, 14])  # Each run has seven files; the summary is last.
def test_seeds_that_are_killed_as_they_move_up_arrive_on_resume(tmp_path, monkeypatch, moves):
    train(tmp_path, 3, **OLD)
    replace, kill = Path.replace, killing(moves + 1)

    def move(source, target):
        if ".next-seeds" not in Path(target).parts:
            kill(None)
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", move)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, 2, **NEW)
    train(tmp_path, 2, resume=True, callbacks=killing(1))  # Nothing is trained again.
    assert widths(tmp_path) == {"seed-0": 3, "seed-1": 3}


@pytest.mark.parametrize("seeds", [None, 2])
def test_files_that_only_have_our_names_stay(tmp_path, seeds):
    train(tmp_path / "seed-7", **OLD)
    for name in ["run.json", "config.yaml", "model.safetensors"] if seeds else ["summary.json"]:
        (tmp_path / name).write_text('{"seeds": [7]}')
    held = contents(tmp_path)
    train(tmp_path, seeds, **NEW)
    assert held.items() <= contents(tmp_path).items()


def test_resume_takes_its_settings_from_the_seeds_of_the_summary(tmp_path):
    train(tmp_path / "seed-0", **OLD)
    summary = train(tmp_path, 2, **NEW, seed=5)
    shutil.rmtree(tmp_path / "seed-6")
    assert train(tmp_path, 2, resume=True) == summary


def test_seeds_neither_resume_beside_a_single_run_nor_replace_one_that_trains(tmp_path):
    train(tmp_path, **OLD)
    with pytest.raises(InputError, match="holds a single run"):
        train(tmp_path, 2, resume=True)
    with locked(tmp_path), pytest.raises(InputError, match="Another process"):
        train(tmp_path, 2, **NEW)
    assert widths(tmp_path) == {".": 2}
