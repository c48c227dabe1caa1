"""More changed models than an emit has time to solve."""

import numpy as np
import pytest

from ksharp.core.model.model import Model
from ksharp.pipeline.jobs import SET_UP
from ksharp.roles.claims import read_progress
from ksharp.roles.merger import schedule
from ksharp.stored.vectors import pack_vectors
from tests.support.live_models import MergerRig, points, setup
from tests.support.memory_loop import turn_until
from tests.support.memory_pipeline import MemoryPipeline

NAMES = [f"m{number}" for number in range(40)]
SOLVE_S = 0.2


def slow_solves(monkeypatch, log):
    """Each takes SOLVE_S by the log's clock."""
    next_result = Model.next_result

    def slowly(*arguments):
        log.advance(SOLVE_S)
        return next_result(*arguments)

    monkeypatch.setattr(Model, "next_result", slowly)
    monkeypatch.setattr(schedule, "_FIRST_ALLOWANCE", 1)


@pytest.fixture
def rig(monkeypatch):
    rig = MergerRig(*setup(1, 1, model_by="key"))
    rig.merge(points(np.ones(400), models=NAMES * 10))
    slow_solves(monkeypatch, rig.log)
    rig.restart()
    rig.idle(seconds=0.5)
    return rig


def counts(rig):
    return {document["model"]: document["count"] for document in rig.documents()}


@pytest.mark.slow
def test_solves_take_a_third_of_the_time_and_no_model_starves_beside_a_hot_one(rig):
    began_s, before = rig.log.now_s, len(rig.documents())
    sent = []  # after each summary: the input's offset, and a cold model's count
    while rig.log.now_s < began_s + 80:
        rig.send(points(np.ones(60), models=NAMES + NAMES[-1:] * 20))
        sent.append((rig.input_offset, 11 + len(sent)))
        rig.idle(seconds=0.8)
        merged = read_progress(rig.log.store, rig.names).merged
        covered = max((count for end, count in sent if end <= merged.covered[0]), default=10)
        assert min(counts(rig).values()) >= covered
        assert rig.status().count == sum(counts(rig).values())

    published = [document["model"] for document in rig.documents()[before:]]
    solving = len(published) * SOLVE_S / (rig.log.now_s - began_s)
    assert solving == pytest.approx(1 / 3, abs=0.03)  # the last emit has not had its rest
    assert published.count(NAMES[-1]) > max(map(published.count, NAMES[:-1]))
    assert covered > 10


def test_the_most_changed_goes_first_and_the_rest_follow_through_a_restart(rig):
    before = len(rig.documents())
    rig.merge(points(np.ones(45), models=NAMES + ["m17"] * 5))
    assert [one["model"] for one in rig.documents()[before:]] == ["m0", "m1", "m2", "m17"]
    assert (rig.status().waiting, rig.observer.reports[-1].merger.waiting_models) == (36, 36)
    merged = read_progress(rig.log.store, rig.names).merged
    assert (merged.covered, merged.known) == ({0: 400}, {0: 445})

    rig.restart()
    turn_until(lambda: rig.observer.reports, rig.loop)
    assert read_progress(rig.log.store, rig.names).merged.covered == {0: 400}
    turn_until(lambda: not rig.status().waiting, rig.loop)
    assert (rig.status().count, len(rig.documents()) - before) == (445, 40)
    assert read_progress(rig.log.store, rig.names).merged.covered == {0: 445}


def test_a_busy_model_goes_before_small_ones_that_have_grown_by_more(rig):
    rig.merge(points(np.ones(1000), models="m39"))
    rig.restart()
    before = len(rig.documents())
    rig.merge(points(np.ones(4 * 39 + 100), models=NAMES[:39] * 4 + ["m39"] * 100))
    assert rig.status().waiting
    assert "m39" in [one["model"] for one in rig.documents()[before:]]


def test_a_command_is_not_answered_before_its_document_is_out(rig):
    rig.command("pin", "m30", rig.documents()[30])
    rig.send(points(np.ones(40), models=NAMES))
    rig.command("unpin", "m30")
    assert rig.status().waiting
    assert counts(rig)["m30"] == 11


@pytest.mark.parametrize("max_models", [40, 1000])
def test_a_labeller_waits_for_the_first_results_that_are_still_to_come(monkeypatch, max_models):
    pipeline = MemoryPipeline(model_by="key", max_models=max_models, flush_interval_s=0.5)
    slow_solves(monkeypatch, pipeline.log)
    for name in NAMES:
        pipeline.send(pack_vectors(np.ones((1, 2))), key=name.encode())
    turn_until(lambda: len(pipeline.labels()) == 40, *map(pipeline.loop, SET_UP))

    assert [label["cluster"] for label in pipeline.labels()] == [0] * 40
    assert len({document["made_ms"] for document in pipeline.documents()}) > 5
