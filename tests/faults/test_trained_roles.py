"""A trained model finds each column by the name that it had in training."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pyg_gnn import next_item, nodes, sessions
from pyg_gnn.data.clicks.inputs import Inputs
from pyg_gnn.data.clicks.reading import read_events
from pyg_gnn.data.clicks.trained_reading import after_training, as_in_training
from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.next_item.reading import read_log

ROW = {"session": 1, "aid": 1005, "ts": 1710000000123, "type": "clicks"}
QUICK = {"epochs": 1, "hidden": 8}


@pytest.fixture(scope="module")
def otto():
    rng, row = np.random.default_rng(0), np.arange(600)
    kind = rng.choice(["clicks", "carts", "zoom"], 600, p=[0.8, 0.1, 0.1])
    kind[4::15] = "orders"
    times = ROW["ts"] + 7001 * row
    return pd.DataFrame(
        {"session": row // 5, "aid": rng.integers(1000, 1020, 600), "ts": times, "type": kind}
    )


@pytest.fixture(scope="module", params=[sessions, next_item])
def model(request, otto, tmp_path_factory):
    path, read = tmp_path_factory.mktemp("roles"), {"columns": {"session": 1, "item": 2}}
    request.param.train(otto, **QUICK, read=read, out=path)
    return request.param.load(path)


def reread(training, later, buys=(None, None), now=None, **columns):
    """The log of `later`, as a model of `training` reads it."""
    first = read_events(training, buys[0], ReadOptions(columns=columns), inputs=Inputs())
    options = as_in_training(ReadOptions(columns=columns | (now or {})), first.inferred, False)
    return read_events(later, buys[1], options, inputs=Inputs(events=["zoom"]))


def ids_of(log):
    return log.session_ids.to_pylist(), log.item_ids.to_pylist()


def test_keys_may_come_in_any_order_and_beside_others(model, saved):
    expected = model.predict([ROW])
    assert set(expected.session_id) == {1}
    renamed = dict(zip(["visit", "sku", "time", "event"], ROW.values(), strict=True))
    more = {"product_id": "x", "session_id": 9, "timestamp": "soon", "event": "buy"}
    for row in (dict(sorted(ROW.items())), more | ROW, renamed):
        assert_frame_equal(model.predict([row]), expected)
    unnamed = model.predict(saved("1,1005,2024-03-09 16:00:00.123,clicks\n"))
    assert unnamed.score.tolist() == expected.score.tolist()


def test_an_event_of_the_shops_own_may_come_alone(model):
    zoomed, clicked = (model.predict([ROW | {"type": kind}]).score for kind in ("zoom", "clicks"))
    assert not model.attention
    assert zoomed.tolist() != clicked.tolist()
    model.predict([ROW | {"type": "unheard of"}])
    assert "no event that the model reads" in " ".join(model.attention)


def test_a_usual_name_takes_no_role_away_unless_it_is_asked_for():
    later = [ROW | {"product_id": "x", "session_id": 9}]
    assert ids_of(reread([ROW], later)) == (["1"], ["1005"])
    assert ids_of(reread([ROW], later, now={"item": "product_id"})) == (["1"], ["x"])
    buys = [{"session": 1}], [{"session": 1, "session_id": 9}]
    assert reread([ROW], later, buys).fields["bought"].tolist() == [True]


@pytest.mark.parametrize("columns", [{}, {"user": "user_pseudo_id"}])
@pytest.mark.parametrize(
    ("visit", "key"), [({}, "u@2024-03-09T16:00:00.123"), ({"ga_session_id": 3}, "u+3")]
)
def test_a_key_that_was_made_is_made_again(visit, key, columns):
    row = {"user_pseudo_id": "u", "sku": 5, "ts": ROW["ts"]} | visit
    log = reread([row], [{"session_id": 9, "user_id": "v"} | row], **columns)
    assert (log.session_ids.to_pylist(), log.ids["user"].to_pylist()) == ([key], ["u"])


def test_a_feature_of_training_is_not_taken_for_the_events():
    log = reread([ROW | {"type": "shoes"}], [ROW | {"type": "sale"}])
    assert (ids_of(log), "bought" in log.fields) == ((["1"], ["1005"]), False)


def test_no_column_slips_into_the_position_of_one_that_is_absent():
    with pytest.raises(InputError, match="has no column 'aid'"):
        reread([ROW], [{"session": 1, "ts": ROW["ts"]}], item="2")


@pytest.mark.parametrize("columns", [{}, {"id": 4, "source": 1, "target": 2}])
def test_nodes_and_edges_keep_their_roles(make_tables, columns, tmp_path):
    tables = make_tables(60)
    table = tables["nodes"].rename(columns={"id": "node", "label": "class"})
    edges = tables["edges"].set_axis(["src", "dst"], axis=1)
    how = {"model": "sage", "directed": True, "read": {"columns": columns}}
    nodes.train(nodes=table, edges=edges, **QUICK, **how, out=tmp_path)
    model = nodes.load(tmp_path)
    found = model.predict(
        nodes=table.assign(id=range(60), label="new").iloc[:, ::-1],
        edges=edges.assign(source="web").iloc[:, ::-1],
    )
    assert_frame_equal(found, model.predict(nodes=table, edges=edges))


def test_each_kind_of_node_keeps_its_id(tmp_path):
    users = pd.DataFrame({"user_id": range(40), "age": range(40), "label": ["a", "b"] * 20})
    items = pd.DataFrame({"product_id": range(5), "price": range(5)})
    edges = pd.DataFrame({"user_id": range(40), "product_id": [*range(5)] * 8})
    model = nodes.train(nodes=[users, items], edges=edges, model="sage", **QUICK)
    found = model.predict(nodes=[users.assign(id=7), items.iloc[:, ::-1]], edges=edges.assign(to=1))
    assert_frame_equal(found, model.predict(nodes=[users, items], edges=edges))


def test_ottos_numbered_events_are_clicks_carts_and_orders(otto):
    named = otto[otto.type != "zoom"]
    coded = named.assign(type=named.type.map({"clicks": 0, "carts": 1, "orders": 2}))
    model = next_item.train(coded, **QUICK)
    assert model.encoder.views == ["clicks"]
    targets = (named.type == "clicks") & named.session.duplicated()
    assert model.metrics["data"]["next items"] == targets.sum()
    cart = ROW | {"type": "carts"}
    assert_frame_equal(model.predict([ROW | {"type": 1}]), model.predict([cart]))
    assert read_events(coded).fields["bought"].sum() == 40


def test_next_takes_a_type_for_the_event_unless_it_is_the_items_or_the_visits(otto):
    clicks = otto.rename(columns={"aid": "sku"})
    log = read_log(clicks.assign(type=np.where(otto.type == "carts", 7, 4)), ReadOptions(), None)
    assert log.ids["event"].to_pylist() == ["4", "7"]
    assert "'type' is read as the kind of event" in log.check.attention[0]
    for other in (clicks.sku % 3, clicks.session % 3):
        assert "event" not in read_log(clicks.assign(type=other), ReadOptions(), None).fields


def test_dates_alone_are_refused_after_finer_times(model):
    days = [ROW | {"ts": "2024-03-09", "aid": item} for item in (1005, 1006)]
    with pytest.raises(InputError, match="rounded to 1 day"):
        model.predict(days)
    if isinstance(model, next_item.NextItemModel):
        assert len(next_item.load(model.path, read={"columns": {"time": "none"}}).predict(days))


def test_roles_are_found_once_for_the_same_keys(model, monkeypatch):
    expected = model.predict([ROW])
    monkeypatch.setattr("pyg_gnn.data.clicks.columns.find_columns", None)
    monkeypatch.setattr("pyg_gnn.data.clicks.session_key.find_columns", None)
    assert_frame_equal(model.predict([ROW]), expected)


def test_a_later_week_keeps_a_compound_key_that_holds_the_user():
    rows = [{"user_pseudo_id": "u", "ga_session_id": 3, "sku": 5}]
    asked, inferred = ReadOptions(columns={"user": "user_pseudo_id"}), {}
    for week in range(3):
        options = as_in_training(asked, inferred, False) if week else asked
        log = after_training(inferred, read_events(rows, None, options))
        assert log.session_ids.to_pylist() == ["u+3"]
        inferred = log.inferred
