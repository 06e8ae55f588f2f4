"""Random draws from a data set."""

import numpy as np

# Data is often made or split with `default_rng(0)`. Our draws must not repeat its maker's.
_STREAM = 0x7079_672D_676E_6E


def own_generator(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([_STREAM, seed, *purpose.encode()])


def stratified_order(labels: np.ndarray, seed: int) -> np.ndarray:
    """A random order in which every stretch holds the classes in their shares.

    Each class has a member at the very end, so one that is cut from the front leaves all behind.
    """
    generator = own_generator(seed, "split")
    shuffled = generator.permutation(len(labels))
    order = shuffled[np.argsort(labels[shuffled], kind="stable")]
    _, first, size = np.unique(labels[order], return_index=True, return_counts=True)
    rank = np.arange(len(order)) - np.repeat(first, size)
    place = (rank + np.repeat(generator.random(len(size)), size)) / np.repeat(size, size)
    place[first + size - 1] += 1
    return order[np.argsort(place)]
