"""The settings and start offsets that a first run fixes, and the checks against them.

Kafka has no compare-and-set. So each claimant writes under a key of its own and reads the topic
again: the first claim in the log is the one that all of them see.
"""

import logging
import re
import uuid
from collections.abc import Collection
from typing import Any, Literal

from ksharp.core.space import Embedding
from ksharp.decode.field_names import same_fields
from ksharp.errors import KsharpError, TransientError
from ksharp.names import Names
from ksharp.roles.recovery import merged_settings, reached
from ksharp.roles.topic_ids import gained_id, made_again
from ksharp.runtime.ports import Store
from ksharp.runtime.records import Offsets, Output
from ksharp.stored.progress import (
    Origin,
    Progress,
    Settings,
    claim_output,
    decode_progress,
    origin_output,
    with_defaults,
)
from ksharp.units import SUFFIX_SECONDS

log = logging.getLogger(__name__)

Start = Literal["earliest", "latest"] | int  # or a time, in milliseconds since 1970


def read_progress(store: Store, names: Names) -> Progress:
    return decode_progress(store.read(names.progress))


def fix_settings(store: Store, names: Names, settings: Settings) -> Progress:
    """Fix those of the settings that are not fixed yet, and refuse if any has another value."""
    progress = read_progress(store, names)
    check_settings(progress, names, settings)
    fixed = progress.settings or {}
    if not fixed:  # a first run, unless the progress topic was lost
        check_settings(Progress(proven=merged_settings(store, names)), names, settings)
    if settings.keys() - fixed.keys():
        store.write([claim_output(names, uuid.uuid4().hex, {**settings, **fixed})])
        # A rival claim may have come first, with some of these settings or none.
        return fix_settings(store, names, settings)
    return progress


def release_settings(store: Store, names: Names, claims: Collection[bytes]) -> None:
    """Let a first run that accepted nothing be repeated with other settings."""
    store.write([Output(names.progress, key, None, partition=0) for key in claims])


def check_settings(progress: Progress, names: Names, settings: Settings) -> None:
    """Refuse a service whose --topic is not the workers', or that contradicts a fixed setting."""
    if origin := progress.origins.get(names.worker_group()):
        _check_topic(names, origin, names.vectors)
    fixed = with_defaults(progress.settings or {})
    for flag, value in with_defaults(settings).items():
        if flag in fixed and not _agree(flag, fixed[flag], value):
            change = ""
            if flag == "half-life" and fixed[flag] and value:
                # It names the new value, since a stale service would otherwise undo a change.
                was, wanted = _plain(fixed[flag]), _plain(value)
                change = f" Only to change the pipeline's to {wanted}, add --half-life-was {was}."
            raise KsharpError(
                f"Pipeline {names.pipeline} runs with {_spell(flag, fixed[flag])}, but this "
                f"service has {_spell(flag, value)}. Their summaries cannot be merged. "
                f"Match the pipeline's setting, or start another under a new --name.{change}"
            )


def claim_origin(store: Store, names: Names, group: str, topic: str, start: Start) -> Origin:
    """Where the group's first run began; from now on, if this is its first."""
    progress = read_progress(store, names)
    check_settings(progress, names, {})
    old = progress.origins.get(group)
    if old is None or _is_void(store, names, progress, old, topic):
        origin, proved = _new_origin(store, names, group, topic, start, old)
        store.write([origin_output(names, group, uuid.uuid4().hex, origin)])
        progress = read_progress(store, names)
        if group not in progress.origins:
            raise TransientError(f"{names.progress} has lost a record that was just written.")
        if proved and progress.origins[group] == origin:
            log.warning(
                "%s has lost the offsets of %s: recovered them from the remaining topics",
                *(names.progress, group),
                extra={"offsets": proved},
            )
    elif old.topic == topic and gained_id(store, old):
        known = Origin(topic, store.topic_id(topic), old.starts)
        store.write([origin_output(names, group, uuid.uuid4().hex, known)])
        progress = read_progress(store, names)
    check_origin(store, names, progress.origins[group], topic)
    return progress.origins[group]


def planned_starts(store: Store, names: Names, start: Start) -> Offsets:
    """Where the workers began, or will. Only `latest` is fixed by this, since it would move on."""
    group = names.worker_group()
    if start == "latest" or group in read_progress(store, names).origins:
        return claim_origin(store, names, group, names.vectors, start).starts
    return _offsets_of(store, names.vectors, start)


def _offsets_of(store: Store, topic: str, start: Start) -> Offsets:
    if isinstance(start, int):
        return store.offsets_at(topic, start)
    extents = store.extents(topic).items()
    return {p: at.first if start == "earliest" else at.end for p, at in extents}


def _is_void(store: Store, names: Names, progress: Progress, origin: Origin, topic: str) -> bool:
    if topic != names.vectors:
        # What a tier's old topic still held is lost, and shows as a gap. The model is not.
        return made_again(origin.topic_id, store.topic_id(topic))
    # The workers say what the input is, even if a labeller of another topic came first.
    return origin.topic != topic and names.worker_group() in progress.origins


def _new_origin(
    store: Store, names: Names, group: str, topic: str, start: Start, old: Origin | None
) -> tuple[Origin, Offsets]:
    """The origin, and those of its offsets that were recovered from the other topics."""
    topic_id = store.topic_id(topic)
    starts = _offsets_of(store, topic, start)
    if old:
        return Origin(topic, topic_id, starts, (old.topic, old.topic_id)), {}
    try:
        proved = reached(store, names, group, topic, replays=start != "latest")
    except KsharpError as error:
        if group in read_progress(store, names).origins:
            raise TransientError(f"Another member of {group} has just begun.") from error
        raise
    return Origin(topic, topic_id, {**starts, **proved}), proved


def check_origin(store: Store, names: Names, origin: Origin, topic: str) -> None:
    _check_topic(names, origin, topic)
    if made_again(origin.topic_id, store.topic_id(topic)):
        raise KsharpError(
            f"Topic {topic} was deleted and made again, so the offsets of pipeline "
            f"{names.pipeline} no longer apply. Go on under a new --name; "
            f"the centers so far stay in {names.centers}."
        )


def _check_topic(names: Names, origin: Origin, topic: str) -> None:
    if origin.topic != topic:
        raise KsharpError(
            f"Pipeline {names.pipeline} reads topic {origin.topic}, not {topic}. "
            "Give that --topic, or start another pipeline under a new --name."
        )


def _agree(flag: str, fixed: Any, value: Any) -> bool:
    if flag == "embed":
        return Embedding.parse(fixed) == Embedding.parse(value)
    return fixed == value or (flag == "fields" and same_fields(fixed, value))


def _spell(flag: str, value: object) -> str:
    return f"no --{flag}" if value is None else f"--{flag} {_plain(value):.200}"


def _plain(value: object) -> str:
    """As a user would type it. Durations are stored in milliseconds."""
    if match := re.fullmatch(r"(\d+)ms", str(value)):
        for unit, seconds in SUFFIX_SECONDS.items():
            if not int(match[1]) % (unit_ms := round(1000 * seconds)):
                return f"{int(match[1]) // unit_ms}{unit}"
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
