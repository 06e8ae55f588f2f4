"""What `predict`, `explain` and `evaluate` give."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from benchmarks.next_logs import wandering
from pyg_gnn import next_item
from pyg_gnn.errors import InputError
from pyg_gnn.next_item import scoring
from pyg_gnn.next_item.baselines import baseline_lists
from pyg_gnn.next_item.reading import read_log

SESSIONS = st.lists(st.lists(st.integers(0, 160), min_size=1, max_size=50), min_size=1, max_size=4)


def log_of(sessions):
    rows = [(number, item) for number, items in enumerate(sessions) for item in items]
    return pd.DataFrame(rows, columns=["session_id", "item_id"])


@given(SESSIONS, st.integers(1, 30))
def test_a_list_is_the_top_of_all_chances_whatever_its_batch(model, sessions, top):
    log = log_of(sessions)
    lists, everything = model.predict(log, top=top), model.predict(log, top=1000)
    assert everything.groupby("session_id").score.sum().to_numpy() == pytest.approx(1, abs=1e-3)
    assert everything.groupby("session_id").score.is_monotonic_decreasing.all()
    assert not everything.duplicated(["session_id", "item_id"]).any()
    assert_frame_equal(lists, everything[everything["rank"] <= top].reset_index(drop=True))
    alone = model.predict(log[log.session_id == 0], top=1000).set_index("item_id").score
    among = everything[everything.session_id == 0].set_index("item_id").score
    assert alone[among.index].to_numpy() == pytest.approx(among, rel=1e-3)


@given(SESSIONS, st.sets(st.integers(0, 140), min_size=1))
def test_leaving_items_out_only_removes_rows(model, sessions, in_stock):
    log = log_of(sessions)
    found = model.predict(log, top=5, exclude_seen=True, only=pd.DataFrame({"sku": [*in_stock]}))
    everything = model.predict(log, top=1000).merge(log.drop_duplicates(), "left", indicator=True)
    kept = everything[(everything._merge == "left_only") & everything.item_id.isin(in_stock)]
    expected = kept.groupby("session_id").head(5).drop(columns="_merge").reset_index(drop=True)
    assert_frame_equal(found, expected.assign(rank=expected.groupby("session_id").cumcount() + 1))


def test_unknown_items_are_passed_over_and_get_the_popular_ones(model, clicks):
    found = model.predict(log_of([[5, 6], [999, 5, 998, 6, 997], [999]])).groupby("session_id")
    assert found.item_id.get_group(0).tolist() == found.item_id.get_group(1).tolist()
    assert found.item_id.get_group(2).iloc[0] in clicks.item_id.value_counts().index[:5]
    assert model.notes["clicks on items not seen in training"] == 4
    with pytest.raises(InputError, match="knows next to none"):
        model.predict(clicks.assign(item_id="sku-" + clicks.item_id.astype(str)))


def test_ids_come_back_as_they_were_given(model):
    assert model.predict([{"session_id": "007", "item_id": "5"}]).session_id[0] == "007"
    assert model.predict([{"session_id": 7, "item_id": "5"}]).item_id[0] == "6"
    found = model.predict([{"session_id": 7, "item_id": 5}])
    assert (found.item_id[0], found["rank"].tolist()) == (6, [*range(1, 21)])
    assert model.predict([]).columns.tolist() == found.columns.tolist()


def test_evaluate_is_predict_on_every_prefix(model, monkeypatch):
    log = wandering(40, items=170, seed=1).assign(session_id=lambda d: d.session_id + 5000)
    sessions = log.groupby("session_id").item_id.agg(list)
    pairs = [(items[:k], items[k]) for items in sessions for k in range(1, len(items))]
    lists = model.predict(log_of([prefix for prefix, _ in pairs]))
    hits = lists[lists.item_id == [pairs[k][1] for k in lists.session_id]].set_index("session_id")
    rank = hits["rank"].astype(float).reindex(range(len(pairs)), fill_value=np.inf).to_numpy(float)
    repeated = np.array([target in prefix for prefix, target in pairs])
    assert any(target >= 150 for _, target in pairs)  # unknown, and so a miss
    monkeypatch.setitem(scoring.CHUNK_SCORES, "cpu", 1)
    found = model.evaluate(log)
    expected = {
        "hit_rate_20": np.mean(rank <= 20),
        "mrr_20": np.mean(1 / rank),
        "ndcg_20": np.mean(1 / np.log2(rank + 1)),
        "coverage_20": lists.item_id.nunique() / 150,
        "mrr_20_repeated": np.mean(1 / rank[repeated]),
        "hit_rate_20_new": np.mean(rank[~repeated] <= 20),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_the_baselines_are_what_their_names_say(model, clicks):
    log = read_log(log_of([[7, 999, 3, 7, 25], [999]]), model.config.read, [])
    sequences, ids = model.encoder.encode(log), np.array(model.encoder.catalogue.ids).astype(int)
    lists = baseline_lists(model.graph, sequences, sequences.whole())
    popular, seen, following = (ids[own] for own in lists.values())
    counts = clicks[clicks.session_id < 1200].item_id.value_counts()
    assert counts[popular[0]].tolist() == counts.iloc[:20].tolist()
    assert seen[0].tolist() == list(dict.fromkeys([25, 7, 3, *popular[0]]))[:20]
    assert following[0, 0] == 26
    assert seen[1].tolist() == following[1].tolist() == popular[1].tolist()
    page = (model.path / "report.html").read_text()
    assert all(name in page for name in [*lists, "MRR at 20 repeated"])


def test_explain_finds_the_click_that_brought_an_item_up(model, tmp_path):
    log = log_of([[81, 999, 5]]).assign(session_id="<b>")
    found = model.explain(log, "<b>", out=tmp_path / "page.html")
    assert (found.attrs["item_id"], found.effect.argmax(), found.effect[1]) == (6, 2, 0)
    without = model.predict(log[:2], top=1000).set_index("item_id").score[6]
    assert found.effect[2] == pytest.approx(model.predict(log).score[0] - without, abs=1e-5)
    assert model.explain(log, "<b>", 82).effect.argmax() == 0
    assert "&lt;b&gt;" in (tmp_path / "page.html").read_text()
    with pytest.raises(InputError, match="never listed"):
        model.explain(log, "<b>", 999)


def test_a_stored_run_gives_its_lists():
    folder = Path(__file__).parent / "format-1"
    found = next_item.load(folder / "run").predict(folder / "clicks.csv", top=3)
    expected = pd.read_csv(folder / "lists.csv")
    assert found.item_id.astype(int).tolist() == expected.item_id.tolist()
    assert found.score.tolist() == pytest.approx(expected.score.tolist(), abs=1e-4)
