"""Clusters that are mostly one message, sent many times."""

import numpy as np

from ksharp.core.arrays import Float64s, Ints
from ksharp.core.kernels.nearest import affordable_nearest
from ksharp.core.sample.rows import Sample

_LEAST_COPIES = 5  # in the sample. Fewer say little of a cluster


def copied_fractions(sample: Sample, shares: Float64s, centers: Float64s) -> dict[int, float]:
    """By a cluster's index, the fraction of its weight that one message has, if over half."""
    messages = _messages(sample)
    if np.bincount(messages).max() < _LEAST_COPIES:
        return {}
    labels = affordable_nearest(sample.vectors, centers)[0]
    pairs, places, counts = np.unique(
        labels * len(sample) + messages, return_inverse=True, return_counts=True
    )
    clusters = pairs // len(sample)
    copied, totals = np.bincount(places, shares), np.bincount(labels, shares)[clusters]
    most = (2 * copied > totals) & (counts >= _LEAST_COPIES)
    fractions = np.round(copied[most] / totals[most], 2)
    return dict(zip(clusters[most].tolist(), fractions.tolist(), strict=True))


def _messages(sample: Sample) -> Ints:
    """A number for each row, which is the same for the same wording, or else the same vector."""
    mixer = np.sin(np.arange(1, sample.vectors.shape[1] + 1))  # hashes a vector to one number
    keys: list[object] = np.einsum("ij,j->i", sample.vectors, mixer).tolist()
    if sample.texts is not None:
        texts = zip(sample.texts.tolist(), keys, strict=True)
        keys = [b" ".join(text.lower().split()) if text else key for text, key in texts]
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])
