"""What a record says beside its vectors, such as their weight, event time and model."""

from collections.abc import Callable, Sequence
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.admit import Rows
from ksharp.core.arrays import Ints
from ksharp.core.deferred import objects
from ksharp.core.kept import KEPT, TEXT
from ksharp.core.rejects import Reject
from ksharp.decode.paths import Path
from ksharp.runtime.records import Record, last_header

# Where a value is: in a field, or on the record itself.
Column = Path | Callable[[Record], Any]


def record_time_ms(record: Record) -> int | Reject:
    kind, time_ms = record.timestamp()
    if not kind or time_ms < 0:
        return Reject("bad_time", "expected a timestamp on the record, found none")
    return time_ms


def timestamps_ms(records: Sequence[Record]) -> Ints:
    """Negative for a record that has none."""
    stamps = map(type(records[0]).timestamp, records) if records else ()
    return np.fromiter(map(itemgetter(1), stamps), np.int64, len(records))


def model_column(model_by: str) -> Column:
    """`model_by` is key, header:NAME or field:PATH."""
    kind, _, name = model_by.partition(":")
    if kind == "field":
        return Path(name)
    return (lambda record: last_header(record, name)) if kind == "header" else methodcaller("key")


def named_column(name: str) -> Column:
    """`name` is PATH, header:NAME or key:."""
    return model_column(name) if name.startswith(("header:", "key:")) else Path(name)


def kept_by_row(column: Column, by_record: list[Any], batch: Rows) -> NDArray[Any]:
    """Values stay as they are, arrays too. Only a path with a * gives one to each row."""
    if isinstance(column, Path) and column.spreads:
        return by_row(by_record, batch)
    return objects(by_record)[batch.indices]


def is_text_or_kept(use: str) -> bool:
    """Such a column has no bearing on a record's fate, so it can stay undecoded."""
    return use == TEXT or use.startswith(KEPT)


def one_row_each(batch: Rows) -> bool:
    return not (batch.rows.any() or any(reject.rows for reject in batch.rejects))


def by_row(by_record: list[Any], batch: Rows, *, joins: bool = False) -> NDArray[Any]:
    """A record gives one value for all its rows, or an array with one for each.

    Under `joins`, as for a text, an array of any other length is one value.
    """
    values: NDArray[Any] = objects(by_record)[batch.indices]
    kinds = set(map(type, listed := values.tolist()))
    if kinds in ({int}, {float}):
        return np.array(listed)
    if kinds.isdisjoint((list, np.ndarray)) or (joins and one_row_each(batch)):
        return values
    refused = {reject.index: len(reject.rows) for reject in batch.rejects}
    for index, start, count in zip(*np.unique(batch.indices, True, False, True), strict=True):
        if type(given := by_record[index]) in (list, np.ndarray):
            places, size = slice(start, start + count), count + refused.get(index, 0)
            if len(given) == size:
                given = given.tolist() if type(given) is np.ndarray else given
                values[places] = np.fromiter(given, object, size)[batch.rows[places]]
            elif not joins:
                detail = f"expected 1 value or {size}, one for each vector, found {len(given)}"
                values[places] = Reject("wrong_dimension", detail)
    return values
