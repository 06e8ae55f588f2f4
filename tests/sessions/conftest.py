import pytest

from pyg_gnn import sessions


@pytest.fixture(scope="session")
def shop_run(shop, tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "run"
    sessions.train(*shop, out=path, live=False, epochs=4, val_fraction=0.2, test_fraction=0.2)
    return path


@pytest.fixture(scope="session")
def shop_model(shop_run):
    return sessions.load(shop_run)
