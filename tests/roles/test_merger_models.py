"""A model for each key."""

import json

import numpy as np
import pytest

from ksharp.pipeline.inspect import read_models
from ksharp.roles.claims import read_progress
from ksharp.roles.merger import excess, role
from ksharp.roles.merger import models as merger_models
from ksharp.stored.centers import published_versions
from ksharp.stored.progress import Merged
from tests.support.live_models import HALF_LIFE, WINDOW, MergerRig, points, setup


def test_of_1000_models_only_those_that_change_are_written():
    rig = MergerRig(*setup(2, 1, model_by="key"))
    names = np.repeat(np.arange(1000), 2)
    rig.merge(points(names + np.tile([0, 0.5], 1000), models=names.astype(str)))
    rig.idle()
    documents = rig.documents()
    assert len(documents) == 1000
    for document in documents:
        centers = sorted(cluster["center"][0] for cluster in document["clusters"])
        assert centers == [int(document["model"]), int(document["model"]) + 0.5]

    rig.restart()
    state_records = len(rig.log.history(rig.names.state))
    rig.merge(points([7], models="7"))
    rig.merge(rejected=1)
    assert len(rig.observer.restores[0].merger.results) == 1000
    later = [(one["model"], one["count"], one["rejected"]) for one in rig.documents()[1000:]]
    assert later == [("7", 3, 0), ("7", 3, 1)]
    assert len(rig.log.history(rig.names.state)) - state_records < 10


def test_models_past_the_limit_go_to_the_rejects_with_their_counts():
    rig = MergerRig(*setup(1, 1, model_by="key"), max_models=2)
    rig.merge(points([1, 2, 3, 3, 3], models=list("abccc")))
    assert rig.observer.reports[0].rejects == {"too_many_models": 1}
    assert rig.observer.reports[0].records == {"rejected": 1}
    rig.restart()
    document = rig.merge(points([4, 4, 1], models=list("dda")))

    assert (document["model"], document["count"], document["excess_vectors"]) == ("a", 2, 5)
    rejects = rig.log.read(rig.names.rejects)
    assert [json.loads(reject.value()) for reject in rejects] == [{"c": 3}, {"d": 2}]
    assert [reject.key() for reject in rejects] == [b"c", b"d"]
    assert dict(rejects[0].headers())["ksharp.detail"].startswith(b"3 vectors of model 'c'")
    assert read_progress(rig.log.store, rig.names).merged == Merged({0: 8}, 2, True, ("a", 2))


def test_a_flood_of_models_is_told_in_few_bytes_and_no_result_is_lost(monkeypatch, caplog):
    monkeypatch.setattr(excess, "_MOST_MODELS", 100)
    rig = MergerRig(*setup(1, 1, model_by="key"), max_models=1)
    rig.merge(points([0], models="0"))
    names = np.arange(1000).astype(str)
    assert rig.merge(points(np.arange(1000), models=names))["count"] == 1
    rig.restart()
    rig.idle()

    assert (rig.newest()["count"], rig.newest()["excess_vectors"]) == (2, 999)
    assert "turned away 999 vectors of model '1' and 998 others" in caplog.text
    rejects = rig.log.read(rig.names.rejects)
    told = {name: n for reject in rejects for name, n in json.loads(reject.value()).items()}
    assert told == dict.fromkeys(names[1:], 1)
    headers = [name.encode() + value for reject in rejects for name, value in reject.headers()]
    input_bytes = sum(len(name) + 10 for name in names)  # a key, and one number in msgpack
    assert sum(map(len, [*headers, *(reject.value() for reject in rejects)])) < input_bytes


@pytest.mark.parametrize("forgetting", [WINDOW, HALF_LIFE])
def test_the_idlest_model_gives_its_place_to_a_newcomer(forgetting):
    rig = MergerRig(*setup(2, 1, forgetting, model_by="key"), max_models=2)
    rig.merge(points([1, 2], 1, models="idle"))
    rig.merge(points([1, 2], 0, models="idlest"))
    assert rig.merge(points([5], 2, models="too soon"))["excess_vectors"] == 1

    document = rig.merge(points([5, 6], 72, models="new"))

    assert (document["model"], document["count"], document["excess_vectors"]) == ("new", 2, 1)
    rig.restart()
    rig.idle()
    assert list(published_versions(rig.log.read(rig.names.centers))) == ["idle", "new"]
    assert read_models(rig.log.store, rig.names).results.keys() == {"idle", "new"}


def test_a_model_keeps_its_place_when_its_data_comes_with_a_newcomers():
    rig = MergerRig(*setup(2, 1, WINDOW, model_by="key"), max_models=1)
    rig.merge(points([1, 2], 0, models="old"))
    document = rig.merge(points([5, 1, 2], 100, models=["new", "old", "old"]))
    assert (document["model"], document["count"], document["excess_vectors"]) == ("old", 4, 1)


def test_a_model_that_returns_repeats_no_version_or_id():
    rig = MergerRig(*setup(2, 1, WINDOW, model_by="key"), max_models=1)
    for turn, name in enumerate("aababa"):
        rig.merge(points([1, 2], 100 * turn, models=name))
        rig.restart()

    documents = [one for one in rig.documents() if one["model"] == "a"]
    assert [(one["version"], one["count"]) for one in documents] == [(1, 2), (2, 4), (3, 2), (4, 2)]
    ids = [[cluster["id"] for cluster in one["clusters"]] for one in documents]
    assert ids == [[0, 1], [0, 1], [2, 3], [4, 5]]


def test_many_large_models_are_published_in_rounds_that_a_kill_may_part(monkeypatch):
    monkeypatch.setattr(merger_models, "_NUMBERS_PER_ROUND", 4)
    rig = MergerRig(*setup(2, 1, model_by="key"))
    committed = rig.observer.committed

    def die_after_a_round(report):
        committed(report)
        if report.merger.results:
            raise SystemExit

    rig.observer.committed = die_after_a_round
    with pytest.raises(SystemExit):
        rig.merge(points(np.arange(7), models=list("abcdefg")))
    assert len(rig.documents()) == 2
    assert not getattr(read_progress(rig.log.store, rig.names).merged, "covered", {}).get(0)

    rig.restart()
    rig.idle()
    assert [len(report.merger.results) for report in rig.observer.reports] == [2, 2, 1]
    published = [(one["model"], one["version"], one["count"]) for one in rig.documents()]
    assert published == [(name, 1, 1) for name in "abcdefg"]
    assert read_progress(rig.log.store, rig.names).merged == Merged({0: 7}, 7, False, ("g", 1))


def test_the_cells_of_many_large_models_are_saved_before_the_interval_ends(monkeypatch):
    monkeypatch.setattr(role, "_MOST_UNSAVED_NUMBERS", 5)
    rig = MergerRig(*setup(1, 1, model_by="key"))
    rig.merge(points([0], models="a"))
    rig.merge(points(np.arange(5), models=list("abcde")))
    assert (rig.observer.reports[1].vectors, rig.observer.reports[1].merger.results) == (5, [])
    rig.restart()
    rig.idle()
    assert [one["count"] for one in rig.documents()] == [1, 2, 1, 1, 1, 1]
