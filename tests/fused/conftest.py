import pytest

from pyg_gnn import fused


@pytest.fixture
def at_any_size(monkeypatch):
    """Small graphs would be left to PyG."""
    monkeypatch.setattr("pyg_gnn.fused.attention_layers._FEWEST_EDGES", 0)
    for layer in (fused.SAGEConv, fused.GINConv, fused.GraphConv):
        monkeypatch.setattr(layer, "fewest_values", 0)
