import contextlib
import os
import pickle
import shutil
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.io import read_planetoid_data
from torch_geometric.loader import DataLoader

from pyg_gnn.data.features.encoder import FeatureEncoder
from pyg_gnn.data.graph.planetoid import PARTS
from pyg_gnn.data.graph.sources import load_graph
from pyg_gnn.datasets import CiteSeerDataset, CoraDataset, NodeDataset, PubMedDataset
from pyg_gnn.errors import InputError

CONTENT = "007\t1\t0\tA\n7\t0\t2.5\tB\nNA\t0\t0\tA\n"
CITES = "007\t7\n7\t007\nNA\tNA\nNA\t7\n7\tgone\n"
PUBMED = {
    "Pubmed-Diabetes.NODE.paper.tab": "NODE\tpaper\n"
    "cat=1,2,3:label\tnumeric:w-rat:0.0\tnumeric:w-use:0.0\tstring:summary\n"
    "11\tlabel=1\tw-use=0.5\tw-rat=0.25\tsummary=w-use,w-rat\n12\tlabel=3\tsummary=\n",
    "Pubmed-Diabetes.DIRECTED.cites.tab": "DIRECTED\tcites\nNO_FEATURES\n"
    "9\tpaper:11\t|\tpaper:12\n",
}
LINE = pd.DataFrame({"source": range(59), "target": range(1, 60)})


def save(folder, files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
    return folder


def links(graph):
    ids, matrix = graph.ids.to_pylist(), graph.adjacency
    return sorted((ids[s], ids[t]) for s, t in zip(matrix.col, matrix.row, strict=True))


@pytest.fixture
def shared(real_data, monkeypatch):
    monkeypatch.setenv("PYG_GNN_DATA", str(real_data))
    return real_data


@pytest.mark.parametrize("form", ["tabs", "spaces", "windows", "archive", "one file"])
def test_content_and_cites_files_in_each_form(form, tmp_path):
    files = {"toy.content": CONTENT, "toy.cites": CITES}
    if form == "spaces":
        files = {name: text.replace("\t", "  ") for name, text in files.items()}
    if form == "windows":
        files = {name: "\ufeff" + text.replace("\n", "\r\n\r\n") for name, text in files.items()}
    place = save(tmp_path / "toy", files)
    if form == "archive":
        place = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "toy")
    graph = load_graph(place / "toy.cites" if form == "one file" else place)
    assert graph.ids.to_pylist() == ["007", "7", "NA"]
    assert graph.numbers.toarray().tolist() == [[1, 0], [0, 2.5], [0, 0]]
    assert [graph.classes[label] for label in graph.labels] == ["A", "B", "A"]
    assert links(graph) == [("007", "7"), ("7", "007"), ("7", "NA"), ("NA", "7")]
    assert list(graph.check.notes.values()) == [3, 5, 2, 1, 1, 1]
    assert ("7", "NA") in links(load_graph(place, directed=True))  # from citing to cited


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("9\t1\tA", "row 4: .* 2 numbers"),
        ("9\t1\tx\tA", "row 4: .*an id, numbers"),
        ("9\t1\tinf\tA", "row 4: found 'inf', .* feature 2"),
        ("7\t1\t0\tA", "row 4: .*row 2"),
        ("9", "row 4"),
    ],
)
def test_a_bad_content_row_is_named(row, message, tmp_path):
    with pytest.raises(InputError, match=f"toy.content, {message}"):
        load_graph(save(tmp_path, {"toy.content": CONTENT + row, "toy.cites": CITES}))


@given(st.sampled_from([{"a.content": CONTENT, "a.cites": CITES}, PUBMED]), st.data())
def test_damaged_citation_files_are_read_or_refused(tmp_path_factory, files, data):
    name = data.draw(st.sampled_from(sorted(files)))
    start = data.draw(st.integers(0, len(files[name])))
    damage, lost = data.draw(st.text("\t\n =:|1e-é\0", max_size=3)), data.draw(st.integers(0, 40))
    files = files | {name: files[name][:start] + damage + files[name][start + lost :]}
    with contextlib.suppress(InputError):
        graph = load_graph(save(tmp_path_factory.mktemp("fuzz"), files))
        assert graph.numbers.shape[0] == len(graph.labels) == graph.adjacency.num_rows
        assert np.isfinite(graph.numbers.data).all()


def test_a_named_set_is_downloaded_checked_or_asked_for(tmp_path, monkeypatch):
    pytest.importorskip("pooch")
    site = save(tmp_path / "site", PUBMED | {"cora.content": CONTENT, "cora.cites": CITES})
    (site / "lbc").mkdir()
    for name in ("Pubmed-Diabetes.tgz", "lbc/cora.tgz"):
        with tarfile.open(site / name, "w:gz") as archive:
            for file in (*PUBMED, "cora.content", "cora.cites"):
                archive.add(site / file, f"set/data/{file}")
    for name, value in {"DATA": tmp_path / "data", "CACHE": tmp_path / "cache"}.items():
        monkeypatch.setenv(f"PYG_GNN_{name}", str(value))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for host in ("LINQS", "PLANETOID"):
            address = f"http://127.0.0.1:{server.server_port}"
            monkeypatch.setattr(f"pyg_gnn.data.graph.citation_sets.{host}", address)
        pubmed = PubMedDataset(val_fraction=0, test_fraction=0)
        with pytest.raises(InputError, match="sha256"):
            CoraDataset()
        with pytest.raises(InputError, match=r"Put ind.citeseer.x, .* into .*planetoid"):
            CiteSeerDataset(split="public")
        server.shutdown()
    assert pubmed[0].x.tolist() == [[0.25, 0.5], [0, 0]]
    assert (pubmed.classes, links(pubmed.graph)) == (["1", "3"], [("11", "12"), ("12", "11")])


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_an_archive_of_two_graphs_is_refused(form, tmp_path):
    for year in ("2023", "2024"):
        (tmp_path / "graphs" / year).mkdir(parents=True)
        (tmp_path / "graphs" / year / "edges.csv").write_text(f"source,target\n1,{year}\n")
    archive = shutil.make_archive(tmp_path / "packed", form, tmp_path / "graphs")
    with pytest.raises(InputError, match=r"holds both .*/edges\.csv and .*/edges\.csv"):
        load_graph(archive)


def test_a_planetoid_pickle_cannot_run_code(tmp_path):
    class Intruder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for part in PARTS:
        (tmp_path / f"ind.toy.{part}").write_bytes(pickle.dumps(Intruder()))
    with pytest.raises(InputError, match="mkdir, which is not allowed"):
        load_graph(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore:Sparse invariant checks")  # from PyG's own collation
def test_cora_is_a_sparse_in_memory_data_set(shared):
    cora = CoraDataset(sparse=True)
    (data,) = DataLoader(cora)
    assert isinstance(cora, InMemoryDataset)
    assert (cora.num_classes, cora.num_features, data.num_edges) == (7, 1433, 10556)
    assert cora[0].x.layout == torch.sparse_csr
    assert [data[f"{part}_mask"].sum() for part in ("train", "val", "test")] == [1208, 500, 1000]


def test_citeseer_counts_what_it_leaves_out(shared):
    notes = load_graph(shared / "citeseer.tgz").check.notes
    assert notes["nodes"] == 3312
    assert notes["edge rows left out as self loops"] == 124
    assert notes["edge rows left out for naming an unlisted node"] == 17


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [CoraDataset, CiteSeerDataset])
def test_the_public_split_is_pygs(kind, shared):
    ours, theirs = kind(split="public")[0], read_planetoid_data(shared / "planetoid", kind.name)
    assert_close(ours.x.to_dense(), theirs.x)
    assert_close(ours.y.clamp(min=0), theirs.y)  # PyG gives class 0 to nodes without a row
    for key in ("edge_index", "train_mask", "val_mask", "test_mask"):
        assert ours[key].equal(theirs[key])


def test_a_table_with_every_kind_of_column(tmp_path):
    nodes = pd.DataFrame(
        {
            "id": range(60),
            "stamp": [None, *(1.7e9 + 1e4 * np.arange(59))],
            "same": 3.0,
            "town": ["New York", "Oslo", None, "Oslo"] * 15,
            "bio": [f"Loves {'cats' if i % 2 else 'Hunde'}, no. {i}" for i in range(60)],
            "label": ["a", "b", None] * 20,
        }
    )
    dataset = NodeDataset(nodes=nodes, edges=LINE, val_fraction=0, test_fraction=0)
    x = pd.DataFrame(dataset[0].x.numpy(), columns=dataset.encoder.feature_names)
    words = [f"bio: {word}" for word in ("cats", "hunde")]  # the others are in all rows, or one
    assert list(x) == ["stamp", "same", "stamp is missing", "town: Oslo", "town: New York", *words]
    assert (x.stamp[0], x.stamp[1:].mean(), x.stamp[1:].std(ddof=0)) == pytest.approx(
        (0, 0, 1), abs=1e-3
    )
    assert not x.same.any()
    assert np.linalg.norm(x[words], axis=1) == pytest.approx(1)
    assert dataset[0].train_mask.sum() == 40
    nodes.to_csv(tmp_path / "nodes.csv", index=False)
    LINE.to_parquet(tmp_path / "edges.parquet")
    for _ in ("built", "cached"):
        assert_close(NodeDataset(tmp_path, val_fraction=0, test_fraction=0)[0].x, dataset[0].x)


def test_the_encoder_is_fitted_without_the_held_out_rows():
    nodes = pd.DataFrame(
        {"id": range(60), "size": 1.0 * np.arange(60), "town": "Oslo", "label": "a"}
    )
    first = NodeDataset(nodes=nodes, edges=LINE)
    nodes.loc[~first[0].train_mask.numpy(), ["size", "town"]] = 1e6, "Bergen"
    assert NodeDataset(nodes=nodes, edges=LINE).encoder == first.encoder


@pytest.mark.parametrize("scaling", ["auto", "tfidf", "rows", "none"])
def test_a_wide_table_of_words_stays_sparse_however_it_came(scaling):
    words = torch.rand(60, 200, generator=torch.Generator().manual_seed(0)).lt(0.04).float()
    table, edges = (
        pd.DataFrame(words.numpy()).add_prefix("w").assign(id=range(60)),
        torch.tensor([[0], [1]]),
    )
    sources = [
        {"nodes": table, "edges": LINE},
        *({"data": Data(x, edges)} for x in (words, words.to_sparse())),
    ]
    first, *others = (
        NodeDataset(**source, scaling=scaling, sparse=True)[0].x for source in sources
    )
    assert first.layout == torch.sparse_csr
    assert first.to_dense().ne(0).equal(words.bool())
    assert_close(others, [first, first])


def test_unlisted_nodes_are_left_out_or_added_or_refused():
    listed = pd.DataFrame({"id": range(50), "label": "a"})
    assert load_graph(nodes=listed, edges=LINE).check.notes["nodes that only the edges name"] == 10
    graph = load_graph(nodes=listed.assign(size=1), edges=LINE)
    assert graph.check.notes["edge rows left out for naming an unlisted node"] == 10
    with pytest.raises(InputError, match=r"column .?source.*is no id in .*'000'"):
        load_graph(nodes=listed.assign(id=[f"{i:03}" for i in range(50)]), edges=LINE)


def test_columns_are_matched_by_name_and_missing_ones_are_named():
    nodes = pd.DataFrame({"id": range(60), "a": range(60), "b": [0, 5] * 30})
    nodes["town"] = ["Oslo", "Lima"] * 30
    graph = load_graph(nodes=nodes, edges=LINE)
    encoder = FeatureEncoder.fit(graph, np.arange(60))
    other = load_graph(nodes=nodes.iloc[:, ::-1].assign(extra=1), edges=LINE)
    assert encoder.encode(other).equal(encoder.encode(graph))
    unused = {"feature columns not used ('extra')": 1}
    assert encoder.check(other).notes == encoder.check(graph).notes | unused
    assert not encoder.encode(load_graph(nodes=nodes.assign(b=None), edges=LINE))[:, 1].any()
    with pytest.raises(InputError, match="'b' held numbers in training, but the row '0' has 'low'"):
        encoder.encode(load_graph(nodes=nodes.assign(b="low"), edges=LINE))
    with pytest.raises(InputError, match="columns 'b', 'town', which these rows lack"):
        encoder.encode(load_graph(nodes=nodes[["id", "a"]], edges=LINE))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": torch.tensor([[0.0], [torch.inf]])}, r"x\[1, 0\] is infinite"),
        ({"edge_index": torch.tensor([[0], [2]])}, "expected 0 to 1"),
        ({"y": torch.tensor([0.5, torch.inf])}, "a finite number"),
        ({"train_mask": torch.ones(2).bool(), "test_mask": torch.ones(2).bool()}, "overlap"),
    ],
)
def test_a_bad_data_object_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        load_graph(Data(**{"x": torch.ones(2, 1), "edge_index": torch.tensor([[0], [1]])} | change))
