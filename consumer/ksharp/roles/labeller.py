"""The labeller: each vector's nearest center, by the newest centers that it has seen."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ksharp.core.admit import Admitted
from ksharp.core.deferred import objects
from ksharp.core.model.labels import Labels
from ksharp.core.model.ranges import has_fields
from ksharp.core.model.scoring import WHY_PERCENTILE, Centers, label_points
from ksharp.core.spec import Spec
from ksharp.decode.columns import timestamps_ms
from ksharp.decode.ports import Decoder
from ksharp.roles.batches import BatchSizer, dated
from ksharp.roles.cursor import Cursor, Reading
from ksharp.roles.known_models import KnownModels
from ksharp.roles.output import OutputTopic
from ksharp.roles.pending import Pending
from ksharp.roles.suspects import Suspects
from ksharp.roles.waiting import Waiting
from ksharp.runtime.ports import Restored, Wait
from ksharp.runtime.records import Batch, Checkpoint, Now, Output, Record
from ksharp.stored.labels import LabelRows, LabelWriter
from ksharp.stored.progress import Settings

LABEL_BUDGET_BYTES = 16 * 2**20
BATCH_VECTORS = 8192
_LABEL_OVERHEAD_BYTES = 200  # Python's objects
# A label gains nothing by waiting, unlike a vector in a chunk.
_LONGEST_WAIT_S = 1.0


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
        self._suspects = Suspects(outliers.percentile)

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
            self._add_labels(batch.records, admitted, now)
        self._cursor.advance(batch.positions, now)

    def due(self, now: Now, closing: bool) -> bool:
        full = self._pending.size_bytes >= LABEL_BUDGET_BYTES
        return full or self._cursor.due(now, self._interval_s, closing)

    def checkpoint(self, now: Now) -> Checkpoint:
        cut = self._cursor.cut()
        pending, self._pending = self._pending, Pending()
        pending.records["missed"] = cut.missed
        report = replace(pending.report(), suspects=self._suspects.take())
        return Checkpoint([*pending.outputs, *cut.outputs], cut.offsets, report)

    def _add_labels(self, records: Sequence[Record], admitted: Admitted, now: Now) -> None:
        stamps_ms = timestamps_ms(records)
        writer, pending = LabelWriter(records, stamps_ms), self._pending
        labelled = self._labelled(dated(admitted, stamps_ms, now.wall_ms))
        groups = [labelled, *_unlabelled(admitted)]
        outputs = [one for group in groups for one in _outputs(writer, group, self._target)]
        if len(outputs) > len(labelled.rows):
            places = np.hstack([(group.rows, group.indices) for group in groups])
            outputs = list(map(outputs.__getitem__, np.lexsort(places).tolist()))
        pending.extend(outputs, _LABEL_OVERHEAD_BYTES)
        self._add_outliers(writer, labelled, records)
        self._count(admitted, labelled)

    def _labelled(self, admitted: Admitted) -> LabelRows:
        points, centers = admitted.points, self._models.centers
        # In steps, since one record can hold many batches.
        steps = [
            label_points(points[start : start + BATCH_VECTORS], centers, self._outliers.percentile)
            for start in range(0, len(points), BATCH_VECTORS)
        ]
        labels = Labels.concatenate(steps) if steps else Labels.missing(0, None)
        return LabelRows(admitted.indices, admitted.rows, labels, points.fields)

    def _count(self, admitted: Admitted, labelled: LabelRows) -> None:
        """A record's outcome is its worst: skipped or rejected, then without a model."""
        pending, without = self._pending, labelled.indices[labelled.labels.cluster < 0]
        outcomes = dict.fromkeys(without.tolist(), "unlabelled")
        outcomes |= {reject.index: "rejected" for reject in admitted.rejects}
        outcomes |= dict.fromkeys(admitted.skipped, "skipped")
        pending.records.update(outcomes.values())
        if records := len(set(admitted.indices.tolist()).difference(outcomes)):
            pending.records["labelled"] += records
        pending.rejects.update(reject.reason for reject in admitted.rejects)
        pending.vectors += len(labelled.rows) - len(without)

    def _add_outliers(
        self, writer: LabelWriter, labelled: LabelRows, records: Sequence[Record]
    ) -> None:
        (percentile, target), pending = self._outliers, self._pending
        ranked = int(labelled.labels.outliers(0).sum())
        pending.expected_outliers += ranked * (1 - percentile / 100)
        outliers = np.flatnonzero(labelled.labels.outliers(percentile))
        pending.outliers += len(outliers)
        if target:
            pending.extend(_outputs(writer, labelled.at(outliers), target), _LABEL_OVERHEAD_BYTES)
        if target and has_fields(self._models.space):
            self._suspects.add(labelled, outliers, records)


def _outputs(writer: LabelWriter, found: LabelRows, target: OutputTopic) -> list[Output]:
    outputs = []
    for start in range(0, len(found.rows), BATCH_VECTORS):
        step = found.at(slice(start, start + BATCH_VECTORS))
        outputs += writer.outputs(step, target.topic, target.partitions, target.limit_bytes)
    return outputs


def _unlabelled(admitted: Admitted) -> Iterator[LabelRows]:
    if skipped := admitted.skipped:
        whole = np.full(len(skipped), -1)
        yield LabelRows(np.array(skipped), whole, Labels.missing(len(skipped), "skipped"))
    if refused := [(one, row) for one in admitted.rejects for row in one.rows or [-1]]:
        indices, rows = np.array([(one.index, row) for one, row in refused]).T
        labels = Labels.missing(len(refused), [one.reason for one, _ in refused])
        fields = objects([admitted.reject_fields.get(one.index) for one, _ in refused])
        yield LabelRows(indices, rows, labels, fields if admitted.reject_fields else None)


def labelling_settings(settings: Settings) -> Settings:
    """Those of the fixed settings that a labeller must share. Forgetting is not its concern."""
    shared = ("dim", "metric", "scales", "model-by", "fields", "embed")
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
        outlier_percentile: float | None,
        given: Sequence[Centers],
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
