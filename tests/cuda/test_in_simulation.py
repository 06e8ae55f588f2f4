"""Runs the tests that need a GPU on a simulated one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch


@pytest.mark.skipif(torch.cuda.is_available(), reason="they run on the real GPU")
def test_the_gpu_tests_pass_on_a_simulated_gpu(tmp_path):
    pytest.importorskip("triton")
    env = os.environ | {"PYG_GNN_SIMULATE_GPU": "1", "TRITON_INTERPRET": "0"}
    env["TRITON_CACHE_DIR"] = str(tmp_path / "triton")
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu or simulated_gpu", "--tb=short"]
    command += ["-p", "no:cacheprovider", "--basetemp", tmp_path / "tests"]
    root = Path(__file__).parents[2]
    result = subprocess.run(command, env=env, cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr[-2000:]
    assert "skipped" not in result.stdout
