"""Numba functions that are compiled once and kept on disk, also in a read-only install."""

from collections.abc import Callable
from typing import Any

import numba

from pyg_gnn.storage.folders import writable_cache


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit(function, cache=True, **options)`."""
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # Numba can write neither beside the source nor in the user's home.
        config: Any = numba.config
        before, config.CACHE_DIR = config.CACHE_DIR, str(writable_cache() / "kernels")
        try:
            return numba.njit(function, cache=True, **options)  # reads the folder only now
        finally:
            config.CACHE_DIR = before
