"""`NeighborLoader` with PyG's arguments."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE

from pyg_gnn.loaders import NeighborLoader
from pyg_gnn.training import evaluate, fit


def graph(seed=0):
    torch.manual_seed(seed)
    x, edges = torch.randn(60, 4), torch.randint(60, (2, 300))
    return Data(
        x, edges, torch.randn(300, 2), (x[:, 0] > 0).long(), train_mask=torch.arange(60) < 45
    )


@given(st.integers(0, 99), st.lists(st.integers(-1, 4), max_size=3))
def test_a_batch_is_the_sampled_part_of_the_graph(seed, counts):
    data, seeds = graph(seed), []
    for batch in NeighborLoader(
        data, counts, input_nodes=data.train_mask, batch_size=16, shuffle=True
    ):
        assert_close(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id])
        assert_close((batch.x, batch.edge_attr), (data.x[batch.n_id], data.edge_attr[batch.e_id]))
        assert all(len(ids.unique()) == len(ids) for ids in (batch.n_id, batch.e_id))
        most = torch.tensor([300 if count < 0 else count for count in [*counts, 0]])
        most = most.repeat_interleave(torch.tensor(batch.num_sampled_nodes))
        degree = data.edge_index[1].bincount(minlength=60)[batch.n_id]
        assert_close(batch.edge_index[1].bincount(minlength=len(most)), degree.minimum(most))
        seeds += batch.n_id[: batch.batch_size].tolist()
    assert sorted(seeds) == [*range(45)]


def test_pygs_models_and_fit_take_the_batches():
    data, model = graph(), GraphSAGE(4, 8, 2, 2)
    batch = next(iter(NeighborLoader(data, num_neighbors=[-1, -1], batch_size=5, num_workers=2)))
    hops = {
        "num_sampled_nodes_per_hop": batch.num_sampled_nodes,
        "num_sampled_edges_per_hop": batch.num_sampled_edges,
    }
    assert_close(model(batch.x, batch.edge_index, **hops)[:5], model(data.x, data.edge_index)[:5])
    loader = NeighborLoader(data, [3, 3], data.train_mask, batch_size=16, drop_last=True)
    assert len(loader) == len([*loader]) == 2
    fit(model, loader, epochs=15, lr=0.05)
    assert evaluate(model, loader)["micro_f1"] > 0.9
    with pytest.raises(ValueError, match="disjoint= needs PyG's"):
        NeighborLoader(data, [3], disjoint=True)
