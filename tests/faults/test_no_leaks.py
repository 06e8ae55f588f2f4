"""The answer is never among the inputs, and no figure comes from what the model has seen."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pyg_gnn import nodes, sessions
from pyg_gnn.data.clicks.prefixes import prefixes_of
from pyg_gnn.data.clicks.reading import read_events
from pyg_gnn.datasets import NodeDataset, SessionDataset
from pyg_gnn.errors import InputError
from pyg_gnn.loaders.session_loader import PrefixLoader
from pyg_gnn.training.metrics import auc_interval

QUICK = {"epochs": 1, "batch_size": 256, "device": "cpu"}


def with_confirmations(clicks, buys, after="2s"):
    paid = buys.groupby("session_id", as_index=False).timestamp.min()
    page = paid.assign(
        timestamp=paid.timestamp + pd.Timedelta(after), item_id="thanks", category="0"
    )
    return pd.concat([clicks, page])


def test_a_confirmation_page_changes_nothing(timed):
    clean, leaky = (
        sessions.train(clicks, timed[1], **QUICK)
        for clicks in (timed[0], with_confirmations(*timed))
    )
    assert leaky.metrics["test"] == pytest.approx(clean.metrics["test"], nan_ok=True, abs=0)
    assert leaky.metrics["attention"] == clean.metrics["attention"] == []


def test_scoring_a_table_of_events_stops_at_the_purchase(timed, live_model):
    purchases = timed[1].assign(event="purchase")
    clean, leaky = (
        live_model.predict(pd.concat([clicks.assign(event="view"), purchases]))
        for clicks in (timed[0], with_confirmations(*timed))
    )
    assert_frame_equal(leaky, clean)
    assert len(clean) == 3000


@pytest.mark.parametrize("column", ["", ",date"])
def test_without_a_time_of_day_the_order_of_the_events_tells_what_came_before(column, saved):
    rows = ["1,a,view", "2,a,view", "1,a,purchase", "1,thanks,view", "2,b,view"]
    text = f"session,item,event{column}\n" + "".join(
        f"{r}{column and ',2024-01-31'}\n" for r in rows
    )
    assert read_events(saved(text)).fields["clicks_before_buy"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "blur",
    [lambda b: b.drop(columns="timestamp"), lambda b: b.assign(timestamp=b.timestamp.dt.date)],
)
def test_without_buy_times_it_trains_on_prefixes_and_says_so(blur, timed):
    model = sessions.train(with_confirmations(*timed), blur(timed[1]), **QUICK)
    assert "auc_after_1_clicks" in model.metrics["test"]
    assert "cannot be cut off" in model.metrics["attention"][0]
    assert "The item 'thanks'" in model.metrics["attention"][1]


def test_live_is_the_default_and_the_presets_ask_the_challenges_question(run, shop):
    for table, name in zip(shop, ("c.csv", "b.csv"), strict=True):
        table.to_csv(name, index=False)
    train = "sessions train --clicks c.csv --buys b.csv --set max_steps=1 --out r --overwrite"
    for flags, live in {
        "": True,
        "--finished": False,
        "--config recsys-challenge": False,
        "--config recsys-tutorial": False,
        "--config recsys-challenge --live": True,
    }.items():
        assert ("auc_at_last_click" in run(f"{train} {flags}")[1]) == live
        assert sessions.load("r").config.live == live


def test_early_scores_are_chances_on_the_real_sample(real_data):
    folder = real_data / "yoochoose-sample"
    model = sessions.train(data=str(folder))
    clicks = pd.read_csv(folder / "yoochoose-clicks.dat", names=["session", "time", "item", "cat"])
    buyers, visits = (
        pd.read_csv(folder / "yoochoose-buys.dat", header=None)[0],
        clicks.groupby("session"),
    )
    for seen in (1, 2, 5):
        scores = model.predict(
            clicks[(visits.cumcount() < seen) & (visits.item.transform("size") >= seen)]
        )
        assert scores.score.mean() == pytest.approx(scores.session_id.isin(buyers).mean(), rel=0.25)
    assert model.metrics["test"]["auc"] > 0.75


def test_an_epoch_of_prefixes_is_no_larger_than_one_of_sessions(sessions_dataset):
    prefixes = SessionDataset(prefixes_of(sessions_dataset.click_log, np.arange(3000)).log)
    loader = PrefixLoader(prefixes, sessions_dataset, 100)
    first, second = (np.concatenate(loader.plan()) for _ in range(2))
    assert len(loader) == len(loader.plan())
    assert 2000 < len(set(first)) == len(first) <= 3000 < len(prefixes) / 2
    assert len(prefixes.at(first).x) < 1.05 * len(sessions_dataset.x)
    assert set(first) != set(second)


def test_min_clicks_does_not_tell_a_short_prefix_that_more_will_follow(sessions_dataset):
    log, _ = prefixes_of(sessions_dataset.click_log, np.arange(3000), min_clicks=7)
    assert np.diff(log.click_ptr).min() == 7


@pytest.mark.parametrize("unit", ["s", "min"])
def test_a_click_that_was_rounded_to_before_the_purchase_is_cut_too(unit, timed):
    clicks = with_confirmations(*timed, after="1ms")
    rounded = clicks.assign(timestamp=clicks.timestamp.dt.floor(unit))
    log = SessionDataset(rounded, timed[1], live=True).click_log
    assert "thanks" not in log.item_ids.take(log.item).to_pylist()


@pytest.mark.parametrize("values", [["search", "detail"], ["search"], ["sale", None]])
def test_a_column_of_pages_or_badges_is_none_of_events(values, shop):
    clicks = shop[0].assign(other=np.resize(np.array(values, object), len(shop[0])))
    assert len(read_events(clicks).item) == len(clicks)


def test_purchases_among_unknown_events_are_asked_about(shop):
    events = pd.concat([shop[1][:5].assign(what="purchase"), shop[0].assign(what="pdp")])
    with pytest.raises(InputError, match="'pdp'"):
        read_events(events, shop[1])


@pytest.mark.parametrize("name", ["interaction", "what"])
def test_a_column_of_events_is_known_by_its_values(name, shop):
    events = pd.concat([shop[0].assign(**{name: "view"}), shop[1].assign(**{name: "purchase"})])
    for buys in (shop[1], None):
        log = read_events(events, buys)
        assert (len(log.item), log.fields["bought"].sum()) == (
            len(shop[0]),
            shop[1].session_id.nunique(),
        )


LEAKS = {
    "index": lambda t: np.arange(300),
    "Unnamed: 0.1": lambda t: np.arange(300),
    "level_0": lambda t: np.arange(0, 900, 3),
    "running number": lambda t: np.arange(1, 301),
    "label_id": lambda t: t.label.factorize()[0],
    "topic": lambda t: "About " + t.label,
    "with gaps": lambda t: t.label.where(t.index % 20 > 0),
}


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("name", LEAKS)
def test_row_counters_and_copies_of_the_label_are_left_out_and_named(name, shuffled, noise):
    table = noise["nodes"].assign(**{name: LEAKS[name]}).sample(frac=1, random_state=0)
    table = table if shuffled else table.sort_index()
    model = nodes.train(nodes=table, edges=noise["edges"], model="linear", epochs=10)
    assert model.encoder.feature_names == ["a"]
    assert repr(name) in model.metrics["attention"][0]
    assert len(model.predict(**noise)) == 300


@pytest.mark.parametrize("start", [0, 20_000_000])
def test_a_counter_with_gaps_is_left_out(start, noise):
    table = noise["nodes"].assign(seq=start + np.arange(0, 600, 2)).drop(index=[7, 8])
    assert NodeDataset(nodes=table, edges=noise["edges"]).encoder.feature_names == ["a"]


def test_a_flag_for_each_class_is_left_out_and_a_single_one_is_pointed_out(noise):
    flags = pd.get_dummies(noise["nodes"].label, prefix="is")
    for columns, kept in ((["is_x", "is_y"], []), (["is_x"], ["is_x"])):
        dataset = NodeDataset(nodes=noise["nodes"].join(flags[columns]), edges=noise["edges"])
        assert dataset.encoder.feature_names == ["a", *kept]
        assert "'is_x'" in dataset.graph.check.attention[0]


def test_real_features_that_resemble_counters_stay(noise):
    rng = np.random.default_rng(0)
    table = noise["nodes"].assign(index=rng.integers(60, size=300), row=np.arange(300) // 10)
    table["rank"] = (table.index + rng.normal(0, 15, 300)).argsort().argsort()
    dataset = NodeDataset(nodes=table.sample(frac=1, random_state=0), edges=noise["edges"])
    assert dataset.encoder.feature_names == ["a", "index", "row", "rank"]


def test_a_trusted_column_stays_and_the_perfect_result_is_doubted(noise):
    noise["nodes"]["topic"] = noise["nodes"].label
    model = nodes.train(**noise, model="linear", epochs=30, read={"trusted_columns": "Topic"})
    assert model.metrics["test"]["micro_f1"] == 1
    assert "gives the answer away" in model.metrics["attention"][0]


def test_evaluate_leaves_out_the_sessions_of_training(timed, live_model):
    assert live_model.evaluate(*timed) == pytest.approx(live_model.metrics["test"], abs=1e-5)
    assert live_model.notes["sessions left out as the model was trained or chosen on them"] == 2400
    first = timed[0].groupby("session_id").timestamp.min().nsmallest(1500).index
    early = [table[table.session_id.isin(first)] for table in timed]
    assert live_model.evaluate(*early)["seen_in_training"] == 1
    assert "flatter" in live_model.attention[0]
    later = [table.assign(timestamp=table.timestamp + pd.Timedelta("700D")) for table in early]
    assert "seen_in_training" not in live_model.evaluate(*later)  # other visits with the same ids
    assert live_model.notes["sessions scored"] == 1500


def test_sessions_of_training_are_known_also_when_cut_at_gaps(timed, live_run):
    model = sessions.load(live_run, read={"session_gap": 120})
    model.evaluate(*timed)
    assert model.notes["sessions scored"] == 600


def test_the_live_report_counts_sessions_as_sessions(timed, live_run):
    last = timed[0].groupby("session_id").timestamp.min().nlargest(600).index
    bought = last.isin(timed[1].session_id).sum()
    assert f"{bought} of the 600 test sessions bought" in (live_run / "report.html").read_text()


def test_copies_of_a_session_do_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    labels = rng.random(200) < 0.3
    scores, copies = labels + rng.normal(size=200), np.repeat(np.arange(200), 5)
    once = auc_interval(labels, scores)
    assert auc_interval(labels[copies], scores[copies], copies) == pytest.approx(once)
    assert np.ptp(auc_interval(labels[copies], scores[copies])) < np.ptp(once) / 2
