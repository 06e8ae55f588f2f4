import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # must precede Triton's import, which PyG's triggers

settings.register_profile(
    "quick",
    max_examples=30,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    os.environ["PYG_GNN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return SHARED_DATA


@pytest.fixture(params=["cpu", "cuda"])
def kernels(request):
    """A backend's name and the device that its tensors live on (Triton's interpreter: the CPU)."""
    if request.param == "cuda":
        pytest.importorskip("triton")
    return request.param, request.param if torch.cuda.is_available() else "cpu"


@pytest.fixture(scope="session")
def shop():
    """The clicks and buys of a small generated shop, as DataFrames. Do not change them."""
    import pandas as pd

    from pyg_gnn.datasets import demo_shop

    clicks, buys = demo_shop(3000, items=300)
    names = ["session_id", "timestamp", "item_id"]
    return (
        pd.read_csv(clicks, names=[*names, "category"], dtype=str),
        pd.read_csv(buys, names=[*names, "price", "quantity"], dtype=str),
    )


@pytest.fixture(scope="session")
def sessions_dataset(shop):
    from pyg_gnn.datasets import SessionDataset

    return SessionDataset(*shop)
