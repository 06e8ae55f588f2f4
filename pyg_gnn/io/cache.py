"""The one cache: tensors keyed by the content of their inputs, shared between processes."""

import hashlib
import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xxhash
from filelock import FileLock, Timeout

from pyg_gnn.errors import InputError
from pyg_gnn.folders import cache_root
from pyg_gnn.io.sources import Source
from pyg_gnn.io.tensors import Meta, Tensors, load_tensors, save_tensors
from pyg_gnn.progress import working


def fingerprint(source: Source | None) -> str:
    """A hash of the content of a file, folder or DataFrame. Where it lies does not matter."""
    framed = isinstance(source, pd.DataFrame)
    content = _hash_frame(source) if framed else source and _hash_path(source)
    return xxhash.xxh3_128_hexdigest(json.dumps([content]).encode())


def cached(
    name: str, key: dict[str, Any], build: Callable[[], tuple[Tensors, Meta]]
) -> tuple[Tensors, Meta]:
    """What `build` returns, memory-mapped. It runs only if no whole entry exists for `key`."""
    digest = xxhash.xxh3_128_hexdigest(json.dumps(key, sort_keys=True, default=str).encode())
    path = cache_root() / f"{name}-{digest}.safetensors"
    with suppress(InputError):
        return load_tensors(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_work(path.parent)
        lock = FileLock(path.with_suffix(".lock")).acquire()
    except OSError as error:
        raise InputError(
            f"Cannot write to the cache folder {path.parent} ({error.strerror}). "
            "Set PYG_GNN_CACHE to a folder that can be written."
        ) from error
    with lock:
        with suppress(InputError):
            return load_tensors(path)  # Another process built it while this one waited.
        workspace = path.with_suffix(".building")
        try:
            tensors, meta = build()
            with working("Writing the cache"):
                save_tensors(workspace / path.name, tensors, meta)
            del tensors
            (workspace / path.name).replace(path)
        finally:
            shutil.rmtree(workspace, ignore_errors=True)
        pa.default_memory_pool().release_unused()
        return load_tensors(path)


def _remove_abandoned_work(root: Path) -> None:
    """A workspace whose lock is free belongs to a writer that was killed."""
    for workspace in root.glob("*.building"):
        with suppress(Timeout), FileLock(workspace.with_suffix(".lock"), timeout=0):
            shutil.rmtree(workspace, ignore_errors=True)


def _hash_path(source: str | Path) -> str:
    path = Path(source).expanduser()
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        return " ".join(f"{file.relative_to(path)}:{_hash_path(file)}" for file in files)
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise InputError(f"{source} {problem}. Give the path of a saved table.")
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def _hash_frame(frame: pd.DataFrame) -> str:
    digest = xxhash.xxh3_128()
    levels = [frame.index.get_level_values(name) for name in frame.index.names if name is not None]
    for name, column in [*((level.name, level.to_series()) for level in levels), *frame.items()]:
        digest.update(repr((name, str(column.dtype))).encode())
        if column.dtype == object:  # The repr tells 7 from "7"; that of a long array is cut short.
            column = column.map(lambda x: repr(x.tolist() if isinstance(x, np.ndarray) else x))
        digest.update(pd.util.hash_pandas_object(column, index=False).to_numpy().tobytes())
    return digest.hexdigest()
