"""Recovers offsets and settings from the remaining topics when the progress topic is lost."""

from collections.abc import Iterator
from contextlib import suppress

from ksharp.errors import KsharpError, TransientError
from ksharp.limits import MAX_TIERS
from ksharp.names import Names
from ksharp.runtime.ports import Store
from ksharp.runtime.records import Offsets
from ksharp.stored.codec import Unreadable, from_msgpack, reading
from ksharp.stored.progress import Settings
from ksharp.stored.state.ledger import Ledger, read_ledger
from ksharp.stored.summaries import SummaryRecord


def reached(store: Store, names: Names, group: str, topic: str, *, replays: bool) -> Offsets:
    """How far the other topics prove that the group has come; nothing, on a first run.

    `replays` says that the group would otherwise begin at the topic's oldest record.
    """
    if group == names.worker_group():
        return _summarized(store, names)
    if group == names.labeller_group:
        return _labelled(store, names, replays)
    return store.committed(group, topic, store.extents(topic))


def merged_settings(store: Store, names: Names) -> Settings | None:
    """Those under which the state's vectors were merged, if it has any."""
    ledger = _ledger(store, names)
    return ledger.spec.by_setting() if ledger and ledger.tally.accepted else None


def later_tiers(store: Store, names: Names) -> Iterator[int]:
    """Those after the first whose topic exists."""
    for tier in range(2, MAX_TIERS + 1):
        if not store.has_topic(names.tier_input(tier)):
            return
        yield tier


def _summarized(store: Store, names: Names) -> Offsets:
    """Topics are read in the order that summaries pass through them, so none slips by."""
    ends: dict[int, int] = {}
    for topic in (*map(names.tier_input, later_tiers(store, names)), names.summaries):
        for record in store.read(topic) if store.has_topic(topic) else ():
            with suppress(Unreadable):  # the merger will stop at it, or has been told to skip it
                for partition, _, end in from_msgpack(record.value(), SummaryRecord).ranges:
                    ends[partition] = max(end, ends.get(partition, 0))
    if ledger := _ledger(store, names):
        for partition, end in ledger.coverage.highest().items():
            ends[partition] = max(end, ends.get(partition, 0))
    elif store.has_topic(names.summaries) and store.extents(names.summaries)[0].first:
        raise KsharpError(
            f"{names.summaries} is left from an earlier run, whose {names.progress} and "
            f"{names.state} are gone. To start over, delete all of the pipeline's topics and "
            "consumer groups, or use a new --name."
        )
    return ends


def _ledger(store: Store, names: Names) -> Ledger | None:
    if not store.has_topic(names.state):
        return None
    before = store.extents(names.state)
    with reading(f"The state in {names.state}", "Start over under a new --name."):
        ledger = read_ledger(store.read(names.state))
    # Compaction may drop a record in favour of one past the end of this read.
    if ledger is None and store.extents(names.state) != before:
        raise TransientError(f"{names.state} was written while it was read")
    return ledger


def _labelled(store: Store, names: Names, replays: bool) -> Offsets:
    if not any(at.end for at in store.extents(names.labels).values()):
        return {}
    offsets = store.committed(names.labeller_group, names.vectors, store.extents(names.vectors))
    if replays and not offsets:
        raise KsharpError(
            f"{names.labels} holds labels, but neither {names.progress} nor the group "
            f"{names.labeller_group} says how far they go. Delete {names.labels} to label all "
            "records again, or give --start latest to label only new ones."
        )
    return offsets
