"""The bytes of a file, plain or compressed. One that would unpack beyond reason is refused."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from pyg_gnn.errors import InputError

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
COMPRESSED = (*CODECS, ".xz", ".zip")

# A few bytes can unpack to more than any memory holds. Real logs pack to under one row a byte.
MAX_ROWS_PER_PACKED_BYTE, FREE_UNPACKED_ROWS = 20, 5_000_000
MAX_BYTES_PER_PACKED_BYTE, FREE_UNPACKED_BYTES = 300, 1 << 27


def format_suffix(path: Path) -> str:
    """That of the content, in lower case: ".csv" for clicks.CSV.gz."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSED else path).suffix.lower()


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            if path.suffix.lower() not in COMPRESSED:
                yield file
                return
            with io.BufferedReader(_Bounded(path, file), 1 << 20) as content:
                yield content
    except PermissionError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check its rights.") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is damaged or cut off ({error}). Copy or export it again."
        ) from error


def refuse_expansion(name: object, packed: int, *, size: int = 0, rows: int = 0) -> None:
    """Raise if `packed` bytes hold `size` bytes, or so many `rows`, far beyond real data."""
    for found, unit, free, most in (
        (rows, "rows", FREE_UNPACKED_ROWS, MAX_ROWS_PER_PACKED_BYTE),
        (size, "bytes", FREE_UNPACKED_BYTES, MAX_BYTES_PER_PACKED_BYTE),
    ):
        if found > max(free, most * packed):
            raise InputError(
                f"{name} unpacks {packed:,} bytes to {found:,} {unit}, and the limit is {most:,} "
                "for each byte. If it really is data, unpack it or save it as plain CSV first."
            )


class _Bounded(io.RawIOBase):
    """The content of a compressed file, held against how much of the file has been read."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self._path, self._file, self._size, self._rows = path, file, 0, 0
        self._content = _decompressed(path, file)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._content.readinto(buffer)
        data = np.frombuffer(buffer, np.uint8, count)
        self._size += count
        self._rows += max(int(np.count_nonzero(data == ord(end))) for end in "\n\r")
        refuse_expansion(self._path, self._file.tell(), size=self._size, rows=self._rows)
        return count


def _decompressed(path: Path, file: IO[bytes]) -> Any:
    suffix = path.suffix.lower()
    if suffix == ".xz":
        return lzma.open(file)
    if suffix in CODECS:
        return pa.CompressedInputStream(file, CODECS[suffix])
    archive = zipfile.ZipFile(file)
    names = [n for n in archive.namelist() if n[-1] != "/" and not Path(n).name.startswith(".")]
    if len(names) != 1:
        raise InputError(f"{path} holds {len(names)} files, expected one table. Unpack it.")
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise InputError(f"{path} cannot be opened ({error}). Unpack it.") from error
