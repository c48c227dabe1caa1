"""The one check of a vector, weight, time and model: for topics, files and Python alike."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Float64s, Ints, Mask
from ksharp.core.deferred import Deferred, objects
from ksharp.core.distinct import map_distinct
from ksharp.core.forgetting import Forgetting
from ksharp.core.kept import KEPT, TEXT, fields_of, texts_of
from ksharp.core.points import Points
from ksharp.core.rejects import Reject, RejectReason, describe
from ksharp.core.space import Space
from ksharp.limits import EARLIEST_TIME_MS, MAX_MODEL_NAME_BYTES, MAX_WEIGHT, MIN_WEIGHT

MILLISECONDS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
NUMBERS = frozenset({float, int, Decimal})
# Stricter than float(), which would read the id '2024_01' as 202401.
NUMBER_TEXT = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:nan|inf|infinity))"
_NUMBER_TEXT = re.compile(rf"\s*{NUMBER_TEXT}\s*", re.ASCII)
_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)


@dataclass(frozen=True)
class Rows:
    """A batch as it was read. A record is a topic's record, or a file's line or row.

    `values` has one for each vector, as written, or the Reject of a field that is missing.
    "weight", "time" and "model" are checked. "text" and each "keep:NAME" become the points' texts
    and fields, and may be `Deferred`. "source" becomes their sources. Any other is carried
    along.
    """

    vectors: NDArray[Any]  # (n, dim), of any numeric type
    indices: Ints  # (n,), each vector's record, ascending
    rows: Ints  # (n,), each vector's row in its record
    values: dict[str, NDArray[Any]] = field(default_factory=dict)
    rejects: list[Reject] = field(default_factory=list)  # what yielded no vector
    skipped: list[int] = field(default_factory=list)  # tombstones and deletes
    # Kept fields as they were found, by name and then by record, rejected ones too.
    kept: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, vectors: NDArray[Any], records: Ints | None = None, **values: Any) -> "Rows":
        """Records that hold the same number of vectors each. By default one, from record 0."""
        records = np.arange(len(vectors)) if records is None else records
        if len(records) == len(vectors):
            return cls(vectors, records, np.zeros(len(records), np.int64), values)
        each = len(vectors) // max(len(records), 1)
        return cls(vectors, records.repeat(each), np.tile(np.arange(each), len(records)), values)


@dataclass(frozen=True)
class Admitted:
    """A batch after the check. Each record is in `indices`, `rejects` or `skipped`, ascending."""

    points: Points
    indices: Ints  # (n,), each point's record
    rows: Ints  # (n,), each point's row in its record
    values: dict[str, NDArray[Any]]  # those that were carried along, one for each point
    rejects: list[Reject]
    skipped: list[int]
    reject_fields: dict[int, bytes]  # the kept fields of rejected records, where they are known


class EventClock(NamedTuple):
    """How event times are read. One from the far future would age all that a model knows."""

    now_ms: int = 0
    skew_ms: int = 0  # how far ahead of now a time may be
    unit: str = "ms"  # of the times that are numbers
    required: bool = True  # as under forgetting. Otherwise a row with a bad time goes without

    @staticmethod
    def of(forgetting: Forgetting, now_ms: int, unit: str = "ms") -> "EventClock":
        return EventClock(now_ms, forgetting.clock_skew_ms, unit, bool(forgetting))


class _Check(NamedTuple):
    reason: RejectReason
    expected: str
    converted: NDArray[Any]
    good: Mask


def admit(
    batch: Rows,
    space: Space,
    clock: EventClock = EventClock(),  # noqa: B008
    *,
    partial: bool = False,
) -> Admitted:
    """Never raises for a bad row, and never modifies the batch. `partial` is for labelling."""
    vectors, refused = space.admit(batch.vectors, partial=partial)
    if not (refused or batch.values or batch.rejects):
        return Admitted(Points(vectors), batch.indices, batch.rows, {}, [], batch.skipped, {})
    in_space = np.ones(len(batch.vectors), np.bool_)
    in_space[list(refused)] = False
    good, values = in_space.copy(), dict(batch.values)
    for name, check in _checks(batch.values, clock):
        for place in np.flatnonzero(good & ~check.good).tolist():
            refused[place] = _reject(check, values[name][place])
        good &= check.good
        values[name] = check.converted
    indices, rows = batch.indices, batch.rows
    if refused:
        vectors = vectors if good[in_space].all() else vectors[good[in_space]]
        indices, rows = indices[good], rows[good]
        values = {name: column[good] for name, column in values.items()}
    times_ms = values.pop("time").round().astype(np.int64) if "time" in values else None
    # Each model draws its own sample, and many small reads cost more than one of all.
    defer = "model" not in values
    texts = texts_of(values.pop(TEXT), defer=defer) if TEXT in values else None
    kept = {
        name.removeprefix(KEPT): values.pop(name) for name in [*values] if name.startswith(KEPT)
    }
    fields = fields_of(kept, indices, defer=defer) if kept else None
    weights, models = values.pop("weight", None), values.pop("model", None)
    sources = _each(_model_name, values.pop("source"), object) if "source" in values else None
    points = Points(vectors, weights, times_ms, models, texts, fields, sources)
    rejects = _by_record(batch, refused, indices) if refused else batch.rejects
    reject_fields = _kept_fields(batch, [reject.index for reject in rejects])
    return Admitted(points, indices, rows, values, rejects, batch.skipped, reject_fields)


def _kept_fields(batch: Rows, records: list[int]) -> dict[int, bytes]:
    if not (records and batch.kept):
        return {}
    columns = {
        name: found[records]
        if isinstance(found, Deferred)
        else objects([found[i] for i in records])
        for name, found in batch.kept.items()
    }
    return dict(zip(records, fields_of(columns), strict=True))


def _checks(values: dict[str, NDArray[Any]], clock: EventClock) -> Iterator[tuple[str, _Check]]:
    if "weight" in values:
        weights = as_numbers(values["weight"])
        good = (weights >= MIN_WEIGHT) & (weights <= MAX_WEIGHT)
        expected = f"a weight from {MIN_WEIGHT:g} to {MAX_WEIGHT:g}"
        yield "weight", _Check("bad_weight", expected, weights, good)
    if "time" in values:
        times_ms = as_times_ms(values["time"], clock.unit)
        good = (times_ms >= EARLIEST_TIME_MS) & (times_ms <= clock.now_ms + clock.skew_ms)
        if not clock.required:
            times_ms, good = np.where(good, times_ms, 0), np.ones_like(good)
        expected = (
            f"a time from 1971 to {clock.skew_ms / 1000:g} s ahead of this machine's clock, "
            f"as a date or as {clock.unit} since 1970"
        )
        yield "time", _Check("bad_time", expected, times_ms, good)
    if "model" in values:
        names = _each(_model_name, values["model"], object)
        expected = f"a model name of 1 to {MAX_MODEL_NAME_BYTES} bytes of UTF-8"
        yield "model", _Check("bad_model", expected, names, names != "")


def _reject(check: _Check, value: Any) -> Reject:
    if isinstance(value, Reject):
        return Reject(check.reason, value.detail)
    found = value if isinstance(value, np.generic | date) else describe(value)
    return Reject(check.reason, f"expected {check.expected}, found {found}")


def _by_record(batch: Rows, refused: dict[int, Reject], kept: Ints) -> list[Reject]:
    """One reject a record: that of its first bad row, with all its bad rows unless none is left."""
    rejects = {reject.index: reject for reject in batch.rejects}
    by_record: defaultdict[int, dict[int, Reject]] = defaultdict(dict)
    for place, reject in refused.items():
        by_record[int(batch.indices[place])][int(batch.rows[place])] = reject
    has_rows_left = np.isin(list(by_record), kept)
    for (index, by_row), in_part in zip(by_record.items(), has_rows_left, strict=True):
        earlier = rejects.get(index)
        rows = tuple(sorted([*by_row, *(earlier.rows if earlier else ())]))
        first = by_row.get(rows[0])
        if first and (in_part or len(rows) > 1):
            first = Reject(first.reason, f"row {rows[0]}: {first.detail}")
        rejects[index] = (first or rejects[index]).at(index, rows if in_part else ())
    return [rejects[index] for index in sorted(rejects)]


def as_number(value: Any) -> float | None:
    """A number, or one written as text. A boolean is none."""
    if type(value) in NUMBERS or isinstance(value, np.integer | np.floating):
        try:
            return float(value)
        except OverflowError:
            return math.copysign(np.finfo(float).max, -(value < 0))
    return float(value) if isinstance(value, str) and _NUMBER_TEXT.fullmatch(value) else None


def as_numbers(values: NDArray[Any]) -> Float64s:
    """NaN where there is none."""
    numeric = values.dtype.kind in "iuf"
    return values.astype(np.float64) if numeric else _each(as_number, values, np.float64)


def as_times_ms(values: NDArray[Any], unit: str) -> Float64s:
    """Numbers in this unit, ISO 8601 and datetimes, in UTC unless they name a zone. Else NaN."""
    if values.dtype.kind == "M":
        return as_numbers((values - np.datetime64(0, "ms")) / np.timedelta64(1, "ms"))
    if values.dtype.kind in "iuf":
        return as_numbers(values) * MILLISECONDS[unit]
    times_ms = _plain_times_ms(values.tolist())
    if (others := np.flatnonzero(np.isnan(times_ms))).size:
        times_ms[others] = _each(lambda value: _time_ms(value, unit), values[others], np.float64)
    return times_ms


def _plain_times_ms(values: list[Any]) -> Float64s:
    """Those in ISO 8601 like the first, with no call of Python code for each. Others are NaN."""
    if not (values and type(values[0]) is str and ":" in values[0]):
        return np.full(len(values), np.nan)
    texts = [value if type(value) is str and ":" in value else "" for value in values]
    times: list[Any] = _map_or(None, datetime.fromisoformat, texts)
    epoch = _EPOCH if times[0] and times[0].tzinfo else _EPOCH.replace(tzinfo=None)
    early = _map_or(None, epoch.__sub__, times)
    seconds: Float64s = np.array(_map_or(math.nan, timedelta.total_seconds, early))
    return (seconds * -1e6).round() / 1e3


def _map_or(default: Any, convert: Callable[[Any], Any], values: list[Any]) -> list[Any]:
    converted, waiting = list[Any](), iter(values)
    while len(converted) < len(values):
        try:
            converted.extend(map(convert, waiting))
        except (ValueError, TypeError):
            converted.append(default)
    return converted


def _time_ms(value: Any, unit: str) -> float | None:
    if type(value) is not datetime and (number := as_number(value)) is not None:
        return number * MILLISECONDS[unit]
    try:
        if isinstance(value, str):
            value = datetime.fromisoformat(value.strip().replace(" UTC", "Z").replace("/", "-"))
        elif hasattr(value, "to_unix_nano"):  # msgpack's timestamp
            return float(value.to_unix_nano() / 10**6)
        elif type(value) is date:
            value = datetime.combine(value, time())
        if isinstance(value, datetime):
            return ((value if value.tzinfo else value.replace(tzinfo=UTC)) - _EPOCH) / _MILLISECOND
    except (ValueError, OverflowError):
        pass
    return None


def _model_name(value: Any) -> str:
    """Empty if there is none."""
    if type(value) is str and value.isascii():
        return value if len(value) <= MAX_MODEL_NAME_BYTES else ""
    with suppress(UnicodeError):
        name = str(value).encode() if type(value) in (str, int) else value
        if type(name) is bytes and len(name) <= MAX_MODEL_NAME_BYTES:
            return name.decode()
    return ""


def _each(convert: Callable[[Any], Any], values: NDArray[Any], dtype: type) -> NDArray[Any]:
    return map_distinct(convert, values.tolist(), dtype)
