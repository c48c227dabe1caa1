"""Parquet and Arrow's own files, a batch at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ksharp.core.admit import Rows
from ksharp.core.arrays import Ints, Mask
from ksharp.core.deferred import Deferred, objects
from ksharp.errors import KsharpError
from ksharp.files.ahead import ahead, one_ahead
from ksharp.files.streams import Stream
from ksharp.files.table import (
    SAMPLE_ROWS,
    Needs,
    NoRows,
    Table,
    TableRows,
    batch_rows,
    joined,
    stored_numbers,
)
from ksharp.settings.files import FileSettings

_BUFFER_BYTES = 2**16  # for each column
_MOST_GROUP_BATCHES = 8  # in a row group that a thread holds whole


class _Columns(TableRows):
    """`data` is a list of Arrow arrays, with None for a column that was not read.

    The usual case goes without pyarrow.compute, which takes long to import.
    """

    def __getitem__(self, rows: slice | Ints | Mask) -> Self:
        data = [one and (one[rows] if type(rows) is slice else one.take(rows)) for one in self.data]
        return replace(self, places=self.places[rows], data=data)

    def column(self, index: int) -> NDArray[Any]:
        return _values(self.data[index])

    def deferred(self, index: int) -> Any:
        column = self.data[index]
        if not _is_text(column):
            return _values(column)
        return Deferred.of(partial(_texts_at, column), len(column), column.nbytes)

    def plain_numbers(self, indices: Sequence[int]) -> NDArray[Any]:
        return np.column_stack([_numbers(self.data[index]) for index in indices])

    def vectors(self, index: int, dim: int, dtype: np.dtype[Any] | None) -> Rows:
        """Lists that are whole need not pass through Python."""
        found = _lists(self.data[index])
        if found is None:
            return super().vectors(index, dim, dtype)
        numbers, offsets, whole = found
        whole &= np.diff(offsets) == dim
        if whole.all():
            return Rows.of(numbers[offsets[0] : offsets[-1]].reshape(-1, dim))
        good, others = np.flatnonzero(whole), np.flatnonzero(~whole)
        general = TableRows.vectors(self[others], index, dim, dtype)
        if not len(good):
            return general
        vectors = sliding_window_view(numbers, dim)[offsets[good]]
        return joined(Rows.of(vectors, good), general, others)


class _Parquet:
    """Reads small row groups side by side. A large one is read in order, a batch ahead."""

    def __init__(self, stream: Stream) -> None:
        file = stream.seekable()
        # Arrow's own file takes no lock of Python's.
        self._source = pa.OSFile(file.name) if type(file.name) is str else pa.PythonFile(file, "r")
        stream.resources.callback(self._source.close)
        self._threads = stream.threads
        self.metadata = pq.read_metadata(self._source)
        self.columns: list[str] | None = None  # to read from now on, if not all

    def batches(self) -> Iterator[Any]:
        groups = range(self.metadata.num_row_groups)
        if (first := next(self._read(groups, SAMPLE_ROWS), None)) is None:
            return
        yield first
        step = batch_rows(first.nbytes // len(first) + 1)
        most_rows = max(self.metadata.row_group(group).num_rows for group in groups)
        rest: Iterator[Any] = self._read(groups, step)
        if self._threads > 1 and most_rows <= _MOST_GROUP_BATCHES * step:
            read = ahead(lambda group: list(self._read([group], step)), groups, self._threads)
            rest = chain.from_iterable(read)
        elif self._threads > 1:
            rest = one_ahead(rest)
        known = len(first)
        for batch in rest:
            if len(batch) > known:
                yield batch[known:]
            known = max(0, known - len(batch))

    def _read(self, groups: Sequence[int], step: int) -> Iterator[Any]:
        file = pq.ParquetFile(
            self._source,
            metadata=self.metadata,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        if groups:
            yield from file.iter_batches(step, groups, self.columns, use_threads=False)


def read_parquet(stream: Stream, settings: FileSettings) -> Table:
    with _undamaged(stream.name, "Parquet"):
        file = _Parquet(stream)
        tops = file.metadata.schema.to_arrow_schema().names
    table = _table(stream.name, "Parquet", file.batches())

    def narrow(needs: Needs) -> None:
        used = [table.names[index] for index in (*needs.vector, *needs.others)]
        outer = {
            name[:end]
            for name in used
            for end in range(len(name) + 1)
            if name[end : end + 1] in "."
        }
        if len(set(table.names)) == len(table.names):
            file.columns = [name for name in tops if name in outer]

    return replace(table, total_rows=file.metadata.num_rows, narrow=narrow)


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
                found = list(_flat(batch))
                columns = map(dict(found).get, names) if len(found) < len(names) else None
                yield _Columns(places, list(columns or (column for _, column in found)))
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
    if pa.types.is_string_view(column.type):  # Rows cannot be taken from it.
        column = column.cast(pa.large_string())
    inner = [field.name for field in column.type] if pa.types.is_struct(column.type) else []
    if inner and not {"indices", "values"} <= set(inner):
        for inner_name, child in zip(inner, column.flatten(), strict=True):
            yield from _leaves(f"{name}.{inner_name}", child)
    else:
        yield name, column


def _values(column: Any) -> NDArray[Any]:
    plain = _is_numeric(column) and not column.null_count
    if plain or _is_text(column) or pa.types.is_timestamp(column.type):
        values: NDArray[Any] = column.to_numpy(zero_copy_only=False)
        return values.astype("datetime64[us]") if values.dtype.kind == "M" else values
    return objects(column.to_pylist())


def _texts_at(column: Any, rows: Ints) -> Any:
    """One by one, a text takes ten times as long."""
    few = 10 * len(rows) < len(column)
    return [column[row].as_py() for row in rows.tolist()] if few else _values(column)[rows]


def _numbers(column: Any) -> NDArray[Any]:
    """A null is NaN."""
    if _is_numeric(column) or (pa.types.is_boolean(column.type) and not column.null_count):
        return stored_numbers(column.to_numpy(zero_copy_only=False))
    return np.full(len(column), np.nan)


def _lists(column: Any) -> tuple[NDArray[Any], NDArray[Any], Mask] | None:
    """For lists of numbers: all the numbers, each list's offset, and which lists hold no null."""
    if pa.types.is_fixed_size_list(column.type):
        offsets = (column.offset + np.arange(len(column) + 1)) * column.type.list_size
    elif pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        offsets = column.offsets.to_numpy()
    else:
        return None
    if not _is_numeric(items := column.values):
        return None
    whole = np.ones(len(column), bool)
    if column.null_count:
        whole &= column.is_valid().to_numpy(zero_copy_only=False)
    if items.null_count:
        gaps = np.flatnonzero(items.is_null().to_numpy(zero_copy_only=False))
        whole &= np.diff(np.searchsorted(gaps, offsets)) == 0
    return items.to_numpy(zero_copy_only=False), offsets, whole


def _is_numeric(column: Any) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def _is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


@contextmanager
def _undamaged(file: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, ValueError, OSError) as error:
        if getattr(error, "errno", None):  # The disk's fault, not the file's.
            raise
        raise KsharpError(
            f"{file} is not a whole {kind} file ({str(error)[:100]!r}). Copy or write it again."
        ) from error
