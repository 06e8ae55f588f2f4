import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.loader import DataLoader

from pyg_gnn.loaders import GraphLoader
from pyg_gnn.training.batches import as_batches

CPU = torch.device("cpu")


class Stored(InMemoryDataset):
    def __init__(self, graphs, transform=None):
        super().__init__(transform=transform)
        self.data, self.slices = self.collate(graphs)


def graph(nodes, edges):
    ends = torch.randint(nodes, (3, edges))
    return Data(
        x=torch.randn(nodes, 2),
        edge_index=ends[:2],
        edge_attr=torch.randn(edges, 4),
        face=ends.int(),
        root_index=torch.randint(nodes, (1,)),
        flag=torch.rand(nodes) < 0.5,
        y=torch.randn(1, 3).double(),
    )


@given(
    st.lists(st.tuples(st.integers(1, 4), st.integers(0, 4)), min_size=2, max_size=9),
    st.integers(1, 4),
    st.sampled_from([list, Stored, lambda graphs: Stored(graphs).shuffle()[1:]]),
)
def test_batches_equal_pygs_and_come_apart_again(sizes, batch_size, wrap):
    torch.manual_seed(0)
    dataset, graphs = wrap([graph(*size) for size in sizes]), []
    loader = as_batches(dataset, batch_size, CPU, mask="train_mask")
    assert isinstance(loader, GraphLoader)
    for ours, theirs in zip(loader, DataLoader(dataset, batch_size), strict=True):
        assert (type(ours), ours.num_graphs) == (type(theirs), theirs.num_graphs)
        assert_close(ours.to_dict(), theirs.to_dict())
        graphs += ours.to_data_list()
    assert_close([g.to_dict() for g in graphs], [g.to_dict() for g in dataset])


class Doubled(Stored):
    def get(self, idx):
        return super().get(idx).apply(lambda x: 2 * x, "x")


class Unshifted(Data):
    def __inc__(self, *_):
        return 0


@pytest.mark.parametrize(
    "wrap",
    [
        Doubled,
        lambda graphs: Stored(graphs, lambda g: g.apply(torch.neg, "x")),
        lambda graphs: Stored([Unshifted(**g.to_dict()) for g in graphs]),
        lambda graphs: Stored([g.update({"sub_batch": torch.zeros(3).long()}) for g in graphs]),
        lambda graphs: Stored([Data(None, g.edge_index, num_nodes=3) for g in graphs]),
        lambda graphs: [g.update({"weight": 0.5}) for g in graphs],
        lambda graphs: [g.requires_grad_("x") for g in graphs],
        lambda graphs: [g.update({"kind": torch.ones(3, dtype=torch.uint16)}) for g in graphs],
        lambda graphs: [*graphs[1:], graphs[0].apply(torch.Tensor.double, "x")],
    ],
)
def test_graphs_with_rules_of_their_own_go_through_pygs_loader(wrap):
    dataset = wrap([graph(3, 2) for _ in range(4)])
    with pytest.raises(ValueError, match="use PyG's DataLoader"):
        GraphLoader(dataset)
    (ours,), (theirs,) = as_batches(dataset, 4, CPU, mask="val_mask"), DataLoader(dataset, 4)
    assert_close(ours.to_dict(), theirs.to_dict())


def test_a_field_that_was_dropped_is_left_out():
    dataset = Stored([graph(3, 2).update({"num_nodes": 3}) for _ in range(2)])
    del dataset._data.edge_attr, dataset._data.num_nodes
    (ours,), (theirs,) = GraphLoader(dataset), DataLoader(dataset, 2)
    assert_close(ours.to_dict(), {k: v for k, v in theirs if k != "num_nodes"})


def test_graphs_that_cannot_be_joined_still_come_one_at_a_time():
    graphs = [graph(n, 2).update({"distance": torch.zeros(n, n)}) for n in (2, 3)]
    assert [len(b.distance) for b in as_batches(graphs, 1, CPU, mask="val_mask")] == [2, 3]


def test_masks_hold_in_a_data_set_of_several_graphs():
    graphs = [
        graph(3, 2).update({"train_mask": torch.arange(3) == 1, "y": torch.ones(3)})
        for _ in range(2)
    ]
    (batch,) = as_batches(Stored(graphs), 2, CPU, mask="train_mask")
    assert batch.loss_mask.nonzero().flatten().tolist() == [1, 4]


@pytest.mark.parametrize("labels_nodes", [False, True])
def test_padding_changes_no_real_row(labels_nodes):
    torch.manual_seed(0)
    graphs = [
        Data(
            torch.randn(n, 2),
            torch.randint(n, (2, 2 * n)),
            torch.rand(2 * n),
            torch.rand(n if labels_nodes else 1),
        )
        for n in torch.randint(2, 9, (40,)).tolist()
    ]
    loader, index = GraphLoader(graphs, 8), torch.tensor([5, 30, 2])
    assert loader.fits_fixed_shape(index)
    plain, padded = (
        loader.collate(index),
        loader.collate_fixed(torch.cat([index, torch.full((5,), -1)])),
    )
    assert padded.x.shape == loader.collate_fixed(torch.arange(8)).x.shape
    assert padded.y[padded.loss_mask].equal(plain.y)
    edges, nodes = plain.num_edges, plain.num_nodes
    assert padded.x[:nodes].equal(plain.x)
    assert padded.edge_attr[:edges].equal(plain.edge_attr)
    assert padded.edge_index[:, :edges].equal(plain.edge_index)
    assert (padded.edge_index[:, edges:] >= nodes).all()
