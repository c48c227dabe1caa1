"""An incident is announced once and soon. A cycle is never announced."""

import numpy as np
import pytest

from ksharp.core.model.spikes import Spike, find_spikes, unannounced
from ksharp.core.model.timeline import Timeline
from ksharp.core.time_counts import DAY, HOUR, WEEK, step_edges
from ksharp.units import MINUTE_MS

K, START = 12, 28_333_440  # a midnight, in minutes
MINUTES = np.arange(WEEK)
WAVE = np.sin(2 * np.pi * MINUTES / DAY + np.arange(K)[:, None])
FIRST = np.arange(K)[:, None] == 0
RATES = {
    "steady": np.ones((K, WEEK)),
    "a cycle in volume": np.tile(1 + 0.8 * WAVE[0], (K, 1)),
    "a cycle in shares": np.exp(WAVE),
    "an hourly job": 1 + 40 * FIRST * (MINUTES % HOUR == 0),
    "the others fall silent": np.where(MINUTES > 3 * DAY, FIRST, 1),
}


def events(counts, minutes):
    """Each spike that is announced, with the minute at which it is."""
    totals, announced = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0))), ()
    for now in minutes:
        edges = step_edges(START + now - 1)
        edges = edges[edges >= START]
        timeline = Timeline(edges * MINUTE_MS, np.arange(K), np.diff(totals[:, edges - START]))
        new, announced = unannounced(find_spikes(timeline), announced, K)
        yield from ((now, spike) for spike in new)


@pytest.mark.parametrize("records", [10**4, 10**6])
@pytest.mark.parametrize("shape", RATES)
def test_a_healthy_week_has_no_spike(shape, records):
    counts = np.random.default_rng(0).poisson(RATES[shape] * records / K / WEEK)
    assert list(events(counts, range(100, WEEK, 173))) == []


def test_a_nightly_job_is_news_only_on_its_first_night():
    rates = 1 + 20 * FIRST * (MINUTES % DAY // 30 == 10)
    [(now, _)] = events(np.random.default_rng(0).poisson(rates), range(100, WEEK, 173))
    assert now < DAY


@pytest.mark.parametrize("start", [5 * HOUR + 17, 3 * DAY + 40])
def test_an_incident_is_announced_once_within_forty_records(start):
    rng = np.random.default_rng(0)
    counts = rng.poisson(RATES["a cycle in volume"] / K)
    own = rng.poisson(190 / (6 * HOUR) * (start <= MINUTES) * (start + 6 * HOUR > MINUTES))
    counts[5] += own
    [(now, spike)] = events(
        counts, [*range(start, start + 2 * HOUR, 5), *range(start + 3 * HOUR, WEEK, 211)]
    )
    assert spike.cluster == 5
    assert own[:now].sum() <= 40
    [(_, whole)] = events(counts, [WEEK])
    assert whole.records - whole.expected == pytest.approx(own.sum(), rel=0.15)


def test_an_incident_that_gets_a_cluster_of_its_own_is_not_announced_again():
    first = Spike(3, 0, 3_600_000, 30, 2.0)
    _, announced = unannounced([first], (), next_id=10)
    heir, unrelated = first._replace(cluster=10), first._replace(cluster=4)
    assert unannounced([heir, unrelated], announced, next_id=11)[0] == [unrelated]
