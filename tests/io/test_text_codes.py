import pandas as pd
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from pyg_gnn.data.graph.tables import read_edges
from pyg_gnn.io.text_codes import number_texts


@given(st.lists(st.lists(st.text("ab\0é", max_size=3), max_size=200), min_size=1, max_size=4))
def test_equal_texts_and_only_those_share_a_code(chunks):
    distinct, codes = number_texts([pa.array(["x", *c], pa.large_string())[1:] for c in chunks])
    assert distinct.to_pylist() == list(dict.fromkeys(text for chunk in chunks for text in chunk))
    assert [distinct.take(code).to_pylist() for code in codes] == chunks


def test_texts_whose_hashes_collide_stay_apart():
    texts = pa.array(range(300_000)).cast(pa.large_string())  # some twenty pairs share 31 bits
    assert number_texts([texts])[0].equals(texts)


def test_the_path_for_many_ids_reads_the_same_edges(tiny_chunks, monkeypatch):
    edges = pd.DataFrame({"source": [f"n{i % 17}" for i in range(90)], "target": range(90)})
    expected = read_edges(edges)
    monkeypatch.setattr("pyg_gnn.io.ids.MANY", 1)
    found = read_edges(edges)
    assert found.ids.equals(expected.ids)
    assert (found.source == expected.source).all()
    assert (found.target == expected.target).all()
