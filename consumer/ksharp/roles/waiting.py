"""The partitions that a labeller has set aside, each until a record's model is published."""

import logging
from collections.abc import Sequence

from ksharp.core.admit import Admitted
from ksharp.core.points import DEFAULT_MODEL
from ksharp.roles.known_models import KnownModels
from ksharp.runtime.ports import Wait
from ksharp.runtime.records import Batch, Now, Record

log = logging.getLogger(__name__)

# A new model takes a flush and an emit interval, 15 s by default.
_FIRST_WARNING_S = 20.0
_NEXT_WARNING_S = 300.0


class Waiting:
    """Holds no records: a partition is read again from the one that waited."""

    def __init__(self, models: KnownModels) -> None:
        self.by_partition: dict[int, Wait] = {}
        self._models = models
        self._warned_s = -_NEXT_WARNING_S

    def release(self, now: Now) -> None:
        """End each wait whose model has come or never will, and warn of those that drag on."""
        for partition, wait in list(self.by_partition.items()):
            if not self._awaits(wait.model, partition, wait.offset):
                del self.by_partition[partition]
        overdue = {
            partition: wait
            for partition, wait in self.by_partition.items()
            if now.steady_s - wait.since_s >= _FIRST_WARNING_S
        }
        if overdue and now.steady_s - self._warned_s >= _NEXT_WARNING_S:
            self._warned_s = now.steady_s
            oldest = next(iter(overdue.values()))
            log.warning(
                "waiting for the first centers of model %r for %.0f s. Check that the workers "
                "and the merger run, and their lag",
                *(oldest.model, now.steady_s - oldest.since_s),
                extra={"partitions": sorted(overdue)},
            )

    def set_aside(self, batch: Batch, admitted: Admitted, now: Now) -> Batch:
        """The batch up to each partition's first record that must wait. Itself, if none must."""
        records = batch.records
        begun: dict[int, Wait] = {}
        for index, model in self._unknown(admitted):
            partition, offset = records[index].partition(), records[index].offset()
            if partition not in begun and self._awaits(model, partition, offset):
                begun[partition] = Wait(offset, model, now.steady_s)
        if not begun:
            return batch
        self.by_partition |= begun
        ends = {partition: wait.offset for partition, wait in begun.items()}
        return Batch(_before(records, ends), {**batch.positions, **ends})

    def _unknown(self, admitted: Admitted) -> list[tuple[int, str]]:
        """The record and model of each vector that has no centers, in the batch's order."""
        if admitted.points.models is None and DEFAULT_MODEL in self._models.centers:
            return []
        return sorted(
            (index, model)
            for model, members in admitted.points.rows_by_model().items()
            if model not in self._models.centers
            for index in admitted.indices[members].tolist()
        )

    def _awaits(self, model: str, partition: int, offset: int) -> bool:
        first = self._models.awaited_from(partition)
        return model not in self._models.centers and first is not None and offset >= first


def _before(records: Sequence[Record], ends: dict[int, int]) -> list[Record]:
    return [r for r in records if r.partition() not in ends or r.offset() < ends[r.partition()]]
