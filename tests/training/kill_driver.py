"""Kills training at 20 random moments, resuming each time. Forks, so that each start is quick."""

import multiprocessing
import os
import random
import sys
import time
from pathlib import Path

from pyg_gnn import sessions
from pyg_gnn.datasets import demo_shop
from pyg_gnn.errors import InputError
from pyg_gnn.training import loop

loop.CHECKPOINT_SECONDS = 0
root, files, fork = (
    Path(sys.argv[1]),
    demo_shop(3000, items=300),
    multiprocessing.get_context("fork"),
)


def train(name):
    os.environ["PYG_GNN_CACHE"] = str(root / f"cache-{name}")
    settings = {"epochs": 6, "hidden": 16, "batch_size": 256, "device": "cpu"}
    sessions.train(*files, config="recsys-tutorial", out=root / name, resume=True, **settings)


def attempt(name, seconds=None):
    """Whether it had to be killed."""
    child = fork.Process(target=train, args=[name])
    child.start()
    child.join(seconds)
    child.kill()
    child.join()
    assert child.exitcode in (0, -9), child.exitcode
    return child.exitcode != 0


def weights(name):
    return {k: v.tolist() for k, v in sessions.load(root / name).network.state_dict().items()}


train("unbroken")
started = time.perf_counter()
attempt("timed")
duration, expected, rng = time.perf_counter() - started, weights("unbroken"), random.Random(0)
kills = runs = 0
while kills < 20:
    kills += attempt(f"run{runs}", rng.random() ** 2 * duration)
    try:
        assert weights(f"run{runs}") == expected  # what loads is whole
        runs += 1
    except InputError as error:
        if "unfinished" not in str(error) and "no run folder" not in str(error):
            raise
attempt(f"run{runs}")
assert weights(f"run{runs}") == expected
print(kills, "kills")
