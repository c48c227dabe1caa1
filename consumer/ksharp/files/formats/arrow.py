"""Parquet and Arrow's own files, a batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ksharp.core.admit import Rows
from ksharp.core.arrays import Ints
from ksharp.errors import KsharpError
from ksharp.files.streams import Stream
from ksharp.files.table import SAMPLE_ROWS, NoRows, Table, TableRows, batch_rows, objects
from ksharp.settings.files import FileSettings

_BUFFER_BYTES = 2**16  # for each column


class _Columns(TableRows):
    """`data` is a list of Arrow arrays."""

    def __getitem__(self, rows: slice | Ints) -> Self:
        data = [one[rows] if type(rows) is slice else one.take(rows) for one in self.data]
        return replace(self, places=self.places[rows], data=data)

    def column(self, index: int) -> NDArray[Any]:
        column = self.data[index]
        if _is_numbers(column) or pa.types.is_timestamp(column.type):
            values: NDArray[Any] = column.to_numpy(zero_copy_only=False)
            return values.astype("datetime64[us]") if values.dtype.kind == "M" else values
        return objects(column.to_pylist())

    def vectors(self, index: int, dim: int, dtype: np.dtype[Any] | None) -> Rows:
        """Lists that are all whole need not pass through Python."""
        column = self.data[index]
        if hasattr(column, "value_lengths") and not column.null_count:
            numbers = column.flatten()
            if _is_numbers(numbers) and (column.value_lengths().to_numpy() == dim).all():
                return Rows.of(numbers.to_numpy().reshape(-1, dim))
        return super().vectors(index, dim, dtype)


def read_parquet(stream: Stream, settings: FileSettings) -> Table:
    with _undamaged(stream.name, "Parquet"):
        file = pq.ParquetFile(stream.seekable(), buffer_size=_BUFFER_BYTES, pre_buffer=False)
        first = next(file.iter_batches(SAMPLE_ROWS, use_threads=False), None)
    step = batch_rows(first.nbytes // len(first) + 1) if first else 1
    table = _table(stream.name, "Parquet", file.iter_batches(step, use_threads=False))
    return replace(table, total_rows=file.metadata.num_rows)


def read_arrow(stream: Stream, settings: FileSettings) -> Table:
    with _undamaged(stream.name, "Arrow"):
        if stream.start.startswith(b"ARROW1"):
            file = pa.ipc.open_file(stream.seekable())
            batches: Any = map(file.get_batch, range(file.num_record_batches))
        else:
            batches = iter(pa.ipc.open_stream(stream.bytes))
    return _table(stream.name, "Arrow", batches)


def _table(file: str, kind: str, batches: Iterator[Any]) -> Table:
    with _undamaged(file, kind):
        if (first := next(filter(len, batches), None)) is None:
            raise NoRows(f"{file} holds no rows.")
        names = [name for name, _ in _flat(first)]
        marked = (first.schema.pandas_metadata or {}).get("index_columns", ())

    def parts() -> Iterator[TableRows]:
        done = 0
        with _undamaged(file, kind):
            for batch in chain([first], batches):
                batch.validate(full=True)
                places = np.arange(done + 1, done + len(batch) + 1)
                yield _Columns(places, [column for _, column in _flat(batch)])
                done += len(batch)

    index = frozenset(at for at, name in enumerate(names) if name in marked)
    return Table(file, "row", names, parts(), index)


def _flat(batch: Any) -> Iterator[tuple[str, Any]]:
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        yield from _leaves(name, column)


def _leaves(name: str, column: Any) -> Iterator[tuple[str, Any]]:
    """A struct's fields are columns, named as `outer.inner`, unless it is a sparse vector."""
    column = column.storage if isinstance(column, pa.ExtensionArray) else column
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    inner = [field.name for field in column.type] if pa.types.is_struct(column.type) else []
    if inner and not {"indices", "values"} <= set(inner):
        for inner_name, child in zip(inner, column.flatten(), strict=True):
            yield from _leaves(f"{name}.{inner_name}", child)
    else:
        yield name, column


def _is_numbers(column: Any) -> bool:
    kind = column.type
    return (pa.types.is_integer(kind) or pa.types.is_floating(kind)) and not column.null_count


@contextmanager
def _undamaged(file: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, ValueError) as error:
        raise KsharpError(
            f"{file} is not a whole {kind} file ({str(error)[:100]!r}). Copy or write it again."
        ) from error
