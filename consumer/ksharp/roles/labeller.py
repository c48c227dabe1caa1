"""The labeller: each vector's nearest center, by the newest centers that it has seen."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from ksharp.core.admit import Admitted
from ksharp.core.model.labels import Label
from ksharp.core.model.scoring import WHY_PERCENTILE, Centers, label_points
from ksharp.core.spec import Spec
from ksharp.decode.ports import Decoder
from ksharp.roles.batches import BatchSizer
from ksharp.roles.cursor import Cursor, Reading
from ksharp.roles.known_models import KnownModels
from ksharp.roles.output import OutputTopic
from ksharp.roles.pending import Pending
from ksharp.roles.waiting import Waiting
from ksharp.runtime.ports import Restored, Wait
from ksharp.runtime.records import Batch, Checkpoint, Now, Output, Record
from ksharp.stored.labels import label_output
from ksharp.stored.progress import Settings

LABEL_BUDGET_BYTES = 16 * 2**20
BATCH_VECTORS = 8192
_LABEL_OVERHEAD_BYTES = 500  # its value and Python's objects
# A label gains nothing by waiting, unlike a vector in a chunk.
_LONGEST_WAIT_S = 1.0

_Entry = tuple[int, Label, bytes | None]  # a record's index, one of its labels and its kept fields


class Outliers(NamedTuple):
    """Labels from this percentile up are outliers. They are copied to the target, if any."""

    percentile: float = WHY_PERCENTILE
    target: OutputTopic | None = None


class Labeller:
    """Labels each partition in order, but for those that wait for a model."""

    def __init__(
        self,
        decoder: Decoder,
        models: KnownModels,
        cursor: Cursor,
        target: OutputTopic,
        flush_interval_s: float,
        model_wait_s: float,
        outliers: Outliers,
    ) -> None:
        self._decoder = decoder
        self._models = models
        self._cursor = cursor
        self._target = target
        self._outliers = outliers
        self._interval_s = min(flush_interval_s, _LONGEST_WAIT_S)
        self._sizer = BatchSizer(models.space.dim, BATCH_VECTORS)
        self._waiting = Waiting(models, model_wait_s)
        self._pending = Pending()

    def room(self) -> int:
        return self._sizer.records

    def waits(self) -> Mapping[int, Wait]:
        return self._waiting.by_partition

    def accept(self, batch: Batch, now: Now) -> None:
        self._models.learn(batch.side)
        self._waiting.release(now)
        if batch.records:
            admitted = self._decoder.decode(batch.records, now.wall_ms)
            self._sizer.saw(admitted)
            if (ready := self._waiting.set_aside(batch, admitted, now)) is not batch:
                batch, admitted = ready, self._decoder.decode(ready.records, now.wall_ms)
            self._add_labels(batch.records, admitted)
        self._cursor.advance(batch.positions, now)

    def due(self, now: Now, closing: bool) -> bool:
        full = self._pending.size_bytes >= LABEL_BUDGET_BYTES
        return full or self._cursor.due(now, self._interval_s, closing)

    def checkpoint(self, now: Now) -> Checkpoint:
        cut = self._cursor.cut()
        pending, self._pending = self._pending, Pending()
        pending.records["missed"] = cut.missed
        return Checkpoint([*pending.outputs, *cut.outputs], cut.offsets, pending.report())

    def _add_labels(self, records: Sequence[Record], admitted: Admitted) -> None:
        entries: Iterator[_Entry] = chain.from_iterable(self._labelled(admitted))
        if unlabelled := sorted(_unlabelled(admitted), key=_place):
            entries = iter(heapq.merge(unlabelled, entries, key=_place))
        pending, without = self._pending, []
        # In steps, since one record can hold many batches, and a Label outweighs its JSON.
        while step := list(islice(entries, BATCH_VECTORS)):
            self._add_outliers(records, step)
            outputs = _outputs(self._target, records, step)
            pending.outputs += outputs
            keys_and_fields = [*(output.key for output in outputs), *(kept for _, _, kept in step)]
            pending.size_bytes += sum(map(len, filter(None, keys_and_fields)))
            pending.size_bytes += len(outputs) * _LABEL_OVERHEAD_BYTES
            failed = [index for index, label, _ in step if label.reason]
            pending.vectors += len(step) - len(failed)
            without += failed
        self._count(admitted, without)

    def _labelled(self, admitted: Admitted) -> Iterator[Iterator[_Entry]]:
        centers, percentile = self._models.centers, self._outliers.percentile
        for start in range(0, len(admitted.points), BATCH_VECTORS):
            step = slice(start, start + BATCH_VECTORS)
            points = admitted.points[step]
            found = label_points(points, centers, percentile).each(admitted.rows[step].tolist())
            kept_fields = [None] * len(found) if points.fields is None else points.fields.tolist()
            yield zip(admitted.indices[step].tolist(), found, kept_fields, strict=True)

    def _count(self, admitted: Admitted, without: list[int]) -> None:
        """A record's outcome is its worst: skipped or rejected, then without a model."""
        pending = self._pending
        outcomes = dict.fromkeys(without, "unlabelled")
        outcomes |= {reject.index: "rejected" for reject in admitted.rejects}
        outcomes |= dict.fromkeys(admitted.skipped, "skipped")
        pending.records.update(outcomes.values())
        if labelled := len(set(admitted.indices.tolist()).difference(outcomes)):
            pending.records["labelled"] += labelled
        pending.rejects.update(reject.reason for reject in admitted.rejects)

    def _add_outliers(self, records: Sequence[Record], entries: Sequence[_Entry]) -> None:
        (percentile, target), pending = self._outliers, self._pending
        ranks = [label.outlier_percentile for _, label, _ in entries]
        pending.expected_outliers += (len(ranks) - ranks.count(None)) * (1 - percentile / 100)
        outliers = [entry for entry in entries if entry[1].is_outlier(percentile)]
        pending.outliers += len(outliers)
        for output in _outputs(target, records, outliers) if target else ():
            pending.add(output)


def _outputs(
    target: OutputTopic, records: Sequence[Record], entries: Sequence[_Entry]
) -> list[Output]:
    topic, partitions, limit_bytes = target.topic, target.partitions, target.limit_bytes
    return [
        label_output(topic, partitions, limit_bytes, records[index], label, kept)
        for index, label, kept in entries
    ]


def _place(entry: _Entry) -> tuple[int, int]:
    return entry[0], entry[1].row or 0


def _unlabelled(admitted: Admitted) -> Iterator[_Entry]:
    for index in admitted.skipped:
        yield index, Label(reason="skipped"), None
    for reject in admitted.rejects:
        for row in reject.rows or [None]:
            yield (
                reject.index,
                Label(row, reason=reject.reason),
                admitted.reject_fields.get(reject.index),
            )


def labelling_settings(settings: Settings) -> Settings:
    """Those of the fixed settings that a labeller must share. Forgetting is not its concern."""
    shared = ("dim", "metric", "scales", "model-by", "fields")
    return {flag: value for flag, value in settings.items() if flag in shared}


class LabellerJob:
    def __init__(
        self,
        reading: Reading,
        spec: Spec,
        settings: Settings,
        decoder: Decoder,
        flush_interval_s: float,
        model_wait_s: float,
        outlier_percentile: float | None = None,
        given: Sequence[Centers] = (),
    ) -> None:
        """With `given` centers it follows no merger."""
        self._given = given
        self._reading = reading
        self._spec = spec
        self._settings = settings
        self._decoder = decoder
        self._timing_s = flush_interval_s, model_wait_s
        self._outlier_percentile = outlier_percentile

    def restore(self, partitions: frozenset[int]) -> Restored:
        store, names = self._reading.store, self._reading.names
        cursor, progress = self._reading.restore(partitions, [names.centers])
        centers = () if self._given else store.read(names.centers)
        space = self._spec.space
        models = KnownModels(names, space, self._settings, progress, centers, self._given)
        target = OutputTopic.of(store, names.labels)
        outliers = Outliers()
        if self._outlier_percentile is not None:
            outliers = Outliers(self._outlier_percentile, OutputTopic.of(store, names.outliers))
        labeller = Labeller(self._decoder, models, cursor, target, *self._timing_s, outliers)
        side = None if self._given else store.tail([names.centers, names.progress])
        return Restored(
            labeller,
            dict(cursor.positions),
            side,
            waits=labeller.waits,
            prepare=self._decoder.prepare,
        )

    def verify(self, checkpoint: Checkpoint | None) -> None:
        self._reading.verify()
