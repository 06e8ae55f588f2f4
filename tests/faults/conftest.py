import numpy as np
import pandas as pd
import pytest

from pyg_gnn import sessions


@pytest.fixture(scope="session")
def live_run(shop, tmp_path_factory):
    path = tmp_path_factory.mktemp("live") / "run"
    sessions.train(*shop, out=path, epochs=3, batch_size=128, val_fraction=0.2, test_fraction=0.2)
    return path


@pytest.fixture(scope="session")
def live_model(live_run):
    return sessions.load(live_run)


@pytest.fixture
def timed(shop):
    """The shop's clicks and buys with typed times. These copies may be changed."""
    return tuple(table.assign(timestamp=pd.to_datetime(table.timestamp)) for table in shop)


@pytest.fixture
def noise():
    """A graph that says nothing of its labels, sorted by label."""
    rng = np.random.default_rng(0)
    ids = [f"n{i}" for i in rng.permutation(300)]
    nodes = pd.DataFrame({"id": ids, "a": rng.normal(size=300), "label": np.repeat([*"xyz"], 100)})
    return {"nodes": nodes, "edges": pd.DataFrame(rng.choice(ids, (600, 2)), columns=["u", "v"])}
