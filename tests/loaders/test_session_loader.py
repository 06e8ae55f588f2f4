import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader

from pyg_gnn.loaders import SessionLoader


@given(st.lists(st.integers(0, 2999), min_size=1, max_size=12), st.integers(1, 5))
def test_batches_equal_pygs_and_come_apart_again(sessions_dataset, index, size):
    subset, graphs = sessions_dataset[index], []
    for ours, theirs in zip(SessionLoader(subset, size), DataLoader(subset, size), strict=True):
        assert isinstance(ours, Batch)
        assert ours.num_graphs == theirs.num_graphs
        assert_close(ours.to_dict(), theirs.to_dict())
        graphs += ours.to_data_list()
    assert_close([graph.to_dict() for graph in graphs], [graph.to_dict() for graph in subset])


def test_a_shuffled_epoch_holds_each_session_once(sessions_dataset):
    loader = SessionLoader(sessions_dataset[100:200], 32, shuffle=True)
    first, second = (torch.cat(loader.plan()) for _ in range(2))
    assert sorted(first.tolist()) == list(range(100, 200))
    assert not torch.equal(first, second)


def test_a_batch_beyond_the_fixed_shape_does_not_fit(sessions_dataset):
    loader = SessionLoader(sessions_dataset, 64)
    assert loader.fits_fixed_shape(torch.arange(64))
    assert not loader.fits_fixed_shape(sessions_dataset.node_ptr.diff().topk(64).indices)


@pytest.mark.gpu
def test_data_too_large_for_the_gpu_is_streamed(sessions_dataset, monkeypatch):
    resident = next(iter(SessionLoader(sessions_dataset, 64).to("cuda")))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (0, 0))
    loader = SessionLoader(sessions_dataset, 64).to("cuda")
    assert not loader.fits_fixed_shape(torch.arange(64))
    assert_close(next(iter(loader)).to_dict(), resident.to_dict())
