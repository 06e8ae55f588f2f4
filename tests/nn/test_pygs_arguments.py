"""The seeds' layers take lazy sizes, bipartite input and PyG's arguments."""

import pytest
import torch
import torch_geometric.nn as pyg
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from pyg_gnn.nn import GCNConv, SAGEConv


@given(st.booleans(), st.sampled_from([(None, True), (False, True), (None, False)]), st.booleans())
def test_gcn_is_pygs(improved, loops_and_norm, weighted):
    torch.manual_seed(0)
    inputs = torch.randn(9, 4), torch.randint(9, (2, 30)), torch.rand(30) if weighted else None
    ours, theirs = (kind(-1, 3, improved, True, *loops_and_norm) for kind in (GCNConv, pyg.GCNConv))
    expected = theirs(*inputs)
    ours.load_state_dict(theirs.state_dict())
    assert_close(ours(*inputs), expected)


@pytest.mark.parametrize("aggr", ["max", "mean", "gcn", "lstm"])
def test_sage_on_two_kinds_of_node(aggr):
    torch.manual_seed(0)
    x, edges = (torch.randn(4, 5), torch.randn(7, 2)), torch.tensor([[0, 3, 3, 1], [0, 0, 6, 2]])
    lazy, sized = SAGEConv(-1, 16, aggr).eval(), SAGEConv((5, 2), 16, aggr).eval()
    out = lazy(x, edges)
    sized.load_state_dict(lazy.state_dict())
    sized.register_message_forward_hook(lambda *_: None)  # so that it propagates
    assert_close(sized(x, edges), out)
    x[0][2] += 1  # It has no edge, and is not the target of the same number.
    assert_close(lazy(x, edges), out)
    x[0][3] += 1
    assert (lazy(x, edges) != out).any(1).nonzero().flatten().tolist() == [0, 6]
