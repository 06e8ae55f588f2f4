import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pyg_gnn import sessions
from pyg_gnn.data.clicks.buy_times import before_purchases
from pyg_gnn.data.clicks.prefixes import prefixes_of
from pyg_gnn.data.clicks.reading import read_events
from pyg_gnn.datasets import demo_shop
from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions

QUICK = {"live": False, "epochs": 2, "batch_size": 128, "device": "cpu"}


def by_start(clicks):
    return clicks.groupby("session_id").timestamp.min().sort_values().index


def test_the_default_learns_both_questions(shop_model):
    metrics = shop_model.metrics
    assert metrics["split"] == {"train": 1800, "validation": 600, "test": 600}
    assert metrics["test"]["auc_low"] < metrics["test"]["auc"] < metrics["test"]["auc_high"]
    assert min(metrics["test"]["auc"], metrics["test"]["item_auc"]) > 0.7
    assert metrics["test"]["calibration_error"] < 0.04


def test_the_test_split_is_the_last_sessions_and_evaluate_repeats_its_metrics(shop, shop_model):
    last = (table[table.session_id.isin(by_start(shop[0])[-600:])] for table in shop)
    assert shop_model.evaluate(*last) == pytest.approx(shop_model.metrics["test"], abs=1e-5)


@pytest.mark.parametrize(("held_out", "epochs"), [(300, 3), (600, 1)])
def test_held_out_labels_change_no_prediction(shop, held_out, epochs):
    """The last 300 sessions test. The 300 before only choose among epochs."""
    clicks, buys = shop
    late = by_start(clicks)[-held_out:]
    others = clicks[clicks.session_id.isin(late[::3])].drop(columns="category")
    changed = pd.concat([buys[~buys.session_id.isin(late)], others])
    models = [sessions.train(clicks, b, **QUICK | {"epochs": epochs}) for b in (buys, changed)]
    assert models[0].metrics["test"]["auc"] != models[1].metrics["test"]["auc"]
    assert_frame_equal(*(model.predict(clicks) for model in models), check_exact=True)
    assert_frame_equal(*(model.predict_items(clicks) for model in models), check_exact=True)


def test_a_buys_time_price_and_quantity_are_no_input_nor_are_held_out_clicks(shop):
    clicks, buys = shop
    late = clicks.session_id.isin(by_start(clicks)[-300:])
    renamed = clicks.assign(
        item_id=clicks.item_id.mask(late, "new"), category=clicks.category.mask(late, "new")
    )
    models = (
        sessions.train(*shop, **QUICK),
        sessions.train(renamed, buys[["session_id", "item_id"]], **QUICK),
    )
    assert_frame_equal(*(model.predict(clicks) for model in models), check_exact=True)


def test_shuffled_labels_give_an_auc_near_a_half(shop):
    buyers = shop[0][["session_id"]].drop_duplicates().sample(frac=0.3, random_state=0)
    metrics = sessions.train(shop[0], buyers, test_fraction=0.4, **QUICK).metrics
    assert metrics["test"]["auc"] == pytest.approx(0.5, abs=0.05)


def test_a_log_without_times_and_with_labels_by_session_trains(shop):
    clicks = shop[0][["session_id", "item_id"]]
    model = sessions.train(clicks.assign(label=clicks.session_id.isin(shop[1].session_id)), **QUICK)
    assert model.config.split == "random"
    assert model.metrics["test"]["auc"] > 0.6
    assert_frame_equal(model.predict(clicks), model.predict(shop[0]))
    with pytest.raises(InputError, match="scores sessions only"):
        model.predict_items(clicks)


def test_nothing_need_be_held_out(shop):
    metrics = sessions.train(*shop, val_fraction=0, test_fraction=0, **QUICK).metrics
    assert (metrics["split"]["train"], metrics["validation"], metrics["test"]) == (3000, {}, {})


def test_live_prefixes_end_before_the_first_buy():
    seconds = 1_400_000_000 + np.arange(7)
    clicks = pd.DataFrame(
        {"session_id": [*"aaaabbc"], "timestamp": seconds, "item_id": [*"wxyzwxw"]}
    )
    buys = pd.DataFrame(
        {"session_id": [*"aac"], "timestamp": seconds[[3, 2, 0]], "item_id": [*"zxw"]}
    )
    log, parent = prefixes_of(
        before_purchases(read_events(clicks, buys), ReadOptions()), np.arange(2)
    )
    assert parent.tolist() == [0, 0, 1, 1]
    assert np.diff(log.click_ptr).tolist() == [1, 2, 1, 2]
    assert log.fields["bought"].tolist() == [True, True, False, False]


def test_live_training_ignores_clicks_after_the_purchase_and_reports_by_clicks_seen(shop):
    clicks, buys = shop
    model = sessions.train(clicks, buys, **QUICK | {"live": True, "epochs": 6})
    by_clicks = [model.metrics["train"][f"auc_after_{n}_clicks"] for n in ("1", "6-10")]
    assert 0.5 < by_clicks[0] < by_clicks[1]
    after = buys.assign(timestamp="2015-01-01T00:00:00.000Z", category="S")[clicks.columns]
    assert model.evaluate(pd.concat([clicks, after]), buys) == pytest.approx(model.evaluate(*shop))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c, b: ((c,), {}), "do not say who bought"),
        (lambda c, b: ((c, b[:0]), {}), "(?i)no purchases"),
        (lambda c, b: ((c, b[:5]), {}), "validation sessions have no purchases"),
        (lambda c, b: ((b, c), {}), "swapped"),
        (lambda c, b: ((c, b), {"min_clicks": 999}), "Lower min_clicks"),
        (lambda c, b: ((c.drop(columns="timestamp"), b), {"split": "time"}), "needs a time"),
    ],
)
def test_a_log_that_cannot_train_says_why_and_leaves_no_folder(shop, tmp_path, change, message):
    tables, settings = change(*shop)
    with pytest.raises(InputError, match=message):
        sessions.train(*tables, out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_a_runs_config_repeats_it(tmp_path):
    files = demo_shop(3000, items=300)
    first = sessions.train(*files, out=tmp_path, seed=3, split="random", **QUICK)
    assert sessions.train(config=tmp_path / "config.yaml").metrics["test"] == first.metrics["test"]


def test_the_real_sample_by_both_models(real_data):
    data = str(real_data / "yoochoose-sample")
    assert 0.6 < sessions.train(data=data, config="recsys-tutorial").metrics["test"]["auc"] < 0.75
    assert sessions.train(data=data, config="recsys-challenge").metrics["test"]["auc"] > 0.85
