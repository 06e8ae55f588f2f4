"""Importing a task, which imports torch, once the flags have been found sound."""

import atexit
import gc
from importlib import import_module
from typing import Any

from pyg_gnn.progress import working


def load_task(task: str) -> Any:
    """Import `pyg_gnn.sessions` or `pyg_gnn.nodes`."""
    gc.disable()  # torch and PyG make a million objects that live for good; do not scan them
    try:
        with working("Loading PyTorch"):
            return import_module(f"pyg_gnn.{task}")
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # or Triton reports its objects as leaked
