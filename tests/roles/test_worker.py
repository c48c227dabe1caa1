import msgpack
import pytest

from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.errors import KsharpError, TransientError
from ksharp.pipeline.jobs import SET_UP
from ksharp.roles.claims import read_progress
from ksharp.roles.worker import REJECT_BUDGET_BYTES
from ksharp.runtime.records import Batch, Now
from ksharp.stored.progress import skip_output
from ksharp.stored.summaries import decode_summary
from ksharp.stored.tally import Tally
from tests.support.memory_loop import turn_until
from tests.support.memory_pipeline import MemoryPipeline, pipeline_settings
from tests.support.memory_ports import MemorySink

VECTOR = msgpack.packb([1.0, 2.0])
BAD = b"\xc1"


def messages(pipeline):
    records = pipeline.log.read(pipeline.names.summaries)
    return [decode_summary(record.value(), Spec(Space(2))) for record in records]


def work_off(pipeline, *loops):
    """The shipments, once they cover all input."""
    total = sum(pipeline.log.ends(pipeline.names.vectors).values())

    def covered():
        return sum(end - start for one in messages(pipeline) for _, start, end in one.ranges)

    turn_until(lambda: covered() == total, *loops or [pipeline.loop("worker")])
    return messages(pipeline)


def test_chunks_have_a_fixed_size_across_partitions():
    pipeline = MemoryPipeline(partitions=3, chunk_size=100)
    for partition in range(3):
        pipeline.send([VECTOR] * 85, partition)

    assert [one.tally.accepted for one in work_off(pipeline)] == [100, 100, 55]


def test_a_chunk_closes_at_the_record_that_fills_it():
    pipeline = MemoryPipeline(chunk_size=10)
    pipeline.send([VECTOR, BAD, None, *[msgpack.packb([[1.0, 2.0]] * 4)] * 4, BAD])

    first, second = work_off(pipeline)

    assert (first.tally, first.ranges) == (Tally(13, 1, 1), [(0, 0, 6)])
    assert (second.tally, second.ranges) == (Tally(4, 1), [(0, 6, 8)])


def test_a_bad_row_is_rejected_alone():
    pipeline = MemoryPipeline()
    pipeline.send([msgpack.packb([[1.0, 2.0], [float("nan"), 0.0], [3.0, 4.0], [1e30, 0.0]])])

    (message,) = work_off(pipeline)

    assert message.tally == Tally(accepted=2, rejected=2)
    (reject,) = pipeline.log.read(pipeline.names.rejects)
    assert dict(reject.headers())["ksharp.rows"] == b"1,3"


def test_rejects_close_a_chunk_at_their_byte_budget():
    pipeline = MemoryPipeline()
    size_bytes = 900_000
    pipeline.send([VECTOR, *[BAD * size_bytes] * 25, VECTOR])

    tallies = [one.tally for one in work_off(pipeline)]

    assert sum(tallies, Tally()) == Tally(accepted=2, rejected=25)
    assert max(tally.rejected for tally in tallies) == REJECT_BUDGET_BYTES // size_bytes + 1


def test_a_trickle_of_bad_records_stops_a_first_run_too():
    pipeline = MemoryPipeline()
    worker = pipeline.loop("worker")
    for _ in range(9):
        pipeline.send([BAD])
        work_off(pipeline, worker)
    pipeline.send([BAD])

    with pytest.raises(KsharpError, match="None of 10 records"):
        work_off(pipeline, worker)


def test_one_workers_vector_vouches_for_the_others():
    pipeline = MemoryPipeline(partitions=2)
    workers = pipeline.loop("worker"), pipeline.loop("worker")
    pipeline.send([VECTOR], partition=0)
    work_off(pipeline, *workers)
    pipeline.send([BAD] * 50, partition=1)

    assert sum(one.tally.rejected for one in work_off(pipeline, *workers)) == 50


def test_a_partition_of_bad_records_does_not_stop_a_first_run():
    pipeline = MemoryPipeline(partitions=2)
    pipeline.send([BAD] * 50, partition=0)
    pipeline.send([VECTOR], partition=1)
    settings = pipeline_settings(**pipeline.settings)
    job = SET_UP["worker"](pipeline.log.store, settings).job
    worker = job.restore(frozenset({0})).role
    records = [one for one in pipeline.log.read(pipeline.names.vectors) if one.partition() == 0]
    worker.accept(Batch(records, {0: 50}), Now(0, 0))

    job.verify(worker.checkpoint(Now(0, 0)))

    assert read_progress(pipeline.log.store, pipeline.names).proven


def test_a_topic_that_begins_with_bad_records_does_not_stop_a_first_run():
    pipeline = MemoryPipeline()
    pipeline.send([*[BAD * 500_000] * 20, VECTOR])

    assert sum((one.tally for one in work_off(pipeline)), Tally()) == Tally(1, 20)


def test_bad_records_before_the_start_say_nothing_of_the_settings():
    pipeline = MemoryPipeline(start="latest")
    pipeline.send([BAD] * 50)
    worker = pipeline.loop("worker")
    pipeline.send([BAD])

    turn_until(lambda: pipeline.log.read(pipeline.names.rejects), worker)


def test_failed_commits_do_not_multiply_a_first_runs_bad_records(monkeypatch):
    pipeline = MemoryPipeline()
    pipeline.send([BAD] * 3)
    commit, failures = MemorySink.commit, [TransientError("refused")] * 5

    def flaky_commit(*arguments):
        if failures:
            raise failures.pop()
        commit(*arguments)

    monkeypatch.setattr(MemorySink, "commit", flaky_commit)

    assert [one.tally for one in work_off(pipeline)] == [Tally(rejected=3)]
    assert not failures


def test_settings_stay_pinned_once_a_vector_is_accepted():
    pipeline = MemoryPipeline()
    pipeline.send([VECTOR])
    work_off(pipeline)
    pipeline.log.compact(pipeline.names.progress)

    for change, flag in [
        ({"dim": 3}, "--dim 3"),
        ({"scales": (1.0, 2.0)}, "--scales 1.0,2.0"),
        ({"window_s": 60.0}, "--window"),
        ({"model_by": "key"}, "--model-by key"),
    ]:
        with pytest.raises(KsharpError, match=f"this service has {flag}.*new --name"):
            pipeline.loop("worker", **change)


def test_a_name_cannot_move_to_another_topic():
    pipeline = MemoryPipeline(name="shared")
    pipeline.loop("worker")
    pipeline.log.create_topic("other")

    with pytest.raises(KsharpError, match="reads topic vectors, not other"):
        pipeline.loop("worker", topic="other")


def test_offsets_that_an_operator_passes_over_are_missed():
    pipeline = MemoryPipeline()
    pipeline.send([VECTOR] * 10)
    pipeline.log.offsets[pipeline.names.worker_group(), "vectors", 0] = 7

    assert [one.tally for one in work_off(pipeline)] == [Tally(accepted=3, missed=7)]


def test_a_later_tier_stops_at_a_damaged_summary_and_says_how_to_skip_it():
    pipeline = MemoryPipeline(tiers=2)
    pipeline.log.produce(pipeline.names.tier_input(2), [BAD], 0)

    with pytest.raises(KsharpError, match="skip-summary --tier 2 --partition 0 --offset 0"):
        turn_until(lambda: False, pipeline.loop("worker", tier=2))


def test_a_later_tier_skips_only_what_it_cannot_read():
    pipeline = MemoryPipeline(tiers=2)
    topic = pipeline.names.tier_input(2)
    pipeline.log.produce(topic, [BAD], 0)
    pipeline.send([VECTOR] * 3)
    turn_until(lambda: len(pipeline.log.read(topic)) == 2, pipeline.loop("worker"))
    pipeline.log.store.write(
        [
            skip_output(pipeline.names, topic, r.partition(), r.offset())
            for r in pipeline.log.read(topic)
        ]
    )

    (message,) = work_off(pipeline, pipeline.loop("worker", tier=2))

    assert message.tally == Tally(accepted=3, skipped_summaries=1)


def test_a_partition_that_a_broker_does_not_know_yet_is_waited_for(monkeypatch):
    pipeline = MemoryPipeline(partitions=2)
    pipeline.send([VECTOR], partition=1)
    worker = pipeline.loop("worker")
    store, topic = pipeline.log.store, pipeline.names.vectors
    extents, stale = store.extents, [{0: store.extents(topic)[0]}]
    monkeypatch.setattr(
        store, "extents", lambda name: stale.pop() if name == topic and stale else extents(name)
    )

    assert [one.tally for one in work_off(pipeline, worker)] == [Tally(accepted=1)]
    assert not stale
