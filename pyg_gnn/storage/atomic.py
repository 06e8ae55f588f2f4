"""Writing files so that a crash or a full disk never leaves half of one."""

import os
import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from pyg_gnn.errors import InputError


@contextmanager
def atomic_write(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder, expected a file name. Name a file inside it.")
    if path.exists() and not path.is_file():
        yield path  # A pipe or a device, such as /dev/stdout, must not be replaced.
        return
    path = path.resolve()  # Write through a link.
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.stem[:50]}.partial-{secrets.token_hex(4)}{path.suffix}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def refuse_existing(
    *paths: str | Path | None, overwrite: bool, inputs: Collection[Path] = ()
) -> None:
    """Raise if writing `paths` would replace a file, or add to a folder that is in use.

    Not even `overwrite` allows replacing one of the `inputs`.
    """
    targets = [Path(path) for path in paths if path is not None]
    for position, path in enumerate(targets):
        if path.resolve() in (earlier.resolve() for earlier in targets[:position]):
            raise InputError(f"{path} is named for two outputs. Give each its own file.")
        if path.is_file() and any(map(path.samefile, inputs)):
            raise InputError(f"{path} is an input of this command. Give the output another name.")
        if not overwrite and (path.is_file() or (path.is_dir() and any(path.iterdir()))):
            raise InputError(f"{path} exists. Choose another name, or pass --overwrite.")
