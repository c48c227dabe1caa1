"""The labeller: each vector's nearest center, by the newest centers that it has seen."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ksharp.core.model.scoring import Label, label_points, members_by_model
from ksharp.core.spec import Spec
from ksharp.decode.outcomes import Decoded, Decoder
from ksharp.roles.batches import BatchSizer
from ksharp.roles.claims import check_settings
from ksharp.roles.cursor import Cursor, Reading
from ksharp.roles.known_models import KnownModels
from ksharp.roles.outlet import Outlet
from ksharp.runtime.ports import Restored
from ksharp.runtime.records import Batch, Checkpoint, Now, Output, Record, Report
from ksharp.topics.labels import label_output
from ksharp.topics.progress import Settings

LABEL_BUDGET_BYTES = 16 * 2**20
BATCH_VECTORS = 8192
_LABEL_OVERHEAD_BYTES = 500  # its value and Python's objects
# A label gains nothing by waiting, unlike a vector in a chunk.
_LONGEST_WAIT_S = 1.0


class Labeller:
    """Holds a batch, and takes no other, until each of its models has come or never will."""

    def __init__(
        self,
        decoder: Decoder,
        models: KnownModels,
        cursor: Cursor,
        outlet: Outlet,
        flush_interval_s: float,
    ) -> None:
        self._decoder = decoder
        self._models = models
        self._cursor = cursor
        self._outlet = outlet
        self._interval_s = min(flush_interval_s, _LONGEST_WAIT_S)
        self._sizer = BatchSizer(models.space.dim, BATCH_VECTORS)
        self._held: tuple[Batch, Decoded] | None = None
        self._start_afresh()

    def room(self) -> int:
        return 0 if self._held else self._sizer.records

    def accept(self, batch: Batch, now: Now) -> None:
        self._models.learn(batch.side)
        if batch.records:
            self._held = batch, self._decoder.decode(batch.records, now.wall_ms)
            self._sizer.saw(self._held[1])
        if self._held:
            batch, decoded = self._held
            if self._awaits_a_model(batch.records, decoded):
                return
            self._add_labels(batch.records, decoded)
            self._held = None
        self._cursor.advance(batch.positions, now)

    def due(self, now: Now, closing: bool) -> bool:
        return self._bytes >= LABEL_BUDGET_BYTES or self._cursor.due(now, self._interval_s, closing)

    def checkpoint(self, now: Now) -> Checkpoint:
        cut = self._cursor.cut()
        report = Report({**self._outcomes, "missed": cut.missed}, self._reasons, self._vectors)
        outputs = [*self._outputs, *cut.outputs]
        self._start_afresh()
        return Checkpoint(outputs, cut.offsets, report)

    def _start_afresh(self) -> None:
        self._outputs: list[Output] = []
        self._outcomes: Counter[str] = Counter()
        self._reasons: Counter[str] = Counter()
        self._bytes = self._vectors = 0

    def _awaits_a_model(self, records: Sequence[Record], decoded: Decoded) -> bool:
        return any(
            self._models.may_come(records[index])
            for model, members in members_by_model(decoded.points).items()
            if model not in self._models.centers
            for index in decoded.indices[members].tolist()
        )

    def _add_labels(self, records: Sequence[Record], decoded: Decoded) -> None:
        found = label_points(decoded.points, decoded.rows.tolist(), self._models.centers)
        labels = [*_refusals(decoded), *zip(decoded.indices.tolist(), found, strict=True)]
        outcomes = {reject.index: "rejected" for reject in decoded.rejects}
        outcomes |= dict.fromkeys(decoded.skipped, "skipped")
        labels.sort(key=lambda entry: (entry[0], entry[1].row or 0))
        outlet = self._outlet
        for index, label in labels:
            outcomes.setdefault(index, "unlabelled" if label.reason else "labelled")
            self._vectors += not label.reason
            output = label_output(
                outlet.topic, outlet.partitions, outlet.limit_bytes, records[index], label
            )
            self._outputs.append(output)
            self._bytes += len(output.key or b"") + _LABEL_OVERHEAD_BYTES
        self._outcomes.update(outcomes.values())
        self._reasons.update(reject.reason for reject in decoded.rejects)


def _refusals(decoded: Decoded) -> Iterator[tuple[int, Label]]:
    for index in decoded.skipped:
        yield index, Label(reason="skipped")
    for reject in decoded.rejects:
        for row in reject.rows or [None]:
            yield reject.index, Label(row, reason=reject.reason)


def labelling_settings(spec: Spec) -> Settings:
    """The pinned settings that a labeller must share. How a model forgets is not its concern."""
    settings = spec.by_setting()
    return {flag: settings[flag] for flag in ("dim", "metric", "scales", "model-by")}


@dataclass(frozen=True)
class LabellerJob:
    reading: Reading
    spec: Spec
    decoder: Decoder
    flush_interval_s: float

    def restore(self, partitions: frozenset[int]) -> Restored:
        store, names = self.reading.store, self.reading.names
        cursor, progress = self.reading.restore(partitions)
        check_settings(progress, names, labelling_settings(self.spec))
        models = KnownModels(names, self.spec.space, store.read(names.centers))
        outlet = Outlet.of(store, names.labels)
        labeller = Labeller(self.decoder, models, cursor, outlet, self.flush_interval_s)
        side = store.tail([names.centers, names.progress])
        return Restored(labeller, dict(cursor.positions), side)

    def verify(self, checkpoint: Checkpoint | None) -> None:
        self.reading.verify()
