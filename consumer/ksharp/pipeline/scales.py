"""`--scales auto` in a pipeline: a worker learns them from the topic, and all use those fixed."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ksharp.core.forgetting import Forgetting
from ksharp.core.rejects import Reject
from ksharp.core.scales import AMPLE_ROWS, AUTO, LEAST_ROWS, ScaleSample
from ksharp.errors import KsharpError, TransientError
from ksharp.pipeline.decoding import make_decoder
from ksharp.roles.batches import read_stretch
from ksharp.roles.claims import check_settings, fix_settings, read_progress
from ksharp.roles.recovery import merged_settings
from ksharp.runtime.ports import Extent, Store
from ksharp.runtime.records import Record, system_clock
from ksharp.settings.pipeline import PipelineSettings

# Evenly spaced stretches of each partition that are sampled. Each takes a connection.
_STRETCHES = 8
_STRETCH_BYTES = 8 * 2**20
# A topic that has had no record for this long is not waited for.
_QUIET_MS = 10_000


def with_fixed_scales(store: Store, settings: PipelineSettings) -> PipelineSettings:
    """The settings with the pipeline's scales in place of `auto`, if it has any yet."""
    if settings.model.scales != AUTO:
        return settings
    names = settings.connection.names
    progress = read_progress(store, names)
    if "scales" not in (fixed := progress.settings or merged_settings(store, names) or {}):
        return settings
    space = settings.model.spec().space
    scales: Any = fixed["scales"] or AUTO  # a pipeline that runs without scales is refused
    check_settings(progress, names, {"dim": space.dim, "metric": space.metric, "scales": scales})
    return replace(settings, model=replace(settings.model, scales=tuple(scales)))


def with_scales(store: Store, settings: PipelineSettings, *, learns: bool) -> PipelineSettings:
    """As `with_fixed_scales`, but a TransientError for as long as there are none."""
    settings = with_fixed_scales(store, settings)
    if settings.model.scales == AUTO and learns:
        model = replace(settings.model, scales=_learn(store, settings))
        try:
            fix_settings(store, settings.connection.names, model.spec().by_setting())
        except KsharpError:  # No fault, if a rival's claim came first.
            if with_fixed_scales(store, settings).model.scales == AUTO:
                raise
        settings = with_fixed_scales(store, settings)
    if settings.model.scales == AUTO:
        raise TransientError("--scales auto waits for a worker to learn them.")
    return settings


def _learn(store: Store, settings: PipelineSettings) -> tuple[float, ...]:
    topic = settings.connection.names.vectors
    spec = replace(settings.model.spec(), forgetting=Forgetting())
    decoder = make_decoder(replace(settings.input, weight_field=None, time_field=None), spec)
    sample, now_ms = ScaleSample(spec.space.dim), system_clock().wall_ms
    rejects: list[Reject] = []
    read = newest_ms = 0
    for records in _stretches(store, topic, sample.capacity):
        decoder.prepare(records)
        admitted = decoder.decode(records, now_ms)
        sample.add(admitted.points.vectors)
        rejects += admitted.rejects
        read += len(records)
        newest_ms = max(newest_ms, *(record.timestamp()[1] for record in records))
    if not len(sample) and len(rejects) >= LEAST_ROWS:
        raise KsharpError(
            f"None of {len(rejects)} records tried in {topic} holds a vector to learn scales from. "
            f"{decoder.hint(rejects)}"
        )
    # Waiting would add nothing to a sample that is full, though mostly of other records.
    settled = now_ms - newest_ms >= _QUIET_MS or read >= sample.capacity
    if len(sample) < (LEAST_ROWS if settled else AMPLE_ROWS):
        raise TransientError(
            f"--scales auto waits for {AMPLE_ROWS:,} vectors in {topic}, or {LEAST_ROWS} and a "
            "pause. To start sooner, give the scales as numbers."
        )
    return sample.scales()


def _stretches(store: Store, topic: str, records: int) -> Iterator[list[Record]]:
    """About so many records, from all along each partition, in proportion to its length."""
    extents = store.extents(topic)
    total = sum(end - first for first, end in extents.values())
    steps = _STRETCHES if total > AMPLE_ROWS else 1
    for step in range(steps if total else 0):
        wanted = {}
        for partition, (first, end) in extents.items():
            start, stop = (first + (end - first) * at // steps for at in (step, step + 1))
            length = math.ceil((stop - start) * min(1, records / total))
            wanted[partition] = Extent(start, start + length)
        if found := read_stretch(store, topic, wanted, _STRETCH_BYTES):
            yield found
