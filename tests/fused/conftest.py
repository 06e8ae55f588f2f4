import pytest


@pytest.fixture
def at_any_size(monkeypatch):
    """Small graphs would need no kernel."""
    monkeypatch.setattr("pyg_gnn.fused.base.FEW_VALUES", 0)
