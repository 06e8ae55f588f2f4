import pytest

from pyg_gnn import fused


@pytest.fixture
def at_any_size(monkeypatch):
    """Small graphs would be left to PyG."""
    for name in (name for name in fused.__all__ if name.endswith("Conv")):
        monkeypatch.setattr(getattr(fused, name), "_fewest_edges", lambda *_: 0)
