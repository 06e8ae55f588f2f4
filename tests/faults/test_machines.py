"""It works on machines as they are: busy, limited, read-only, forking, or one of several."""

import os
import subprocess
import sys
import threading
from pathlib import Path
from unittest.mock import MagicMock

import numba
import pytest
import torch
import torch.distributed as dist

from pyg_gnn import sessions
from pyg_gnn.datasets import SessionDataset, demo_shop
from pyg_gnn.ops.cpu import compiling_ahead, cores, launch
from pyg_gnn.ops.cpu.sparse_products import density
from pyg_gnn.training import ranks

pytestmark = pytest.mark.usefixtures("two_threads")

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
HERE = Path(__file__).parent


@on_linux
@pytest.mark.parametrize(("limit", "threads"), [("50000 100000", 1), ("max 100000", 3)])
def test_a_cpu_quota_limits_the_threads_while_we_work(limit, threads, tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text(limit)
    (tmp_path / "own").write_text("0::/jobs/7\n")
    monkeypatch.setattr(cores, "CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(cores, "cpu_quota", cores.cpu_quota.__wrapped__)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        with cores.sharing_cores():
            assert torch.get_num_threads() == threads
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


@on_linux
def test_a_thread_that_gets_no_core_stops_the_spinning(monkeypatch):
    if torch.get_num_threads() < 2:
        pytest.skip("one thread does not spin")
    calmed, stop_spinning = threading.Event(), cores._stop_spinning
    monkeypatch.setattr(cores, "_stop_spinning", lambda *args: (calmed.set(), stop_spinning(*args)))
    with cores.sharing_cores():
        assert calmed.wait(30)


def double(x):
    return 2 * x


def test_kernels_of_a_read_only_install_are_kept_in_the_cache_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("PYG_GNN_CACHE", str(tmp_path))
    assert launch.serial(double)(2) == 4
    assert (len(list(tmp_path.rglob("*.nbi"))), numba.config.CACHE_DIR) == (1, "")
    (tmp_path / "file").touch()
    monkeypatch.setenv("PYG_GNN_CACHE", str(tmp_path / "file" / "cache"))
    assert launch.serial(double)(3) == 6


@pytest.mark.parametrize("compiled", [False, True])
def test_only_a_first_run_compiles_on_a_second_core(compiled, two_threads, monkeypatch):
    compiling_ahead.compile_usual_kernels()
    if not compiled:
        monkeypatch.setattr(density.py_func, "__qualname__", "of_another_release")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(compiling_ahead, "cpu_quota", lambda: 2)
    monkeypatch.setattr(subprocess, "Popen", popen := MagicMock())
    with compiling_ahead.compiling_ahead():
        assert popen.called != compiled
    assert popen.return_value.__enter__.return_value.terminate.called != compiled


def test_a_cache_that_cannot_be_written_stops_nothing(monkeypatch, tmp_path, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PYG_GNN_CACHE", str(tmp_path / "file" / "cache"))
    assert len(SessionDataset(*demo_shop(100, items=20))) == 100
    assert caplog.text.count("Nothing is cached") == 1


@on_linux
def test_a_fork_after_use_gives_the_right_values(live_run):
    command = [sys.executable, HERE / "fork_driver.py", live_run, demo_shop(3000, items=300)[0]]
    env = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "2"}
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=200)
    assert result.stdout == "0 True True\n", result.stderr


@on_linux
def test_ranks_join_again_after_a_restart_and_score_each_row_once():
    command = [
        sys.executable,
        HERE.parent / "training" / "forking_torchrun.py",
        "--nproc-per-node=2",
    ]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command += ["--max-restarts=1", HERE / "ranks_driver.py"]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=200)
    assert result.stdout.endswith("[[0], [0, 1, 2], [0, 1]]\n"), result.stderr


@pytest.mark.parametrize(("has_nccl", "calls"), [(True, ["nccl"]), (False, ["gloo", "left"])])
def test_a_rank_that_fails_does_not_wait_for_the_others_in_nccl(has_nccl, calls, monkeypatch):
    seen = []
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(ranks, "_rendezvous", lambda: (dist.HashStore(), 0, 1))
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setattr(dist, "is_nccl_available", lambda: has_nccl)
    monkeypatch.setattr(dist, "init_process_group", lambda backend, **_: seen.append(backend))
    monkeypatch.setattr(dist, "destroy_process_group", lambda: seen.append("left"))
    with pytest.raises(KeyError), ranks.joined(torch.device("cuda:0")):
        raise KeyError
    assert seen == calls


def test_auto_is_the_current_gpu(monkeypatch):
    for name, value in {"is_available": True, "device_count": 2, "current_device": 1}.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    assert ranks.pick_device("auto") == torch.device("cuda:1")


@on_linux
def test_a_loaded_run_maps_none_of_its_files(live_run):
    """Windows could not replace them."""
    model = sessions.load(live_run)
    assert str(model.path) not in Path("/proc/self/maps").read_text()


def test_macos_gets_no_second_openmp(monkeypatch):
    asked = []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(numba.config, "THREADING_LAYER", "default")
    monkeypatch.setattr(
        numba, "get_num_threads", lambda: asked.append(numba.config.THREADING_LAYER)
    )
    launch._start_pool.__wrapped__()
    assert (asked, numba.config.THREADING_LAYER) == (["workqueue"], "default")
