"""The checker, shown a sound history and then that history with one thing wrong."""

import json
from dataclasses import replace

import numpy as np
import pytest

from ksharp.runtime.records import Output
from ksharp.settings.model import ModelSettings
from ksharp.stored.summaries import decode_summary
from tests.simulation.scenario import DIM, Scenario
from tests.simulation.world import World
from tests.support.checker import check
from tests.support.memory_topics import MemoryRecord


@pytest.fixture(scope="module")
def history():
    model = ModelSettings(dim=DIM)
    scenario = Scenario(model, 2, tiers=1, chunk_size=16, limit_bytes=1_000_000, outliers=60)
    world = World(seed=0, faults=0, scenario=scenario)
    world.run()
    return world.history()


def kinds(history, /, **changes):
    return {anomaly.kind for anomaly in check(replace(history, **changes))}


def with_value(record, value):
    output = Output(record.topic(), record.key(), value)
    return MemoryRecord(output, record.partition(), record.offset(), record.timestamp()[1])


def edited(records, index, edit):
    """The records, with one's JSON value changed in place by `edit`."""
    value = json.loads(records[index].value())
    edit(value)
    records = list(records)
    records[index] = with_value(records[index], json.dumps(value).encode())
    return records


def first_summary_with_vectors(history):
    return next(r for r in history.summaries if decode_summary(r.value(), history.spec).pieces)


def first_label(history):
    """The first with a cluster, but for those that have a copy among the outliers."""
    copied = {record.value() for record in history.outliers}
    values = [record.value() for record in history.labels]
    return next(
        n for n, one in enumerate(values) if json.loads(one)["version"] and one not in copied
    )


def test_a_sound_history_has_no_anomaly(history):
    assert kinds(history) == set()


def test_a_lost_summary(history):
    lost = first_summary_with_vectors(history)
    kept = [record for record in history.summaries if record is not lost]
    assert kinds(history, summaries=kept) == {"lost offset", "wrong tally"}


def test_a_doubled_summary(history):
    doubled = [*history.summaries, first_summary_with_vectors(history)]
    assert kinds(history, summaries=doubled) == {"duplicate offset", "wrong tally"}


@pytest.mark.parametrize("noun", ["reject", "label", "event", "outlier"])
def test_a_lost_or_doubled_record(history, noun):
    topic = f"{noun}s"
    records = getattr(history, topic)
    if noun == "label":  # the first is then no outlier, which would be missed there too
        records = sorted(records, key=lambda one: json.loads(one.value())["cluster"] is not None)
    assert kinds(history, **{topic: records[1:]}) == {f"lost {noun}"}
    assert kinds(history, **{topic: [*records, records[0]]}) == {f"duplicate {noun}"}


def test_a_vector_that_a_range_covers_but_nobody_read(history):
    unread = next(record for record, expected in history.inputs.values() if expected.vectors)
    skipped = next(record for record, expected in history.inputs.values() if expected.skipped)
    vectors = [with_value(r, unread.value()) if r is skipped else r for r in history.vectors]
    assert kinds(history, vectors=vectors) >= {"wrong tally", "wrong count", "wrong mean"}


def test_a_count_that_is_off_by_one(history):
    centers = edited(history.centers, -1, lambda last: last.update(count=last["count"] + 1))
    assert kinds(history, centers=centers) == {"wrong count"}


def test_a_state_with_another_mean(history):
    summary = history.state["default"]
    state = {"default": replace(summary, means=summary.means + np.eye(DIM)[0] / 100)}
    assert kinds(history, state=state) == {"wrong mean"}


@pytest.mark.parametrize("change", [-1, 1])
def test_a_step_of_the_timeline_that_is_out_by_one(history, change):
    timeline = history.timelines["default"]
    counts = timeline.counts.copy()
    counts[0, -1] += change
    timelines = {"default": replace(timeline, counts=counts)}
    assert kinds(history, timelines=timelines) == {"wrong timeline"}


def test_a_version_published_twice(history):
    assert kinds(history, centers=[history.centers[0], *history.centers]) >= {"result taken back"}


def test_an_id_that_is_born_a_second_time(history):
    centers = edited(history.centers, -1, lambda last: last["born"].append(0))
    assert kinds(history, centers=centers) == {"id used again", "lost event"}


def test_a_label_that_is_not_the_nearest_center(history):
    def choose_another(label):
        (document,) = (one for one in history.documents if one["version"] == label["version"])
        other = next(c for c in document["clusters"] if c["id"] != label["cluster"])
        label.update(cluster=other["id"], name=other["name"])

    labels = edited(history.labels, first_label(history), choose_another)
    assert kinds(history, labels=labels) == {"wrong label"}


def test_a_label_by_a_version_that_was_never_published(history):
    labels = edited(history.labels, first_label(history), lambda label: label.update(version=999))
    assert kinds(history, labels=labels) == {"wrong label"}
