"""A two-dimensional map of embeddings, by exact t-SNE (van der Maaten and Hinton 2008).

On a thousand points this takes less time than importing scikit-learn's.
"""

import numpy as np

PERPLEXITY = 30
STEPS, EARLY_STEPS = 160, 50
EARLY_EXAGGERATION = 6


def project(embeddings: np.ndarray) -> np.ndarray:
    """[n, d] to [n, 2] within the unit square, so that close points stay close."""
    count = len(embeddings)
    points = np.nan_to_num(embeddings.astype(np.float64), nan=0, posinf=0, neginf=0)
    points -= points.mean(axis=0)
    if count < 3 or not points.any():
        return np.column_stack([(np.arange(count) + 0.5) / count, np.full(count, 0.5)])
    points = (points / np.abs(points).max()).astype(np.float32)
    affinity = _affinities(points)
    place = np.random.default_rng(0).normal(0, 1e-2, (count, 2)).astype(np.float32)
    velocity = np.zeros_like(place)
    pull = affinity * EARLY_EXAGGERATION
    for step in range(STEPS):
        if step == EARLY_STEPS:
            pull = affinity
        closeness = np.reciprocal(_squared_distances(place, plus=1))  # [n, n]
        force = closeness * np.float32(-1 / (closeness.sum() - count))
        force += pull
        force *= closeness
        gradient = force.sum(axis=1, keepdims=True) * place - force @ place
        rate = count / (EARLY_EXAGGERATION if step < EARLY_STEPS else 1)
        velocity = 0.8 * velocity - rate * gradient
        place += velocity
    return (place - place.min(axis=0)) / np.maximum(np.ptp(place, axis=0), 1e-30)


def _squared_distances(points: np.ndarray, plus: float = 0) -> np.ndarray:
    """|a|² + |b|² - 2ab + `plus` for all pairs, as one matrix product."""
    norms = (points**2).sum(axis=1, keepdims=True)
    ones = np.ones_like(norms)
    return np.hstack([points, norms + plus, ones]) @ np.hstack([-2 * points, ones, norms]).T


def _affinities(points: np.ndarray) -> np.ndarray:
    """[n, n], symmetric and of sum 1. Each point has about PERPLEXITY effective neighbours."""
    count = len(points)
    neighbours = min(3 * PERPLEXITY, count - 1)
    distances = _squared_distances(points)
    np.fill_diagonal(distances, np.inf)
    nearest = np.argpartition(distances, neighbours - 1, axis=1)[:, :neighbours]
    near = np.take_along_axis(distances, nearest, axis=1).astype(np.float64)
    near -= near.min(axis=1, keepdims=True)
    log_sharpness = np.zeros((count, 1))
    for stride in 16 / 2 ** np.arange(14):  # bisection on each point's entropy
        scaled = near * np.exp(log_sharpness)
        weights = np.exp(-scaled)
        total = weights.sum(axis=1, keepdims=True)
        entropy = np.log(total) + (weights * scaled).sum(axis=1, keepdims=True) / total
        log_sharpness += np.where(entropy > np.log(max(neighbours / 3, 1.5)), stride, -stride)
    affinity = np.zeros((count, count), np.float32)
    weights = np.where(weights > 1e-12, weights / total, 0)  # Denormal floats are slow.
    np.put_along_axis(affinity, nearest, weights, axis=1)
    return (affinity + affinity.T) / (2 * count)
