"""The simulation can fail: take any one safeguard away, and some seed shows the damage."""

from contextlib import suppress

import pytest

from ksharp.errors import KsharpError, TransientError
from ksharp.runtime.loop import Loop
from tests.simulation.world import World
from tests.support.checker import check
from tests.support.memory_group import Group
from tests.support.memory_log import MemoryLog
from tests.support.memory_ports import MemoryStore

_MOST_SEEDS = 100


def let_a_deposed_member_commit(patch):
    patch.setattr(Group, "accepts", lambda *_: True)


def start_without_waiting_for_pending_commits(patch):
    patch.setattr(MemoryStore, "committed", lambda *_: {})
    patch.setattr(MemoryStore, "read", lambda store, topic: iter(store._log.read(topic)))


def keep_the_role_after_a_failed_commit(patch):
    commit = Loop._commit

    def commit_or_carry_on(loop, checkpoint):
        try:
            commit(loop, checkpoint)
        except TransientError:
            loop._sink.open()

    patch.setattr(Loop, "_commit", commit_or_carry_on)


def write_labels_outside_the_transaction(patch):
    append = MemoryLog.append

    def append_at_once(log, output, transaction=None, time_ms=None):
        append(log, output, None if output.topic.endswith(".labels") else transaction, time_ms)

    patch.setattr(MemoryLog, "append", append_at_once)


@pytest.mark.parametrize(
    ("break_safeguard", "anomaly"),
    [
        (let_a_deposed_member_commit, "duplicate offset"),
        (start_without_waiting_for_pending_commits, "duplicate offset"),
        (keep_the_role_after_a_failed_commit, "lost offset"),
        (write_labels_outside_the_transaction, "duplicate label"),
    ],
)
@pytest.mark.slow
def test_a_broken_safeguard_is_found_out(monkeypatch, break_safeguard, anomaly):
    break_safeguard(monkeypatch)
    assert any(anomaly in _kinds(seed) for seed in range(_MOST_SEEDS))


def _kinds(seed):
    world = World(seed)
    try:
        return {anomaly.kind for anomaly in world.run()}
    except KsharpError:  # a service noticed the damage first, and left the run unfinished
        return {anomaly.kind for anomaly in _doubled_offsets(world)}


def _doubled_offsets(world):
    with suppress(KsharpError):  # there may be no result yet
        yield from (one for one in check(world.history()) if one.kind == "duplicate offset")
