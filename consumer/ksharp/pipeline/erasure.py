"""What a dropped model leaves on the brokers' disks, and until when, by each topic's settings."""

import math
from collections.abc import Iterator, Mapping

from ksharp.errors import KsharpError, TransientError
from ksharp.kafka.creation import COMPACTION_LAG_MS
from ksharp.kafka.store import KafkaStore
from ksharp.names import Names
from ksharp.roles.merger.sweeps import swept_by_ms
from ksharp.roles.recovery import later_tiers
from ksharp.text import unit_for

# By default a broker looks for segments to delete every 5 minutes, and unlinks them 1 later.
_BROKER_DELAY_MS = 600_000
_UNTOLD = "for a time that the broker does not tell"

Config = Mapping[str, str]


def remains(store: KafkaStore, names: Names) -> Iterator[tuple[str, str]]:
    """Each topic that may still hold something of the model, with what and for how long."""
    for topic in filter(store.has_topic, (names.state, names.centers, names.history)):
        config = _config(store, topic)
        yield topic, f"old values, {_until_compacted(config, keyed=topic != names.state)}"
    yield names.progress, f"old values, {_until_compacted(_config(store, names.progress))}"
    for topic in (names.summaries, *map(names.tier_input, later_tiers(store, names))):
        config = _config(store, topic)
        until = _until_trimmed if _is_trimmed(store, topic, config) else _until_expired
        yield topic, f"means and samples, {until(config)}"
    retained = {
        names.events: "keywords and examples",
        names.rejects: "rejected records",
        names.labels: "keys, labels and kept fields",
        names.outliers: "outlying records",
    }
    for topic in filter(store.has_topic, retained):
        yield topic, f"{retained[topic]}, {_until_expired(_config(store, topic))}"
    yield names.vectors, "its records, which ksharp never deletes"


def _until_compacted(config: Config, *, keyed: bool = False) -> str:
    """A topic that is `keyed` by the model's name keeps that longer, in its tombstones."""
    lag_ms, segment_ms = _ms(config, "max.compaction.lag.ms"), _ms(config, "segment.ms")
    if lag_ms is None:
        return _UNTOLD
    if (closed_ms := swept_by_ms(min(lag_ms, segment_ms or lag_ms))) is None or lag_ms > 2**62:
        return f"with no deadline: set max.compaction.lag.ms={COMPACTION_LAG_MS}"
    held_ms = _ms(config, "min.compaction.lag.ms") or 0
    compacted_ms = max(closed_ms + held_ms, lag_ms) + _BROKER_DELAY_MS
    if not keyed:
        return _up_to(compacted_ms)
    # A tombstone goes in a later compaction, which takes a later sweep.
    swept_ms = swept_by_ms(compacted_ms + (_ms(config, "delete.retention.ms") or 0))
    name = _up_to(swept_ms + compacted_ms) if swept_ms else "with no deadline"
    return f"{_up_to(compacted_ms)}; its name, {name}"


def _is_trimmed(store: KafkaStore, topic: str, config: Config) -> bool:
    """Whether its reader has been seen to trim it. With a retention, that cannot be told."""
    if _ms(config, "retention.ms") != -1:
        return False
    try:
        extents = store.extents(topic).values()
    except (KsharpError, TransientError):
        return False
    return any(at.first for at in extents) or not any(at.end for at in extents)


def _until_trimmed(config: Config) -> str:
    segment_ms = _ms(config, "segment.ms")
    closed_ms = None if segment_ms is None else swept_by_ms(segment_ms)
    return _up_to(closed_ms + _BROKER_DELAY_MS) if closed_ms else _UNTOLD


def _until_expired(config: Config) -> str:
    retention_ms, segment_ms = _ms(config, "retention.ms"), _ms(config, "segment.ms")
    if retention_ms is None or segment_ms is None:
        return _UNTOLD
    if retention_ms < 0:
        return "with no deadline: set retention.ms"
    # A segment expires with its newest record.
    return _up_to(retention_ms + segment_ms + _BROKER_DELAY_MS)


def _up_to(duration_ms: int) -> str:
    unit, unit_s = unit_for(duration_ms / 1000)
    return f"for up to {math.ceil(duration_ms / 1000 / unit_s):,} {unit}"


def _config(store: KafkaStore, topic: str) -> Config:
    try:
        return store.topic_config(topic)
    except (KsharpError, TransientError):  # the model is dropped, so this must not fail
        return {}


def _ms(config: Config, name: str) -> int | None:
    return int(value) if (value := config.get(name)) else None
