"""Named data sets: found on disk, or downloaded and checked."""

import hashlib
import os
import shutil
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from filelock import FileLock

from pyg_gnn.errors import InputError
from pyg_gnn.progress import progress, working
from pyg_gnn.storage.archives import ARCHIVE_SUFFIXES, unpack
from pyg_gnn.storage.folders import cache_root, data_root, is_writable, writable_cache

TIMEOUT_SECONDS = 15


@dataclass(frozen=True, kw_only=True)
class NamedSet:
    """Some files, and where to get them.

    Attributes:
        folder: Where they lie under the data root.
        files: Each file's name and the sha256 of its unpacked content, None if it is not known.
        mirrors: Tried in turn. The addresses of one mirror (plain files or archives) together
            hold all the files.
        by_hand: Where else a person can get them.
    """

    folder: str
    files: dict[str, str | None]
    mirrors: tuple[tuple[str, ...], ...]
    by_hand: str = ""


def fetch(dataset: NamedSet, root: Path | None = None) -> Path:
    """The folder that holds the files of `dataset`.

    Files that are in `root` (by default the data root) are taken as they are. Otherwise they come
    from a mirror's archives that lie there, or from the mirror itself, and appear only once they
    are checked.
    """
    home, downloads = (root or data_root()) / dataset.folder, Path("downloads", dataset.folder)
    if found := _find(dataset, home, root or home, cache_root() / downloads):
        return found
    spare = writable_cache() / downloads
    spare.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{spare}.lock"):
        if found := _find(dataset, home, spare):  # Another process fetched it meanwhile.
            return found
        failures = []
        for origins, folder in _routes(dataset, home, spare):
            try:
                _install(dataset, origins, folder)
                return folder
            except (OSError, InputError) as error:
                failures.append(f"\n  {origins[0]}: {_summary(error)}")
    elsewhere = f" They are also at {dataset.by_hand}." if dataset.by_hand else ""
    raise InputError(
        f"Could not get the data set. Put {', '.join(dataset.files)} into {home.absolute()}, "
        f"or set PYG_GNN_DATA to the folder that holds {dataset.folder}/.{elsewhere} Tried:"
        + "".join(failures)
    )


def _find(dataset: NamedSet, *folders: Path) -> Path | None:
    return next((f for f in folders if all((f / n).is_file() for n in dataset.files)), None)


def _routes(dataset: NamedSet, home: Path, spare: Path) -> list[tuple[list[str | Path], Path]]:
    """The ways to get the files, and where each puts them. Archives on disk come first."""
    routes: list[tuple[list[str | Path], Path]] = []
    for mirror in dataset.mirrors:
        for folder in (home, home.parent):
            archives = [folder / PurePosixPath(address).name for address in mirror]
            if all(archive.is_file() for archive in archives):
                routes.append(([*archives], spare))
    # Files of the same name that the user put there are never replaced.
    free = is_writable(home) and not any((home / name).exists() for name in dataset.files)
    return routes + [([*mirror], home if free else spare) for mirror in dataset.mirrors]


def _install(dataset: NamedSet, origins: list[str | Path], folder: Path) -> None:
    workspace = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(workspace, ignore_errors=True)  # left by a process that was killed
    workspace.mkdir(parents=True)
    try:
        for origin in origins:
            file = origin if isinstance(origin, Path) else _download(origin, workspace)
            if file.name.endswith(ARCHIVE_SUFFIXES):
                with working(f"Unpacking {file.name}"):
                    unpack(file, dataset.files, workspace)
            elif isinstance(origin, Path):
                shutil.copyfile(origin, workspace / origin.name)
        for name, expected in dataset.files.items():
            _check(workspace / name, expected)
        folder.mkdir(exist_ok=True)
        for name in dataset.files:
            (workspace / name).replace(folder / name)
    finally:
        shutil.rmtree(workspace, ignore_errors=True)


def _download(address: str, folder: Path) -> Path:
    import pooch

    path = folder / PurePosixPath(address).name
    with progress(description=f"Downloading {path.name}", total=1, in_bytes=True) as bar:
        downloader = pooch.HTTPDownloader(
            progressbar=bar,
            chunk_size=1 << 20,
            timeout=TIMEOUT_SECONDS,
            headers={"User-Agent": "pyg-gnn"},  # Zenodo refuses the default one
        )
        downloader(address, str(path), None)
    return path


def _check(path: Path, expected: str | None) -> None:
    if not path.is_file():
        raise InputError(f"it does not hold {path.name}")
    with path.open("rb+") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
        os.fsync(file.fileno())
    if expected not in (None, found):
        raise InputError(f"{path.name} has the sha256 {found}, expected {expected}")


def _summary(error: BaseException) -> str:
    """The first cause: a failed connection is wrapped four times over."""
    while isinstance(error, OSError) or "urllib3" in type(error).__module__:
        if error.__context__ is None:
            break
        error = error.__context__
    return str(error)
