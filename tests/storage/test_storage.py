"""Atomic files, checked tensors and the cache."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pyarrow as pa
import pytest
import torch

from pyg_gnn.errors import InputError
from pyg_gnn.storage.atomic import atomic_write, refuse_existing
from pyg_gnn.storage.cache import cached, fingerprint
from pyg_gnn.storage.tensors import load_tensors, pack_text, save_tensors, unpack_text


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYG_GNN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_an_interrupted_write_leaves_the_old_file(saved):
    def write(path):
        with atomic_write(path) as partial:
            partial.write_text("half")
            raise KeyboardInterrupt

    path = saved("old")
    with pytest.raises(KeyboardInterrupt):
        write(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_refuse_existing(saved, tmp_path):
    refuse_existing(None, tmp_path, tmp_path / "new.csv", overwrite=False)
    path = saved("old")
    refuse_existing(path, overwrite=True)
    for used in (path, tmp_path):
        with pytest.raises(InputError, match="--overwrite"):
            refuse_existing(used, overwrite=False)
    with pytest.raises(InputError, match="two outputs"):
        refuse_existing(path, path, overwrite=True)


def test_tensors_come_back(tmp_path, saved):
    matrix = torch.arange(6.0).reshape(2, 3)
    tensors = {"a": matrix, "tied": matrix, "turned": matrix.T, "none": torch.zeros(0, 2)}
    tensors |= {"one": torch.tensor(True), "short": matrix.bfloat16()}
    text = pa.array(["skipped", "", "Zürich", "語"])[1:]
    save_tensors(tmp_path / "t", tensors | pack_text("ids", text), {"epoch": 3})
    loaded, meta = load_tensors(tmp_path / "t")
    torch.testing.assert_close({name: loaded[name] for name in tensors}, tensors)
    assert (unpack_text("ids", loaded).to_pylist(), meta) == (text.to_pylist(), {"epoch": 3})
    assert (tmp_path / "t").stat().st_mode == saved("").stat().st_mode


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-1] + b"\1",
        lambda data: data[:-5],
        lambda data: data.replace(b"12345", b"12346"),
        lambda data: data.replace(b"F32", b"I32"),
        lambda data: b"",
    ],
)
def test_damage_is_named(damage, tmp_path):
    path = tmp_path / "model.safetensors"
    save_tensors(path, {"w": torch.zeros(9)}, {"seed": 12345})
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"model\.safetensors is damaged"):
        load_tensors(path)


def test_a_write_that_runs_out_of_room_keeps_the_last_file(tmp_path):
    resource = pytest.importorskip("resource")
    save_tensors(tmp_path / "t", {"w": torch.ones(1)}, {})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            save_tensors(tmp_path / "t", {"w": torch.zeros(10_000)}, {})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert load_tensors(tmp_path / "t")[0]["w"].tolist() == [1]
    assert [path.name for path in tmp_path.iterdir()] == ["t"]


def test_the_cache_builds_once_for_each_key_and_again_after_damage(cache):
    builds = []

    def get(key):
        def build():
            builds.append(key)
            time.sleep(0.05)  # so that the other threads arrive meanwhile
            return {"x": torch.tensor([key])}, {}

        return cached("test", {}, {"key": key}, build)[0]["x"].item()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(get, [1, 1, 1])) == [1, 1, 1]
    next(cache.glob("*.safetensors")).write_bytes(b"junk")
    assert [get(1), get(2), get(1)] == [1, 2, 1]
    assert builds == [1, 1, 2]


def test_the_cache_clears_away_what_a_killed_writer_left(cache):
    (cache / "old-1.building").mkdir(parents=True)
    (cache / "old-1.building" / "half").touch()
    cached("test", {}, {}, lambda: ({}, {}))
    assert not list(cache.glob("*.building"))


def test_fingerprints_follow_the_content(saved):
    assert fingerprint(saved("x", "a")) == fingerprint(saved("x", "b"))
    frame = pd.DataFrame({"id": [7, 8]})
    assert fingerprint(frame) == fingerprint(frame.copy())
    others = [frame[::-1], frame.astype(str), frame.add_prefix("node_"), frame.rename_axis("n")]
    sources = [None, frame, *others, saved("x", "a"), saved("y", "b")]
    assert len({fingerprint(source) for source in sources}) == len(sources)
