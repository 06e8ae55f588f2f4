"""Generated graphs for the node benchmarks."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Generated(NamedTuple):
    x: np.ndarray  # [nodes, features] float32
    edges: np.ndarray  # [2, edges] each pair in one direction
    y: np.ndarray  # [nodes]

    @property
    def both_ways(self) -> np.ndarray:
        return np.concatenate([self.edges, self.edges[::-1]], axis=1)


def generate(
    nodes: int,
    degree: int = 20,
    features: int = 100,
    classes: int = 10,
    *,
    linked: float = 0.5,
    shift: int = 0,
    signal: float = 2.0,
    hubs: bool = False,
    seed: int = 0,
) -> Generated:
    """A node's features are noise around its class's centre, which lies `signal` from the origin.

    A share `linked` of the edges joins class c to class c + `shift`; the others are random.
    With `hubs`, one end is drawn from a power law, and the largest hub has about 1% of the edges.
    """
    rng = np.random.default_rng(seed)
    count, y = nodes * degree // 2, np.arange(nodes) % classes
    source = rng.integers(nodes, size=count)
    if hubs:
        source = rng.permutation(nodes)[(nodes * rng.random(count) ** 3).astype(np.int64)]
    target = rng.integers(nodes // classes, size=count) * classes
    target += (
        np.where(rng.random(count) < linked, source + shift, rng.integers(classes, size=count))
        % classes
    )
    centres = rng.standard_normal((classes, features), np.float32)
    centres *= signal / np.linalg.norm(centres, axis=1, keepdims=True)
    x = rng.standard_normal((nodes, features), np.float32)
    for label, centre in enumerate(centres):
        x[label::classes] += centre
    return Generated(x, np.stack([source, target]), y)


def labelled_by_edges(carrier: str, nodes: int = 4000, seed: int = 0) -> dict[str, pd.DataFrame]:
    """Random features and random edges. The label lies in the edges' `carrier` alone.

    - weight: the group of the neighbours that the heavy edges lead to
    - amount: whether a node's payments are large on average
    - kind: the group of the neighbours that are friends, and not rivals
    - direction: whether more edges come in than go out
    - repeats: the group of the neighbours whose edges are listed several times
    """
    rng = np.random.default_rng(seed)
    source, target = rng.integers(nodes, size=(2, 8 * nodes))
    group, edges = rng.choice([-1, 1], nodes), pd.DataFrame({"source": source, "target": target})
    label = rng.random(nodes) < 0.5

    def total(at_source: np.ndarray, at_target: np.ndarray) -> np.ndarray:
        return np.bincount(source, at_source, nodes) + np.bincount(target, at_target, nodes)

    strong, ones = rng.random(len(source)) < 0.3, np.ones(len(source))
    if carrier == "amount":
        edges["amount"] = rng.lognormal(3 + label[source] + label[target], 0.7).round(2)
    elif carrier == "direction":
        label = total(-ones, ones) > 0
    else:
        label = total(strong * group[target], strong * group[source]) > 0
    if carrier == "weight":
        edges["weight"] = np.where(strong, 1.0, 0.05) * rng.uniform(0.8, 1.2, len(source))
    elif carrier == "kind":
        edges["relation"] = np.where(strong, "friend", "rival")
    elif carrier == "repeats":
        edges = edges.loc[edges.index.repeat(1 + 3 * strong)]
    columns = {"id": np.arange(nodes), "group": group, "noise": rng.normal(size=nodes)}
    return {"nodes": pd.DataFrame(columns | {"label": label.astype(int)}), "edges": edges}


def payments(accounts: int = 30_000, seed: int = 0) -> dict[str, pd.DataFrame]:
    """One account in a hundred is fraudulent.

    Such accounts pay somewhat more, and more often online. Half of them also pass money on within
    rings of five, which sums over an account's own payments hardly show.
    """
    rng = np.random.default_rng(seed)
    fraud = np.zeros(accounts, bool)
    fraud[culprits := rng.choice(accounts, accounts // 500 * 5, replace=False)] = True
    activity = rng.lognormal(0, 0.6, accounts)
    source, target = rng.choice(accounts, (2, 5 * accounts), p=activity / activity.sum())
    rings = culprits[: len(culprits) // 10 * 5].reshape(-1, 5)
    source = np.append(source, rings)
    target = np.append(target, np.roll(rings, 1, axis=1))
    edges = {
        "source": source,
        "target": target,
        "amount": rng.lognormal(3.5 + 0.8 * fraud[source], 1).round(2),
        "channel": np.where(rng.random(len(source)) < 0.3 + 0.35 * fraud[source], "online", "card"),
        "time": pd.Timestamp("2024-01-01")
        + pd.to_timedelta(rng.integers(90, size=len(source)), "D"),
    }
    nodes = {
        "id": np.arange(accounts),
        "age_days": rng.lognormal(6 - 0.6 * fraud, 1).round(),
        "label": np.where(fraud, "fraud", "genuine"),
    }
    return {
        "nodes": pd.DataFrame(nodes),
        "edges": pd.DataFrame(edges).sample(frac=1, random_state=seed),
    }
