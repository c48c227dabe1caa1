"""Parquet, a batch at a time however large its row groups are."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ksharp.errors import KsharpError
from ksharp.files.blocks import Reader, block_rows
from ksharp.files.streams import Stream
from ksharp.files.tables.cells import Cells
from ksharp.files.tables.table import SAMPLE_ROWS, Table, TableRows
from ksharp.files.tables.vectors import read_table
from ksharp.settings.files import FileSettings

_BUFFER_BYTES = 2**16  # for each column


def read_parquet(stream: Stream, settings: FileSettings) -> Reader:
    with _undamaged(stream.name):
        file = pq.ParquetFile(stream.seekable(), buffer_size=_BUFFER_BYTES, pre_buffer=False)
        first = next(file.iter_batches(SAMPLE_ROWS, use_threads=False), None)
    if first is None:
        raise KsharpError(f"{stream.name} holds no rows.")
    step = block_rows(first.nbytes // len(first) + 1)

    def read(wanted: Sequence[int]) -> Iterator[TableRows]:
        done = 0
        with _undamaged(stream.name):
            for batch in file.iter_batches(step, use_threads=False):
                yield _part(_flat(batch), done, wanted)
                done += len(batch)

    sample = _flat(first)
    names = sample.column_names
    whole = _part(sample, 0, range(len(names)))
    table = Table(stream.name, "row", names, whole, read, total_rows=file.metadata.num_rows)
    return read_table(table, Cells(settings, stream.resources), settings)


def _flat(batch: Any) -> Any:
    """A table in which the fields of a struct are columns, named as `outer.inner`."""
    table = pa.Table.from_batches([batch])
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _part(table: Any, done: int, wanted: Sequence[int]) -> TableRows:
    columns = {index: table.column(index).combine_chunks() for index in wanted}
    for index, column in columns.items():
        if pa.types.is_dictionary(column.type):
            columns[index] = column.dictionary_decode()
    return TableRows(np.arange(done + 1, done + len(table) + 1), columns)


@contextmanager
def _undamaged(file: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, UnicodeError) as error:
        raise KsharpError(
            f"{file} is not a whole Parquet file ({str(error)[:100]!r}). Copy or write it again."
        ) from error
