"""Logs in the shapes that shops and public data sets have, with no flags."""

import json

import numpy as np
import pandas as pd
import pytest

from pyg_gnn import sessions
from pyg_gnn.datasets import demo_events


@pytest.fixture(scope="module")
def events():
    """Each user comes back on another day at the earliest, and no search is among the events."""
    table = pd.read_csv(demo_events(1500, items=100)[0], parse_dates=["timestamp"]).dropna()
    first = table.groupby("session_id")[["user_id", "timestamp"]].first()
    apart = first.index[~(first.groupby("user_id").timestamp.diff() < pd.Timedelta(days=1))]
    table = table[table.session_id.isin(apart)]
    return table.assign(
        item_id=table.item_id.astype(int),
        ms=table.timestamp.astype("datetime64[ms]").astype(np.int64),
    )


def retailrocket(e):
    event = e.event_type.replace({"add_to_cart": "addtocart", "purchase": "transaction"})
    order = e.session_id.where(event == "transaction")
    return {
        "timestamp": e.ms,
        "visitorid": e.user_id,
        "event": event,
        "itemid": e.item_id,
        "transactionid": order,
    }


def rees46(e):
    return {
        "event_time": e.timestamp.dt.strftime("%Y-%m-%d %H:%M:%S UTC"),
        "event_type": e.event_type.replace({"add_to_cart": "cart"}),
        "product_id": e.item_id,
        "category_id": 2053013555631882655 + e.item_id % 7,
        "category_code": np.where(e.item_id % 3, "electronics.audio.headphone", None),
        "brand": np.where(e.item_id % 2, "acme", None),
        "price": e.item_id * 1.25,
        "user_id": e.user_id,
        "user_session": e.session_id.map("72d76fde-8bb3-{:04x}".format),
    }


def ga4(e):
    bought = e.event_type == "purchase"
    return {
        "event_date": e.timestamp.dt.strftime("%Y%m%d"),
        "event_timestamp": e.ms * 1000,
        "event_name": e.event_type.replace({"view": "view_item", "add_to_wishlist": "scroll"}),
        "user_id": None,
        "user_pseudo_id": e.user_id.map("{}.1704067200".format),
        "ga_session_id": e.groupby("session_id").ms.transform("min") // 86_400_000,  # not unique
        "device.category": e.device,
        "items.item_id": e.item_id.astype(str).where(
            e.event_type != "add_to_wishlist", "(not set)"
        ),
        "ecommerce.purchase_revenue": bought * 9.5,
    }


def numbered_visits(e):
    visit = e.groupby("user_id").session_id.rank(method="dense").astype(int)
    return {
        "customer_id": e.user_id,
        "visit": visit,
        "ts": e.ms,
        "sku": e.item_id,
        "action": e.event_type,
    }


def check(model, events, *tables):
    data, bought = model.metrics["data"], events[events.event_type == "purchase"]
    assert (data["sessions"], data["sessions that buy"]) == (
        events.session_id.nunique(),
        len(bought),
    )
    assert model.metrics["test"]["auc"] < 0.9
    assert len(sessions.load(model.path).predict(*tables)) == data["sessions"]


@pytest.mark.parametrize("shape", [retailrocket, rees46, ga4, numbered_visits])
def test_one_table_of_events(events, tmp_path, shape):
    pd.DataFrame(shape(events)).to_csv(path := tmp_path / "events.csv", index=False)
    model = sessions.train(path, epochs=1, hidden=8, out=tmp_path / "run")
    check(model, events, path)
    known = events if shape is ga4 else events[events.user_id != 0]  # A plain 0 is no one.
    returning = known.session_id.nunique() - known.user_id.nunique()
    assert model.metrics["data"]["sessions of a returning user"] == returning
    few = pd.read_csv(path, dtype=str)[:3]
    assert set(model.predict(few).session_id) <= set(model.predict(path).session_id)


@pytest.mark.parametrize("key", ["session_id", "user_id"])
def test_otto(events, tmp_path, key):
    names = {"view": "clicks", "add_to_cart": "carts", "purchase": "orders"}
    events = events[events.event_type.isin(list(names))]
    rows = pd.DataFrame(
        {"aid": events.item_id, "ts": events.ms, "type": events.event_type.map(names)}
    )
    lines = (
        json.dumps({"session": int(s), "events": own.to_dict("records")})
        for s, own in rows.groupby(events[key])
    )
    (path := tmp_path / "train.jsonl").write_text("\n".join(lines))
    check(sessions.train(path, epochs=1, hidden=8, out=tmp_path / "run"), events, path)


def test_diginetica(events, tmp_path):
    start = events.groupby("session_id").timestamp.transform("min")
    table = pd.DataFrame(
        {
            "sessionId": events.session_id,
            "userId": events.user_id.astype(str).where(events.user_id % 2 == 0, "NA"),
            "itemId": events.item_id,
            "timeframe": (events.timestamp - start)
            .dt.total_seconds()
            .mul(1000)
            .round()
            .astype(int),
            "eventdate": start.dt.strftime("%Y-%m-%d"),
        }
    )
    bought, paths = events.event_type == "purchase", [tmp_path / "views.csv", tmp_path / "buys.csv"]
    table[~bought].to_csv(paths[0], sep=";", index=False)
    table[bought].assign(ordernumber=1).to_csv(paths[1], sep=";", index=False)
    model = sessions.train(*paths, epochs=1, hidden=8, out=tmp_path / "run")
    check(model, events, paths[0])
    assert 0 < model.metrics["data"]["sessions with a user"] < model.metrics["data"]["sessions"]


def test_jdata(real_data):
    model = sessions.train(real_data / "jdata" / "events.csv", epochs=4)
    assert model.metrics["validation"]["auc"] > 0.7
    assert "earlier visits" in model.encoder.inputs.names["context"]
