"""What a pipeline pins on its first run, and the checks against it.

Kafka has no compare-and-set. So each claimant writes under a key of its own and reads the topic
again: the first claim in the log is the one that all of them see.
"""

import uuid
from collections.abc import Collection
from typing import Literal

from ksharp.errors import KsharpError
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
    """Pin the settings if none are pinned, and refuse if others are."""
    progress = read_progress(store, names)
    if progress.settings is None:
        store.write([claim_output(names, uuid.uuid4().hex, settings)])
        progress = read_progress(store, names)
    check_settings(progress, names, settings)
    return progress


def release_settings(store: Store, names: Names, claims: Collection[bytes]) -> None:
    """Let a first run that accepted nothing be repeated with other settings."""
    store.write([Output(names.progress, key, None, partition=0) for key in claims])


def check_settings(progress: Progress, names: Names, settings: Settings) -> None:
    pinned = progress.settings or settings
    for flag, value in settings.items():
        if pinned.get(flag) != value:
            raise KsharpError(
                f"Pipeline {names.pipeline} runs with {_spell(flag, pinned.get(flag))}, but this "
                f"service has {_spell(flag, value)}. Their summaries cannot be merged. "
                "Match the pipeline's setting, or start another under a new --name."
            )


def pin_origin(store: Store, names: Names, group: str, topic: str, start: Start) -> Origin:
    """Where the group's first run began; from now on, if this is its first."""
    if group not in (origins := read_progress(store, names).origins):
        topic_id = store.topic_id(topic)
        starts = {
            partition: extent.first if start == "earliest" else extent.end
            for partition, extent in store.extents(topic).items()
        }
        origin = Origin(topic, topic_id, starts)
        store.write([origin_output(names, group, uuid.uuid4().hex, origin)])
        origins = read_progress(store, names).origins
    check_origin(store, names, origins[group], topic)
    return origins[group]


def check_origin(store: Store, names: Names, origin: Origin, topic: str) -> None:
    if origin.topic != topic:
        raise KsharpError(
            f"Pipeline {names.pipeline} reads topic {origin.topic}, not {topic}. "
            "Give that --topic, or start another pipeline under a new --name."
        )
    if store.topic_id(topic) != origin.topic_id:
        raise KsharpError(
            f"Topic {topic} was deleted and made again, so the offsets of pipeline "
            f"{names.pipeline} no longer apply. Go on under a new --name; "
            f"the centers so far stay in {names.centers}."
        )


def _spell(flag: str, value: object) -> str:
    if isinstance(value, list):
        value = ",".join(map(str, value))
    return f"no --{flag}" if value is None else f"--{flag} {value!s:.200}"
