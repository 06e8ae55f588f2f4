import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def make_tables():
    def make(size=300, *, shift=0, signal=1.0, linked=0.9, seed=0):
        """Three classes. A share `linked` of the edges goes from class c to class c + `shift`."""
        rng = np.random.default_rng(seed)
        label, ids = np.arange(size) % 3, np.array([f"{i:04}" for i in range(size)])
        x = rng.normal(size=(size, 3)) + signal * np.eye(3)[label]
        nodes = pd.DataFrame(x, columns=["f0", "f1", "f2"])
        nodes = nodes.assign(id=ids, label=np.array(["<b>red", "grün", "青"])[label])
        source = rng.integers(size, size=4 * size)
        kind = np.where(
            rng.random(len(source)) < linked, source + shift, rng.integers(3, size=len(source))
        )
        target = rng.integers(size // 3, size=len(source)) * 3 + kind % 3
        return {
            "nodes": nodes,
            "edges": pd.DataFrame({"source": ids[source], "target": ids[target]}),
        }

    return make


@pytest.fixture
def tables(make_tables):
    return make_tables()


@pytest.fixture
def files(tables, tmp_path):
    (tmp_path / "graph").mkdir()
    for name, table in tables.items():
        table.to_csv(tmp_path / "graph" / f"{name}.csv", index=False)
    return tmp_path / "graph"
