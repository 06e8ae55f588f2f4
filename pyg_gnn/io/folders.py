"""Where downloads and caches live."""

import os
from pathlib import Path


def data_root() -> Path:
    """The folder of the named data sets: $PYG_GNN_DATA, or else datasets/."""
    return Path(os.environ.get("PYG_GNN_DATA") or "datasets").expanduser()


def cache_root() -> Path:
    """The folder of everything that can be made again: $PYG_GNN_CACHE, or the user's cache."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "pyg-gnn")
    return Path(os.environ.get("PYG_GNN_CACHE") or default).expanduser()
