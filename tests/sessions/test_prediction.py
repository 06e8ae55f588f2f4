import dataclasses

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pyg_gnn import sessions
from pyg_gnn.errors import InputError
from pyg_gnn.sessions.challenge import Challenge, Thresholds


def test_a_score_does_not_depend_on_the_rest_of_the_file(shop, shop_model, monkeypatch):
    clicks = shop[0]
    whole = shop_model.predict(clicks).set_index("session_id").score
    for session in whole.index[:10]:
        alone = shop_model.predict(clicks[clicks.session_id == session])
        assert alone.score.tolist() == pytest.approx([whole[session]], abs=1e-6)
    items = shop_model.predict_items(clicks)
    monkeypatch.setattr("pyg_gnn.sessions.scoring.CHUNK_CLICKS", {"cpu": 1000, "cuda": 1000})
    assert_frame_equal(
        shop_model.predict_items(clicks.sample(frac=1, random_state=0)), items, atol=1e-6
    )


def test_unknown_items_and_categories_are_scored_and_counted(shop, shop_model):
    clicks = shop[0].assign(item_id="new " + shop[0].item_id, category="new")
    scores = shop_model.predict(clicks).score
    assert shop_model.notes["items not seen in training"] == clicks.item_id.nunique()
    assert shop_model.notes["categories not seen in training"] == 1
    known = shop_model.predict(shop[0]).score
    assert scores.corr(known, method="spearman") > 0.7
    assert 0.5 < scores.mean() / known.mean() < 2


def test_clicks_without_the_times_that_the_model_needs_are_refused(shop, shop_model):
    with pytest.raises(InputError, match="trained with click times"):
        shop_model.predict(shop[0].drop(columns="timestamp"))


def test_clicks_without_categories_are_scored_only_when_asked(shop, shop_run, shop_model):
    clicks = shop[0].drop(columns="category")
    with pytest.raises(InputError, match="trained with categories"):
        shop_model.predict(clicks)
    scores = sessions.load(shop_run, read={"columns": {"category": "none"}}).predict(clicks)
    assert_frame_equal(scores, shop_model.predict(clicks.assign(category=None)))


def test_ids_come_back_as_they_were_written(shop_model):
    clicks = pd.DataFrame(
        {"session_id": ["007", "7", "NA"], "timestamp": "2014-04-01T10:00:00Z", "item_id": "01"}
    )
    clicks["category"] = "S"
    items = shop_model.predict_items(clicks)
    assert (set(items.session_id), set(items.item_id)) == ({"007", "7", "NA"}, {"01"})
    numbered = clicks.assign(session_id=[2**62 + 1, 5, 6], item_id=3)
    assert len(shop_model.predict_items(numbered).merge(numbered)) == 3


def test_the_solution_file_earns_the_reported_score(shop, shop_model, tmp_path):
    clicks, buys = shop
    paths = [tmp_path / name for name in ("scores.csv", "items.csv", "solution.dat")]
    shop_model.write_predictions(clicks, *paths)
    for path, frame in zip(
        paths, (shop_model.predict(clicks), shop_model.predict_items(clicks)), strict=False
    ):
        assert_frame_equal(pd.read_csv(path, dtype=frame.dtypes.to_dict()), frame)

    bought, score = buys.groupby("session_id").item_id.agg(set), 0
    rate = len(bought) / clicks.session_id.nunique()
    for line in paths[2].read_text().splitlines():
        session, items = line.split(";")
        items, truth = set(items.split(",")), bought.get(session)
        score += rate + len(items & truth) / len(items | truth) if truth else -rate
    metrics = dataclasses.replace(shop_model, seen=None).evaluate(clicks, buys)
    assert metrics["recsys_score"] == pytest.approx(score)
    assert metrics["recsys_share"] == pytest.approx(score / (len(bought) * (1 + rate)))
    with pytest.raises(InputError, match="--overwrite"):
        shop_model.write_predictions(clicks, paths[0])


def test_thresholds_are_the_best_of_all():
    rng = np.random.default_rng(0)
    score, item_score = rng.integers(1, 10, 200) / 10, rng.random(600)
    bought = rng.random(200) < score**3
    item_bought = (rng.random(600) < item_score)[: 3 * bought.sum()]
    challenge = Challenge(
        score=score,
        bought=bought,
        ptr=np.arange(bought.sum() + 1) * 3,
        item_score=item_score[: len(item_bought)],
        item_bought=item_bought,
        item_count=item_bought.reshape(-1, 3).sum(1) + 1,
    )
    grid = [Thresholds(s, i / 20) for s in np.unique(score) for i in range(1, 20)]
    best = max(challenge.metrics(thresholds)["recsys_score"] for thresholds in grid)
    assert challenge.metrics(challenge.best_thresholds())["recsys_score"] == pytest.approx(best)


def test_an_explanation_finds_the_planted_cause(shop, tmp_path):
    clicks = shop[0]
    cause = clicks.item_id.value_counts().index[0]
    buys = clicks[clicks.item_id == cause][["session_id", "item_id"]]
    model = sessions.train(clicks, buys, epochs=4)
    sizes = clicks[clicks.session_id.isin(buys.session_id)].groupby("session_id").item_id.nunique()
    for session in sizes[sizes == 4].index[:5]:
        effect = model.explain(clicks, session).set_index("item_id").effect
        assert effect[cause] > 0.5 > effect.drop(cause).abs().max()
    model.explain(clicks, sizes.idxmin(), out=tmp_path / "why.html")
    assert cause in (tmp_path / "why.html").read_text()
    with pytest.raises(InputError, match="no session 'nope'"):
        model.explain(clicks, "nope")
