"""Every event and column, tables of attributes, and returning users."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from pyg_gnn import sessions
from pyg_gnn.data.clicks.history import History
from pyg_gnn.data.clicks.inputs import Inputs
from pyg_gnn.data.clicks.reading import read_events
from pyg_gnn.datasets import demo_events
from pyg_gnn.errors import InputError

QUICK = {"epochs": 1, "hidden": 8, "batch_size": 256}


@pytest.fixture(scope="module")
def shop():
    events, items, users = map(pd.read_csv, demo_events(4000, items=200))
    events = events.assign(
        timestamp=pd.to_datetime(events.timestamp), item_id=events.item_id.astype("Int64")
    )
    return events, items, users


@pytest.fixture(scope="module")
def model(shop, tmp_path_factory):
    out = tmp_path_factory.mktemp("spring")
    sessions.train(shop[0], items=shop[1], users=shop[2], epochs=6, hidden=32, out=out)
    return sessions.load(out)


def scores(model, events, **tables):
    return model.predict(events, **tables).set_index("session_id").score


def test_the_whole_log_beats_its_clicks(shop, model):
    clicks = sessions.train(shop[0], inputs="clicks", epochs=6, hidden=32)
    assert not any(clicks.encoder.inputs.names.values())
    assert (
        model.metrics["test"]["auc_at_last_click"]
        > clicks.metrics["test"]["auc_at_last_click"] + 0.1
    )
    assert not model.metrics["attention"]
    held_out = model.predictions.set_index("session_id").score
    assert scores(model, shop[0])[held_out.index].to_numpy() == pytest.approx(held_out, abs=1e-5)
    assert model.evaluate(shop[0])["auc"] == pytest.approx(model.metrics["test"]["auc"], abs=1e-5)


def test_the_report_can_be_acted_on(model):
    page = (model.path / "report.html").read_text()
    for words in (
        model.path.name,
        "Thresholds",
        "The best threshold",
        "event: addtocart",
        "logistic regression",
    ):
        assert words in page
    assert "RecSys" not in page


@given(st.integers(0, 10_000), st.integers(0, 2**16))
def test_nothing_after_the_scored_moment_changes_a_score(shop, model, place, seed):
    """The run holds the user's later visits too, and the file has them, changed or not."""
    events, rng = shop[0], np.random.default_rng(seed)
    now = events[events.event_type != "purchase"].iloc[place]
    own = events[events.user_id == now.user_id]
    past = own[own.timestamp <= now.timestamp]
    later = own[(own.timestamp > now.timestamp) & (own.session_id != now.session_id)]
    changed = later.assign(
        event_type=rng.choice(["purchase", "add_to_cart"], len(later)), item_id=7
    )
    found = [
        scores(model, pd.concat([past, rest]))[now.session_id]
        for rest in (past[:0], later, changed)
    ]
    found.append(scores(model, past[past.session_id == now.session_id])[now.session_id])
    assert found == pytest.approx([found[0]] * 4, abs=1e-6)


def test_a_prefix_in_training_holds_nothing_later(shop):
    events = shop[0]
    moment = events.timestamp.quantile(0.5)
    whole, early = (
        read_events(e, inputs=Inputs()) for e in (events, events[events.timestamp < moment])
    )
    cut = whole.take(np.arange(len(early.session_ids)), np.diff(early.click_ptr))
    for name in ("history", "familiarity", "numbers"):
        np.testing.assert_array_equal(cut.fields[name], early.fields[name])


def test_history_is_what_pandas_counts(shop):
    events, log = shop[0], read_events(shop[0], inputs=Inputs())
    starts = events.groupby("session_id").first()[["user_id", "timestamp"]].reset_index()
    pairs = starts.merge(events, on="user_id", suffixes=("", "_then"))
    pairs = pairs.query("timestamp_then < timestamp and user_id != 0")  # 0 stands for no one.
    kinds = pd.crosstab(pairs.session_id, pairs.event_type).reindex(starts.session_id, fill_value=0)
    found = np.expm1(log.fields["history"].astype(float))
    assert found[:, History.PURCHASES] == pytest.approx(kinds.purchase, rel=0.01)
    assert found[:, History.EVENTS] == pytest.approx(kinds.sum(axis=1) - kinds.purchase, rel=0.01)


def test_earlier_rows_of_the_scored_file_count(shop, model):
    visit = shop[0][shop[0].session_id == 0][:1].assign(user_id=10**9)
    before = visit.assign(session_id=-5, timestamp=visit.timestamp - pd.Timedelta(days=2))
    bought = before.assign(
        event_type="purchase", timestamp=before.timestamp + pd.Timedelta(minutes=1)
    )
    assert (
        abs(scores(model, pd.concat([before, bought, visit]))[0] - scores(model, visit)[0]) > 1e-3
    )


LEAKS = {
    "basket_ref": lambda e, bought: np.where(bought, "B" + e.session_id.astype(str), None),
    "value": lambda e, bought: bought * 30.5,
    "revenue": lambda e, bought: e.discount,
    "pages": lambda e, bought: e.groupby("session_id").timestamp.transform("size"),
    "carts": lambda e, bought: (
        (e.event_type == "add_to_cart").groupby(e.session_id).transform("sum")
    ),
    "seconds": lambda e, bought: -e.groupby("session_id").timestamp.diff(-1).dt.total_seconds(),
    "exit": lambda e, bought: ~e.session_id.duplicated(keep="last"),
    "paid_by": lambda e, bought: np.where(bought & (e.session_id % 4 > 0), "card", None),
    "last_page": lambda e, bought: np.where(bought, "/thanks", "/" + (e.session_id % 30).map(str)),
    "following": lambda e, bought: e.groupby("session_id").event_type.shift(-1),
    "visit_kind": lambda e, bought: np.where(e.session_id.duplicated(False), "engaged", "bounced"),
}


def test_columns_that_give_the_answer_away_are_left_out_and_named(shop):
    events, _, users = shop
    buys = events[events.event_type == "purchase"]
    bought = events.session_id.isin(buys.session_id)
    leaky = events.assign(**{name: make(events, bought) for name, make in LEAKS.items()})
    leaky["so_far"] = events.groupby("session_id").cumcount()
    users = users.assign(baskets=users.user_id.map(buys.user_id.value_counts()).fillna(0))
    model = sessions.train(leaky, users=users, **QUICK)
    said = " ".join(model.metrics["attention"])
    assert [name for name in (*LEAKS, "baskets") if f"'{name}'" not in said] == []
    assert model.encoder.inputs.to_read.columns == (["discount", "so_far"], ["device", "channel"])
    kept = sessions.train(leaky, **QUICK, read={"trusted_columns": "pages"})
    assert "pages" in kept.encoder.inputs.names["features"]


def test_users_that_only_buyers_have_are_left_out(shop):
    events, _, users = shop
    buys = events[events.event_type == "purchase"]
    at_checkout = events.assign(
        user_id=events.user_id.where(events.session_id.isin(buys.session_id))
    )
    model = sessions.train(at_checkout, users=users, **QUICK)
    assert not model.encoder.inputs.to_read.users
    assert "Sessions with a user are the buyers" in " ".join(model.metrics["attention"])
    model = sessions.train(events, users=users[users.user_id.isin(buys.user_id)], **QUICK)
    assert not model.encoder.inputs.tables
    assert model.encoder.inputs.past


@pytest.mark.parametrize(
    ("column", "value", "said"),
    [
        ("discount", None, "no values: 'discount'"),
        ("discount", 1e6, "Check their units"),
        ("device", "watch", "next to none of the values of 'device'"),
        ("user_id", None, "No session has a user"),
    ],
)
def test_columns_unlike_those_of_training_get_attention(shop, model, column, value, said):
    model.predict(shop[0])
    assert not model.attention
    model.predict(shop[0].assign(**{column: value}))
    assert said in " ".join(model.attention)


def test_ids_in_another_case_and_rows_without_attributes(shop):
    events, items, _ = shop
    events = events.assign(item_id="SKU" + events.item_id.astype("string"))
    items = items.assign(item_id="SKU" + items.item_id.astype(str))
    model = sessions.train(events, items=items, **QUICK)
    lower = events.assign(item_id=events.item_id.str.lower())
    assert_frame_equal(model.predict(lower), model.predict(events))
    blank = [{"item_id": "SKU9999", "brand": None, "price": None}]
    assert_frame_equal(model.predict(events, items=blank), model.predict(events))


def test_harmless_names_are_inputs(shop):
    names = {"search": "autocomplete", "add_to_wishlist": "view_delivery_info"}
    events = shop[0].replace({"event_type": names})
    events = events.assign(hotel_tv=events.session_id % 3, is_refundable=events.session_id % 2)
    inputs = sessions.train(events, **QUICK).encoder.inputs
    assert {"autocomplete", "viewdeliveryinfo"} < {*inputs.events}
    assert {"hotel_tv", "is_refundable"} < {*inputs.names["features"]}


def test_a_new_item_is_scored_by_its_attributes():
    rng = np.random.default_rng(0)
    items = pd.DataFrame(
        {"item_id": range(900), "price": rng.lognormal(3, 1, 900), "brand": ["a", "b"] * 450}
    )
    clicks = pd.DataFrame({"session_id": range(3000), "item_id": rng.integers(900, size=3000)})
    chance = 0.1 + 0.4 * (items.price < 20) + 0.4 * (items.brand == "a")
    model = sessions.train(
        clicks.assign(label=rng.random(3000) < chance[clicks.item_id].values), items=items
    )
    new = pd.DataFrame({"Item ID": [901, 902, 903], "Price": [5, 90, 90], "brand": ["a", "a", "b"]})
    found = scores(model, [{"session_id": n, "item_id": 901 + n} for n in range(3)], items=new)
    assert found.tolist() == pytest.approx([0.9, 0.5, 0.1], abs=0.2)
    assert_frame_equal(model.predict(clicks, items=items[:50]), model.predict(clicks))


def test_the_users_own_events_and_words(shop):
    events = shop[0].replace({"add_to_cart": "Basket+"})
    events["query"] = np.where(
        events.event_type == "search", "red shoes no. " + events.session_id.astype(str), None
    )
    model = sessions.train(events, **QUICK)
    assert "'Basket+'" in model.metrics["attention"][0]
    assert {"event: basket", "query"} <= {
        n for names in model.encoder.inputs.names.values() for n in names
    }
    some = events[events.event_type != "search"][:50]
    extra = some[:3].assign(
        event_type="order_survey", timestamp=some.timestamp[:3] + pd.Timedelta("1ms")
    )
    assert_frame_equal(
        model.predict(some.drop(columns="query")), model.predict(pd.concat([some, extra]))
    )
    assert model.notes["clicks: 'order_survey' events left out"] == 3
    with pytest.raises(InputError, match="'paid'"):
        sessions.train(events.replace({"add_to_wishlist": "paid"}), **QUICK)


@pytest.mark.parametrize("column", ["device", "event_type", "user_id"])
def test_scoring_without_an_input_is_asked_about(shop, model, column):
    with pytest.raises(InputError, match="was trained with"):
        model.predict(shop[0][:20].drop(columns=column))
    read = {"ignored_columns": "device", "columns": {"event": "none", "user": "none"}}
    assert (
        sessions.load(model.path, read=read)
        .predict(shop[0][:20].drop(columns=column))
        .score.between(0, 1)
        .all()
    )


def test_dicts_an_empty_batch_and_events_without_an_item(shop, model):
    events = shop[0][:300]
    rows = [{k: v for k, v in row.items() if pd.notna(v)} for row in events.to_dict("records")]
    assert_frame_equal(model.predict(rows), model.predict(events))
    assert [list(model.predict(empty)) for empty in ([], events[:0])] == [
        ["session_id", "score"]
    ] * 2
    assert len(model.predict_items([])) == 0
    assert set(model.predict_items(events).item_id) == set(events.item_id.dropna())
    search = events[events.event_type == "search"][:1]
    assert (len(model.predict(search)), len(model.predict_items(search))) == (1, 0)


def test_an_explanation_shows_times_events_and_columns(shop, model, tmp_path):
    kinds = shop[0].groupby("session_id").event_type.agg(set)
    session = kinds[kinds == {"view", "search", "add_to_cart"}].index[0]
    found = model.explain(shop[0], session, out=tmp_path / "why.html").attrs
    assert found["events"][-1]["score so far"] == pytest.approx(found["score"], abs=1e-5)
    assert {"time", "event", "item", "discount", "device"} <= found["events"][0].keys()
    assert found["inputs"]["event: addtocart"] > 0
    assert "(no item)" in (tmp_path / "why.html").read_text()


def test_the_commands_take_items_and_users(run):
    events, items, users = demo_events(4000, items=200)
    assert (
        run(f"sessions train --clicks {events} --items {items} --users {users} --epochs 1 --out r")[
            0
        ]
        == 0
    )
    for command in (
        "predict r --out s.csv --items-out i.csv",
        "evaluate r",
        "explain r --session 5",
    ):
        code, said = run(f"sessions {command} --clicks {events} --items {items}")
        assert code == 0, said


def test_a_column_that_begins_to_leak_in_a_later_week_is_left_out(shop, model, tmp_path):
    events, _, users = shop
    buys = events[events.event_type == "purchase"]
    leaky = events.assign(device=events.device.mask(events.session_id.isin(buys.session_id), "pos"))
    sessions.train(leaky, start_from=model.path, epochs=1, batch_size=1024, out=tmp_path)
    later = sessions.load(tmp_path)
    assert "give the answer away are left out: 'device'" in " ".join(later.metrics["attention"])
    visits = events[:50]
    for others in (visits.assign(device="pos"), visits.drop(columns="device")):
        assert scores(later, others).equals(scores(later, visits))
    with pytest.raises(InputError, match="users in --users are the buyers"):
        sessions.train(events, users=users[users.user_id.isin(buys.user_id)], start_from=model.path)
