import msgpack
import pytest

from ksharp.errors import KsharpError
from tests.support.memory_loop import turn_until
from tests.support.memory_pipeline import MemoryPipeline
from tests.support.schemas import validate


def vectors(*xs):
    return [msgpack.packb([float(x), 0.0]) for x in xs]


def all_roles(pipeline):
    return [pipeline.loop(role) for role in ("labeller", "worker", "merger")]


def labels_when(count, pipeline, loops):
    turn_until(lambda: len(pipeline.labels()) >= count, *loops)
    return pipeline.labels()


def test_labels_give_the_distance_and_an_outlier_score():
    pipeline = MemoryPipeline()
    pipeline.send(vectors(-2, 2, 99, 101))
    loops = all_roles(pipeline)
    labels_when(4, pipeline, loops)
    pipeline.send(vectors(6, 94))

    labels = labels_when(6, pipeline, loops[:1])

    assert [label["distance"] for label in labels] == pytest.approx([2, 2, 1, 1, 6, 6])
    scores = [label["outlier_score"] for label in labels]
    assert max(scores[:4]) < 2.5 < min(scores[4:])
    low, high = labels[0]["cluster"], labels[2]["cluster"]
    assert [label["cluster"] for label in labels] == [low, low, high, high, low, high]


def test_it_follows_new_centers_and_restarts_at_the_newest():
    pipeline = MemoryPipeline()
    labeller, *others = all_roles(pipeline)
    for version in 1, 2, 3:
        pipeline.send(vectors(version))
        turn_until(lambda: len(pipeline.documents()) == version, *others)  # noqa: B023
        if version == 3:
            labeller.close()
            labeller = pipeline.loop("labeller")
        labels_when(version, pipeline, [labeller])

    assert [label["version"] for label in pipeline.labels()] == [1, 2, 3]


@pytest.mark.parametrize("batch_vectors", [1, 100])
def test_every_record_gets_a_label_in_order(monkeypatch, batch_vectors):
    monkeypatch.setattr("ksharp.roles.labeller.BATCH_VECTORS", batch_vectors)
    pipeline = MemoryPipeline()
    pipeline.send([msgpack.packb([[0.0, 0.0], [float("inf"), 0.0], [1.0, 1.0]]), None, b"\xc1"])

    labels = labels_when(5, pipeline, all_roles(pipeline))

    assert [(one["offset"], one["row"], one["reason"]) for one in labels] == [
        (0, 0, None),
        (0, 1, "not_finite"),
        (0, 2, None),
        (1, None, "skipped"),
        (2, None, "malformed"),
    ]
    for label in labels:
        validate(label, "label")


def test_a_model_past_the_limit_blocks_nothing():
    pipeline = MemoryPipeline(model_by="key", max_models=2)
    for key in b"a", b"b", b"c", b"a":
        pipeline.send(vectors(1), key=key)

    labels = labels_when(4, pipeline, all_roles(pipeline))

    assert [(one["model"], one["reason"]) for one in labels] == [
        ("a", None),
        ("b", None),
        ("c", "no_model"),
        ("a", None),
    ]


def test_a_model_that_the_workers_never_saw_blocks_nothing():
    pipeline = MemoryPipeline(model_by="key")
    pipeline.send(vectors(1), key=b"before the workers' start")
    loops = [
        pipeline.loop("labeller"),
        pipeline.loop("worker", start="latest"),
        pipeline.loop("merger"),
    ]
    pipeline.send(vectors(1), key=b"after")

    labels = labels_when(2, pipeline, loops)

    assert [label["reason"] for label in labels] == ["no_model", None]


def test_a_key_too_large_for_the_labels_topic_is_left_out():
    pipeline = MemoryPipeline()
    pipeline.log.create_topic(pipeline.names.labels, limit_bytes=40_000)
    pipeline.send(vectors(1), key=b"k" * 50_000)

    labels_when(1, pipeline, all_roles(pipeline))

    assert pipeline.log.read(pipeline.names.labels)[0].key() is None


def test_a_labeller_that_started_first_refuses_centers_of_another_metric():
    pipeline = MemoryPipeline()
    labeller = pipeline.loop("labeller", metric="cosine")
    turn_until(lambda: pipeline.heard["labeller"].restores, labeller)
    pipeline.send(vectors(1))

    with pytest.raises(KsharpError, match="--metric euclidean"):
        labels_when(1, pipeline, [labeller, pipeline.loop("worker"), pipeline.loop("merger")])


def test_a_model_whose_only_summary_was_lost_between_tiers_blocks_nothing():
    pipeline = MemoryPipeline(model_by="key", tiers=2)
    log, between = pipeline.log, pipeline.names.tier_input(2)
    worker, tier = pipeline.loop("worker"), pipeline.loop("worker", tier=2)
    pipeline.send(vectors(1), key=b"lost")
    turn_until(lambda: log.read(between), worker)
    [summary] = log.read(between)
    log.delete_records(between, summary.partition(), summary.offset() + 1)
    pipeline.send(vectors(1), key=b"kept")

    loops = [worker, tier, pipeline.loop("merger"), pipeline.loop("labeller")]
    labels = labels_when(2, pipeline, loops)

    assert [label["reason"] for label in labels] == ["no_model", None]
    assert pipeline.documents()[-1]["missed_summary_offsets"] == 1


def test_only_the_partition_of_a_new_model_waits_and_it_says_so(caplog):
    pipeline = MemoryPipeline(partitions=2, model_by="key")
    labeller, worker, merger = all_roles(pipeline)
    pipeline.send(vectors(1), key=b"old")
    labels_when(1, pipeline, [labeller, worker, merger])
    for partition, key in (0, b"old"), (0, b"new"), (0, b"old"), (1, b"old"), (1, b"old"):
        pipeline.send(vectors(2), partition, key=key)

    turn_until(lambda: "first centers of model 'new'" in caplog.text, labeller, worker)

    def sources():
        return [(one["partition"], one["offset"], one["model"]) for one in pipeline.labels()]

    assert sources() == [(0, 0, "old"), (0, 1, "old"), (1, 0, "old"), (1, 1, "old")]
    labels_when(6, pipeline, [labeller, merger])
    assert sources()[2:4] == [(0, 2, "new"), (0, 3, "old")]
    assert all(label["reason"] is None for label in pipeline.labels())


@pytest.fixture
def keyed():
    """A pipeline that knows the model `old`, and its loops."""
    pipeline = MemoryPipeline(model_by="key")
    loops = all_roles(pipeline)
    pipeline.send(vectors(1), key=b"old")
    labels_when(1, pipeline, loops)
    return pipeline, *loops


def outcomes(labels):
    return [(one["model"], one["reason"]) for one in labels]


def test_without_a_merger_new_models_hold_back_known_ones_for_one_minute_in_all(keyed, caplog):
    pipeline, labeller, worker, merger = keyed
    began_s = pipeline.log.now_s
    for key in b"new", b"old", b"newer", b"old":
        pipeline.send(vectors(2), key=key)

    labels = labels_when(5, pipeline, [labeller, worker])

    assert 60 <= pipeline.log.now_s - began_s < 65
    assert outcomes(labels[1:]) == [
        *(("new", "no_model"), ("old", None), ("newer", "no_model"), ("old", None))
    ]
    assert "gave up on the first centers of model 'new'" in caplog.text

    turn_until(lambda: len(pipeline.documents()) == 4, labeller, worker, merger)
    pipeline.send(vectors(2), key=b"newest")
    labels = labels_when(6, pipeline, [labeller, worker, merger])
    assert outcomes(labels[5:]) == [("newest", None)]


def test_the_first_model_is_awaited_however_long_it_takes():
    pipeline = MemoryPipeline(model_by="key")
    labeller = pipeline.loop("labeller")
    pipeline.send(vectors(1), key=b"first")
    turn_until(lambda: pipeline.log.now_s > 100, labeller)

    loops = [labeller, pipeline.loop("worker"), pipeline.loop("merger")]
    assert outcomes(labels_when(1, pipeline, loops)) == [("first", None)]


@pytest.mark.parametrize(("age_s", "reason"), [(3600, None), (0, "no_model")])
def test_only_a_backlog_waits_on_while_the_merger_gets_further(keyed, monkeypatch, age_s, reason):
    pipeline, labeller, worker, merger = keyed
    time_ms = pipeline.log.clock().wall_ms - 1000 * age_s
    pipeline.send(vectors(*range(30)), key=b"old", time_ms=time_ms)
    pipeline.send(vectors(2), key=b"new", time_ms=time_ms)
    labels_when(31, pipeline, [labeller])
    monkeypatch.setattr("ksharp.roles.worker.Worker.room", lambda _: 1)

    def slowly():
        pipeline.log.advance(3)
        return len(pipeline.labels()) == 32

    turn_until(slowly, labeller, worker, merger)

    assert outcomes(pipeline.labels()[31:]) == [("new", reason)]
