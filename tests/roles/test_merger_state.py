"""The merger's state, its audit, and what it does with a log that is not as it should be."""

from dataclasses import replace

import msgpack
import pytest

from ksharp.errors import KsharpError
from ksharp.pipeline.inspect import read_models
from ksharp.roles.claims import read_progress
from ksharp.stored.progress import offset_output, skip_output
from ksharp.stored.state.state import read_state
from tests.support.live_models import FOREVER, HALF_LIFE, WINDOW, MergerRig, points, setup


@pytest.fixture
def rig():
    return MergerRig(*setup(2, 2, cells=40, cell_budget=480), limit_bytes=1500)


def noise(rig, hours=None):
    return points(rig.rng.normal(size=(100, 2)), hours)


def covered(rig):
    return read_progress(rig.log.store, rig.names).merged.covered


def test_a_kill_before_the_commit_loses_and_doubles_nothing(rig):
    rig.merge(noise(rig))
    rig.send(noise(rig))
    rig.loop.turn()
    rig.log.forget_offsets(rig.names.merger_group)
    rig.restart()
    document = rig.merge(noise(rig))
    assert (document["version"], document["count"], document["weight"]) == (2, 300, 300)


@pytest.mark.parametrize("forgetting", [FOREVER, HALF_LIFE, WINDOW])
def test_the_compacted_state_levels_off(forgetting):
    limit_bytes = 6000 if forgetting else 1500  # Counts by time make each block larger.
    rig = MergerRig(*setup(2, 2, forgetting, cells=40, cell_budget=480), limit_bytes=limit_bytes)
    topic, sizes = rig.names.state, []
    for step in range(120):
        if step % 17 == 16:
            rig.restart()
        rig.merge(noise(rig, step / 4 if forgetting else None))
        rig.log.compact(topic)
        live = [record for record in rig.log.read(topic) if record.key() != b"manifest"]
        sizes.append(sum(len(record.value() or b"") for record in live))
        assert rig.observer.reports[-1].merger.state_bytes == sizes[-1]
    assert rig.newest()["count"] == 12_000
    assert max(sizes[60:]) <= 1.2 * max(sizes[:60])
    assert len({record.key() for record in rig.log.history(topic)}) < 100
    written_bytes = sum(len(record.value() or b"") for record in rig.log.history(topic))
    assert written_bytes < 0.5 * sum(sizes)


def test_a_reader_that_stops_anywhere_sees_one_whole_commit(rig):
    for _ in range(16):
        rig.merge(noise(rig))
    records, counts = rig.log.read(rig.names.state), set()
    for end in range(len(records) + 1):
        for model in read_state(records[:end]).models:
            assert model.count == model.summary().weight == model.result.count
            counts.add(model.count)
    assert len(counts) == 16


def test_a_live_pipelines_models_can_be_read(rig):
    with pytest.raises(KsharpError, match="no result yet"):
        read_models(rig.log.store, rig.names)
    document = rig.merge(noise(rig))
    spec, models, results, _ = read_models(rig.log.store, rig.names)
    assert (spec, models["default"].summary().weight) == (rig.spec, 100)
    assert results["default"].centers.tolist() == [one["center"] for one in document["clusters"]]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"\xff\xfe", "expected `object`, got `int`"),
        (None, "expected msgpack"),
        (b"\x81\xa6schema\x63", "newer"),
    ],
)
def test_an_unreadable_summary_stops_the_merger_until_it_is_skipped(rig, value, cause):
    rig.merge(noise(rig))
    offset = rig.log.ends(rig.names.summaries)[0]
    rig.encode(noise(rig))
    rig.produce([value])
    rig.send(noise(rig))
    for _ in range(2):
        with pytest.raises(KsharpError, match=f"{cause}.*ksharp skip-summary --offset {offset}$"):
            rig.settle()
        rig.restart()

    worker_offset = offset_output(rig.names, rig.names.worker_group(), 0, rig.input_offset)
    rig.log.store.write([skip_output(rig.names, rig.names.summaries, 0, offset), worker_offset])
    rig.idle()
    document = rig.newest()
    assert (document["count"], document["skipped_summaries"]) == (200, 1)
    assert (document["gap_offsets"], covered(rig)) == (100, {0: 300})


def test_a_readable_summary_is_not_lost_to_a_mistyped_skip(rig):
    rig.log.store.write([skip_output(rig.names, rig.names.summaries, 0, 0)])
    assert rig.merge(noise(rig))["count"] == 100


@pytest.mark.parametrize(
    ("writes", "cause"),
    [
        ([(b"manifest", msgpack.packb({"schema": 4}))], "newer ksharp"),
        ([(b"ledger/0", b"junk")], "belong to no manifest"),
        ([(b"manifest", None)], "expected msgpack"),
    ],
)
def test_a_damaged_or_newer_state_stops_the_merger_and_is_left_alone(rig, writes, cause):
    rig.merge(noise(rig))
    for key, value in writes:
        rig.log.produce(rig.names.state, [value], key=key)
    end = rig.log.ends(rig.names.state)
    rig.restart()
    with pytest.raises(KsharpError, match=f"pipe.state cannot be read.*{cause}.*new --name"):
        rig.merge(noise(rig))
    assert rig.log.ends(rig.names.state) == end


def test_a_state_that_was_written_during_the_read_is_read_again(rig, monkeypatch):
    rig.merge(noise(rig))
    read = rig.log.store.read

    def torn_read(topic):
        if topic != rig.names.state:
            return read(topic)
        monkeypatch.undo()
        *records, manifest = read(topic)
        rig.log.produce(topic, [manifest.value()], key=manifest.key())
        return iter([*records[1:], manifest])

    monkeypatch.setattr(rig.log.store, "read", torn_read)
    rig.restart()
    assert rig.merge(noise(rig))["count"] == 200
    assert len(rig.observer.failures) == 1


def test_state_binds_its_meaning_only_once_it_has_a_model(rig):
    rig.merge(rejected=5)
    rig.spec, rig.params = setup(2, 1)
    rig.restart()
    assert rig.merge(points([1]))["rejected"] == 5
    rig.spec = replace(rig.spec, forgetting=HALF_LIFE)
    rig.restart()
    with pytest.raises(KsharpError, match="runs with no --half-life"):
        rig.idle()


def test_summaries_lost_to_retention_show_in_log_report_and_document(rig, caplog):
    rig.merge(noise(rig))
    start = rig.log.ends(rig.names.summaries)[0]
    rig.send(noise(rig))
    end = rig.log.ends(rig.names.summaries)[0]
    rig.log.delete_records(rig.names.summaries, 0, below=end)
    document = rig.merge(noise(rig))
    assert (document["count"], document["missed_summary_offsets"]) == (200, end - start)
    assert document["gap_offsets"] == rig.observer.reports[-1].merger.gap_offsets == 100
    assert rig.observer.reports[-1].records["missed"] == end - start
    assert "100 input offsets are in no summary" in caplog.text


def test_a_gap_closes_when_its_summary_comes_late(rig):
    first, second = rig.encode(noise(rig)), rig.encode(noise(rig))
    rig.produce(second)
    assert (rig.settle()["gap_offsets"], covered(rig)) == (100, {0: 0})
    rig.restart()
    rig.produce(first)
    assert (rig.settle()["gap_offsets"], covered(rig)) == (0, {0: 200})


def test_a_summary_that_comes_twice_is_never_merged(rig):
    rig.produce(rig.encode(noise(rig)[:10]) * 2)
    with pytest.raises(KsharpError, match=r"10 of .* merged already.*skip-summary --offset 1$"):
        rig.settle()
    rig.log.store.write([skip_output(rig.names, rig.names.summaries, 0, 1)])
    rig.restart()
    document = rig.settle()
    assert (document["count"], document["skipped_summaries"]) == (10, 1)


def test_the_inputs_start_may_become_known_after_the_merger_has_begun():
    rig = MergerRig(*setup(2, 2), pinned=False)
    rig.merge(noise(rig))
    assert covered(rig) == {}
    rig.claim_origin()
    rig.idle()
    assert (covered(rig), rig.newest()["version"]) == ({0: 100}, 1)
