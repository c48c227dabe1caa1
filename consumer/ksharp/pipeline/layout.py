"""Which of the pipeline's own topics each role needs, and which it must not abandon."""

from dataclasses import replace

from ksharp.errors import KsharpError
from ksharp.kafka.creation import TopicSetup
from ksharp.kafka.store import KafkaStore
from ksharp.kafka.topics import exists
from ksharp.names import Names
from ksharp.roles.claims import read_progress
from ksharp.settings.service import ServiceSettings

_TIER_PARTITIONS = 12


def topics_of(
    role: str, names: Names, service: ServiceSettings, input_partitions: int
) -> list[TopicSetup]:
    progress = TopicSetup(names.progress, compacted=True)
    centers = TopicSetup(names.centers, compacted=True)
    rejects = TopicSetup(names.rejects, partitions=1, needs=("WRITE",))
    summaries = TopicSetup(names.summaries, trimmed=True)
    if role == "merger":
        state = TopicSetup(names.state, compacted=True)
        events = TopicSetup(names.events, partitions=1, optional_for="events", needs=("WRITE",))
        history = TopicSetup(names.history, compacted=True, optional_for="past results")
        return [progress, summaries, state, centers, rejects, events, history]
    if role == "labeller":
        labels = TopicSetup(names.labels, partitions=input_partitions, needs=("WRITE",))
        outliers = [replace(labels, name=names.outliers)] if service.outliers else []
        return [progress, centers, labels, *outliers]
    between = [
        TopicSetup(names.tier_input(tier), partitions=_TIER_PARTITIONS, trimmed=True)
        for tier in range(2, service.tiers + 1)
    ]
    return [progress, rejects, *between, summaries]


def check_dropped_tiers(store: KafkaStore, names: Names, tiers: int) -> None:
    """Refuse to go on without a tier whose topic holds summaries that nobody else would read."""
    last = tiers
    while exists(store, names.tier_input(last + 1)):
        last += 1
    for tier in range(tiers + 1, last + 1):
        topic = names.tier_input(tier)
        read_to = read_progress(store, names).offsets.get(names.worker_group(tier), {})
        if any(max(at.first, read_to.get(p, 0)) < at.end for p, at in store.extents(topic).items()):
            raise KsharpError(
                f"--tiers is {tiers}, but {topic} holds summaries that tier {tier} has not read. "
                f"Keep --tiers {last}; or stop the workers that feed that tier, and run "
                f"`ksharp worker --tier {tier} --tiers {tier}` until its lag is 0."
            )
