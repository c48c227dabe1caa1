"""`--init` and `--centers` in a pipeline."""

import json

import numpy as np
import pytest

from ksharp.core.model.given import given_result
from ksharp.errors import KsharpError
from ksharp.roles.merger import models as merger_models
from ksharp.stored.vectors import pack_vectors
from tests.stored.test_stored_formats import validate_state
from tests.support.documents import load_centers
from tests.support.live_models import MergerRig, points, setup
from tests.support.memory_loop import turn_until
from tests.support.memory_pipeline import MemoryPipeline
from tests.support.schemas import validate


def by_id(document):
    return {one["id"]: np.round(one["center"]).tolist() for one in document["clusters"]}


def await_count(pipeline, count, *loops):
    def reached():
        return [one for one in pipeline.documents() if one["count"] == count]

    return turn_until(reached, *loops)[-1]


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "centers.csv").write_text("id,x,y\n70,90,90\n12,5,5\n")
    return path


def test_given_centers_label_at_once_keep_their_ids_and_are_applied_only_once(table):
    pipeline = MemoryPipeline(init=table)
    worker, merger = pipeline.loop("worker"), pipeline.loop("merger")
    first = await_count(pipeline, 0, merger)
    assert (first["version"], by_id(first)) == (1, {12: [5, 5], 70: [90, 90]})
    validate(first, "centers")

    pipeline.send(pack_vectors(np.zeros((3, 2))))
    assert by_id(await_count(pipeline, 3, worker, merger)) == {12: [0, 0], 70: [90, 90]}
    validate_state(pipeline.log.read(pipeline.names.state))

    merger.close()
    table.unlink()
    merger = pipeline.loop("merger")
    for count in (103, 203):
        pipeline.send(pack_vectors(np.full((100, 2), 100.0)))
        document = await_count(pipeline, count, worker, merger)
        assert by_id(document) == {12: [0, 0], 70: [100, 100]}


def test_given_models_survive_a_kill_between_their_first_rounds(monkeypatch):
    monkeypatch.setattr(merger_models, "_NUMBERS_PER_ROUND", 1)
    document = MergerRig(*setup(1, 1)).merge(points([5]))
    given = [given_result(load_centers(document | {"model": name}), 1) for name in "abc"]
    rig = MergerRig(*setup(1, 1, model_by="key"), first_results=lambda: given)
    rig.die_after_next_commit()
    assert len(rig.documents()) == 1
    rig.restart()
    rig.idle()
    assert [(one["model"], one["version"]) for one in rig.documents()] == [(n, 1) for n in "abc"]


def test_a_dropped_model_is_not_given_again(table):
    given = [given_result(load_centers(MergerRig(*setup(1, 1)).merge(points([5]))), 1)]
    rig = MergerRig(*setup(1, 1), first_results=lambda: given)
    rig.idle()
    rig.command("drop")
    rig.restart()
    rig.idle()
    assert len(rig.documents()) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"k": 3}, "2 centers, but -*k is 3"),
        ({"dim": 3}, "of 3 numbers"),
        ({"model_by": "key"}, "no model"),
    ],
)
def test_centers_that_do_not_fit_stop_the_merger_before_it_writes(table, settings, message):
    pipeline = MemoryPipeline(init=table, **settings)
    with pytest.raises(KsharpError, match=message):
        await_count(pipeline, 0, pipeline.loop("merger"))
    assert not pipeline.log.read(pipeline.names.state)


def test_a_labeller_with_a_file_needs_no_other_role_and_ignores_them(table):
    pipeline = MemoryPipeline()
    labeller = pipeline.loop("labeller", centers=table)
    pipeline.send(pack_vectors(np.array([[0.0, 0], [100, 100]])))
    turn_until(pipeline.labels, labeller)
    await_count(pipeline, 2, pipeline.loop("worker"), pipeline.loop("merger"))
    pipeline.send(pack_vectors(np.array([[99.0, 99]])))
    turn_until(lambda: len(pipeline.labels()) == 3, labeller)
    assert [(one["cluster"], one["version"]) for one in pipeline.labels()] == [
        (12, 0),
        (70, 0),
        (70, 0),
    ]


def test_a_model_that_the_file_lacks_is_not_waited_for(tmp_path):
    document = MergerRig(*setup(1, 2, model_by="key")).merge(points([[1, 1]], models="a"))
    (path := tmp_path / "centers.json").write_text(json.dumps(document))
    pipeline = MemoryPipeline(model_by="key")
    for key in (b"b", b"a"):
        pipeline.send(pack_vectors(np.zeros((1, 2))), key=key)
    labels = turn_until(pipeline.labels, pipeline.loop("labeller", centers=path))
    assert [(one["cluster"], one.get("reason")) for one in labels] == [
        (None, "no_model"),
        (0, None),
    ]
