import numpy as np
import pandas as pd
import pytest

from pyg_gnn.data.features.reading import TrainedColumns
from pyg_gnn.data.graph.tables import read_edges, read_nodes
from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions

NODES = "id,age,city,active,label\n007,31,Zürich,true,cat\nNA,,Rome,FALSE,\n7,4.5,,true,dog\n"


def pairs(edges):
    ids = edges.ids.to_pylist()
    return [(ids[a], ids[b]) for a, b in zip(edges.source, edges.target, strict=True)]


def test_nodes_from_text_frames_and_parquet(saved, tmp_path):
    frame = pd.DataFrame(
        {
            "id": ["007", "NA", "7"],
            "age": [31, np.nan, 4.5],
            "city": ["Zu\N{COMBINING DIAERESIS}rich", "Rome", None],
            "active": [True, False, True],
            "label": pd.Categorical(["cat", None, "dog"]),
        }
    )
    frame.set_index("id").to_parquet(tmp_path / "nodes.parquet")
    with_row_numbers = saved(frame.to_csv(), "pandas.csv")
    for source in (saved(NODES), frame, tmp_path / "nodes.parquet", with_row_numbers):
        nodes = read_nodes(source)
        assert nodes.ids.to_pylist() == ["007", "NA", "7"]
        assert nodes.labels.to_pylist() == ["cat", None, "dog"]
        assert nodes.features.to_pydict() == {
            "age": [31, None, 4.5],
            "city": ["Zürich", "Rome", None],
            "active": [1, 0, 1],
        }


def feature(saved, cells, **options):
    text = "id;x\n" + "".join(f"n{row};{cell}\n" for row, cell in enumerate(cells))
    return read_nodes(saved(text), ReadOptions(**options)).features["x"].to_pylist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1e3", " 2 ", "NaN", "n/a", "-"], [1000, 2, None, None, None]),
        (["1,5", "-1.234,25"], [1.5, -1234.25]),
        (["1,234.5", "1,234,567"], [1234.5, 1234567]),
        (["1\xa0234\xa0567,5", "2"], [1234567.5, 2]),
        (["\N{MINUS SIGN}1", "(2.5)", "3-", "\N{FULLWIDTH DIGIT FOUR}"], [-1, -2.5, -3, 4]),
        (["$1.50", "2 €", "50%"], [1.5, 2, 0.5]),
        (["(25%)", "50%-", "75\N{FULLWIDTH PERCENT SIGN}"], [-0.25, -0.5, 0.75]),
        (["1970-01-03", "", "13/01/1970 12:00"], [2, None, 12.5]),
        (["38", "40", "XL", "S"], ["38", "40", "XL", "S"]),
        (["1 2 3", "4 5"], ["1 2 3", "4 5"]),
        (["101 202 303", "7 404", "5000 6"], ["101 202 303", "7 404", "5000 6"]),
        ([*map(str, range(20)), "NA"], [*range(20), None]),
    ],
)
def test_numbers_as_people_write_them(cells, expected, saved, tiny_chunks):
    assert feature(saved, cells) == expected


def test_the_decimal_mark(saved):
    assert feature(saved, ["1,234"], decimal="comma") == [1.234]
    assert feature(saved, ["1,234"], decimal="point") == [1234]
    assert feature(saved, ["1.234"]) == [1.234]
    german = read_nodes(saved("id;x;y\na;1.234;0,5\n"))
    assert german.features.to_pydict() == {"x": [1234], "y": [0.5]}


def test_text_columns_stay_text(saved):
    for source in (
        saved("id,zip\na,1234\nb,\n"),
        pd.DataFrame({"id": [1, 2], "zip": [1234, None]}),
    ):
        assert read_nodes(source, trained=TrainedColumns(texts=["zip"])).features[
            "zip"
        ].to_pylist() == [
            "1234",
            None,
        ]


def test_vectors_become_columns():
    frame = pd.DataFrame({"id": [1, 2], "v": [np.r_[1.0, 2], None], "tags": [["a", "b"], []]})
    expected = {"v[0]": [1, None], "v[1]": [2, None], "tags": ["a b", None]}
    assert read_nodes(frame).features.to_pydict() == expected


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["1.0", "", "0.0"], ["1", None, "0"]),
        (["cat", "NA", "nan"], ["cat", None, None]),
        (["EU", "NA", "APAC"], ["EU", "NA", "APAC"]),
        (["a", "A", "None"], ["a", "A", "None"]),
    ],
)
def test_labels(labels, expected, saved):
    text = "id,class\n" + "".join(f"{row},{label}\n" for row, label in enumerate(labels))
    assert read_nodes(saved(text)).labels.to_pylist() == expected


def test_nodes_without_a_header_or_with_other_names(saved):
    nodes = read_nodes(saved("31336\t0\t1\tTheory\n1061127\t1\t0\tCase_Based\n"))
    assert (nodes.labels.to_pylist(), nodes.features.num_columns) == (["Theory", "Case_Based"], 2)
    users = saved("userId,plan,age\nann,free,30\n")
    assert read_nodes(users).labels is None
    assert read_nodes(users, ReadOptions(columns={"label": "plan"})).labels.to_pylist() == ["free"]
    assert read_nodes(saved("id\na\nb\n")).features.num_columns == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x\na,1\n\nb,2\na,3\n", "row 5, column 'id': 'a' is a duplicate of the id in row 2"),
        ("id,x\na,1\nb,-inf\n", "row 3, column 'x': '-inf' is infinite"),
        ("id,x\na,1\nb,1e39\n", "row 3.*too large"),
        ("id,x\na,1\nb,2\nc,#DIV/0!\n", "row 4.*not a number.*read.text_columns"),
        ('id,x\na,"1,234"\n', "row 2.*read.decimal"),
        ("id,x\na,01/02/2024\n", "row 2.*--date-order"),
        ("id,label\na,cat\nb,Cat\n", "row 3.*another spelling of the class 'cat'"),
        ("id,x,x\na,1,2\n", "two columns called 'x'"),
        ("age,label\n1,cat\n", "no id column.*--column id="),
        ("source,target\na,b\n", "swapped"),
        ("id,x\n", "no rows"),
        pytest.param("id" + ",x" * 100_000, "limit of 100,000 columns", id="too wide"),
    ],
)
def test_broken_nodes(text, message, saved):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        read_nodes(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        "source,target\n1,2\n30,1\n",
        "weight;To;From\n0,5;2;1\n1,5;1;30\n",
        "follower,followee\n1,2\n30,1\n",
        ",a,b\n0,1,2\n1,30,1\n",
        "1 2\n30  1 \n",
        "# Directed graph: a, b\n# FromNodeId\tToNodeId\n1\t2\n30\t1\n",
    ],
)
def test_edges(text, saved, tiny_chunks):
    assert pairs(read_edges(saved(text))) == [("1", "2"), ("30", "1")]


@pytest.mark.parametrize("first", ["ann", "u", "to", "n1"])
def test_a_first_edge_between_words_is_no_header(first, saved):
    edges = read_edges(saved(f"{first},bob\nbob,cy\ncy,{first}\n"))
    assert pairs(edges) == [(first, "bob"), ("bob", "cy"), ("cy", first)]


def test_a_graph_may_have_no_edges(saved):
    assert pairs(read_edges(saved("source,target\n"))) == []


def test_later_errors_point_at_the_users_row(saved, tiny_chunks):
    edges = read_edges(saved("Links\nFrom,To\n" + "100,200\n\n" * 20 + "1,ghost\n"))
    message = str(edges.error(20, "target", "ghost", "is no node."))
    assert message.endswith("table.csv, row 43, column 'To': 'ghost' is no node.")


def test_real_graph(real_data):
    nodes = read_nodes(real_data / "facebook" / "nodes.csv")
    edges = read_edges(real_data / "facebook" / "edges.csv")
    assert (len(nodes.ids), len(nodes.labels.unique()), len(edges.source)) == (22470, 4, 171002)
