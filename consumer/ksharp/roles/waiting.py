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
    """Holds no records: a partition is read again from the one that waited.

    A wait holds back the known models' labels, so it lasts at most `limit_s` if there are any.
    In a backlog no label is urgent, and that time counts from the merger's last progress.
    """

    def __init__(self, models: KnownModels, limit_s: float) -> None:
        self.by_partition: dict[int, Wait] = {}
        self._models = models
        self._limit_s = limit_s
        self._deadlines_s: dict[int, float] = {}  # by partition
        self._in_backlog: dict[int, bool] = {}
        # By partition: until the merger is past this offset, no record waits.
        self._given_up: dict[int, int] = {}
        self._reached = models.covered, len(models.centers)
        self._warned_s = -_NEXT_WARNING_S

    def release(self, now: Now) -> None:
        """End each wait whose model has come or never will, and warn of those that drag on."""
        reached = self._models.covered, len(self._models.centers)
        moved, self._reached = reached != self._reached, reached
        for partition, wait in list(self.by_partition.items()):
            if not self._models.centers or (moved and self._in_backlog[partition]):
                self._deadlines_s[partition] = now.steady_s + self._limit_s
            if not self._awaits(wait.model, partition, wait.offset):
                del self.by_partition[partition]
            elif now.steady_s >= self._deadlines_s[partition]:
                self._give_up(partition, now)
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
                self._deadlines_s[partition] = now.steady_s + self._limit_s
                age_ms = now.wall_ms - records[index].timestamp()[1]
                self._in_backlog[partition] = age_ms > 1000 * self._limit_s
        if not begun:
            return batch
        self.by_partition |= begun
        ends = {partition: wait.offset for partition, wait in begun.items()}
        return Batch(_before(records, ends), {**batch.positions, **ends})

    def _give_up(self, partition: int, now: Now) -> None:
        wait = self.by_partition.pop(partition)
        self._given_up[partition] = wait.offset
        log.warning(
            "gave up on the first centers of model %r after %.0f s: records of new models get "
            "no_model until the merger has caught up. Check the workers and the merger, or raise "
            "--model-wait",
            *(wait.model, now.steady_s - wait.since_s),
            extra={"partition": partition, "offset": wait.offset},
        )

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
        if self._models.covered.get(partition, 0) <= self._given_up.get(partition, -1):
            return False
        first = self._models.awaited_from(partition)
        return model not in self._models.centers and first is not None and offset >= first


def _before(records: Sequence[Record], ends: dict[int, int]) -> list[Record]:
    return [r for r in records if r.partition() not in ends or r.offset() < ends[r.partition()]]
