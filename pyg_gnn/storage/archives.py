"""Taking named files out of an archive."""

import shutil
import tarfile
import zipfile
from collections.abc import Callable, Container
from pathlib import Path, PurePosixPath

from pyg_gnn.errors import InputError
from pyg_gnn.storage.compression import refuse_expansion

ARCHIVE_SUFFIXES = (".zip", ".7z", ".tgz", ".tar.gz", ".tar")


def unpack(archive: Path, names: Container[str], folder: Path) -> None:
    """Copy the members called `names`, at any depth, straight into `folder`.

    No path from the archive is used and no link is made, so nothing can land outside.
    """
    packed, taken = archive.stat().st_size, dict[str, str]()

    def target(member: str) -> Path:
        name = PurePosixPath(member).name
        if (other := taken.setdefault(name, member)) != member:
            raise InputError(f"{archive} holds both {other} and {member}. Unpack the one to use.")
        return folder / name

    try:
        if archive.suffix == ".7z":
            _unpack_7z(archive, names, target)
        elif archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                for entry in zipped.infolist():
                    if PurePosixPath(entry.filename).name in names and not entry.is_dir():
                        refuse_expansion(archive, packed, size=entry.file_size)
                        with (
                            zipped.open(entry) as content,
                            target(entry.filename).open("wb") as file,
                        ):
                            shutil.copyfileobj(content, file)
        else:
            with tarfile.open(archive) as tar:
                for member in tar:
                    if PurePosixPath(member.name).name in names and member.isfile():
                        refuse_expansion(archive, packed, size=member.size)
                        tar.makefile(member, str(target(member.name)))
    except (OSError, InputError):
        raise
    except Exception as error:  # Each format and each codec has errors of its own.
        raise InputError(f"{archive.name} is damaged ({error}). Download it again.") from error


def _unpack_7z(archive: Path, names: Container[str], target: Callable[[str], Path]) -> None:
    import py7zr

    class IntoFolder(py7zr.io.WriterFactory):
        def create(self, filename: str) -> py7zr.io.Py7zIO:
            files.append(target(filename).open("wb+"))
            return files[-1]

    files: list = []
    try:
        with py7zr.SevenZipFile(archive) as packed:
            wanted = [name for name in packed.getnames() if PurePosixPath(name).name in names]
            refuse_expansion(
                archive, archive.stat().st_size, size=packed.archiveinfo().uncompressed
            )
            packed.extract(targets=wanted, factory=IntoFolder())
    finally:
        for file in files:
            file.close()
