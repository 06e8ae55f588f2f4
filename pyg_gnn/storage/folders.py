"""Where downloads and caches live."""

import logging
import os
import stat
import tempfile
from functools import cache
from pathlib import Path


def data_root() -> Path:
    """The folder of the named data sets: $PYG_GNN_DATA, or else datasets/."""
    return Path(os.environ.get("PYG_GNN_DATA") or "datasets").expanduser()


def cache_root() -> Path:
    """The folder of everything that can be made again: $PYG_GNN_CACHE, or the user's cache."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "pyg-gnn")
    # Unlike pathlib's, this does not raise for a user without a home.
    return Path(os.path.expanduser(os.environ.get("PYG_GNN_CACHE") or default))  # noqa: PTH111


def writable_cache() -> Path:
    """`cache_root()`; or, if that cannot be written, a folder that lasts as long as the process."""
    root = cache_root()
    return root if is_writable(root) else Path(_temporary_cache(root).name)


def is_writable(folder: Path) -> bool:
    """Whether files can be made in `folder`, which need not exist yet."""
    nearest = next(p for p in (folder, *folder.absolute().parents) if os.access(p, os.F_OK))
    permitted = os.access(nearest, os.W_OK) and bool(nearest.stat().st_mode & stat.S_IWUSR)
    return permitted and nearest.is_dir()


@cache
def _temporary_cache(root: Path) -> tempfile.TemporaryDirectory:
    logging.getLogger(__name__).warning(
        "Nothing is cached, as %s cannot be written. For quicker starts, set PYG_GNN_CACHE to a "
        "folder that can.",
        root,
    )
    return tempfile.TemporaryDirectory(prefix="pyg-gnn-", ignore_cleanup_errors=True)
