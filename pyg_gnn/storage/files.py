"""Which files a source of rows stands for: a path, a folder, a pattern, or several of those."""

import glob
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from pyg_gnn.errors import InputError

Part: TypeAlias = str | Path | pd.DataFrame
Source: TypeAlias = Part | Sequence[Part] | Sequence[Mapping[str, Any]]

# Folders of exports also hold these: READMEs, Spark's markers and checksums, lock files.
_NO_DATA = ("[._]*", "~$*", "README*", "readme*", "*.md", "*.crc", "manifest*")


def parts_of(source: Source) -> list[Any]:
    """The paths and DataFrames in `source`, with each pattern replaced by its matches."""
    if isinstance(source, list | tuple):
        if source and isinstance(source[0], Mapping):  # Objects keep long ids whole beside a None.
            return [pd.DataFrame(list(source), dtype=object)]
        return [part for member in source for part in parts_of(member)]
    if not isinstance(source, str | Path):
        return [source]
    path = Path(source).expanduser()
    if path.exists():
        return [path]
    # Folders that exist are taken as they are, even with brackets in their names.
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    pattern = str(path.absolute().relative_to(folder))
    matches = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    return [folder / match for match in sorted(matches)] or [path]


def is_empty(source: object) -> bool:
    return isinstance(source, list | tuple | pd.DataFrame) and not len(source)


def is_on_disk(source: object) -> bool:
    if isinstance(source, list | tuple):
        return bool(source) and all(map(is_on_disk, source))
    return isinstance(source, str | Path)


def files_in(path: Path) -> list[Path]:
    """The file at `path`, or the files of data in that folder and below it, in order of name."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Give the path of a saved table.")
    return sorted(
        file
        for file in path.rglob("*")
        if file.is_file()
        and not any(file.match(pattern) for pattern in _NO_DATA)
        and not any(folder[0] in "._" for folder in file.relative_to(path).parts)
    )


def files_of(*sources: Any) -> list[Path]:
    """All the files that exist among `sources`, which may also be objects in memory or None."""
    paths = (part for source in sources for part in parts_of(source) if isinstance(part, Path))
    return [file for path in paths if path.is_file() or path.is_dir() for file in files_in(path)]
