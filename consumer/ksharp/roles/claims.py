"""What a pipeline pins on its first run, and the checks against it.

Kafka has no compare-and-set. So each claimant writes under a key of its own and reads the topic
again: the first claim in the log is the one that all of them see.
"""

import uuid
from collections.abc import Collection
from typing import Any, Literal

from ksharp.decode.field_names import same_fields
from ksharp.errors import KsharpError, TransientError
from ksharp.names import Names
from ksharp.runtime.ports import Store
from ksharp.runtime.records import Output
from ksharp.topics.progress import (
    Origin,
    Progress,
    Settings,
    claim_output,
    decode_progress,
    origin_output,
)

Start = Literal["earliest", "latest"]


def read_progress(store: Store, names: Names) -> Progress:
    return decode_progress(store.read(names.progress))


def pin_settings(store: Store, names: Names, settings: Settings) -> Progress:
    """Pin those of the settings that are not pinned yet, and refuse if any has another value."""
    progress = read_progress(store, names)
    check_settings(progress, names, settings)
    pinned = progress.settings or {}
    if settings.keys() - pinned.keys():
        store.write([claim_output(names, uuid.uuid4().hex, {**settings, **pinned})])
        # A rival claim may have come first, with some of these settings or none.
        return pin_settings(store, names, settings)
    return progress


def release_settings(store: Store, names: Names, claims: Collection[bytes]) -> None:
    """Let a first run that accepted nothing be repeated with other settings."""
    store.write([Output(names.progress, key, None, partition=0) for key in claims])


def check_settings(progress: Progress, names: Names, settings: Settings) -> None:
    """Refuse a service whose --topic is not the workers', or that contradicts a pinned setting."""
    if origin := progress.origins.get(names.worker_group()):
        _check_topic(names, origin, names.vectors)
    pinned = progress.settings or {}
    for flag, value in settings.items():
        if flag in pinned and not _agree(flag, pinned[flag], value):
            raise KsharpError(
                f"Pipeline {names.pipeline} runs with {_spell(flag, pinned[flag])}, but this "
                f"service has {_spell(flag, value)}. Their summaries cannot be merged. "
                "Match the pipeline's setting, or start another under a new --name."
            )


def pin_origin(store: Store, names: Names, group: str, topic: str, start: Start) -> Origin:
    """Where the group's first run began; from now on, if this is its first."""
    progress = read_progress(store, names)
    check_settings(progress, names, {})
    old = progress.origins.get(group)
    # The workers say what the input is, even if a labeller of another topic came first.
    if old is None or (old.topic != topic and names.worker_group() in progress.origins):
        topic_id = store.topic_id(topic)
        starts = {
            partition: extent.first if start == "earliest" else extent.end
            for partition, extent in store.extents(topic).items()
        }
        origin = Origin(topic, topic_id, starts, (old.topic, old.topic_id) if old else None)
        store.write([origin_output(names, group, uuid.uuid4().hex, origin)])
        progress = read_progress(store, names)
    check_origin(store, names, progress.origins[group], topic)
    return progress.origins[group]


def check_origin(store: Store, names: Names, origin: Origin, topic: str) -> None:
    _check_topic(names, origin, topic)
    if store.topic_id(topic) != origin.topic_id:
        raise KsharpError(
            f"Topic {topic} was deleted and made again, so the offsets of pipeline "
            f"{names.pipeline} no longer apply. Go on under a new --name; "
            f"the centers so far stay in {names.centers}."
        )


class TopicWatch:
    """Notices that a topic of the pipeline is no longer the one that a role was restored from."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._ids: dict[str, str] = {}

    def begin(self, topics: Collection[str]) -> None:
        self._ids = {topic: self._store.topic_id(topic) for topic in topics}

    def check(self) -> None:
        for topic, topic_id in self._ids.items():
            if self._store.topic_id(topic) != topic_id:
                self._ids = {}
                raise TransientError(f"Topic {topic} was deleted and made again.")


def _check_topic(names: Names, origin: Origin, topic: str) -> None:
    if origin.topic != topic:
        raise KsharpError(
            f"Pipeline {names.pipeline} reads topic {origin.topic}, not {topic}. "
            "Give that --topic, or start another pipeline under a new --name."
        )


def _agree(flag: str, pinned: Any, value: Any) -> bool:
    return pinned == value or (flag == "fields" and same_fields(pinned, value))


def _spell(flag: str, value: object) -> str:
    if isinstance(value, list):
        value = ",".join(map(str, value))
    return f"no --{flag}" if value is None else f"--{flag} {value!s:.200}"
