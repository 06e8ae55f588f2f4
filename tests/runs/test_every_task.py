"""One suite of checks for every task, the toy among them."""

import json
import signal
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import yaml
from pandas.testing import assert_frame_equal
from torch.testing import assert_close

from pyg_gnn import next_item, nodes, runs, sessions
from pyg_gnn.data.splits import draw_split
from pyg_gnn.errors import InputError
from pyg_gnn.runs.fitting import fit_candidate
from pyg_gnn.training.optimizer import Optimizer
from tests.runs import toy_task


@dataclass
class Case:
    """`tables` are the task's inputs; the first has a row, or several, for each example."""

    task: runs.Task
    tables: dict
    key: str
    settings: dict

    def train(self, **options):
        return runs.train(self.task, **self.tables | self.settings | options)

    def predict(self, model):
        return model.predict(**{k: v for k, v in self.tables.items() if k != "buys"})

    @property
    def main(self):
        return next(iter(self.tables.values()))

    def with_main(self, table):
        return Case(
            self.task, self.tables | {next(iter(self.tables)): table}, self.key, self.settings
        )

    def with_split(self, *names):
        """The examples take the `names` in turn."""
        number = self.main[self.key].factorize()[0]
        return self.with_main(self.main.assign(split=np.array(names, object)[number % len(names)]))


@pytest.fixture(params=["sessions", "next", "nodes", "toy"])
def case(request, shop, tables):
    if request.param == "sessions":
        settings = {"epochs": 3, "hidden": 8, "batch_size": 512}
        return Case(sessions.TASK, {"clicks": shop[0], "buys": shop[1]}, "session_id", settings)
    if request.param == "next":
        clicks = shop[0][shop[0].session_id.duplicated(keep=False)][:1200]
        settings = {"epochs": 2, "hidden": 8, "negatives": 16}
        return Case(next_item.TASK, {"clicks": clicks}, "session_id", settings)
    if request.param == "nodes":
        return Case(nodes.TASK, tables, "id", {"epochs": 3, "hidden": 8, "model": "sage"})
    rows = tables["nodes"].assign(label=(tables["nodes"].f0 > 0).astype(int))
    return Case(toy_task.TASK, {"rows": rows}, "id", {"epochs": 3, "hidden": 8, "lr": 0.1})


def assert_same_weights(first, second):
    assert_close(first.network.state_dict(), second.network.state_dict(), rtol=0, atol=0)


def test_a_run_is_saved_whole_and_loads_as_it_was(case, tmp_path):
    trained, loaded = case.train(out=tmp_path), runs.load(case.task, tmp_path)
    assert (loaded.config, loaded.path) == (trained.config, trained.path)
    assert loaded.metrics["test"].keys() == trained.metrics["test"].keys() != set()
    assert_frame_equal(case.predict(loaded), case.predict(trained))
    assert_frame_equal(loaded.predictions, trained.predictions)
    assert "Results" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert json.loads((tmp_path / "run.json").read_text())["format"] == case.task.format


def test_the_held_out_predictions_are_those_of_predict(case):
    model = case.train(**{"live": False} if case.task is sessions.TASK else {})
    held_out, sizes = model.predictions, model.metrics["split"]
    if case.task is next_item.TASK:  # It has a row for each prefix: take each session's last.
        held_out = held_out.drop_duplicates(case.key, keep="last").reset_index(drop=True)
        case = case.with_main(case.main[case.main.duplicated(case.key, keep="last")])
    assert held_out.split.value_counts().to_dict() == {p: sizes[p] for p in ("validation", "test")}
    again = case.predict(model).drop_duplicates(case.key).drop(columns="rank", errors="ignore")
    again = again.set_index(case.key).loc[held_out[case.key]].reset_index()
    assert_frame_equal(held_out[again.columns], again, atol=1e-5)


def test_evaluate_on_the_same_data_repeats_the_test_metrics(case, tmp_path):
    model = case.train(out=tmp_path)
    found = runs.load(case.task, tmp_path).evaluate(**case.tables)
    assert found == pytest.approx(model.metrics["test"], abs=1e-5, nan_ok=True)


def test_results_never_replace_a_file_unasked_nor_one_of_the_run(case, tmp_path):
    model, tables = case.train(out=tmp_path), {k: v for k, v in case.tables.items() if k != "buys"}
    model.write_predictions(**tables, out=tmp_path / "out.parquet")
    assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), case.predict(model))
    with pytest.raises(InputError, match="--overwrite"):
        model.write_predictions(**tables, out=tmp_path / "out.parquet")
    with pytest.raises(InputError, match="is an input"):
        model.write_predictions(**tables, out=tmp_path / "predictions.parquet", overwrite=True)


@pytest.mark.parametrize("stop_at", ["first fit", "refit"])
def test_a_stopped_run_resumes_to_the_same_weights(case, tmp_path, monkeypatch, stop_at):
    set_progress = Optimizer.set_progress

    def interrupt(self, done):
        set_progress(self, done)
        refitting = self.config.patience is None and isinstance(self.config, runs.RunConfig)
        if done > 0.3 and refitting == (stop_at == "refit"):
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(Optimizer, "set_progress", interrupt)
        with pytest.raises(KeyboardInterrupt):
            case.train(out=tmp_path, refit=True, patience=9)
    resumed = runs.train(case.task, **case.tables, out=tmp_path, resume=True)
    assert_same_weights(resumed, case.train(refit=True, patience=9))


def test_seeds_are_summed_up(case, tmp_path):
    summary = runs.repeat(case.task, 2, out=tmp_path, seed=5, **case.tables, **case.settings)
    first, second = (runs.load(case.task, tmp_path / f"seed-{seed}") for seed in (5, 6))
    assert_same_weights(second, case.train(seed=6))
    name = next(iter(first.metrics["test"]))
    values = [model.metrics["test"][name] for model in (first, second)]
    spread = {"mean": np.mean(values), "std": np.std(values, ddof=1), "values": values}
    assert (
        summary["test"][name]
        == json.loads((tmp_path / "summary.json").read_text())["test"][name]
        == spread
    )


def test_fewer_seeds_replace_more_and_spare_what_is_not_theirs(tables, tmp_path, caplog):
    rows = tables["nodes"].assign(label=(tables["nodes"].f0 > 0).astype(int))
    options, out = {"rows": rows, "epochs": 1}, tmp_path / "runs"
    runs.repeat(toy_task.TASK, 4, out=out, **options)
    (out / "seed-3" / "notes.txt").write_text("mine")
    runs.train(toy_task.TASK, out=out / "seed-9", seed=9, **options)
    runs.repeat(toy_task.TASK, 2, out=out, overwrite=True, **options)
    assert sorted(p.parent.name for p in out.glob("*/run.json")) == ["seed-0", "seed-1", "seed-9"]
    assert not (out / "seed-2").exists()
    assert [path.name for path in (out / "seed-3").iterdir()] == ["notes.txt"]
    assert "also holds seed-3, seed-9" in caplog.text


def test_a_split_column_decides_and_is_no_input(case):
    case = case.with_split("Train", "val", "train", "TEST")
    model = case.train()
    parts = case.main.groupby(case.key).split.first().str.lower().replace("val", "validation")
    held_out = model.predictions.set_index(case.key).split
    assert (held_out == parts[held_out.index]).all()
    assert len(held_out) >= 0.49 * len(parts)
    assert_frame_equal(
        case.predict(case.train()), case.with_main(case.main.drop(columns="split")).predict(model)
    )


def test_validation_is_drawn_from_training_if_the_column_has_none(case):
    case = case.with_split("train", "train", "test")
    held_out = case.train(val_fraction=0.25).predictions.drop_duplicates(case.key)
    parts = case.main.groupby(case.key).split.first()[held_out[case.key]].to_numpy()
    assert ((parts == "test") == (held_out.split == "test")).all()
    assert (held_out.split == "validation").mean() == pytest.approx(1 / 3, abs=0.01)


def test_a_split_column_is_never_passed_over_in_silence(case):
    with pytest.raises(InputError, match="holds 'later'"):
        case.with_split("train", "train", "test", "later").train()
    case = case.with_split("train", "validation", "test")
    with pytest.raises(InputError, match="split of their own"):
        case.train(test_fraction=0.2)
    assert "split column is not used" in case.train(split="random").metrics["attention"][0]


def test_a_refit_learns_from_all_rows_and_keeps_the_held_out_results(case, tmp_path):
    held, refitted = case.train(), case.train(refit=True, out=tmp_path)
    assert refitted.metrics["test"] == pytest.approx(held.metrics["test"], nan_ok=True)
    assert_frame_equal(refitted.predictions, held.predictions)
    assert_same_weights(
        refitted,
        case.train(
            val_fraction=0,
            test_fraction=0,
            epochs=refitted.config.epochs,
            weight_decay=held.config.weight_decay,
            batch_size=held.config.batch_size,
        ),
    )
    assert refitted.evaluate(**case.tables)["seen_in_training"] == 1
    assert "are of the first fit" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_run_without_held_out_rows_drops_the_predictions_of_the_one_before(case, tmp_path):
    case.train(out=tmp_path)
    case.train(out=tmp_path, overwrite=True, val_fraction=0, test_fraction=0)
    assert runs.load(case.task, tmp_path).predictions is None


def test_a_runs_config_lets_the_defaults_follow_other_data(case, tmp_path):
    name = "batch_size" if case.task in (toy_task.TASK, next_item.TASK) else "weight_decay"
    first, path = case.train(out=tmp_path), tmp_path / "config.yaml"
    assert_same_weights(runs.train(case.task, config=path, **case.tables), first)
    other = case.with_main(case.main[case.main[case.key].factorize()[0] % 10 > 0])
    if case.task is next_item.TASK:  # Its batches follow the sessions' length.
        other = case.with_main(case.main.groupby(case.key).head(2))
    followed = runs.train(case.task, config=path, **other.tables).config
    assert followed == other.train().config
    assert getattr(followed, name) != getattr(first.config, name)
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | {name: 1}))
    assert getattr(runs.train(case.task, config=path, **other.tables).config, name) == 1


def test_many_fits_share_one_preparation(case):
    config = case.task.config(**case.settings)
    examples = case.task.read(config, **dict.fromkeys(case.task.inputs) | case.tables)
    prepared = case.task.prepare(config, examples, draw_split(examples, config, 0))
    (config,) = prepared.candidates().values()
    trials = [fit_candidate(prepared, config.replace(hidden=hidden)) for hidden in (4, 8)]
    assert_same_weights(prepared.model(trials[1]), case.train())


def test_validation_chooses_among_the_toys_candidates():
    x = np.random.default_rng(0).normal(size=(400, 2))
    rows = pd.DataFrame(
        {"id": range(400), "a": x[:, 0], "b": x[:, 1], "label": (x.prod(1) > 0) * 1}
    )
    for val_fraction in (0.2, 0):
        model = runs.train(toy_task.TASK, rows=rows, epochs=30, lr=0.1, val_fraction=val_fraction)
        assert (model.config.hidden, list(model.metrics["candidates"])) == (8, ["1 wide", "8 wide"])
        assert model.metrics["test"]["accuracy"] > 0.85


def test_a_search_starts_from_the_default_and_resumes(case, tmp_path):
    case.settings.pop("lr", None)
    default, searched = case.train(), case.train(trials=3)
    rows = searched.metrics["search"]
    assert rows[0]["lr"] == default.config.lr != rows[1]["lr"]
    assert rows[0]["quality"] == max(r["quality"] for r in default.metrics["history"] if r["kept"])
    assert searched.config.hidden == 8  # It was given.
    epochs = iter(range(100))

    def kill(_):
        if next(epochs) == case.settings["epochs"] + 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        case.train(trials=3, out=tmp_path, callbacks=kill)
    resumed = runs.train(case.task, **case.tables, out=tmp_path, resume=True)
    assert resumed.metrics["search"] == rows
    assert_same_weights(resumed, searched)
    assert "The best so far" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_run_from_another_has_its_weights_and_is_not_tested_on_its_rows(case, tmp_path):
    earlier = case.train(out=tmp_path, split="random", epochs=1)
    model = case.train(start_from=tmp_path, split="random", seed=1, lr=0, epochs=1)
    tested = [{*m.predictions.query("split == 'test'")[case.key]} for m in (model, earlier)]
    assert tested[0] <= tested[1]
    if case.task is not next_item.TASK:  # Its rows move: see its own tests.
        kept = dict(earlier.network.named_parameters())
        assert_close(dict(model.network.named_parameters()), kept)
