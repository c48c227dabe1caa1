"""Random points at awkward offsets and scales, and their true distances."""

import numpy as np

PLACES = [(0, 1), (1e4, 1), (0, 1e-12), (0, 1e14)]


def squared_distances(points, centers):
    return ((points.astype(np.float64)[:, None] - centers) ** 2).sum(axis=2)


def cloud(rng, count, dim, dtype=np.float64, offset=0, scale=1):
    return (offset + scale * rng.normal(size=(count, dim))).astype(dtype)
