"""Importing or using the library leaves the rest of the process as it was."""

import shutil
import subprocess
import sys
from pathlib import Path

import pyg_gnn
from pyg_gnn.ops.cpu import launch, spans
from pyg_gnn.ops.cpu.launch import sources_digest

USE = """
import csv, gc, logging, os, signal, sys, warnings
import numba, numpy as np, pandas as pd, sklearn.manifold, torch, torch._dynamo, torch_geometric

def state():
    return (
        csv.field_size_limit(), list(warnings.filters), dict(os.environ), torch.get_num_threads(),
        numba.get_num_threads(), gc.isenabled(), gc.get_freeze_count(), logging.root.handlers[:],
        signal.getsignal(signal.SIGTERM), torch.get_rng_state().tolist(), np.random.get_state()[2],
        torch.are_deterministic_algorithms_enabled(), numba.config.THREADING_LAYER,
    )

numba.get_num_threads()
torch.set_num_threads(1)
before = state()
from pyg_gnn import nodes, sessions
from pyg_gnn.datasets import demo_shop
files = demo_shop(3000, items=300)
sessions.train(*files, epochs=1, out="sessions").predict(files[0])
nodes.train("graph", epochs=1, out="nodes").predict("graph")
assert state() == before, [pair for pair in zip(before, state()) if pair[0] != pair[1]]
"""


def test_training_and_scoring_change_nothing_process_wide(files):
    done = subprocess.run(
        [sys.executable, "-c", USE], cwd=files.parent, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]


def test_a_kernels_cache_notices_a_changed_helper(tmp_path):
    folder = shutil.copytree(Path(pyg_gnn.__file__).parent / "ops" / "cpu", tmp_path / "cpu")
    assert (before := sources_digest(folder)) == sources_digest(Path(launch.__file__).parent)
    assert before in spans._spans.py_func.__qualname__  # which names its files in the cache
    with (folder / "simd.py").open("a") as helper:
        helper.write("LANES = 4")
    assert sources_digest.__wrapped__(folder) != before
