"""The one cache: tensors keyed by the content of their inputs, shared between processes."""

import hashlib
import json
import logging
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xxhash
from filelock import FileLock, Timeout

from pyg_gnn.errors import InputError
from pyg_gnn.progress import working
from pyg_gnn.storage.files import Source, files_in, files_of, parts_of
from pyg_gnn.storage.folders import cache_root, writable_cache
from pyg_gnn.storage.tensors import Meta, Tensors, load_tensors, save_tensors

Build = Callable[[], tuple[Tensors, Meta]]

_ATTEMPTS = 3


class _InputsChanged(Exception):
    pass


def fingerprint(source: Source | None) -> str:
    """A hash of the content of files, folders or DataFrames. Where they lie does not matter."""
    contents = [_hash_part(part) for part in parts_of(source)] if source is not None else [None]
    return xxhash.xxh3_128_hexdigest(json.dumps(contents).encode())


def cached(
    name: str, sources: Mapping[str, Source | None], settings: dict[str, Any], build: Build
) -> tuple[Tensors, Meta, dict[str, str]]:
    """What `build` makes of the files in `sources`, memory-mapped, and their fingerprints.

    `build` runs only if no whole entry exists for that content and those `settings`. If a file
    changes between being hashed and being read, all starts again.
    """
    for _ in range(_ATTEMPTS):
        with suppress(_InputsChanged):
            return _attempt(name, sources, settings, build)
    names = ", ".join(str(source) for source in sources.values() if source is not None)
    raise InputError(f"The files keep changing as they are read ({names}). Use a finished copy.")


def find_cached(
    name: str, sources: Mapping[str, Source | None], settings: dict[str, Any]
) -> tuple[Tensors, Meta] | None:
    """What `cached` would give, if it need not be built."""
    fingerprints = {role: fingerprint(source) for role, source in sources.items()}
    with suppress(InputError):
        return load_tensors(cache_root() / _file_name(name, fingerprints, settings))
    return None


def _file_name(name: str, *key: object) -> str:
    text = json.dumps(key, sort_keys=True, default=str)
    return f"{name}-{xxhash.xxh3_128_hexdigest(text.encode())}.safetensors"


def _attempt(
    name: str, sources: Mapping[str, Source | None], settings: dict[str, Any], build: Build
) -> tuple[Tensors, Meta, dict[str, str]]:
    def state() -> tuple[list[tuple[int, int]], dict[str, str]]:
        """The stamps also show a file that was changed and changed back."""
        stamps = [(s.st_ino, s.st_ctime_ns) for s in map(Path.stat, files_of(*sources.values()))]
        return stamps, {role: fingerprint(source) for role, source in sources.items()}

    def build_unchanged() -> tuple[Tensors, Meta]:
        built = build()
        if state() != before:
            raise _InputsChanged
        return built

    _, fingerprints = before = state()
    file = _file_name(name, fingerprints, settings)
    with suppress(InputError):
        return *load_tensors(cache_root() / file), fingerprints
    return *_build_once(writable_cache() / file, build_unchanged), fingerprints


def _build_once(path: Path, build: Build) -> tuple[Tensors, Meta]:
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_work(path.parent)
    with FileLock(path.with_suffix(".lock")):
        with suppress(InputError):
            return load_tensors(path)  # Another process built it while this one waited.
        workspace = path.with_suffix(".building")
        tensors, meta = build()
        try:
            with working("Writing the cache"):
                save_tensors(workspace / path.name, tensors, meta)
            (workspace / path.name).replace(path)
        except OSError as error:  # such as a full disk; the work can go on without a cache
            logging.getLogger(__name__).warning("The cache could not be written: %s", error)
            return tensors, meta
        finally:
            shutil.rmtree(workspace, ignore_errors=True)
        del tensors
        pa.default_memory_pool().release_unused()
        return load_tensors(path)


def _remove_abandoned_work(root: Path) -> None:
    """A workspace whose lock is free belongs to a writer that was killed."""
    for workspace in root.glob("*.building"):
        with suppress(Timeout), FileLock(workspace.with_suffix(".lock"), timeout=0):
            shutil.rmtree(workspace, ignore_errors=True)


def _hash_part(part: object) -> str:
    if isinstance(part, pd.DataFrame):
        return _hash_frame(part)
    if not isinstance(part, Path):
        return ""  # The reader refuses it.
    if part.is_dir():  # Names count here: those of partitions hold values.
        return " ".join(f"{file.relative_to(part)}:{_hash_part(file)}" for file in files_in(part))
    with files_in(part)[0].open("rb") as file:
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
