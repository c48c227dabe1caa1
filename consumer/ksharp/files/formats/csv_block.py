"""A block of a CSV file's body, parsed by pyarrow."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from ksharp.core.arrays import Ints
from ksharp.files.columns import positions
from ksharp.files.table import TableRows, objects
from ksharp.settings.files import FileSettings


@dataclass(frozen=True)
class _Block(TableRows):
    """`data` is an Arrow table of text. Spaces around a field are layout."""

    plain_numbers: bool  # the decimal mark is a dot

    def __getitem__(self, rows: slice | Ints) -> Self:
        data = self.data[rows] if type(rows) is slice else self.data.take(rows)
        return replace(self, places=self.places[rows], data=data)

    def column(self, index: int) -> NDArray[Any]:
        return objects([field.strip() or None for field in self.data[index].to_pylist()])

    def matrix(self, indices: Sequence[int]) -> NDArray[Any]:
        fields = pa.chunked_array([part for at in indices for part in self.data[at].chunks])
        if self.plain_numbers:
            with suppress(pa.ArrowInvalid):
                fields = pc.ascii_trim_whitespace(fields).cast(pa.float64())
        return np.ascontiguousarray(fields.to_numpy().reshape(len(indices), -1).T)


def read_block(
    first_line: int, text: str, delimiter: str, width: int, settings: FileSettings
) -> TableRows | None:
    """None unless each line is one row of this width, and some line holds anything."""
    # pyarrow takes a quote after spaces for a part of the field.
    if ' "' in text and re.search(rf'[{re.escape(delimiter)}\n] +"', f"\n{text}"):
        return None
    names, data = positions(width), text.removesuffix("\n").encode() + b"\n"
    try:
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != data.count(b"\n") or table[-1][-1].as_py().endswith("\n"):
        return None
    filled = np.zeros(len(table), bool)
    for column in table.itercolumns():
        filled |= pc.binary_length(pc.utf8_trim_whitespace(column)).to_numpy() > 0
        if filled.all():
            break
    block = _Block(first_line + np.arange(len(table)), table, settings.decimal == ".")
    if filled.all():
        return block
    return block[np.flatnonzero(filled)] if filled.any() else None
