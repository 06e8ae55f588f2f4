"""Generated graphs for the node benchmarks. NumPy only, so that any environment can make them."""

from typing import NamedTuple

import numpy as np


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
