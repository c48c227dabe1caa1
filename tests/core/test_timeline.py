"""Counts by cluster and event time: exact totals, right shares and bounded size."""

from dataclasses import replace

import numpy as np
import pytest

from ksharp.core.forgetting import Forgetting
from ksharp.core.kernels.nearest import nearest
from ksharp.core.model.timeline import ENTRIES_PER_CELL
from ksharp.core.reduce.pieces import condense, summarize
from ksharp.core.time_counts import DAY, HOUR, MOST_STEPS, WEEK, step_edges
from ksharp.errors import KsharpError
from ksharp.stored.codec import from_msgpack, to_msgpack
from ksharp.stored.summaries import SummaryMessage, SummaryRecord, decode_summary, encode_summary
from tests.support.live_models import FOREVER, HALF_LIFE, WINDOW, clustered, points, setup

PLACES = 20 * np.eye(3)
SMALL = {"chunk_size": 500, "cells": 24, "cell_budget": 96}


def stream(rows, hours, seed=0):
    """Each of three groups has its own hours of the day. Some records come days late."""
    rng = np.random.default_rng(seed)
    times = np.sort(rng.uniform(0, hours, rows))
    vectors = PLACES[(times % 24 // 8).astype(int)] + rng.normal(size=(rows, 3))
    return points(vectors, times)[np.argsort(times + 80 * (rng.random(rows) < 0.05))]


def compared(clusterer, batch):
    """The timeline's counts, and those of labelling each row within its steps."""
    result = clusterer.results()["default"]
    timeline = clusterer.timeline(result)
    inside = batch[batch.times_ms >= timeline.edges_ms[0]]
    steps = np.searchsorted(timeline.edges_ms, inside.times_ms, "right") - 1
    truth = np.zeros_like(timeline.counts)
    np.add.at(truth, (nearest(inside.vectors, result.centers)[0], steps), 1)
    return timeline, truth


def test_steps_are_hours_or_less_for_a_week_and_only_ever_join():
    rng = np.random.default_rng(0)
    for newest in rng.integers(28_000_000, 52_000_000, 50).tolist():
        edges = step_edges(newest)
        assert len(edges) <= MOST_STEPS
        assert np.diff(edges[edges >= newest - WEEK - DAY]).max() == HOUR
        later = step_edges(newest + int(rng.integers(3 * WEEK)))
        assert np.isin(later[later <= newest], edges).all()


@pytest.mark.parametrize("reducer", ["adaptive", "kmeans#"])
@pytest.mark.parametrize("forgetting", [FOREVER, HALF_LIFE, Forgetting(None, 86_400_000, 90_000)])
def test_each_step_has_exactly_its_records(forgetting, reducer):
    batch = stream(4000, 400)
    timeline, truth = compared(
        clustered(*setup(3, 3, forgetting, reducer=reducer, **SMALL), batch), batch
    )
    assert timeline.counts.sum(axis=0).tolist() == truth.sum(axis=0).tolist()
    assert (truth.sum() == len(batch)) == timeline.whole == (not forgetting.window_ms)
    if not forgetting.half_life_ms:
        assert timeline.counts.tolist() == truth.tolist()


def test_counts_are_thinned_within_their_step_and_cluster(monkeypatch):
    batch = stream(30_000, 200)
    batch = replace(batch, times_ms=np.random.default_rng(0).permutation(batch.times_ms))

    def run():
        clusterer = clustered(*setup(3, 3, **SMALL), batch)
        model = clusterer.snapshot().models.by_name["default"]
        entries = sum(len(block.time_counts or ()) for block in model.blocks())
        spare = ENTRIES_PER_CELL * model.cells + MOST_STEPS + 1 - entries
        return compared(clusterer, batch)[0].counts.tolist(), spare

    thinned, spare = run()
    monkeypatch.setattr("ksharp.core.model.model.bound_counts", lambda *_: None)
    unthinned, spare_without = run()
    assert thinned == unthinned
    assert spare >= 0 > spare_without


@pytest.mark.parametrize("forgetting", [FOREVER, WINDOW])
def test_merged_halves_have_the_timeline_of_the_whole(forgetting):
    batch, sizes = stream(2000, 50), setup(3, 3, forgetting, **SMALL)
    first = clustered(*sizes, batch[::2])
    first.merge(clustered(*sizes, batch[1::2]))
    timeline, truth = compared(first, batch)
    assert timeline.counts.sum(axis=0).tolist() == truth.sum(axis=0).tolist()


def test_records_without_a_time_are_counted_apart():
    clusterer = clustered(*setup(1, 1), points([1, 2, 3]))
    assert clusterer.timeline(clusterer.results()["default"]) is None
    clusterer.add(points([4, 5], hours=1))
    timeline = clusterer.timeline(clusterer.results()["default"])
    assert (timeline.counts.tolist(), timeline.undated) == ([[2]], 3)


def test_counts_pass_through_a_tier_and_through_small_records():
    (spec, params), rng, batch = setup(3, 3, **SMALL), np.random.default_rng(0), stream(3000, 30)
    pieces = [
        *summarize(batch[:1500], spec, params, rng),
        *summarize(batch[1500:], spec, params, rng),
    ]
    records = encode_summary(SummaryMessage(condense(pieces, spec, params, rng)), spec, 3000)
    assert len(records) > 2
    assert max(map(len, records)) <= 3000
    counts = [one.summary.time_counts for r in records for one in decode_summary(r, spec).pieces]
    hours = np.concatenate([one.minutes.repeat(one.counts) for one in counts]) // HOUR
    assert sorted(hours.tolist()) == sorted((batch.times_ms // 3_600_000).tolist())


@pytest.mark.parametrize(("key", "count"), [(1, 1), (-1, 1), (2**62, 1), (0, 0), (0, -1)])
def test_damaged_counts_are_refused(key, count):
    spec, params = setup(1, 1)
    pieces = summarize(points([1], hours=0), spec, params, np.random.default_rng(0))
    record = from_msgpack(encode_summary(SummaryMessage(pieces), spec, 3000)[0], SummaryRecord)
    cells = record.pieces[0].cells
    cells.time_keys, cells.time_counts = np.int64(key).tobytes(), np.int64(count).tobytes()
    with pytest.raises(KsharpError, match="counts by time"):
        decode_summary(to_msgpack(record), spec)
