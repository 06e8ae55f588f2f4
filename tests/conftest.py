import os
import shlex
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import HealthCheck, settings

SIMULATED = bool(os.environ.get("PYG_GNN_SIMULATE_GPU"))
if SIMULATED:
    from tests.cuda import simulation

    simulation.install()
elif not torch.cuda.is_available():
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


def pytest_collection_modifyitems(items):
    lacking = {"gpu": not torch.cuda.is_available(), "simulated_gpu": not SIMULATED}
    for item in items:
        if any(missing and item.get_closest_marker(name) for name, missing in lacking.items()):
            item.add_marker(pytest.mark.skip(reason="runs in tests/cuda/test_in_simulation.py"))


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    os.environ["PYG_GNN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def two_threads():
    """The tests run on one thread in each of two processes. Kernels must also share their work."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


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


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder. Returns its exit code and all that it printed."""
    from pyg_gnn.cli import main

    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        return stop.value.code, "".join(capsys.readouterr())

    return run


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


@pytest.fixture
def interrupt_once(monkeypatch):
    """Ctrl-C is pressed during the first step of the next session training."""
    from pyg_gnn.models.purchase_objective import SessionObjective

    loss, signals = SessionObjective.loss, [signal.SIGINT]

    def interrupting(*args):
        if signals:
            os.kill(os.getpid(), signals.pop())
        return loss(*args)

    monkeypatch.setattr(SessionObjective, "loss", interrupting)
