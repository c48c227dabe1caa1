"""Changing the half-life of a running pipeline."""

from dataclasses import replace

import numpy as np
import pytest

from ksharp.core.forgetting import Forgetting
from ksharp.errors import KsharpError
from ksharp.roles.merger import models as merger_models
from ksharp.stored.vectors import pack_vectors
from tests.roles.test_given_centers import await_count, by_id
from tests.support.live_models import HALF_LIFE, HOUR_MS, MergerRig, points, setup
from tests.support.memory_loop import turn_until
from tests.support.memory_pipeline import MemoryPipeline

SHORTER = {"half_life_s": 60.0, "half_life_was_s": 600.0}


def send(pipeline, age_s):
    time_ms = pipeline.start_ms - 1000 * age_s
    pipeline.send(pack_vectors(np.array([[0.0, 0], [100, 100]])), time_ms=time_ms)


@pytest.fixture
def pipeline():
    """Its first result is published, and a summary of the old half-life waits for the merger."""
    pipeline = MemoryPipeline(half_life_s=600.0)
    pipeline.start_ms = pipeline.log.clock().wall_ms
    worker, merger = pipeline.loop("worker"), pipeline.loop("merger")
    send(pipeline, 720)
    send(pipeline, 120)
    await_count(pipeline, 4, worker, merger)
    merger.close()
    send(pipeline, 120)
    turn_until(lambda: len(pipeline.heard["worker"].reports) == 2, worker)
    worker.close()
    return pipeline


def test_weights_and_ids_stay_and_then_fade_at_the_new_pace(pipeline):
    before = pipeline.documents()[-1]
    worker, merger = pipeline.loop("worker", **SHORTER), pipeline.loop("merger", **SHORTER)
    changed = await_count(pipeline, 6, worker, merger)
    assert (changed["half_life_ms"], changed["weight"]) == (60_000, pytest.approx(1 + 2 + 2))

    merger.close()
    send(pipeline, 0)
    later = await_count(pipeline, 8, worker, pipeline.loop("merger", **SHORTER))
    assert later["weight"] == pytest.approx(5 / 4 + 2)
    assert by_id(later) == by_id(before)


@pytest.mark.parametrize("changes", [{}, {"half_life_was_s": 30.0}, SHORTER | {"dim": 3}])
def test_it_never_changes_by_accident(pipeline, changes):
    with pytest.raises(KsharpError, match=r"--half-life-was 10m|--dim 2"):
        pipeline.loop("worker", **{"half_life_s": 60.0} | changes)
    await_count(pipeline, 6, pipeline.loop("merger"))


@pytest.mark.parametrize("claimed_again", [False, True])
def test_it_changes_though_the_progress_topic_was_lost(pipeline, claimed_again):
    pipeline.log.remake_topic(pipeline.names.progress)
    if claimed_again:
        pipeline.loop("merger").close()
    assert await_count(pipeline, 6, pipeline.loop("merger", **SHORTER))["half_life_ms"] == 60_000


def test_afterwards_the_old_half_life_is_refused(pipeline):
    pipeline.loop("worker", **SHORTER)
    with pytest.raises(KsharpError, match="runs with --half-life 1m"):
        pipeline.loop("worker")


def test_all_models_are_converted_once_though_a_kill_parts_their_results(monkeypatch):
    rig = MergerRig(*setup(1, 1, HALF_LIFE, model_by="key"), former_half_life_ms=HOUR_MS)
    rig.merge(points([1, 2, 3], 3.5, models=list("abc")))
    monkeypatch.setattr(merger_models, "_NUMBERS_PER_ROUND", 1)
    rig.spec = replace(rig.spec, forgetting=Forgetting(half_life_ms=7 * HOUR_MS))
    rig.restart()
    rig.die_after_next_commit()
    assert len(rig.documents()) == 4
    rig.restart()
    rig.idle()
    changed = [(one["half_life_ms"], one["weight"]) for one in rig.documents()[3:]]
    assert changed == [(7 * HOUR_MS, pytest.approx(1))] * 3
