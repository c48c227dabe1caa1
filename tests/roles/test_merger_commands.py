"""Pinning, unpinning and dropping, as the merger carries them out."""

import json
from dataclasses import replace

import msgpack
import msgspec
import numpy as np
import pytest

from ksharp.pipeline.history import PastResults
from ksharp.roles.claims import read_progress
from ksharp.stored.commands import KEY, Command, CommandJoiner, encode_command
from ksharp.stored.state.state import read_state
from tests.stored.test_stored_formats import validate_state
from tests.support.live_models import WINDOW, MergerRig, points, setup
from tests.support.schemas import SCHEMAS, validate


def in_use(rig):
    return {name: one.as_dict() for name, one in past(rig).in_use.items()}


def past(rig):
    return PastResults(rig.log.store, rig.names)


def centers_of(document):
    return sorted(cluster["center"][0] for cluster in document["clusters"])


@pytest.fixture
def rig():
    rig = MergerRig(*setup(2, 1))
    rig.merge(points([0, 100]))
    rig.merge(points([2, 102]))
    return rig


def test_a_pin_stays_in_use_through_restarts_while_the_model_learns(rig):
    first, _ = rig.documents()
    assert rig.command("pin", document=first).version == 1
    rig.restart()
    rig.merge(points([4, 104]))

    pinned = rig.newest()
    assert (len(rig.documents()), pinned["version"], centers_of(pinned)) == (3, 1, [0, 100])
    assert [(pin.model, pin.version) for pin in rig.status().pins] == [("default", 1)]
    assert rig.status().newest.count == 6
    assert read_progress(rig.log.store, rig.names).merged.newest == ("default", 1)
    assert centers_of(next(past(rig).learned("default")).as_dict()) == [2, 102]
    validate(pinned, "centers")
    validate(msgspec.to_builtins(rig.status()), "merger-status")
    validate_state(rig.log.read(rig.names.state))

    assert rig.command("unpin").version == 1
    rig.restart()
    rig.idle()
    assert (centers_of(rig.newest()), rig.newest()["count"]) == ([2, 102], 6)
    assert "pinned_ms" not in rig.newest()
    assert not rig.status().pins


def test_a_pinned_file_takes_a_version_of_its_own_that_can_be_looked_up(rig):
    foreign = rig.documents()[0] | {"model": "elsewhere", "version": 1000}
    foreign["clusters"] = [foreign["clusters"][0] | {"id": 77, "center": [50.0]}]
    assert rig.command("pin-file", document=foreign).version == 3
    rig.restart()
    rig.command("unpin")

    assert [one["version"] for one in rig.documents()] == [1, 2, 3, 5]
    [kept] = past(rig).version(3)
    assert (kept.model, centers_of(kept.as_dict())) == ("default", [50])
    assert [one.version for one in past(rig).learned("default")] == [5, 4, 2, 1]


def test_a_pin_that_the_centers_topic_has_lost_is_published_again(rig):
    rig.command("pin", document=rig.documents()[0])
    rig.log.delete_topic(rig.names.centers)
    rig.log.create_topic(rig.names.centers)
    rig.restart()
    rig.idle()
    assert centers_of(in_use(rig)["default"]) == [0, 100]


def test_a_document_in_many_records_is_pinned_whole_or_not_at_all():
    rig = MergerRig(*setup(20, 3), limit_bytes=1500)
    first = rig.merge(points(rig.rng.normal(size=(20, 3))))
    rig.merge(points(rig.rng.normal(size=(20, 3))))
    head, *rest = encode_command(Command("cut", "pin", "default", json.dumps(first).encode()), 1500)
    rig.log.produce(rig.names.summaries, [head], key=KEY)
    rig.settle()
    rig.restart()
    rig.log.produce(rig.names.summaries, rest, key=KEY)
    assert rig.settle()["version"] == 2
    assert "Try again" in rig.status().answers[-1].refusal

    rig.command("pin", document=first)
    assert in_use(rig)["default"]["clusters"] == first["clusters"]


@pytest.mark.parametrize(
    ("action", "model", "changes", "refusal"),
    [
        ("drop", "nobody", None, "no such model"),
        ("unpin", "default", None, "not pinned"),
        ("pin", "nobody", {}, "no such model"),
        ("pin", "default", {"version": 9}, "never had version 9"),
        ("pin-file", "default", {"metric": "cosine"}, "another dim, metric or scales"),
        ("pin-file", "default", {"clusters": []}, "cannot be read"),
        ("pin-file", "default", {"weight": np.nan}, "expected JSON"),
        (
            "pin-file",
            "default",
            {"outlier_percentiles": [{"percentile": 1, "score": 1}] * 10**5},
            "has room for",
        ),
    ],
)
def test_a_refused_command_changes_nothing(rig, action, model, changes, refusal):
    document = None if changes is None else rig.newest() | changes
    assert refusal in rig.command(action, model, document).refusal
    assert [one["version"] for one in rig.documents()] == [1, 2]
    assert rig.merge(points([4, 104]))["version"] == 3


def test_an_unreadable_command_does_not_stop_the_merger(rig):
    rig.log.produce(rig.names.summaries, [b"\xc1"], key=KEY)
    assert rig.merge(points([4, 104]))["count"] == 6


def test_a_dropped_model_is_in_no_live_record_and_frees_its_place():
    rig = MergerRig(*setup(2, 1, model_by="key"), max_models=2)
    rig.merge(points([1, 2, 3, 4], models=["tenant-a", "tenant-a", "b", "b"]))
    rig.command("pin", "tenant-a", in_use(rig)["tenant-a"])
    rig.send(points([5], models="tenant-a"))  # it is not merged yet when the command is sent
    assert rig.command("drop", "tenant-a").refusal is None
    rig.params = replace(rig.params, k=1)
    rig.restart()
    rig.merge(points([9], models="c"))

    assert in_use(rig).keys() == {"b", "c"}
    names = rig.names
    for topic in (names.state, names.centers, names.history, names.progress):
        live = {record.key(): record.value() for record in rig.log.read(topic)}
        assert not any(b"tenant-a" in key + value for key, value in live.items() if value)
    assert not read_state(rig.log.read(names.state)).pins


def test_a_dropped_model_that_returns_has_a_new_version_and_no_past():
    rig = MergerRig(*setup(1, 1))
    rig.merge(points([1]))
    rig.command("drop")
    document = rig.merge(points([7]))
    assert (document["version"], document["count"], centers_of(document)) == (2, 1, [7])
    assert [one.as_dict() for one in past(rig).learned("default")] == [document]


def test_a_pinned_model_keeps_its_place_however_idle():
    rig = MergerRig(*setup(1, 1, WINDOW, model_by="key"), max_models=2)
    rig.command("pin", "pinned", rig.merge(points([1], 0, models="pinned")))
    rig.merge(points([1], 1, models="idle"))
    rig.merge(points([1], 72, models="new"))
    assert in_use(rig).keys() == {"pinned", "new"}


def test_the_frozen_command_opens_and_is_what_is_sent():
    frozen = (SCHEMAS / "examples/command.v1.msgpack").read_bytes()
    validate(msgpack.unpackb(frozen), "command")
    command = Command("0123456789abcdef", "drop", "north")
    assert CommandJoiner().add(frozen) == command
    assert encode_command(command, 1000) == [frozen]


def test_sweeps_follow_a_drop_at_doubling_ages_through_restarts_and_then_end():
    rig = MergerRig(*setup(1, 1, model_by="key"))
    rig.merge(points([1, 2], models=["gone", "stays"]))
    rig.command("drop", "gone")
    dropped_ms, names, kept = rig.log.clock().wall_ms, rig.names, in_use(rig)
    topics = names.state, names.centers, names.history, names.progress, names.summaries

    def written_ms():
        return min(rig.log.history(topic)[-1].timestamp()[1] for topic in topics) - dropped_ms

    for doubling in range(22):
        rig.log.advance(5 * 2**doubling)
        rig.restart()
        rig.idle(seconds=0.5)
        rig.settle()
        if doubling < 18:
            assert written_ms() >= 5000 * 2**doubling
    assert 30 < written_ms() / 86_400_000 < 61
    assert in_use(rig) == kept
