import pytest


@pytest.fixture
def saved(tmp_path):
    """Save text or bytes as a file, exactly as given."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def tiny_chunks(monkeypatch):
    """A few rows at a time, with the code that large tables take."""
    monkeypatch.setattr("pyg_gnn.io.text_table.BLOCK_CHARACTERS", 40)
    monkeypatch.setattr("pyg_gnn.io.typed_tables.CHUNK_CELLS", 8)
    monkeypatch.setattr("pyg_gnn.io.ids.FEW", 1)
