"""Sums by source and hour, and the baselines that they become."""

import numpy as np
import pytest

from ksharp.core.fleet import learning
from ksharp.core.fleet.learning import Fleet
from ksharp.core.fleet.sums import HourSums
from ksharp.core.forgetting import Forgetting
from ksharp.core.model.source_scores import SourceScorer
from ksharp.core.points import Points
from tests.support.fleet import DAY_MS, HOUR_MS, START_MS

A_DAY = Forgetting(half_life_ms=DAY_MS)


def readings(hours, level=0.0, sources=("a",), every_hours=1 / 12):
    """Of one field, with deviation 1."""
    times = np.arange(*hours, every_hours).repeat(len(sources))
    values = level + np.random.default_rng(round(hours[0])).normal(size=(len(times), 1))
    names = np.resize(np.array([*sources], object), len(times))
    return Points(values, None, START_MS + (times * HOUR_MS).round().astype(int), sources=names)


def learned(*batches, forgetting=A_DAY):
    fleet = Fleet()
    for batch in batches:
        fleet = fleet.add(HourSums.of(batch), forgetting)
    return fleet


def scores(fleet, batch):
    scorer = SourceScorer(fleet.baselines, 1)
    return scorer.gaps(batch.vectors, batch.sources.tolist(), batch.times_ms).scores


def test_sums_merge_exactly_in_any_order():
    batch = readings((0, 2), level=1e9, sources=("a", "b", ""))
    shuffled = batch[np.random.default_rng(0).permutation(len(batch))]

    sums = HourSums.join(HourSums.of(shuffled[start::5]) for start in range(5))

    assert sorted(sums.sources) == ["a", "a", "b", "b"]
    for row, (source, hour) in enumerate(zip(sums.sources, sums.hours, strict=True)):
        own = batch.vectors[(batch.sources == source) & (batch.times_ms // HOUR_MS == hour)]
        found = sums.counts[row], sums.means[row, 0] - 1e9, sums.variances[row, 0]
        assert found == pytest.approx((12, own.mean() - 1e9, own.var()), abs=1e-5)


@pytest.mark.parametrize("level", [30, 1e9])
@pytest.mark.parametrize("every_hours", [1 / 12, 1 / 600])
def test_an_incident_is_not_usual_after_six_hours_or_the_next_day(level, every_hours):
    minutes = [(72 + at / 6, 72 + (at + 1) / 6) for at in range(36)]
    incident = [readings(hours, level, every_hours=every_hours) for hours in minutes]
    fleet = learned(readings((0, 72)), *incident)
    assert fleet.incidents[:5].tolist() == [
        learning.hour_keys(0, START_MS + hour * HOUR_MS) for hour in range(72, 77)
    ]
    for hours in (78, 79), (96, 102):
        assert scores(fleet, readings(hours, level)).min() > 4
        assert np.median(scores(fleet, readings(hours))) < 2


def test_a_lasting_change_becomes_usual_as_the_model_forgets():
    days = [readings((24 * day, 24 * day + 24), level=30 * (day >= 3)) for day in range(10)]
    later = readings((240, 264), level=30)
    assert np.median(scores(learned(*days), later)) < 1.2


def test_a_new_source_has_no_baseline_until_it_has_been_heard_at_that_hour():
    fleet = learned(readings((0, 48)), readings((48, 51), sources=("a", "new")))
    assert len(scores(fleet, readings((51, 52), sources=("new", "unknown")))) == 0
    assert len(scores(fleet, readings((72, 73), sources=("new", "unknown")))) == 12


def test_one_table_changes_in_an_hour():
    before = learned(readings((0, 48.5)))
    within = before.add(HourSums.of(readings((48.5, 49))), A_DAY)
    after = within.add(HourSums.of(readings((49, 49.5))), A_DAY)
    assert within.baselines is before.baselines
    old, new = before.baselines.tables, after.baselines.tables
    assert [hour for hour in new if new[hour] is not old[hour]] == [0]


def test_sources_past_the_limit_are_counted_until_one_has_gone_for_a_week(monkeypatch):
    monkeypatch.setattr(learning, "_MOST_SOURCES", 2)
    fleet = learned(readings((0, 48), sources="ab"), readings((48, 50), 100, sources="cb"))
    assert (fleet.baselines.sources, fleet.excess) == (("a", "b"), 24)

    fleet = fleet.add(HourSums.of(readings((240, 266), sources="cb")), A_DAY)

    assert (fleet.baselines.sources, fleet.excess) == (("b", "c"), 24)
    assert fleet.counts.tolist() == [12 * 76, 12 * 26]


def test_a_source_is_silent_by_its_own_pace_and_its_own_hours():
    history = [
        readings((0, 60), sources=("steady", "stops")),
        readings((0, 60), sources=("hourly",), every_hours=1),
        *(readings((day + 4, day + 12), sources=("mornings",)) for day in (0, 24, 48)),
    ]
    fleet = learned(Points.concatenate(history), readings((60, 62), sources=("steady",)))
    assert [source for source, _ in fleet.silent()] == ["stops"]
    retired = fleet.add(HourSums.of(readings((62, 96), sources=("steady",))), A_DAY)
    assert retired.silent() == []
