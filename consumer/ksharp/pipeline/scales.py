"""`--scales auto` in a pipeline: a worker learns them from the topic, and all use those fixed."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from ksharp.core.forgetting import Forgetting
from ksharp.core.rejects import Reject
from ksharp.core.scales import AMPLE_ROWS, AUTO, LEAST_ROWS, ScaleSample
from ksharp.decode.ports import Decoder
from ksharp.errors import KsharpError, TransientError
from ksharp.pipeline.decoding import make_decoder
from ksharp.roles.batches import newest_records, read_stretch
from ksharp.roles.claims import check_settings, fix_settings, planned_starts, read_progress
from ksharp.roles.recovery import merged_settings
from ksharp.runtime.ports import Extent, Store
from ksharp.runtime.records import Offsets, Record, system_clock
from ksharp.settings.pipeline import PipelineSettings

# Each partition is cut into this many stretches, which are read side by side.
_STRETCHES = 8
_READ_BYTES = 8 * 2**20
# Each round reads this many times as far into the stretches as the one before.
_GROWTH = 4
# After this long a search returns to its caller, which has a liveness probe to answer.
_SEARCH_S = 5.0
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


def with_scales(store: Store, settings: PipelineSettings) -> PipelineSettings:
    """As `with_fixed_scales`, but a TransientError for as long as there are none."""
    settings = with_fixed_scales(store, settings)
    if settings.model.scales == AUTO:
        raise TransientError("--scales auto waits for a worker to learn them.")
    return settings


class ScaleLearner:
    """Samples the records that the workers will read, however few of the offsets hold one."""

    def __init__(self, store: Store, settings: PipelineSettings) -> None:
        self._store, self._settings = store, settings
        self._names = settings.connection.names
        self._sample = ScaleSample(settings.model.spec().space.dim)
        self._starts: Offsets | None = None
        self._ends: dict[int, int] = {}  # of the offsets that are read, or listed in `_unread`
        self._unread: list[dict[int, Extent]] = []  # what is left of each stretch, by partition
        self._offsets_a_round = self._sample.capacity
        self._records = self._rejected = self._newest_ms = 0
        self._rejects: list[Reject] = []  # the first few

    def learn(self) -> None:
        """Fix the scales, if they are `auto` and this worker reads vectors.

        After a TransientError, call it again: it goes on from where it was.
        """
        store, settings = self._store, self._settings
        if settings.service.tier > 1 or with_fixed_scales(store, settings).model.scales != AUTO:
            return
        model = replace(settings.model, scales=self._search())
        try:
            fix_settings(store, self._names, model.spec().by_setting())
        except KsharpError:  # No fault, if a rival's claim came first.
            if with_fixed_scales(store, settings).model.scales == AUTO:
                raise

    def _search(self) -> tuple[float, ...]:
        sample, deadline_s = self._sample, time.monotonic() + _SEARCH_S
        self._note_new_offsets()
        while self._unread and len(sample) < sample.capacity / 2 and time.monotonic() < deadline_s:
            self._read_round()
            if not len(sample) and self._rejected >= max(LEAST_ROWS, self._records / 2):
                self._try_newest()
        quiet = system_clock().wall_ms - self._newest_ms >= _QUIET_MS
        # Where vectors are rare among many records, a wait for more could be long.
        settled = not self._unread and (quiet or self._records >= sample.capacity)
        if len(sample) < (LEAST_ROWS if settled else AMPLE_ROWS):
            raise TransientError(
                f"--scales auto waits for {AMPLE_ROWS:,} vectors in {self._names.vectors}, or "
                f"{LEAST_ROWS} and a pause. To start sooner, give the scales as numbers."
            )
        return sample.scales()

    def _note_new_offsets(self) -> None:
        """Once all the earlier ones are read."""
        if self._starts is None:
            self._starts = planned_starts(self._store, self._names, self._settings.service.start)
            self._ends = dict(self._starts)
        if self._unread:
            return
        new = {
            partition: Extent(max(first, self._ends.get(partition, 0)), end)
            for partition, (first, end) in self._store.extents(self._names.vectors).items()
        }
        self._ends = {partition: at.end for partition, at in new.items()}
        count = _STRETCHES if _size(new) > AMPLE_ROWS else 1
        stretches = (
            {
                partition: Extent(*(first + (end - first) * n // count for n in (step, step + 1)))
                for partition, (first, end) in new.items()
            }
            for step in range(count)
        )
        self._unread = list(filter(_size, stretches))

    def _read_round(self) -> None:
        """The same share of each stretch, so that the sample is from all along the topic."""
        share = min(1, self._offsets_a_round / sum(map(_size, self._unread)))
        kept = self._store.extents(self._names.vectors)
        for stretch in self._unread:
            wanted = {
                p: Extent(max(first, kept[p].first), first + math.ceil((end - first) * share))
                for p, (first, end) in stretch.items()
            }
            records, reached = read_stretch(self._store, self._names.vectors, wanted, _READ_BYTES)
            self._take(records)
            stretch |= {p: Extent(offset, stretch[p].end) for p, offset in reached.items()}
        self._unread = list(filter(_size, self._unread))
        self._offsets_a_round *= _GROWTH

    def _try_newest(self) -> None:
        """If those are rejected too, the settings are wrong. Otherwise the records have changed."""
        topic = self._names.vectors
        self._take(newest_records(self._store, topic, self._starts or {}))
        if not len(self._sample):
            raise KsharpError(
                f"None of the records tried in {topic}, the newest among them, holds a vector to "
                f"learn scales from. {self._decoder.hint(self._rejects)}"
            )

    def _take(self, records: Sequence[Record]) -> None:
        self._decoder.prepare(records)
        admitted = self._decoder.decode(records, system_clock().wall_ms)
        self._sample.add(admitted.points.vectors)
        self._rejects = [*self._rejects, *admitted.rejects][:AMPLE_ROWS]
        self._records += len(records)
        self._rejected += len(admitted.rejects)
        self._newest_ms = max([self._newest_ms, *(record.timestamp()[1] for record in records)])

    @cached_property
    def _decoder(self) -> Decoder:
        spec = replace(self._settings.model.spec(), forgetting=Forgetting())
        return make_decoder(replace(self._settings.input, weight_field=None, time_field=None), spec)


def _size(extents: dict[int, Extent]) -> int:
    return sum(max(0, end - first) for first, end in extents.values())
