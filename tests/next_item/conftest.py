import pytest

from benchmarks.next_logs import wandering
from pyg_gnn import next_item


@pytest.fixture(scope="session")
def clicks():
    return wandering(1500, items=150)


@pytest.fixture(scope="session")
def model(clicks, tmp_path_factory):
    out = tmp_path_factory.mktemp("next")
    next_item.train(clicks, hidden=32, epochs=4, lr=0.01, negatives=64, out=out)
    return next_item.load(out)
