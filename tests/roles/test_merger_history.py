"""The past results that the merger keeps."""

import json
from itertools import pairwise

import pytest

from ksharp.errors import KsharpError
from ksharp.pipeline.history import PastResults
from ksharp.roles.merger import history
from ksharp.roles.merger.history import History
from ksharp.stored.document import Document
from ksharp.stored.history import read_history
from tests.support.live_models import MergerRig, points, setup, stored
from tests.support.schemas import SCHEMAS


def kept(rig):
    return [(one.model, one.version) for one in read_history(rig.log.read(rig.names.history))]


def test_a_result_is_found_by_version_and_by_time():
    rig = MergerRig(*setup(8, 3, model_by="key"), limit_bytes=1100)
    for _ in range(3):
        rig.merge(points(rig.rng.normal(size=(8, 3)), models="süd/1%"))
    first, second, third = map(Document.from_dict, rig.documents())
    past = PastResults(rig.log.store, rig.names)

    assert len(rig.log.read(rig.names.history)) > 3
    assert past.version(2) == [second]
    assert past.at(second.made_ms - 1) == [first]
    assert past.at(third.made_ms + 1) == [third]
    with pytest.raises(KsharpError, match=r"no result that old.*1, 2, 3"):
        past.at(first.made_ms - 1)


def test_the_budget_holds_through_restarts_and_each_models_newest_stays():
    rig = MergerRig(*setup(1, 1, model_by="key"), history_bytes=6 * 2048)
    rig.merge(points([0], models="quiet"))
    for turn in range(20):
        rig.merge(points([turn], models="busy"))
        if turn % 7 == 0:
            rig.restart()
    assert len(kept(rig)) == 6
    assert {("quiet", 1), ("busy", 1), ("busy", 20)} <= set(kept(rig))


def test_a_week_of_results_is_kept_closer_the_newer_they_are(monkeypatch):
    monkeypatch.setattr(history, "_MOST_RESULTS", 40)
    past, writes = History([], {}, 2**30), []
    for minute in range(10_000):
        part = b'{"schema":1,"version":%d}' % (minute + 1)
        past.add("m", minute + 1, 60_000 * minute, [part], only_copy=False)
        writes += past.take()
    live = {key: value for key, value in dict(writes).items() if value}
    ages = [10_001 - one.version for one in read_history(stored(live.items()))]
    assert (len(ages), ages[0], ages[-3:]) == (40, 10_000, [3, 2, 1])
    assert max(older / newer for older, newer in pairwise(ages)) <= 2


def test_a_large_result_is_copied_now_and_then_and_the_newest_is_still_found(monkeypatch):
    monkeypatch.setattr(history, "_LARGE_BYTES", 1)
    rig = MergerRig(*setup(1, 1))
    for turn in range(12):
        rig.merge(points([turn]))
    past = PastResults(rig.log.store, rig.names)
    assert [one.version for one in past.learned("default")] == [12, 11, 1]
    assert past.version(12) == [Document.from_dict(rig.newest())]


def test_what_was_dropped_while_the_topic_was_out_of_reach_is_erased_later(monkeypatch):
    rig = MergerRig(*setup(1, 1, model_by="key"))
    rig.merge(points([1, 2], models=["a", "b"]))
    with monkeypatch.context() as patch:
        patch.setattr(type(rig.log.store), "has_topic", lambda _, topic: False)
        rig.restart()
        rig.command("drop", "a")
        with pytest.raises(KsharpError, match="history is missing"):
            PastResults(rig.log.store, rig.names).version(7)
    assert kept(rig) == [("a", 1), ("b", 1)]
    rig.restart()
    rig.merge(points([2], models="b"))
    assert kept(rig) == [("b", 1), ("b", 2)]


def test_the_frozen_history_opens():
    pairs = json.loads((SCHEMAS / "examples/history.v1.json").read_bytes())
    records = stored((key.encode(), value and json.dumps(value).encode()) for key, value in pairs)
    [result] = read_history(records, lambda _: True)
    assert (result.model, result.version, result.document().count) == ("north", 2, 6)
