import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from pyg_gnn.data.clicks.item_rates import FOLDS, item_rates
from pyg_gnn.data.clicks.measurements import Context, Node
from pyg_gnn.data.clicks.reading import read_events
from pyg_gnn.datasets import SessionDataset, YooChooseDataset, demo_shop
from pyg_gnn.errors import InputError

START = pd.Timestamp("2014-04-01 06:00")


def clicks_of(*rows):
    """From rows of session, seconds, item and category."""
    frame = pd.DataFrame(rows, columns=["session_id", "timestamp", "item_id", "category"])
    return frame.assign(timestamp=START + pd.to_timedelta(frame.timestamp, unit="s"))


@given(st.lists(st.lists(st.sampled_from("abcde"), min_size=1, max_size=8), min_size=1, max_size=6))
def test_graphs_follow_the_clicks(sessions):
    rows = [(s, t, item, "0") for s, items in enumerate(sessions) for t, item in enumerate(items)]
    dataset = SessionDataset(read_events(clicks_of(*reversed(rows))))
    names = dataset.click_log.item_ids.to_pylist()
    for graph, items in zip(dataset, sessions, strict=True):
        nodes = [names[code] for code in graph.x[:, 0]]
        assert nodes == list(dict.fromkeys(items))
        edges = [(nodes[a], nodes[b]) for a, b in graph.edge_index.T]
        assert edges == list(itertools.pairwise(items))


def test_features_of_a_worked_session():
    rows = [(0, "a", "S"), (10, "a", "S"), (30, "b", "2053060736"), (70, "a", "7"), (150, "c", "7")]
    buys = pd.DataFrame({"session_id": [1, 1], "item_id": ["b", "unseen"]})
    graph = SessionDataset(clicks_of(*((1, *row) for row in rows)), buys)[0]
    logs = [3, 2, 1, 10, 110, 80, 10, 10, 80, 0, 1, 0, 70, 80, 0, 40]
    expected = [*map(math.log1p, logs), 3 / 5, 110 / 150, 1, 0, 4 / 5, 1]
    found = dict(zip(Node, graph.features[0].tolist(), strict=True))
    assert found == pytest.approx(dict(zip(Node, expected, strict=True)), rel=1e-3)
    context = dict(zip(Context, graph.context[0].tolist(), strict=True))
    assert context[Context.DURATION] == pytest.approx(math.log1p(150), rel=1e-3)
    assert context[Context.HOUR_SINE] == pytest.approx(1)
    assert (graph.y.tolist(), graph.bought.tolist()) == ([1], [0, 1, 0])


def test_subsets_behave_as_pygs(sessions_dataset):
    subset = sessions_dataset.shuffle()[:0.1][[5, 3, 3]][torch.tensor([True, False, True])]
    assert len(subset) == 2
    for part in (subset, subset.copy()):
        assert_close(part.y, torch.cat([graph.y for graph in subset]))
        assert_close(part.features, torch.cat([graph.features for graph in subset]))
    assert len(sessions_dataset[[]]) == 0
    assert_close(sessions_dataset[-1].x, sessions_dataset[len(sessions_dataset) - 1].x)


def test_short_sessions_are_filtered_and_the_rest_sampled(shop):
    def ids(seed):
        return SessionDataset(*shop, min_clicks=3, sample=50, seed=seed).session_ids.to_pylist()

    assert len(set(ids(0))) == 50
    assert shop[0].session_id.value_counts()[ids(0)].min() == 3
    assert ids(0) == ids(0) != ids(1)


def test_the_cache_follows_the_files(tmp_path, monkeypatch):
    clicks, buys = tmp_path / "yoochoose-clicks.dat", tmp_path / "yoochoose-buys.dat"
    clicks.write_text("1,2014-04-07T10:51:09.277Z,5,S\n2,2014-04-07T10:52:09.277Z,6,12\n")
    for buyer, labels in ((1, [1, 0]), (2, [0, 1])):
        buys.write_text(f"{buyer},2014-04-07T11:00:00.000Z,5,0,0\n")
        assert YooChooseDataset(tmp_path).y.tolist() == labels
    monkeypatch.delattr("pyg_gnn.datasets.session_dataset.read_events")
    assert YooChooseDataset(tmp_path).y.tolist() == [0, 1]
    assert sorted(tmp_path.iterdir()) == [buys, clicks]


def test_a_folder_without_the_files_is_named(tmp_path):
    with pytest.raises(InputError, match="0 files with 'clicks'"):
        YooChooseDataset(tmp_path)


def test_the_demo_shop_has_yoochooses_shape():
    dataset = SessionDataset(*demo_shop(20_000))
    assert len(dataset.click_log.item) / len(dataset) == pytest.approx(3.57, abs=0.15)
    assert len(dataset.x) / len(dataset) == pytest.approx(2.8, abs=0.1)
    assert dataset.y.mean() == pytest.approx(0.055, abs=0.01)


def test_a_folds_rates_ignore_its_own_and_held_out_labels(sessions_dataset):
    fold = (torch.arange(len(sessions_dataset)) % (FOLDS + 1)).byte()
    dataset = sessions_dataset.with_fields(fold=fold)
    flip = (fold == 2) | (fold == FOLDS)
    changed = dataset.with_fields(
        y=dataset.fields["y"] ^ flip,
        bought=dataset.fields["bought"] ^ flip.repeat_interleave(dataset.node_ptr.diff()),
    )
    before, after = (
        item_rates(d.fields, d.node_ptr, dataset.num_items + 1) for d in (dataset, changed)
    )
    assert [torch.equal(a, b) for a, b in zip(before, after, strict=True)] == [
        f == 2 for f in range(FOLDS + 1)
    ]
    assert not before[:, -1].any()  # an item that was never seen


def test_the_real_sample(real_data):
    dataset = YooChooseDataset(real_data / "yoochoose-sample")
    assert (len(dataset), dataset.y.sum()) == (10_695, 805)
    assert np.diff(dataset.edge_ptr).sum() == 42_497 - 10_695
