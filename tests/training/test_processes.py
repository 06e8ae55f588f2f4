"""Training that is killed, and training that is shared among real processes."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from torch.testing import assert_close

from pyg_gnn import sessions
from pyg_gnn.datasets import demo_shop

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and Linux's loopback")


def test_training_killed_at_20_random_moments_ends_with_the_same_weights(tmp_path):
    env = os.environ | {"OMP_NUM_THREADS": "1", "NUMBA_THREADING_LAYER": "workqueue"}  # to fork
    env["CUDA_VISIBLE_DEVICES"] = ""
    command = [sys.executable, Path(__file__).with_name("kill_driver.py"), tmp_path]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=250)
    assert result.stdout == "20 kills\n", result.stderr


def test_two_ranks_equal_one_process_and_resume_after_one_is_killed(tmp_path):
    clicks, buys = demo_shop(3000, items=300)
    # 2,400 training sessions leave a last batch of one, so one rank has nothing in it.
    settings = {"batch_size": 2399, "epochs": 40, "dropout": 0, "device": "cpu", "optimizer": "sgd"}
    settings |= {"lr": 0.01}
    words = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    words += ["--local-addr=127.0.0.1", ROOT / "scripts" / "train_recsys.py"]
    words += ["--clicks", clicks, "--buys", buys, "--out", tmp_path, "--resume"]
    words += [f"--set={key}={value}" for key, value in settings.items()]
    options = {"env": os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, "text": True}

    command = [sys.executable, ROOT / "tests" / "training" / "forking_torchrun.py", *words]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as job:
        while job.poll() is None and not any(tmp_path.glob("checkpoint-*")):
            time.sleep(0.01)
        psutil.Process(job.pid).children()[-1].send_signal(signal.SIGKILL)
        assert job.wait(60) != 0
    assert not json.loads((tmp_path / "run.json").read_text())["finished"]
    # These ranks start and end as whole processes, as a user's do.
    command = [sys.executable, "-m", "torch.distributed.run", *words]
    result = subprocess.run(command, capture_output=True, timeout=200, **options)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Next:") == 1

    shared, alone = sessions.load(tmp_path, device="cpu"), sessions.train(clicks, buys, **settings)
    assert_close(shared.network.state_dict(), alone.network.state_dict(), atol=1e-4, rtol=0)
    assert shared.metrics["test"] == pytest.approx(alone.metrics["test"], abs=2e-3)
    losses = [[row["loss"] for row in model.metrics["history"]] for model in (shared, alone)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)
