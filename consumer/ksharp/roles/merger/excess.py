"""Rejects for the pieces of a model that has found no place."""

from collections.abc import Iterator

from ksharp.core.reduce.pieces import Piece
from ksharp.core.rejects import Reject
from ksharp.core.spec import Spec
from ksharp.limits import MAX_RECORD_BYTES
from ksharp.roles.outlet import Outlet
from ksharp.runtime.records import Headers, Output, Record
from ksharp.topics.rejects import reject_output
from ksharp.topics.summaries import SummaryMessage, encode_summary


def excess_outputs(
    piece: Piece, source: Record, spec: Spec, models: int, rejects: Outlet
) -> Iterator[Output]:
    detail = (
        f"{piece.count} vectors of model {piece.model!r}, past the "
        f"{models} models that --max-models allows"
    )
    reject = Reject("too_many_models", detail)
    for value in encode_summary(SummaryMessage([piece]), spec, 2 * MAX_RECORD_BYTES):
        excess = _Excess(source, piece.model.encode(), value)
        yield reject_output(rejects.topic, excess, reject, rejects.limit_bytes)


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
