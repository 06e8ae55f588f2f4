"""A generated shop of any size, with YooChoose's shape and file format."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pyg_gnn.io.times import DAY_MS
from pyg_gnn.progress import progress
from pyg_gnn.storage.atomic import atomic_write
from pyg_gnn.storage.folders import writable_cache

VERSION = 1  # raise it whenever the same arguments would give another shop
_CHUNK = 250_000
_START_MS, _SPAN_MS = 1_396_310_400_000, 182 * DAY_MS  # April to September 2014
_FIRST_ITEM = 214_500_000


def demo_shop(
    sessions: int = 30_000, *, items: int = 52_739, length: float = 1.0, seed: int = 0
) -> tuple[Path, Path]:
    """The clicks and buys files of a generated shop, written to the cache folder once.

    As in YooChoose, a session has about 3.6 clicks (times `length`) on 2.8 items, and one in 18
    buys. Buying depends on the items, their category, repeated clicks and dwell time.
    """
    folder = writable_cache() / f"shop-{VERSION}-{sessions}-{items}-{length}-{seed}"
    paths = folder / "yoochoose-clicks.dat", folder / "yoochoose-buys.dat"
    if all(path.exists() for path in paths):
        return paths
    plain = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with (
        atomic_write(paths[0]) as clicks_path,
        atomic_write(paths[1]) as buys_path,
        clicks_path.open("wb") as clicks_file,
        buys_path.open("wb") as buys_file,
    ):
        for clicks, buys in _chunks(sessions, items, length, np.random.default_rng(seed)):
            pyarrow.csv.write_csv(clicks, clicks_file, plain)
            pyarrow.csv.write_csv(buys, buys_file, plain)
    return paths


def _chunks(
    sessions: int, items: int, length: float, rng: np.random.Generator
) -> Iterator[tuple[pa.Table, pa.Table]]:
    popularity = np.cumsum((np.arange(items) + 40.0) ** -1.1)
    names = pa.array(["0", "S", *map(str, range(1, 13)), *map(str, 2_053_000_000 + np.arange(90))])
    item_category = np.where(
        rng.random(items) < 0.9, *rng.integers([2, 14], [14, 104], (items, 2)).T
    )
    category_appeal = rng.normal(0, 0.4, len(names))
    item_appeal, price = rng.normal(0, 0.8, items), rng.integers(100, 20_000, items)
    item_id, session_id = _FIRST_ITEM + rng.permutation(items), 1 + rng.permutation(sessions)

    for first in progress(range(0, sessions, _CHUNK), description="Generating a shop"):
        count = min(_CHUNK, sessions - first)
        spread = rng.lognormal(0.35, 1.0, count) + 0.6
        size = 1 + (rng.random(count) > 0.136) * np.minimum(spread.round(), 199).astype(np.int64)
        size = np.maximum(1, (size * length).astype(np.int64))
        start = np.cumsum(size) - size
        session = np.repeat(np.arange(count), size)
        click = np.arange(len(session))

        # A click is on a new item, or goes back to an earlier click of its session.
        position = click - start[session]
        back = 1 + (position * rng.random(len(click)) ** 2).astype(np.int64)
        origin = np.where((position > 0) & (rng.random(len(click)) < 0.295), click - back, click)
        while not np.array_equal(origin, earlier := origin[origin]):
            origin = earlier
        item = np.searchsorted(popularity, rng.random(len(click)) * popularity[-1])[origin]
        shown = rng.random(len(click))
        category = np.where(shown < 0.3, 0, np.where(shown < 0.5, 1, item_category[item]))

        dwell = rng.lognormal(4.0 + rng.normal(0, 0.5, count)[session], 1.0).clip(0.5, 3600)
        elapsed = np.cumsum(dwell) - dwell
        opened = _START_MS + (first + np.arange(count) + rng.random(count)) * _SPAN_MS / sessions
        time = (opened[session] + 1e3 * (elapsed - elapsed[start][session])).astype(np.int64)

        # Each item's pull is held at its first click; the session buys by their sum.
        new = origin == click
        repeats, attention = np.bincount(origin), np.bincount(origin, dwell)
        pull = np.zeros(len(click))
        pull[new] = np.exp(
            item_appeal[item[new]]
            + category_appeal[category[new]]
            + 1.2 * np.log(repeats[repeats > 0])
            + 0.6 * (np.log(attention[repeats > 0]) - 4)
        )
        total = np.add.reduceat(pull, start)
        buying = rng.random(count) < total / (total + 140 * length)
        urge = pull * rng.lognormal(0, 0.7, len(click))
        chosen = new & buying[session] & (urge >= 0.45 * np.maximum.reduceat(urge, start)[session])
        # Most pay at the end; some go on clicking afterwards.
        last_look = np.zeros(len(click), np.int64)
        np.maximum.at(last_look, origin, time)
        at_end = (rng.random(count) < 0.7)[session]
        paid = np.where(at_end, time[start + size - 1][session], last_look) + 20_000

        ids = session_id[first + session]
        clicks = [ids, _iso(time), item_id[item], names.take(category)]
        bought = item[chosen]
        buys = [
            ids[chosen],
            _iso(paid[chosen]),
            item_id[bought],
            price[bought],
            np.ones_like(bought),
        ]
        yield pa.table(clicks, names=list("abcd")), pa.table(buys, names=list("abcde"))


def _iso(milliseconds: np.ndarray) -> pa.Array:
    text = pa.array(milliseconds, pa.timestamp("ms")).cast(pa.string())
    return pc.binary_join_element_wise(pc.binary_replace_slice(text, 10, 11, "T"), "Z", "")
