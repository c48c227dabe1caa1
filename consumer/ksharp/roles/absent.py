"""A service's watch for paths that its settings name and no record has."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from ksharp.decode.named import PathSearch
from ksharp.roles.cursor import Reading
from ksharp.runtime.ports import Job, Restored
from ksharp.runtime.records import Checkpoint, Record
from ksharp.stored.merger_status import MOST_LISTED

log = logging.getLogger(__name__)

_LEAST_RECORDS = 10
# A look costs a second parse, so after the first records only a few of each batch get one.
_FIRST_RECORDS, _RECORDS_A_BATCH = 1000, 8


class PathWatch:
    """Wraps a job, which goes on since a field may be optional. It logs, and tells status."""

    def __init__(self, job: Job, reading: Reading, search: PathSearch) -> None:
        self._job, self._reading, self._search = job, reading, search
        self._records = 0
        self._absent: list[str] = []

    def restore(self, partitions: frozenset[int]) -> Restored:
        restored = self._job.restore(partitions)

        def prepare(records: Sequence[Record]) -> None:
            if restored.prepare:
                restored.prepare(records)
            self._look(records)

        return replace(restored, prepare=prepare)

    def verify(self, checkpoint: Checkpoint | None) -> None:
        self._job.verify(checkpoint)

    def _look(self, records: Sequence[Record]) -> None:
        if not (records and self._search.unseen):
            return
        most = max(_RECORDS_A_BATCH, _FIRST_RECORDS - self._records)
        self._search.look(records[:: len(records) // most + 1])
        self._records += len(records)
        absent = {str(one): why for one, why in self._search.absent(_LEAST_RECORDS).items()}
        for one in absent.keys() - self._absent:
            log.error("%s Correct the setting, or drop it", absent[one])
        for one in self._absent - absent.keys():
            log.info("%s: a record has it now", one)
        self._absent = list(absent)
        self._reading.absent[:] = self._absent[:MOST_LISTED]
