"""How well clusters agree with labels that were known before."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Float64s, Ints
from ksharp.core.points import Points

_SAMPLE_ROWS = 100_000
_SAMPLE_VALUES = 2**24


class LabelledSample:
    """A uniform sample of the labelled rows, of bounded size, so that one pass is enough."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        # Each row draws a ticket, and the lowest tickets stay.
        self._parts: list[tuple[Float64s, Points, NDArray[Any]]] = []
        self._highest_ticket = 1.0
        self._room = 0

    def add(self, points: Points, labels: NDArray[Any]) -> None:
        self._room = min(_SAMPLE_ROWS, _SAMPLE_VALUES // points.vectors.shape[1])
        tickets = self._rng.random(len(points))
        labels = labels.astype(object)
        drawn = (tickets <= self._highest_ticket) & np.not_equal(labels, np.array(None))
        self._parts.append((tickets[drawn], points[drawn], labels[drawn]))
        if sum(len(part[0]) for part in self._parts) > 1.25 * self._room:
            self._trim()

    def rows(self, model: str) -> tuple[Points, NDArray[Any]] | None:
        if not self._parts:
            return None
        self._trim()
        _, points, labels = self._parts[0]
        if points.models is not None:
            points, labels = points[points.models == model], labels[points.models == model]
        return (points, labels) if len(points) else None

    def _trim(self) -> None:
        tickets, points, labels = zip(*self._parts, strict=True)
        drawn = np.concatenate(tickets)
        kept = np.argsort(drawn)[: self._room]
        if len(kept) < len(drawn):
            self._highest_ticket = drawn[kept[-1]]
        self._parts = [
            (drawn[kept], Points.concatenate(points)[kept], np.concatenate(labels)[kept])
        ]


@dataclass(frozen=True)
class Agreement:
    pairs: Counter[tuple[int, str]]  # rows by cluster id and label
    by_cluster: Counter[int]
    by_label: Counter[str]

    @staticmethod
    def between(ids: Ints, labels: NDArray[Any]) -> "Agreement":
        clusters = ids.tolist()
        names = [str(label) for label in labels]
        pairs = Counter(zip(clusters, names, strict=True))
        return Agreement(pairs, Counter(clusters), Counter(names))

    @property
    def rows(self) -> int:
        return self.pairs.total()

    def commonest(self) -> dict[int, tuple[str, int]]:
        """Each cluster's commonest label, and how many of its rows have it."""
        rising = reversed(self.pairs.most_common())
        return {cluster: (label, count) for (cluster, label), count in rising}

    def purity(self) -> float:
        return sum(count for _, count in self.commonest().values()) / self.rows

    def adjusted_rand(self) -> float:
        """Hubert and Arabie's index: 1 for the same partition, about 0 for chance."""
        both = _couples(self.pairs)
        clusters, labels = _couples(self.by_cluster), _couples(self.by_label)
        by_chance = clusters * labels / max(1, self.rows * (self.rows - 1) // 2)
        at_best = (clusters + labels) / 2
        return 1.0 if at_best == by_chance else (both - by_chance) / (at_best - by_chance)

    def normalized_mutual_information(self) -> float:
        """Over the arithmetic mean of the two entropies."""
        apart = _entropy(self.by_cluster) + _entropy(self.by_label)
        return max(0.0, 2 * (apart - _entropy(self.pairs)) / apart) if apart else 1.0


def _couples(counts: Counter[Any]) -> int:
    return sum(count * (count - 1) // 2 for count in counts.values())


def _entropy(counts: Counter[Any]) -> float:
    shares = np.array(list(counts.values())) / counts.total()
    return float(-(shares * np.log(shares)).sum())
