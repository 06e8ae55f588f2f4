"""Downloads, against a server on loopback."""

import hashlib
import io
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pyg_gnn.errors import InputError
from pyg_gnn.storage.download import NamedSet, fetch

pytest.importorskip("pooch")
py7zr = pytest.importorskip("py7zr")

CONTENT = b"1,2\n" * 100


def pack(path, member="toy/edges.csv", content=CONTENT):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(member, content)
    elif path.suffix == ".7z":
        with py7zr.SevenZipFile(path, "w") as archive:
            archive.writestr(content, member)
            archive.writestr(b"unwanted", "README")
    elif path.suffix == ".tgz":
        with tarfile.open(path, "w:gz") as archive:
            entry = tarfile.TarInfo(member)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    else:
        path.write_bytes(content)


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Makes a named set whose mirrors are files under tmp_path/site."""
    monkeypatch.setenv("PYG_GNN_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("PYG_GNN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield lambda *names: NamedSet(
            folder="toy",
            files={"edges.csv": hashlib.sha256(CONTENT).hexdigest()},
            mirrors=tuple((f"http://127.0.0.1:{server.server_port}/{name}",) for name in names),
        )
        server.shutdown()


@pytest.mark.parametrize("name", ["edges.csv", "toy.zip", "toy.tgz", "toy.7z"])
def test_a_set_is_downloaded_once(name, toy, tmp_path):
    pack(tmp_path / "site" / name)
    folder = fetch(toy(name))
    assert sorted((tmp_path / "data").rglob("*")) == [folder, folder / "edges.csv"]
    assert (folder / "edges.csv").read_bytes() == CONTENT
    (tmp_path / "site" / name).unlink()
    assert fetch(toy(name)) == folder


def test_bad_mirrors_are_passed_over_and_named(toy, tmp_path):
    pack(tmp_path / "site/wrong.zip", content=b"other")
    pack(tmp_path / "site/good.zip")
    (tmp_path / "site/junk.7z").write_bytes(b"junk")
    bad = ("absent.zip", "wrong.zip", "junk.7z")
    with pytest.raises(InputError, match=r"(?s)Put edges\.csv into .*toy.*404.*sha256.*damaged"):
        fetch(toy(*bad))
    assert not list((tmp_path / "data").iterdir())
    assert (fetch(toy(*bad, "good.zip")) / "edges.csv").read_bytes() == CONTENT


def test_a_read_only_data_root_is_left_alone(toy, tmp_path):
    pack(tmp_path / "site/toy.zip")
    (tmp_path / "data").mkdir(mode=0o555)
    assert fetch(toy("toy.zip")).is_relative_to(tmp_path / "cache")


def test_an_archive_in_the_data_root_needs_no_download(toy, tmp_path):
    pack(tmp_path / "data/toy.tgz")
    assert (fetch(toy("toy.tgz")) / "edges.csv").read_bytes() == CONTENT


@pytest.mark.parametrize("name", ["toy.zip", "toy.tgz"])
@pytest.mark.parametrize("place", ["../..", "{}"])
def test_archives_stay_in_their_folder(name, place, toy, tmp_path):
    pack(tmp_path / "site" / name, member=f"{place.format(tmp_path)}/edges.csv")
    folder = fetch(toy(name))
    assert list(tmp_path.rglob("edges.csv")) == [folder / "edges.csv"]
