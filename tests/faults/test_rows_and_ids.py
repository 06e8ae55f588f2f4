"""Rows and ids are taken for what they are."""

import gzip

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from pandas.testing import assert_frame_equal

from pyg_gnn.data.clicks.reading import read_events
from pyg_gnn.data.graph.sources import load_graph
from pyg_gnn.data.graph.tables import read_nodes
from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions


def sizes(log):
    return len(log.session_ids), len(log.item), int(log.fields["bought"].sum())


def edges_of(graph):
    ids, matrix = graph.ids.to_pylist(), graph.adjacency
    return {(ids[j], ids[i]) for i, j in zip(matrix.row.tolist(), matrix.col.tolist(), strict=True)}


def test_repeats_of_a_timed_row_count_once(shop, live_model):
    expected = live_model.predict(shop[0])
    for again in (shop[0], shop[0][1000:4000]):
        assert_frame_equal(live_model.predict(pd.concat([shop[0], again])), expected)
        assert live_model.notes["repeated clicks left out"] == len(again)


def test_untimed_rows_that_all_come_twice_are_refused(shop):
    untimed = shop[0].drop(columns="timestamp")
    assert len(read_events(untimed).item) == len(untimed)
    with pytest.raises(InputError, match="every row 2 times"):
        read_events(pd.concat([untimed, untimed]))


def test_repeated_node_rows_count_once(tables):
    once = read_nodes(tables["nodes"])
    twice = read_nodes(pd.concat([tables["nodes"], tables["nodes"][100:]]))
    assert (twice.ids, twice.labels, twice.features) == (once.ids, once.labels, once.features)


def test_ids_that_restart_each_day_need_a_gap_or_a_compound_key(timed):
    day = timed[0].groupby("session_id").timestamp.min().dt.date
    number = day.groupby(day).cumcount()
    reused = [
        t.assign(day=t.session_id.map(day), session_id=t.session_id.map(number)) for t in timed
    ]
    with pytest.raises(InputError, match=r"read\.session_gap=30.*--column session=visit\+day"):
        read_events(*reused)
    clean = sizes(read_events(*timed))
    keyed = read_events(*reused, ReadOptions(columns={"session": "session_id+day"}))
    assert (sizes(keyed), keyed.session_ids[0].as_py()) == (clean, "0+2014-04-01")
    cut = read_events(*reused, ReadOptions(session_gap=61))
    assert sizes(cut) == pytest.approx(clean, abs=2)  # One may end as its namesake begins.
    assert cut.session_ids[0].as_py().startswith("0@2014-04-01T")
    assert len(read_events(*reused, ReadOptions(session_gap=0)).session_ids) == number.max() + 1


@pytest.mark.parametrize(
    ("column", "value"),
    [
        *(("session_id", value) for value in (None, "null", "(not set)", "NA", "0")),
        *(("item_id", value) for value in (None, "(not set)")),
        ("timestamp", None),
    ],
)
def test_a_few_incomplete_rows_are_left_out_and_many_are_refused(column, value, shop):
    spoilt = shop[0].assign(**{column: value})
    log = read_events(pd.concat([shop[0], spoilt[::40]]), shop[1])
    assert sizes(log) == sizes(read_events(*shop))
    assert [n for label, n in log.check.notes.items() if "clicks without" in label] == [
        len(spoilt[::40])
    ]
    assert len(log.check.attention) == 1
    with pytest.raises(InputError, match=f"column '{column}'.*is missing"):
        read_events(pd.concat([shop[0], spoilt]))


@pytest.mark.parametrize("nothing", [None, "NULL"])
def test_a_few_edges_without_an_end_are_left_out_and_many_are_refused(nothing, tables):
    loose = tables["edges"].assign(target=nothing)
    for table in (None, tables["nodes"][["id"]], tables["nodes"]):
        graph = load_graph(nodes=table, edges=pd.concat([tables["edges"], loose[:50]]))
        assert edges_of(graph) == edges_of(load_graph(nodes=table, edges=tables["edges"]))
        assert graph.check.notes["edge rows left out for naming an unlisted node"] == 50
    with pytest.raises(InputError, match="missing an id, as are 1,200 of 2,400"):
        load_graph(edges=pd.concat([tables["edges"], loose]))


def test_an_id_that_has_been_a_float_is_the_same_id(saved):
    log = read_events(saved("session,item\n1,5.0\n1.0,5\n2.00,6\n"), saved("1.0\n", "buys.csv"))
    assert (log.session_ids.to_pylist(), log.item_ids.to_pylist()) == (["1", "2"], ["5", "6"])
    assert log.fields["bought"].tolist() == [True, False]


@pytest.mark.parametrize("first", ["", "Unnamed: 0", "index"])
def test_a_row_number_is_not_the_id(first, saved):
    table = saved(f"{first},user_id,a,label\n0,2,2,x\n1,0,3,y\n2,1,3,y\n")
    graph = load_graph(nodes=table, edges=saved("source,target\n0,1\n1,2\n", "edges.csv"))
    assert (graph.ids.to_pylist(), graph.number_names) == (["2", "0", "1"], ["a"])


def test_the_column_that_fits_the_edges_best_is_the_id_and_a_tie_is_asked_about(saved):
    edges = saved(",0,1\n0,0,1\n1,1,2\n", "edges.csv")  # as pandas writes pairs
    assert load_graph(nodes=saved(",user_id\n0,1\n1,2\n2,3\n"), edges=edges).ids[0].as_py() == "0"
    assert load_graph(nodes=saved(",account\n7,2\n8,0\n9,1\n"), edges=edges).ids[0].as_py() == "2"
    assert load_graph(nodes=saved(",userid\n0,2\n1,0\n2,1\n"), edges=edges).ids[0].as_py() == "2"
    with pytest.raises(InputError, match="--column id=2"):
        load_graph(nodes=saved(",account\n0,2\n1,0\n2,1\n"), edges=edges)


def test_an_index_is_the_id_if_the_edges_use_it(saved):
    table = saved(",name,a,label\n0,ann,2,x\n1,bob,3,y\n2,cy,3,y\n")
    graph = load_graph(nodes=table, edges=saved("source,target\n0,1\n1,2\n", "edges.csv"))
    assert graph.ids.to_pylist() == ["0", "1", "2"]


@pytest.mark.parametrize(
    "text",
    [
        "alice,bob\nu2,u3\nu3,u4\n",
        "who,whom\nalice,bob\nu2,u3\nu3,u4\n",
        "alice\tlikes\tbob\nu2\tlikes\tu3\nu3\thates\tu4\n",
        "7,alice,bob\n8,u2,u3\n9,u3,u4\n",
        "alice bob 0.5\nu2 u3 1\nu3 u4 2\n",
    ],
)
def test_the_nodes_ids_settle_the_edges_header_and_columns(text, saved):
    table = pd.DataFrame({"id": ["alice", "bob", "u2", "u3", "u4"]})
    graph = load_graph(nodes=table, edges=saved(text), directed=True)
    assert edges_of(graph) == {("alice", "bob"), ("u2", "u3"), ("u3", "u4")}
    assert graph.num_nodes == 5


def test_without_nodes_a_guessed_header_is_told_and_can_be_overruled(saved):
    edges = saved("alice,bob\nu2,u3\nu3,u4\n")
    assert "read.header.edges=false" in load_graph(edges=edges).check.attention[0]
    for header in (False, {"edges": False}):
        assert load_graph(edges=edges, read=ReadOptions(header=header)).num_nodes == 5
    colons = saved("a,1:b,2\nb,2:c,3\n", "colons.csv")
    graph = load_graph(edges=colons, directed=True, read=ReadOptions(delimiter=":"))
    assert edges_of(graph) == {("a,1", "b,2"), ("b,2", "c,3")}
    assert edges_of(load_graph(edges=saved("a\tlikes\tb\nb\tlikes\tc\n"), directed=True)) == {
        ("a", "b"),
        ("b", "c"),
    }


def test_two_kinds_of_node_stay_apart_if_their_ids_overlap():
    users = pd.DataFrame({"user_id": range(1, 601), "age": 30})
    orders = pd.DataFrame({"user_id": range(1, 601), "product_id": np.arange(600) % 100 + 1})
    for edges in (orders, orders[100:]):  # In the second, no user with an id to 100 has an edge.
        graph = load_graph(nodes=users, edges=edges)
        assert (graph.num_nodes, graph.kinds) == (700, ["user", "product"])
    friends = load_graph(nodes=users, edges=orders.rename(columns={"product_id": "friend_id"}))
    assert "read as one kind of node" in friends.check.attention[0]
    assert (
        load_graph(edges=orders.assign(product_id="p" + orders.product_id.astype(str))).num_nodes
        == 700
    )


@pytest.mark.parametrize("form", ["{};{}", '{},"[{}]"'])
def test_a_list_of_bought_items_is_split(form, shop, saved):
    lists = shop[1].groupby("session_id").item_id.agg(",".join)
    solution = saved("\n".join(form.format(*pair) for pair in lists.items()))
    found, expected = (read_events(shop[0], buys).fields for buys in (solution, shop[1]))
    assert (found["item_bought"] == expected["item_bought"]).all()
    assert (found["item_count"] == expected["item_count"]).all()


def test_a_list_of_clicked_items_is_refused(shop):
    with pytest.raises(InputError, match="Give each click a row"):
        read_events(shop[0].groupby("session_id", as_index=False).item_id.agg(",".join))


def test_json_lines_and_workbooks_read_as_csv_does(shop, live_model, tmp_path):
    clicks = shop[0][:300].astype({"item_id": int})
    mixed = clicks.assign(category=[int(c) if c.isdigit() else c for c in clicks.category])
    mixed.to_json(tmp_path / "mixed.jsonl", orient="records", lines=True)
    clicks.to_json(tmp_path / "c.jsonl", orient="records", lines=True)
    (tmp_path / "c.json.gz").write_bytes(gzip.compress((tmp_path / "c.jsonl").read_bytes()))
    typed = clicks.assign(timestamp=pd.to_datetime(clicks.timestamp).dt.tz_localize(None))
    with pd.ExcelWriter(tmp_path / "c.xlsx") as book:
        pd.DataFrame(["Read me"]).to_excel(book, sheet_name="About")
        typed.to_excel(book, sheet_name="Clicks", index=False, startrow=2)
    for name in ("c.jsonl", "mixed.jsonl", "c.json.gz", "c.xlsx"):
        assert_frame_equal(
            live_model.predict(tmp_path / name), live_model.predict(clicks), atol=1e-4
        )
    with pytest.raises(InputError, match=r"'About', 'Clicks'\. Call the right one 'buys'"):
        read_events(clicks, tmp_path / "c.xlsx")


@pytest.mark.parametrize("first", [0, 1])
def test_matrix_market_edges(first, tmp_path):
    chain = np.arange(500)
    matrix = sp.coo_array((np.ones(500), (chain, chain + 1)), shape=(501, 501))
    scipy.io.mmwrite(tmp_path / "g.mtx", matrix)
    table = pd.DataFrame({"id": range(first, first + 501)})
    graph = load_graph(nodes=table, edges=tmp_path / "g.mtx", directed=True)
    assert edges_of(graph) == {(str(i), str(i + 1)) for i in chain + first}


def test_all_unknown_events_are_named_at_once(saved, tiny_chunks):
    clicks = saved("session,item,event\n" + "1,5,view\n" * 9 + "1,5,zoom\n" * 2 + "1,,login\n")
    with pytest.raises(InputError, match=r"row 11.*'zoom' \(2\), 'login' \(1\), 'paid' \(1\)"):
        read_events(clicks, saved("session,event\n1,paid\n", "buys.csv"))


@pytest.mark.parametrize("row", [b"1,2\n", b"\n", b"1," + b"x" * 4000 + b"\n"])
def test_a_file_that_unpacks_beyond_reason_is_refused(row, saved, monkeypatch):
    monkeypatch.setattr("pyg_gnn.storage.compression.FREE_UNPACKED_ROWS", 100_000)
    monkeypatch.setattr("pyg_gnn.storage.compression.FREE_UNPACKED_BYTES", 1 << 20)
    content = b"session,item\n1,2\n" + row * (4_000_000 // len(row))
    with pytest.raises(InputError, match=r"unpacks .* the limit is"):
        read_events(saved(gzip.compress(content), "c.csv.gz"))


def test_messages_about_tables_in_memory_are_sentences():
    with pytest.raises(InputError, match=r"^The list of clicks has no .* It has no columns\. Name"):
        read_events([{}])
    with pytest.raises(InputError, match="is no id in the list of nodes, whose"):
        load_graph(nodes=[{"id": 1, "a": 2}], edges=[{"source": 7, "target": 8}])


@pytest.mark.parametrize("user", ["2005713.1700001270", "1234567890.1700001270"])
def test_a_long_id_with_a_point_is_refused_as_a_float(user, saved):
    path = saved(f"user_pseudo_id,ga_session_id,item_id\n{user},3,7.5\n")
    with pytest.raises(InputError, match=r"'user_pseudo_id': .* loaded as a float.*dtype=str"):
        read_events(pd.read_csv(path))
    log = read_events(pd.read_csv(path, dtype={"user_pseudo_id": str}))
    assert (log.session_ids.to_pylist(), log.item_ids.to_pylist()) == ([f"{user}+3"], ["7.5"])
    assert read_nodes([{"id": 1, "label": 0.123456789}]).labels.to_pylist() == ["0.123456789"]


def test_a_partition_keeps_its_leading_zeros(tmp_path):
    clicks = pd.DataFrame({"session": ["007", "7", "7"], "item": [5, 6, 8], "note": "a"})
    clicks.to_parquet(tmp_path, partition_cols=["session", "item"])
    log = read_events(tmp_path)
    assert (log.session_ids.to_pylist(), log.click_ptr.tolist()) == (["7", "007"], [0, 2, 3])
    assert (log.session_type, log.item_type) == (None, "int32")


@pytest.mark.parametrize("gap", [" ", "   ", ", "])
def test_spaces_in_a_quoted_cell_stay(gap, saved):
    cells = ['"a b"', '"a  b"', '"a, ""b"""', '"a \n b"']
    log = read_events(saved(f"session{gap}item\n" + "".join(f"1{gap}{c}\n" for c in cells)))
    assert log.item_ids.take(log.item).to_pylist() == ["a b", "a  b", 'a, "b"', "a \n b"]
