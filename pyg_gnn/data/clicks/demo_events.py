"""A generated shop with carts, searches, prices and returning users, in three tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import expit

from pyg_gnn.io.output import table_writer, write_table
from pyg_gnn.io.times import DAY_MS
from pyg_gnn.progress import progress
from pyg_gnn.storage.folders import writable_cache

VERSION = 1  # raise it whenever the same arguments would give another shop
EVENTS = ("view", "add_to_cart", "remove_from_cart", "add_to_wishlist", "search", "purchase")
VIEW, CART, REMOVE, WISH, SEARCH, PURCHASE = range(len(EVENTS))
DEVICES, CHANNELS = ("phone", "desktop", "tablet"), ("search", "email", "social", "direct")
_START_MS, _SPAN_MS = 1_704_067_200_000, 120 * DAY_MS  # January to April 2024
_MOST_EVENTS, _CHUNK = 60, 250_000


class _World(NamedTuple):
    popularity: np.ndarray  # [items] cumulative
    appeal: np.ndarray
    price: np.ndarray
    activity: np.ndarray  # [users] cumulative
    keenness: np.ndarray
    budget: np.ndarray


def demo_events(
    sessions: int = 30_000, *, items: int = 5000, seed: int = 0
) -> tuple[Path, Path, Path]:
    """The files of the events, the items and the users, written to the cache folder once.

    A visitor goes from event to event, and may buy what is in the cart. That depends on the user
    (whose keenness only earlier visits show), the brand, the price against the user's budget, the
    discount, the device and the channel. The order counts too: a search or a removal after filling
    the cart puts a purchase off, and a second look at what is in it brings one on.
    """
    folder = writable_cache() / f"events-{VERSION}-{sessions}-{items}-{seed}"
    paths = folder / "events.csv", folder / "items.csv", folder / "users.csv"
    if all(path.exists() for path in paths):
        return paths
    rng, users = np.random.default_rng(seed), max(sessions // 4, 1)
    brand = rng.integers(40, size=items)
    tier = rng.integers(3, size=users)
    age = rng.integers(18, 80, users)
    world = _World(
        popularity=np.cumsum((np.arange(items) + 40.0) ** -1.1),
        appeal=rng.normal(0, 0.5, 40)[brand] + rng.normal(0, 0.3, items),
        price=rng.lognormal(3.3, 0.9, items).round(2),
        activity=np.cumsum(rng.lognormal(0, 1, users)),
        keenness=rng.normal(0, 0.8, users) + 0.3 * (tier - 1),
        budget=np.exp(2.6 + 0.4 * tier + 0.01 * age),
    )
    brands = np.char.add("brand-", brand.astype(str))
    tiers = np.array(["new", "silver", "gold"])[tier]
    write_table(
        pa.table({"item_id": np.arange(items), "brand": brands, "price": world.price}), paths[1]
    )
    write_table(pa.table({"user_id": np.arange(users), "tier": tiers, "age": age}), paths[2])
    with table_writer(paths[0]) as append:
        for first in progress(range(0, sessions, _CHUNK), description="Generating a shop"):
            ids = np.arange(first, min(first + _CHUNK, sessions))
            since_start = (ids + rng.random(len(ids))) * _SPAN_MS / sessions
            opened = _START_MS + since_start.astype(np.int64)
            append(pa.concat_tables(_visits(world, ids, opened, rng)).sort_by("timestamp"))
    return paths


def _visits(
    world: _World, ids: np.ndarray, time: np.ndarray, rng: np.random.Generator
) -> Iterator[pa.Table]:
    """The first event of every session, then the second of those that go on, and so forth."""

    def draw(cumulative: np.ndarray) -> np.ndarray:
        return cumulative.searchsorted(rng.random(len(ids)) * cumulative[-1])

    user, item = draw(world.activity), draw(world.popularity)
    device, channel = rng.integers(3, size=len(ids)), rng.integers(4, size=len(ids))
    intent = world.keenness[user] + rng.normal(0, 0.6, len(ids))
    intent += np.array([-0.3, 0.3, 0])[device] + np.array([0, 0.4, -0.5, 0.1])[channel]
    kind, cart, urge = np.full(len(ids), VIEW), np.full(len(ids), -1), np.zeros(len(ids))
    for _ in range(_MOST_EVENTS):
        discount = np.maximum((item * 7 + time // (7 * DAY_MS)) % 10 - 6, 0) / 10
        yield pa.table(
            {
                "timestamp": pa.array(time, pa.timestamp("ms")),
                "session_id": ids,
                "user_id": user,
                "event_type": pa.array(EVENTS).take(kind),
                "item_id": pa.array(item, mask=kind == SEARCH),
                "discount": pa.array(discount, mask=kind == SEARCH),
                "device": pa.array(DEVICES).take(device),
                "channel": pa.array(CHANNELS).take(channel),
            }
        )
        dear = np.log(world.price[item] * (1 - discount) / world.budget[user])
        pull = world.appeal[item] - 0.8 * np.maximum(dear, -0.3) + 2.5 * discount
        again, full, looking = (kind == VIEW) & (item == cart), cart >= 0, kind == VIEW
        urge = np.where(kind == CART, pull, urge + 0.9 * again - 1.2 * (kind == SEARCH))
        weights = np.zeros((len(ids), len(EVENTS) + 1))
        weights[:, VIEW], weights[:, SEARCH] = 1, 0.15
        weights[:, -1] = 0.36 * np.exp(-0.15 * intent)  # leaving the shop
        weights[:, CART] = looking * (item != cart) * expit(pull + 0.7 * intent - 2)
        weights[:, WISH] = looking * 0.15 * expit(2 * dear)
        weights[:, REMOVE] = full * 0.25 * expit(-urge)
        weights[:, PURCHASE] = full * 1.2 * expit(0.6 * urge + 0.8 * intent - 2.2)
        drawn = rng.random((len(ids), 1)) * weights.sum(1, keepdims=True)
        following = (weights.cumsum(1) < drawn).sum(1)
        stays = (kind != PURCHASE) & (following < len(EVENTS))
        seconds = rng.lognormal(3.3 + 0.25 * pull * looking, 0.8).clip(1, 1500)
        time = time + (1e3 * seconds).astype(np.int64)
        kind, back = following, full & (rng.random(len(ids)) < 0.25)
        item = np.where(kind == VIEW, np.where(back, cart, draw(world.popularity)), item)
        item = np.where((kind == REMOVE) | (kind == PURCHASE), cart, item)
        cart = np.select([kind == CART, kind == REMOVE], [item, -1], cart)
        intent = intent - 0.4 * (kind == REMOVE)
        if not stays.any():
            return
        ids, time, user, item, device, channel, intent, kind, cart, urge = (
            a[stays] for a in (ids, time, user, item, device, channel, intent, kind, cart, urge)
        )
