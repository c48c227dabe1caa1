"""Each source's mean and deviation of each field, by the hour of the day."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Self

import numpy as np

from ksharp.core.arrays import Float32s, Float64s, Floats, Ints, Mask
from ksharp.core.forgetting import Forgetting
from ksharp.units import DAY_MS, HOUR_MS

HOURS = 24
# A source has a baseline once its deviations rest on this many readings, less one for each hour.
_LEAST_FREEDOM = 12
# An hour's own variance is noisy, so its source's variance over all hours counts as this many
# readings, and this share of the hour's own besides.
_PRIOR_READINGS, _PRIOR_SHARE = 8, 0.5
# A deviation counts as at least this share of the fleet's mean deviation, or a field that seldom
# moves would raise an alarm at each move. For a small source, this share of its level will do.
_FLEET_SHARE, _LEVEL_SHARE = 0.5, 0.1
# It is never below what float32 rounds a mean by. A field that was constant may move by more.
_ROUNDING, _CONSTANT_SHARE = 1e-6, 1e-3


@dataclass(frozen=True, eq=False)
class HourTable:
    """Immutable. One hour of the day: a row for each source, but the newest may have none yet."""

    hour: int  # since 1970: the newest that it has learned, as of which weights are given
    weights: Float32s  # (sources,), readings after forgetting; 0 for a source that sent none
    means: Float32s  # (sources, dim), in the clustering space
    deviations: Float32s  # (sources, dim)

    def __len__(self) -> int:
        return len(self.weights)

    @classmethod
    def empty(cls, hour: int, sources: int, dim: int) -> Self:
        shapes = sources, (sources, dim), (sources, dim)
        return cls(hour, *(np.zeros(shape, np.float32) for shape in shapes))

    @property
    def columns(self) -> tuple[Float32s, Float32s, Float32s]:
        return self.weights, self.means, self.deviations

    def take(self, rows: Ints) -> "HourTable":
        """A copy of these rows. One past the end is that of a source that sent nothing."""
        if (held := rows < len(self)).all():
            return HourTable(self.hour, *(column.take(rows, axis=0) for column in self.columns))
        taken = self.empty(self.hour, len(rows), self.means.shape[1])
        for target, column in zip(taken.columns, self.columns, strict=True):
            target[held] = column[rows[held]]
        return taken


@dataclass(frozen=True, eq=False)
class Baselines:
    """Immutable. A table that has not changed is the same object in the next."""

    sources: tuple[str, ...] = ()
    tables: Mapping[int, HourTable] = field(default_factory=dict)  # by the hour of the day, in UTC

    def rows_of(self, sources: Iterable[str | None]) -> Ints:
        """-1 for an unknown source."""
        return np.fromiter(map(self._rows.get, sources, repeat(-1)), np.int64)

    @cached_property
    def _rows(self) -> dict[str | None, int]:
        return {source: row for row, source in enumerate(self.sources)}


class Spread:
    """What some sources' tables say together, which makes each hour's deviation steady."""

    def __init__(self, tables: Iterable[HourTable], sources: int, dim: int) -> None:
        total, freedom = np.zeros((2, sources, 1))
        scatter, squares = np.zeros((2, sources, dim))
        for table in tables:
            weights, rows = table.weights[:, None].astype(np.float64), slice(len(table))
            total[rows] += weights
            freedom[rows] += (weights - 1).clip(min=0)
            for sums, values in (scatter, table.deviations), (squares, table.means):
                weighted = values * weights
                weighted *= values
                sums[rows] += weighted
        self.known: Mask = freedom[:, 0] >= _LEAST_FREEDOM
        self._pooled = scatter / freedom.clip(min=1)
        deviations = np.sqrt(self._pooled)
        levels = np.sqrt((squares + scatter) / total.clip(min=np.finfo(np.float32).tiny))
        fleet = _FLEET_SHARE * deviations[self.known].sum(axis=0) / max(self.known.sum(), 1)
        floors = np.where(levels > 0, np.minimum(fleet, _LEVEL_SHARE * levels), fleet)
        least = np.where(deviations > _ROUNDING * levels, _ROUNDING, _CONSTANT_SHARE)
        self._floors = np.maximum(floors, least * np.where(levels > 0, levels, 1))

    def deviations(self, table: HourTable, rows: Ints | slice) -> Float64s:
        """How far a new reading of these sources usually lies from the table's mean."""
        weights = table.weights[rows, None].astype(np.float64)
        own = weights * np.square(table.deviations[rows], dtype=np.float64)
        variances = (own + _prior(weights) * self._pooled[rows]) / freedom_of(weights)
        variances *= 1 + 1 / weights.clip(min=1)
        deviations: Float64s = np.sqrt(variances + self._floors[rows] ** 2)
        return deviations


def freedom_of(weights: Floats) -> Floats:
    """How many readings the variance of an hour with these weights rests on."""
    freedom: Floats = _prior(weights) + np.maximum(weights - 1, 0)
    return freedom


def half_life_hours(forgetting: Forgetting) -> float:
    """The model's, but at least a day: an hour of the day comes no sooner than that."""
    memory_ms = forgetting.half_life_ms or (forgetting.window_ms or np.inf) / 2
    return max(memory_ms, DAY_MS) / HOUR_MS


def _prior(weights: Floats) -> Floats:
    return _PRIOR_READINGS + _PRIOR_SHARE * weights
