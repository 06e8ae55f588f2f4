import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Data
from torch_geometric.nn import SAGEConv as PlainSAGEConv

from pyg_gnn.loaders import GraphTensors, NeighborLoader, WalkLoader, inference
from pyg_gnn.loaders.base import PADDING
from pyg_gnn.models import GCN, GraphSAGE
from pyg_gnn.nn import SAGEConv
from pyg_gnn.nodes.objective import NodeObjective, WalkSimilarity
from pyg_gnn.ops import spmm
from pyg_gnn.training import evaluate, fit

NODES = 40
KINDS = ["GCN", "mean", "gcn", "max", "lstm"]


def network(kind, **options):
    torch.manual_seed(0)
    return GCN(6, 3, 5, dropout=0) if kind == "GCN" else GraphSAGE(6, 3, 5, aggr=kind, **options)


def make_graph(sparse=False):
    """Directed, with a hub (node 0) and three isolated nodes (the last)."""
    torch.manual_seed(1)
    edges = torch.randint(NODES - 3, (2, 120))
    edges[1, :30] = 0
    x = torch.randn(NODES, 6).relu()
    return GraphTensors.of(Data(x.to_sparse() if sparse else x, edges, y=x[:, :3].argmax(1)))


def gradients(model, out):
    upstream = torch.linspace(-1, 1, out.numel(), device=out.device).view_as(out)
    return torch.autograd.grad(out, list(model.parameters()), upstream, allow_unused=True)


@pytest.mark.parametrize(
    ("aggr", "expected"),
    [("mean", [13, 20, 41]), ("gcn", [7 / 3, 2, 2.5]), ("max", [14, 22, 44])],
)
def test_each_aggregator_on_a_worked_example(aggr, expected):
    """Node 0 hears 1 and 2, node 1 nobody, and node 2 hears 0. The weights are 1, and 10 on x_i."""
    x, edges = torch.tensor([[1.0], [2], [4]]), torch.tensor([[1, 2, 0], [0, 0, 2]])
    layer = SAGEConv(1, 1, aggr)
    weights = {"update_lin.weight": torch.tensor([[1.0] if aggr == "gcn" else [1.0, 10]])}
    if aggr == "max":
        weights |= {"lin.weight": torch.ones(1, 1), "lin.bias": torch.zeros(1)}
    layer.load_state_dict(weights)
    assert layer(x, edges).flatten().tolist() == pytest.approx(expected)


def test_the_lstm_aggregator_is_torchs_lstm_over_the_neighbours():
    torch.manual_seed(0)
    layer, lstm, x = SAGEConv(3, 4, "lstm").eval(), torch.nn.LSTM(3, 4), torch.randn(4, 3)
    ours = layer.aggr_module
    weights = [ours.input_lin.weight, ours.hidden_lin.weight, ours.input_lin.bias, torch.zeros(16)]
    lstm.load_state_dict(dict(zip(lstm.state_dict(), weights, strict=True)))
    heard = torch.stack(
        [lstm(x[[3, 1, 2]])[0][-1], torch.zeros(4), lstm(x[:1])[0][-1], torch.zeros(4)]
    )
    edges = torch.tensor([[3, 1, 0, 2], [0, 0, 2, 0]])
    assert_close(layer(x, edges), layer.update_lin(torch.cat([heard, x], 1)).relu())
    assert len({layer.train()(x, edges).sum().item() for _ in range(20)}) > 1  # a random order


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sparse", [False, True])
def test_full_fanout_equals_full_batch(kind, sparse):
    graph, model, nodes = make_graph(sparse), network(kind).eval(), torch.tensor([5, 39, 0, 5, 8])
    expected = model(graph.x, graph.whole)[nodes]
    assert expected.isfinite().all()
    expected = expected, gradients(model, expected)
    for gather in (True, False):
        for fanout in ([-1, -1], [NODES, NODES]):
            (batch,) = NeighborLoader(graph, nodes, fanout, gather=gather)
            out = model(batch.x, batch.edge_index)
            assert_close((out, gradients(model, out)), expected)
    for conv in model.convs:  # a hook makes a layer take PyG's generic path
        conv.register_message_forward_hook(lambda *_: None)
    for gather in (True, False):
        (batch,) = NeighborLoader(graph, nodes.unique(), [-1, -1], gather=gather)
        assert_close(model(batch.x, batch.edge_index), expected[0][[2, 0, 4, 1]])


@pytest.mark.parametrize("kind", KINDS[:4])
@pytest.mark.parametrize("gather", [True, False])
@pytest.mark.parametrize("walks", [False, True])
def test_a_padded_batch_of_fixed_shape_gives_the_same_loss(kind, gather, walks):
    graph, model = make_graph(), network(kind, project=walks)
    loader = NeighborLoader(graph, torch.arange(NODES), [3, 2], 16, shuffle=True, gather=gather)
    if walks and kind != "GCN":
        loader = WalkLoader(graph, [3, 2], 16, gather=gather)
    objective = WalkSimilarity() if isinstance(loader, WalkLoader) else NodeObjective()
    shapes = set()
    for index in loader.plan():
        assert loader.fits_fixed_shape(index)
        fixed = loader.collate_fixed(torch.cat([index, torch.full([16 - len(index)], PADDING)]))
        shapes.add((fixed.x.shape, *(block.rows.col.shape for block in fixed.edge_index)))
        found, expected = (objective.loss(model, b) for b in (fixed, loader.collate(index)))
        assert_close((found, gradients(model, found)), (expected, gradients(model, expected)))
    assert len(shapes) == 1


def test_a_share_of_a_batch_is_sampled_as_the_whole_is():
    loader, model = NeighborLoader(make_graph(), torch.arange(NODES), [2, 2]), network("mean")

    def run(index):
        batch = loader.collate(index)
        return model(batch.x, batch.edge_index)

    (index,), (later,) = loader.plan(), loader.plan()
    assert_close(run(index[1::2]), run(index)[1::2])
    assert not torch.allclose(run(index), run(later))


def test_sampled_gcn_weights_are_unbiased():
    graph = make_graph()
    loader = NeighborLoader(graph, torch.tensor([0]), [4], gather=False)
    sums = [spmm(b.edge_index[0].symmetric, b.x) for _ in range(400) for b in loader]
    assert_close(
        torch.cat(sums).mean(0), spmm(graph.whole.symmetric, graph.x)[0], atol=0.06, rtol=0
    )


def test_negatives_follow_degree_to_the_three_quarters():
    graph = make_graph()
    graph = GraphTensors(torch.arange(NODES)[:, None], graph.adjacency, graph.y)
    (batch,) = WalkLoader(graph, [], NODES, negatives=50_000)
    drawn = batch.x[2 * batch.num_pairs :, 0].bincount(minlength=NODES) / 50_000
    assert_close(drawn, graph.degree**0.75 / (graph.degree**0.75).sum(), atol=0.005, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sparse", [False, True])
def test_inference_in_chunks_equals_full_batch(kind, sparse, monkeypatch):
    monkeypatch.setattr(inference, "CHUNK_EDGES", 128)
    graph, model = make_graph(sparse), network(kind).eval()
    for nodes in (torch.randperm(NODES), torch.tensor([39, 7])):
        chunks = list(inference.infer(model, graph, nodes))
        assert len(chunks) > 1 or len(nodes) == 2
        assert_close(torch.cat(chunks), model(graph.x, graph.whole)[nodes])
        embedded = torch.cat(list(inference.infer(model, graph, nodes, embed=True)))
        assert_close(embedded, model.embed(graph.x, graph.whole)[nodes])


def test_a_graph_without_room_on_the_device_stays_on_the_host():
    loader = NeighborLoader(make_graph(), torch.arange(8), [2, 2], gather=False).to("meta")
    (batch,) = loader
    assert loader.graph.x.is_cpu
    assert not loader.fits_fixed_shape(loader.index)
    assert all(t.is_meta for t in (batch.x, batch.y, *(b.rows.col for b in batch.edge_index)))
    assert len(batch.x) < NODES


def test_fit_trains_a_users_own_pyg_model_on_the_blocks():
    class Own(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = PlainSAGEConv(6, 3)

        def forward(self, x, edge_index):
            (block,) = edge_index
            return self.conv((x, block.targets(x)), block.edge_index)

    loader, model = NeighborLoader(make_graph(), torch.arange(NODES), [3], 16), Own()
    fit(model, loader, epochs=30, lr=0.05)
    assert evaluate(model, loader)["micro_f1"] > 0.85


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS[:4])
@pytest.mark.parametrize("streamed", [False, True])
def test_cpu_and_cuda_train_and_infer_alike(kind, streamed, monkeypatch):
    monkeypatch.setattr(inference, "CHUNK_EDGES", 128)
    monkeypatch.setattr("pyg_gnn.loaders.node_loader.has_room", lambda *_: not streamed)
    results, nodes = [], torch.arange(NODES)
    for device in ("cpu", "cuda"):
        graph, model = make_graph(), network(kind)
        loader = NeighborLoader(graph, nodes, [3, 2], 16, shuffle=True, gather=kind == "max")
        fit(model, loader, objective=NodeObjective(), epochs=4, optimizer="sgd", device=device)
        results.append(torch.cat(list(inference.infer(model, graph, nodes))).cpu())
    assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("gather", [False, True])
def test_a_blocks_edge_ids_name_the_graphs_own_edges(gather):
    torch.manual_seed(0)
    data = Data(torch.arange(50.0)[:, None], torch.randint(50, (2, 400)))
    for batch in NeighborLoader(data, torch.arange(50), [3, 2], 16, gather=gather):
        nodes = batch.x.long()
        for block in batch.edge_index:
            assert data.edge_index[:, block.edge_ids].equal(nodes[block.edge_index, 0])
            nodes = block.targets(nodes)
