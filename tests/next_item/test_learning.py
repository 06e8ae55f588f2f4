"""What the next-item model learns from, and what it must not."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from torch.testing import assert_close

from pyg_gnn import next_item
from pyg_gnn.data.clicks.item_graph import Edge, Item, ItemGraph
from pyg_gnn.data.clicks.sequences import Sequences
from pyg_gnn.errors import InputError
from pyg_gnn.loaders.sequence_loader import ClickBatch, SequenceLoader
from pyg_gnn.next_item.baselines import baseline_lists
from pyg_gnn.next_item.reading import read_log

QUICK = {"hidden": 16, "epochs": 2, "lr": 0.02, "negatives": 32}
SESSIONS = st.lists(st.lists(st.integers(0, 9), min_size=2, max_size=25), min_size=1, max_size=6)


def sequences_of(sessions):
    item = np.concatenate(sessions).astype(np.int32)
    return Sequences(
        ptr=np.cumsum([0, *map(len, sessions)]),
        item=item,
        kind=np.zeros(len(item), np.int8),
        dwell=item.astype(np.int8),
        is_view=np.ones(len(item), bool),
    )


def test_it_beats_every_baseline(model, clicks):
    log = read_log(clicks[clicks.session_id >= 1350], model.config.read, [])
    metrics, _, (outcomes, _) = model.score_log(log)
    others = baseline_lists(model.graph, outcomes.clicks, outcomes.prefixes).values()
    assert metrics == pytest.approx(model.metrics["test"])
    assert metrics["mrr_20"] > max(outcomes.metrics(lists)["mrr_20"] for lists in others) + 0.02


@given(SESSIONS)
def test_the_item_graph_counts_what_follows(sessions):
    graph = ItemGraph.of(sequences_of(sessions), 10)
    source, clicks = np.arange(10).repeat(np.diff(graph.rowptr)), graph.counts[:, Item.CLICKS]
    assert clicks.tolist() == np.bincount(np.concatenate(sessions), minlength=10).tolist()
    counts = (graph.weights[:, Edge.NEXT] * (clicks[source] + 2)).round()
    found = Counter(dict(zip(zip(source, graph.neighbour, strict=True), counts, strict=True)))
    assert +found == Counter(pair for items in sessions for pair in pairwise(items))


@given(SESSIONS)
def test_a_prefix_in_a_training_batch_sees_nothing_later(model, sessions):
    """Alone, it has no later click, no other session, and no time on its last click."""
    clicks, network = sequences_of(sessions), model.network.sessions
    loader, index = SequenceLoader(clicks, np.arange(len(sessions)), 8), torch.arange(len(sessions))
    prefixes = clicks.before(np.flatnonzero(clicks.is_target))
    alone = ClickBatch.of(clicks, prefixes, 100, torch.device("cpu"))
    alone.dwell[alone.last] = 0
    for batch in (loader.collate(index), loader.collate_fixed(index))[
        : 1 + loader.fits_fixed_shape(index)
    ]:
        assert batch.target[batch.loss_mask].tolist() == clicks.item[prefixes.stop].tolist()
        together = network(batch, network.items(batch.item))[batch.loss_mask]
        assert_close(together, network(alone, network.items(alone.item)), atol=1e-4, rtol=0)


def test_where_nothing_can_be_foreseen_the_counts_are_not_trusted():
    """Were a target in the counts that its example reads, they would seem certain."""
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(
        {"session_id": np.arange(6000) // 3, "item_id": rng.integers(300, size=6000)}
    )
    model = next_item.train(noise, **QUICK | {"lr": 0.001})
    assert model.predictions.score.mean() < 0.05


def test_held_out_sessions_change_no_weight_and_the_file_gives_the_order(clicks):
    clicks = clicks[clicks.session_id < 400]
    clicks = clicks.assign(session_id=(clicks.session_id * 7919 % 1000).astype(str))
    late = clicks.session_id.isin(clicks.session_id.unique()[320:])
    changed = clicks.assign(item_id=clicks.item_id.where(~late, clicks.item_id * 3 % 170))
    first, second = (next_item.train(c, **QUICK | {"epochs": 1}) for c in (clicks, changed))
    assert {*first.predictions.session_id} == {*clicks.session_id[late]}
    assert_close(first.network.state_dict(), second.network.state_dict(), rtol=0, atol=0)
    assert_close(first.graph.pack(), second.graph.pack(), rtol=0, atol=0)


@pytest.mark.parametrize("signal", ["event", "time"])
def test_kinds_of_event_and_times_are_used(signal):
    """The third click goes back to the first item if it was carted, or looked at for long."""
    rng, count = np.random.default_rng(0), 1500
    keen, first = rng.random(count) < 0.5, rng.integers(30, size=count)
    items = np.stack([first, first + 30, np.where(keen, first, first + 60)], 1)
    log = pd.DataFrame({"session_id": np.arange(count).repeat(3), "item_id": items.ravel()})
    if signal == "event":
        log["event_type"] = np.where((log.index % 3 == 0) & keen.repeat(3), "add_to_cart", "view")
    else:
        pauses = np.where((log.index % 3 == 1) & keen.repeat(3), 200, 7)
        log["timestamp"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(pauses.cumsum(), "s")
    model = next_item.train(log, **QUICK)
    assert model.metrics["test"]["mrr_20"] > 0.97
    with pytest.raises(InputError, match=f"--column {signal}=none"):
        model.predict(log[["session_id", "item_id"]])


@pytest.mark.parametrize("where", ["table", "log"])
def test_attributes_tie_rare_items_together(where):
    rng, ids = np.random.default_rng(0), np.arange(1500)
    brand = rng.integers(100, size=1500).repeat(2)
    log = pd.DataFrame(
        {"session_id": ids.repeat(2), "item_id": brand + 100 * rng.integers(15, size=3000)}
    )
    settings = QUICK | {"epochs": 4, "negatives": 128}
    plain = next_item.train(log, **settings)
    if where == "table":
        items = pd.DataFrame(
            {"item_id": ids, "brand": [f"b{k % 100}" for k in ids], "price": ids % 7}
        )
        model = next_item.train(log, items=items, **settings)
    else:
        model = next_item.train(log.assign(category=brand), **settings)
    assert model.metrics["test"]["hit_rate_20"] > plain.metrics["test"]["hit_rate_20"] + 0.1


def test_only_views_are_predicted_and_any_event_is_taken(clicks):
    clicks = clicks[clicks.session_id < 200]
    names = np.array(["play", "play", "play", "order_note", "purchase", "search"])
    log = clicks.assign(event_type=names[np.random.default_rng(0).integers(6, size=len(clicks))])
    log = log.assign(item_id=log.item_id.astype("Int64").where(log.event_type != "search"))
    model = next_item.train(log, **QUICK)
    assert "predicts the next 'play'" in model.metrics["attention"][0]
    later = log[log.session_id.duplicated()]
    assert model.metrics["data"]["next items"] == (later.event_type == "play").sum()
    odd = pd.DataFrame(
        {"session_id": [1, 2], "item_id": [None, 5], "event_type": ["search", "new"]}
    )
    assert model.predict(odd).groupby("session_id").size().tolist() == [20, 20]
    assert len(model.explain(log, 3)) == (log.session_id == 3).sum()


def test_the_smallest_logs_train_or_are_refused():
    log = pd.DataFrame({"session_id": [1, 1, 2, 2, 2], "item_id": list("abbab")})
    assert next_item.train(log, **QUICK).predict(log).item_id.nunique() == 2
    with pytest.raises(InputError, match="no next item"):
        next_item.train(log.assign(session_id=range(5)))


def test_the_commands(run, clicks):
    clicks[clicks.session_id < 100].to_csv("c.csv", index=False)
    pd.DataFrame({"in_stock": [1, 2, 3]}).to_csv("stock.csv", index=False)
    assert "mrr_20" in run("next train --clicks c.csv --epochs 1 --set hidden=8 --out r")[1]
    assert (
        run("next predict r --clicks c.csv --out n.csv --top 2 --exclude-seen --only stock.csv")[0]
        == 0
    )
    expected = next_item.load("r").predict(
        pd.read_csv("c.csv"), top=2, exclude_seen=True, only="stock.csv"
    )
    assert_frame_equal(pd.read_csv("n.csv"), expected, check_dtype=False)
    assert "coverage_20" in run("next evaluate r --clicks c.csv")[1]
    assert "Wrote session-3.html" in run("next explain r --clicks c.csv --session 3 --item 1")[1]
    assert "expected 1 to" in run("next predict r --clicks c.csv --out m.csv --top 0")[1]
    assert "Use pyg-gnn next" in run("sessions predict r --clicks c.csv --out m.csv")[1]
