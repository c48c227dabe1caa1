"""What a record says about its vectors: their weight, event time and model."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Ints
from ksharp.decode.outcomes import Reason, Refusal, describe
from ksharp.decode.paths import Path
from ksharp.decode.rows import RowCollector
from ksharp.decode.vectors import NUMBERS
from ksharp.limits import EARLIEST_TIME_MS, MAX_MODEL_NAME_BYTES, MAX_WEIGHT, MIN_WEIGHT
from ksharp.runtime.records import Record, last_header

MILLISECONDS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class Column:
    reason: Reason
    dtype: type
    source: Path | Callable[[Record], Any]
    # From a value and the present time in milliseconds. Raises ValueError with the detail.
    convert: Callable[[Any, int], Any]


def weight_column(path: Path) -> Column:
    def convert(value: Any, now_ms: int) -> float:
        if type(value) in NUMBERS and MIN_WEIGHT <= value <= MAX_WEIGHT:
            return float(value)
        raise ValueError(
            f"expected a weight from {MIN_WEIGHT:g} to {MAX_WEIGHT:g} in {path.text}, "
            f"found {describe(value)}"
        )

    return Column("bad_weight", np.float64, path, convert)


def time_column(path: Path | None, unit: str, skew_ms: int) -> Column:
    """With no path, the record's own timestamp."""

    def convert(value: Any, now_ms: int) -> int:
        time_ms: int = _field_time_ms(value, unit) if path else _record_time_ms(value)
        if time_ms > now_ms + skew_ms:
            raise ValueError(
                f"expected a time at most {skew_ms / 1000:g} s ahead of this machine's clock, "
                f"found one {(time_ms - now_ms) / 1000:,.0f} s ahead"
            )
        return time_ms

    return Column("bad_time", np.int64, path or (lambda record: record.timestamp()), convert)


def _record_time_ms(stamp: tuple[int, int]) -> int:
    kind, time_ms = stamp
    if not kind or time_ms < 0:
        raise ValueError("expected a timestamp on the record, found none")
    return time_ms


def _field_time_ms(value: Any, unit: str) -> int:
    time_ms = None
    with suppress(ValueError, OverflowError):
        time_ms = _milliseconds(value, unit)
    if time_ms is None or not EARLIEST_TIME_MS <= time_ms < 2**63:
        raise ValueError(
            f"expected a time after 1970, in ISO 8601 or as {unit} since the epoch (--time-unit), "
            f"found {describe(value)}"
        )
    return time_ms


def _milliseconds(value: Any, unit: str) -> int | None:
    if type(value) is str and value.isdecimal():  # how JSON writers keep 64-bit integers whole
        value = int(value)
    if type(value) in NUMBERS:
        return round(float(value) * MILLISECONDS[unit])
    if type(value) is str:
        value = datetime.fromisoformat(value)
    elif isinstance(value, msgpack.Timestamp):
        value = value.to_datetime()
    if isinstance(value, datetime):
        return (value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH) // timedelta(milliseconds=1)
    return None


def model_column(model_by: str) -> Column:
    """`model_by` is key, header:NAME or field:PATH."""

    def convert(value: Any, now_ms: int) -> str:
        if type(value) is int:
            value = str(value)
        try:
            name = value.encode() if type(value) is str else value
            if type(name) is bytes and 0 < len(name) <= MAX_MODEL_NAME_BYTES:
                return name.decode()
        except UnicodeError:
            pass
        raise ValueError(
            f"expected a model name of 1 to {MAX_MODEL_NAME_BYTES} bytes of UTF-8 in {model_by}, "
            f"found {describe(value)}"
        )

    kind, _, name = model_by.partition(":")
    if kind == "field":
        return Column("bad_model", object, Path(name), convert)
    if kind == "header":
        return Column("bad_model", object, lambda record: last_header(record, name), convert)
    return Column("bad_model", object, lambda record: record.key(), convert)


class ColumnReader:
    """A record gives one value for all its rows, or an array with one for each."""

    def __init__(
        self,
        records: Sequence[Record],
        collector: RowCollector,
        indices: Ints,
        rows: Ints,
        now_ms: int,
    ) -> None:
        self.good = np.ones(len(indices), np.bool_)
        self._records = records
        self._collector = collector
        self._indices = indices
        self._rows = rows
        self._now_ms = now_ms

    def fill(self, column: Column) -> NDArray[Any]:
        """Clears `good` wherever a value is refused."""
        shared: list[Any] = [0] * len(self._records)
        arrays = {}
        for index in np.flatnonzero(np.bincount(self._indices)).tolist():
            try:
                value = self._fetch(column, index)
                if type(value) is list:
                    arrays[index] = value
                else:
                    shared[index] = self._convert(column, value)
            except ValueError as error:
                self._collector.refuse_record(index, Refusal(column.reason, str(error)))
                self.good[self._places(index)] = False
        filled: NDArray[Any] = np.array(shared, column.dtype)[self._indices]
        for index, values in arrays.items():
            self._spread(column, index, values, filled)
        return filled

    def _fetch(self, column: Column, index: int) -> Any:
        if not isinstance(column.source, Path):
            return column.source(self._records[index])
        value = self._collector.fields[column.source][index]
        if type(value) in (list, np.ndarray) and len(value) != self._collector.sizes[index]:
            raise ValueError(
                f"expected one value in {column.source.text}, or one for each of "
                f"{self._collector.sizes[index]} vectors, found {len(value)}"
            )
        return value.tolist() if type(value) is np.ndarray and value.ndim == 1 else value

    def _spread(self, column: Column, index: int, values: list[Any], filled: NDArray[Any]) -> None:
        places = self._places(index)
        for place, row in enumerate(self._rows[places].tolist(), places.start):
            try:
                filled[place] = self._convert(column, values[row])
            except ValueError as error:
                self._collector.refuse_row(index, row, Refusal(column.reason, str(error)))
                self.good[place] = False

    def _convert(self, column: Column, value: Any) -> Any:
        if type(value) is Refusal:
            raise ValueError(value.detail)
        return column.convert(value, self._now_ms)

    def _places(self, index: int) -> slice:
        return slice(*np.searchsorted(self._indices, [index, index + 1]).tolist())
