"""From summary records into the models and the ledger."""

import logging
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from ksharp.core.model.models import Models
from ksharp.core.reduce.pieces import Piece
from ksharp.decode.outcomes import Reject
from ksharp.errors import KsharpError
from ksharp.limits import MAX_RECORD_BYTES
from ksharp.runtime.records import Headers, Output, Record
from ksharp.topics.rejects import reject_output
from ksharp.topics.state.ledger import Ledger
from ksharp.topics.summaries import SummaryMessage, decode_summary, encode_summary

log = logging.getLogger(__name__)

# What an Output and its headers take in memory, beside the value.
_REJECT_OVERHEAD_BYTES = 1000


@dataclass
class Pending:
    """What has come in since the last checkpoint."""

    records: Counter[str] = field(default_factory=Counter)  # by outcome
    rejects: list[Output] = field(default_factory=list)
    reject_bytes: int = 0
    vectors: int = 0
    mid_summary: bool = False  # the last record was a part that more should follow


@dataclass(frozen=True)
class Intake:
    ledger: Ledger
    models: Models
    seed: int
    skips: Collection[int]  # offsets that may be passed over if they cannot be read
    rejects_topic: str
    reject_limit_bytes: int

    def fold(self, record: Record, pending: Pending) -> None:
        message = self._read(record)
        if message is None:
            pending.records["skipped"] += 1
            return
        earlier_rejects = len(pending.rejects)
        rng = np.random.default_rng([self.seed, record.offset()])
        for piece in message.pieces:
            if self.models.admits(piece.model):
                self.models.fold(piece, rng)
                pending.vectors += piece.count
            else:
                self._reject(piece, record, pending)
        pending.records["rejected" if len(pending.rejects) > earlier_rejects else "accepted"] += 1
        pending.mid_summary = bool(message.pieces) and not message.ranges
        self._account(message)

    def _account(self, message: SummaryMessage) -> None:
        self.ledger.tally += message.tally
        self.ledger.skipped_summaries += message.losses.skipped_summaries
        self.ledger.missed_summary_offsets += message.losses.missed_summary_offsets
        for partition, start, end in message.ranges:
            if overlap := self.ledger.coverage.add(partition, start, end):
                where = {"partition": partition, "start": start, "end": end}
                log.error("%d input offsets were summarized twice", overlap, extra=where)

    def _read(self, record: Record) -> SummaryMessage | None:
        offset = record.offset()
        try:
            return decode_summary(record.value(), self.ledger.spec)
        except KsharpError as error:
            if offset not in self.skips:
                raise KsharpError(
                    f"Offset {offset} of {record.topic()}: {error} To go on without it, and "
                    f"record the gap, run: ksharp skip-summary --offset {offset}"
                ) from error
        log.warning("skipped an unreadable summary, as asked", extra={"offset": offset})
        self.ledger.skipped_summaries += 1
        return None

    def _reject(self, piece: Piece, record: Record, pending: Pending) -> None:
        detail = (
            f"{piece.count} vectors of model {piece.model!r}, past the "
            f"{len(self.models.by_name)} models that --max-models allows"
        )
        reject = Reject(0, "too_many_models", detail)
        for value in encode_summary(
            SummaryMessage([piece]), self.ledger.spec, 2 * MAX_RECORD_BYTES
        ):
            excess = _Excess(record, piece.model.encode(), value)
            pending.rejects.append(
                reject_output(self.rejects_topic, excess, reject, self.reject_limit_bytes)
            )
            pending.reject_bytes += len(value) + _REJECT_OVERHEAD_BYTES
        self.ledger.excess_vectors += piece.count


class _Excess:
    """One model's share of a summary record, under that model's name."""

    def __init__(self, source: Record, key: bytes, value: bytes) -> None:
        self._source = source
        self._key = key
        self._value = value

    def topic(self) -> str:
        return self._source.topic()

    def partition(self) -> int:
        return self._source.partition()

    def offset(self) -> int:
        return self._source.offset()

    def key(self) -> bytes:
        return self._key

    def value(self) -> bytes:
        return self._value

    def headers(self) -> Headers | None:
        return None

    def timestamp(self) -> tuple[int, int]:
        return self._source.timestamp()
