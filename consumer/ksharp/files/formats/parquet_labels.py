"""Labels as a Parquet file."""

from typing import IO, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ksharp.core.model.labels import Cause, nulls
from ksharp.errors import KsharpError
from ksharp.files.label_output import Columns, flat_fields

_GROUP_ROWS = 2**17
_GROUP_BYTES = 2**25
_CAUSE = [
    (name, pa.string() if kind is str else pa.float64())
    for name, kind in Cause.__annotations__.items()
]


class ParquetLabels:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._writer: Any = None
        self._group: list[Any] = []
        self._rows = self._bytes = 0

    def encode(self, columns: Columns, count: int) -> Any:
        own = {name: _array(name, one, count) for name, one in columns.items() if name != "fields"}
        kept = {
            name: pa.array(one, pa.string() if one.dtype == object else None)
            for name, one in flat_fields(columns).items()
        }
        return pa.table(own | kept)

    def write(self, encoded: Any) -> None:
        if self._writer is None:
            # A dictionary only slows a column whose values all differ.
            few = [one.name for one in encoded.schema if one.type == pa.string()] + ["cluster"]
            self._writer = pq.ParquetWriter(
                self._file, encoded.schema, use_dictionary=few, write_page_checksum=True
            )
        self._group.append(self._as_first(encoded))
        self._rows, self._bytes = self._rows + len(encoded), self._bytes + encoded.nbytes
        if self._rows >= _GROUP_ROWS or self._bytes >= _GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        if self._writer is not None:
            self._flush()
            self._writer.close()

    def _flush(self) -> None:
        if self._rows:
            self._writer.write_table(pa.concat_tables(self._group))
        self._group, self._rows, self._bytes = [], 0, 0

    def _as_first(self, table: Any) -> Any:
        """A kept column of numbers comes as text from a batch with gaps, or from another format.

        Another format may also have `row` for `line`.
        """
        schema = self._writer.schema
        try:
            return (
                table if table.schema == schema else table.rename_columns(schema.names).cast(schema)
            )
        except pa.ArrowInvalid as error:
            raise KsharpError(
                "A column of --keep holds numbers at first and text later, and a Parquet column "
                "has one type. Write .csv or .jsonl."
            ) from error


def _array(name: str, column: Any, count: int) -> Any:
    if not isinstance(column, np.ndarray):
        return pa.repeat(column, count)
    if name == "why":
        return pa.array(msgspec.to_builtins(column.tolist()), pa.list_(pa.struct(_CAUSE)))
    if column.dtype == object:
        return pa.array(column, pa.string())
    return pa.array(column, mask=nulls(column))
