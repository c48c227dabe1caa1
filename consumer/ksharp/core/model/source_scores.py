"""How far readings lie from their own sources' baselines."""

from typing import NamedTuple

import numpy as np

from ksharp.core.arrays import Float32s, Float64s, Floats, Ints
from ksharp.core.fleet.baselines import HOURS, Baselines, Spread, freedom_of
from ksharp.core.model.ranges import asinh
from ksharp.units import HOUR_MS

# Past this many deviations a field counts by its logarithm, so that several odd fields outrank one.
_KNEE = 3.0
# A field's loss counts for little below this, or many healthy fields would drown a faulty one.
_NOISE = 2.0
_USUAL_LOSS = 0.35  # of one normal field
# A field whose mean is this many deviations above zero is taken to vary in proportion, as traffic
# does. Its cube root is then near normal (Wilson and Hilferty), and a fall to zero is far.
_POSITIVE_DEVIATIONS = 2.0
# At most this share of its hour's variance is put down to one learned reading.
_MOST_OWN_SHARE = 0.5


class Gaps(NamedTuple):
    """Of the readings that have a baseline."""

    rows: Ints  # (m,), their places among all the readings
    expected: Float32s  # (m, dim)
    losses: Float32s  # (m, dim); 0 for a missing field

    @property
    def scores(self) -> Float64s:
        """Near 1 for a typical reading."""
        usual = 1 + _USUAL_LOSS * self.losses.shape[1]
        losses: Float64s = np.einsum("ij->i", self.losses).astype(np.float64)
        scores: Float64s = np.sqrt((1 + losses) / usual)
        return scores


class SourceScorer:
    """A reading has a baseline if its source has one, and has been heard at that hour before."""

    def __init__(self, baselines: Baselines, dim: int) -> None:
        self._baselines = Baselines(baselines.sources)  # The tables are copied below.
        size, tables = len(baselines.sources), baselines.tables
        spread = Spread(tables.values(), size, dim)
        self._hours = np.array([tables[at].hour if at in tables else 0 for at in range(HOURS)])
        # By hour and source. The last source stands for every unknown one.
        self._weights = np.zeros((HOURS, size + 1), np.float32)
        self._means, self._deviations = np.zeros((2, HOURS, size + 1, dim), np.float32)
        for slot, table in tables.items():
            rows = slice(len(table))
            self._weights[slot, rows] = table.weights * spread.known[rows]
            self._means[slot, rows] = table.means
            self._deviations[slot, rows] = spread.deviations(table, rows)

    @property
    def dated(self) -> bool:
        """False if the readings that were learned had no times, and so one hour holds them all."""
        return bool(self._hours.any())

    def gaps(
        self,
        vectors: Floats,
        sources: list[str],
        times_ms: Ints | None,
        half_life: float | None = None,
    ) -> Gaps:
        """With the baselines' half-life in hours, readings are taken to have been learned, and are
        judged as they would have been before that.
        """
        times_ms = np.zeros(len(vectors), np.int64) if times_ms is None else times_ms
        hours, within = np.divmod(times_ms * self.dated, HOUR_MS)
        slots, members = hours % HOURS, self._baselines.rows_of(sources)
        rows = np.flatnonzero((self._weights[slots, members] > 0) & ((hours > 0) == self.dated))
        slots, members, within = slots[rows], members[rows], within[rows]
        values = vectors[rows].astype(np.float32)
        means, deviations = self._means[slots, members], self._deviations[slots, members]

        # The mean may drift towards that of the nearer hour, or step there at once.
        towards = (within / HOUR_MS - 0.5).astype(np.float32)
        beside = (slots + np.where(towards > 0, 1, -1)) % HOURS
        towards *= self._weights[beside, members] > 0
        drifted = means + np.abs(towards)[:, None] * (self._means[beside, members] - means)
        expected = np.clip(values, np.minimum(means, drifted), np.maximum(means, drifted))

        with np.errstate(all="ignore"):
            roots = np.exp(np.log(np.abs(values / expected)) / 3)
            proportional = 3 * expected * (np.copysign(roots, values) - 1)
            positive = expected > _POSITIVE_DEVIATIONS * deviations
            gaps = np.where(positive, proportional, values - expected) / deviations
            if half_life:
                ages = self._hours[slots] - hours[rows]
                own = np.where(ages >= 0, np.exp2(-ages / half_life), 0)
                gaps = _left_out(gaps, own[:, None], self._weights[slots, members, None])
        losses = np.square(_KNEE * asinh(gaps / np.float32(_KNEE)))
        return Gaps(rows, drifted, np.fmax(losses * losses / (losses + _NOISE), 0))


def _left_out(gaps: Floats, own: Floats, weights: Floats) -> Floats:
    """The gaps, in deviations, had each reading's own weight not been part of its hour's."""
    rest = np.maximum(weights - own, weights / 2)
    shares = np.minimum(gaps**2 * own * weights / rest / freedom_of(weights), _MOST_OWN_SHARE)
    left_out: Floats = gaps * (weights / rest) / np.sqrt(1 - shares)
    return left_out
