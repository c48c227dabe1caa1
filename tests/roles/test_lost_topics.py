"""A pipeline whose own topics are deleted rebuilds what the others prove, or stops."""

import msgpack
import pytest

from ksharp.errors import KsharpError
from tests.support.memory_loop import turn_until
from tests.support.memory_pipeline import MemoryPipeline


class Run(MemoryPipeline):
    """Ten vectors in, all merged and labelled, and every service still running."""

    def __init__(self, tiers=1):
        super().__init__(partitions=2, model_by="key", tiers=tiers, flush_interval_s=0.5)
        self.loops = {}
        self.start("worker", "merger", "labeller", *["tier"] * (tiers - 1))
        self.feed(10)
        self.until(lambda: len(self.labels()) == 10)

    def start(self, *roles):
        for role in roles:
            self.loops[role] = self.loop("worker", tier=2) if role == "tier" else self.loop(role)

    def stop(self, *roles):
        for role in roles:
            self.loops.pop(role).close()

    def feed(self, count, key=b"a"):
        self.send([msgpack.packb([float(x), 0.0]) for x in range(count)], key=key)

    def until(self, condition):
        turn_until(condition, *self.loops.values())

    def idle(self, seconds=20):
        end_s = self.log.now_s + seconds
        self.until(lambda: self.log.now_s > end_s)

    def newest(self, *fields):
        self.idle()
        return tuple(self.documents()[-1][field] for field in fields)

    def remake(self, *topics):
        for topic in topics:
            self.log.create_topic(topic, len(self.log.ends(topic)))


@pytest.mark.parametrize("running", [True, False])
def test_lost_centers_are_published_again_and_labelling_goes_on(running):
    run = Run()
    [before] = run.documents()
    restarted = [] if running else list(run.loops)
    run.stop("worker", *{*restarted} - {"worker"})
    run.remake(run.names.centers)
    run.start(*{*restarted} - {"worker"})
    run.feed(2)

    assert run.newest("version", "count", "clusters") == (2, 10, before["clusters"])
    assert [label["reason"] for label in run.labels()] == [None] * 12


@pytest.mark.parametrize("lost", [("state",), ("state", "centers"), ("state", "progress")])
@pytest.mark.parametrize("running", [True, False])
def test_a_lost_state_stops_the_merger_before_it_publishes(lost, running):
    run = Run()
    run.stop("worker", "labeller", *[] if running else ["merger"])
    run.remake(*(getattr(run.names, topic) for topic in lost))
    run.start(*[] if running else ["merger"])
    published = run.documents()
    with pytest.raises(KsharpError, match=r"state was deleted or set back.*new --name"):
        run.idle()
    assert run.documents() == published


@pytest.mark.parametrize("tiers", [1, 2])
@pytest.mark.parametrize("groups_too", [True, False])
def test_lost_progress_is_rebuilt_from_the_state_and_unmerged_summaries(tiers, groups_too, caplog):
    run = Run(tiers)
    run.stop("merger", "labeller", *["tier"] * (tiers - 1))
    run.feed(5)
    run.idle()
    run.stop("worker")
    run.feed(3)
    run.remake(run.names.progress)
    if groups_too:
        run.log.offsets.clear()
    run.start("worker", "merger", *["tier"] * (tiers - 1))

    assert run.newest("count", "missed", "gap_offsets", "overlap_offsets") == (18, 0, 0, 0)
    assert "has lost the offsets of ksharp-vectors.workers" in caplog.text
    if groups_too:
        with pytest.raises(KsharpError, match=r"Delete \S+labels to label all records again"):
            run.start("labeller")
    else:
        run.start("labeller")
        run.idle()
        assert [label["offset"] for label in run.labels()] == list(range(18))


def test_lost_progress_does_not_let_other_settings_in():
    run = Run()
    run.stop(*run.loops)
    run.remake(run.names.progress)
    with pytest.raises(KsharpError, match="runs with --metric euclidean"):
        run.loop("worker", metric="cosine")
    run.start("worker", "merger")
    run.feed(2)
    assert run.newest("count") == (12,)


def test_a_service_says_which_of_its_topics_is_gone():
    run = Run()
    run.log.delete_topic(run.names.centers)
    with pytest.raises(KsharpError, match=r"centers was deleted\. Start the service again"):
        run.idle()


def test_running_services_outlive_their_progress():
    run = Run(tiers=2)
    run.remake(run.names.progress)
    run.feed(5, key=b"new")
    assert run.newest("model", "count", "missed", "gap_offsets") == ("new", 5, 0, 0)
    assert [label["offset"] for label in run.labels() if not label["reason"]] == list(range(15))


def test_summaries_left_from_an_earlier_run_are_not_taken_for_this_one():
    run = Run()
    run.stop(*run.loops)
    run.remake(run.names.progress, run.names.state, run.names.centers)
    with pytest.raises(KsharpError, match="summaries is left from an earlier run"):
        run.start("worker")


@pytest.mark.parametrize(("tiers", "reader"), [(1, "merger"), (2, "tier")])
@pytest.mark.parametrize("loss", ["topic", "records"])
def test_lost_summaries_show_at_once_and_cost_nothing_else(tiers, reader, loss):
    run = Run(tiers)
    topic = run.names.tier_output(1, tiers)
    run.stop(reader)
    run.feed(4, key=b"lost")
    run.idle()
    assert run.heard["labeller"].waits_s.keys() == {0}
    if loss == "topic":
        run.remake(topic)
    else:
        for partition, end in run.log.ends(topic).items():
            run.log.delete_records(topic, partition, end)
    run.start(reader)

    assert run.newest("count", "gap_offsets") == (10, 4)
    assert [label["reason"] for label in run.labels()[10:]] == ["no_model"] * 4
    assert not run.heard["labeller"].waits_s
    run.feed(3)
    assert run.newest("count", "gap_offsets") == (13, 4)


def test_a_summary_that_waits_in_a_tier_is_not_given_up():
    run = Run(tiers=2)
    run.stop("tier")
    run.feed(4, key=b"late")
    assert (run.newest("gap_offsets"), len(run.labels())) == ((0,), 10)
    run.start("tier")
    run.idle()
    assert [label["reason"] for label in run.labels()] == [None] * 14


def test_summaries_are_deleted_once_merged_and_no_sooner():
    run = Run(tiers=2)
    run.stop("merger")
    run.feed(4)
    run.idle()
    assert not run.log.read(run.names.tier_input(2))
    assert len(run.log.read(run.names.summaries)) == 1
    run.start("merger")
    assert (run.newest("count"), run.log.read(run.names.summaries)) == ((14,), [])


def test_a_labeller_follows_a_model_into_the_place_of_an_old_one():
    pipeline = MemoryPipeline(model_by="key", window_s=3600, pane_s=600, max_models=1)
    loops = [pipeline.loop(role) for role in ("worker", "merger", "labeller")]
    days_ago_ms = pipeline.log.clock().wall_ms - 3 * 86_400_000
    records = (b"old", days_ago_ms), (b"new", None), (b"old", None)
    for count, (key, time_ms) in enumerate(records, 1):
        pipeline.send([msgpack.packb([1.0, 0.0])], key=key, time_ms=time_ms)
        turn_until(lambda n=count: len(pipeline.labels()) == n, *loops)
    assert [label["reason"] for label in pipeline.labels()] == [None, None, "no_model"]
