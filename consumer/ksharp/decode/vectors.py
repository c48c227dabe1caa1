"""Finds the vectors in a parsed record, in whichever shape they were written."""

import base64
import math
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.admit import NUMBERS, Rows, as_number
from ksharp.core.rejects import Reject, describe
from ksharp.decode.paths import Path, contents
from ksharp.decode.rejects import MAX_RECORD_ROWS, Skip, too_many, wrong_dimension
from ksharp.decode.spellings import DTYPES, Base64, from_bytes, is_matrix, unwrap

# How Kafka Connect writes a DECIMAL unless it is told otherwise.
_CONNECT_DECIMAL = re.compile(r"(?:[\w+/]{4}){0,5}[\w+/]{2}[\w+/=]=")
# What Debezium writes, as text, bytes or an array of them, for a column that did not change.
UNCHANGED = b"__debezium_unavailable_value"
_UNCHANGED_FORMS = (UNCHANGED, UNCHANGED.decode(), base64.b64encode(UNCHANGED).decode())


# A record's good rows, (n, dim) with n at least 1, and the reject of the others if there are any.
_Read = tuple[NDArray[Any], Reject | None]


class VectorReader:
    """One path leads to whole vectors; or each of `fields` leads to one dimension."""

    def __init__(
        self,
        dim: int,
        path: Path,
        fields: Sequence[Path],
        dtype: np.dtype[Any] | None,
        partial: bool = False,
    ) -> None:
        """Under `partial`, one of `fields` that is null or missing gives NaN."""
        self.partial = partial
        self.dim = dim
        self.path = path
        self.fields = fields
        self.dtype = dtype
        self._pack = struct.Struct(f"{dim}d").pack

    def read_all(self, indices: Iterable[int], document_of: Callable[[int], Any]) -> Rows:
        """The general path. `document_of` parses a record, and may raise a Reject or Skip."""
        found, rejects, skipped = [], [], []
        owners: list[int] = []
        rows: list[int] = []
        for index in indices:
            try:
                vectors, reject = self.read(document_of(index))
            except Skip:
                skipped.append(index)
                continue
            except Reject as whole:
                rejects.append(whole.at(index))
                continue
            found.append(vectors)
            owners += [index] * len(vectors)
            if reject:
                rejects.append(reject.at(index, reject.rows))
                rows += sorted(set(range(len(vectors) + len(reject.rows))) - set(reject.rows))
            else:
                rows += range(len(vectors))
        vectors = np.concatenate(found) if found else np.empty((0, self.dim), np.float32)
        return Rows(
            vectors, np.array(owners, np.int64), np.array(rows, np.int64), {}, rejects, skipped
        )

    def first_value(self, document: Any) -> Any:
        """The record's vector or matrix, as it was written."""
        found = self.path.find(document)
        return found[0] if self.path.spreads else found

    def read(self, document: Any) -> _Read:
        if self.fields:
            return self._from_fields([self._find(field, document) for field in self.fields])
        value = self.path.find(document)
        if self.path.steps and _is_unchanged(value):
            raise Skip
        # For pgvector, Debezium has no such placeholder.
        if value is None and self.path.in_update(document):
            raise Skip
        value = unwrap(value)
        if self.path.spreads or is_matrix(value):
            return self._from_rows(value)
        return self._matrix(value), None

    def _find(self, field: Path, document: Any) -> Any:
        try:
            return field.find(document)
        except Reject as reject:
            if self.partial and not field.spreads and _is_gap(reject):
                return None
            raise

    def _from_fields(self, columns: list[Any]) -> _Read:
        if not self.fields[0].spreads:
            return self._matrix(columns), None
        if len(lengths := set(map(len, columns))) > 1:
            raise Reject("missing_field", f"expected fields of one length, found {lengths}")
        return self._from_rows([list(row) for row in zip(*columns, strict=True)])

    def _from_rows(self, values: list[Any]) -> _Read:
        if len(values) > MAX_RECORD_ROWS:
            raise too_many("vectors in a record", MAX_RECORD_ROWS, len(values))
        good, refused = [], []
        first = None
        for row, value in enumerate(values):
            try:
                good.append(self._row(value))
            except Reject as reject:
                first = first or reject.at()
                refused.append(row)
        if first and len(values) > 1:
            first = Reject(first.reason, f"row {refused[0]}: {first.detail}")
        if first and not good:
            raise first
        return np.concatenate(good), first and first.at(rows=tuple(refused))

    def _row(self, value: Any) -> NDArray[Any]:
        found = value if self.fields else unwrap(value)
        if type(found) is np.ndarray and type(value) in (dict, str):  # It could claim gigabytes.
            raise Reject("too_large", "expected one sparse vector a record, found several rows")
        matrix = self._matrix(found[0] if is_matrix(found) and len(found) == 1 else found)
        if len(matrix) > 1:
            raise wrong_dimension(self.dim, matrix.size)
        return matrix

    def _matrix(self, value: Any) -> NDArray[Any]:
        match value:
            case list():
                return np.frombuffer(self._pack_numbers(value)).reshape(1, -1)
            case np.ndarray():
                return self._from_array(value)
            case Base64() if self.dtype is None:
                return self._from_base64(value)
            case bytes():
                return self._from_bytes(value)
            case Reject():
                raise value
            case dict() if b"nd" in value:
                raise Reject("not_numeric", "expected a numpy array of numbers, found another")
            case dict():
                raise Reject("missing_field", f"expected a vector, found {contents(value)}")
        raise Reject("not_numeric", f"expected a vector, found {describe(value)}")

    def _pack_numbers(self, values: list[Any]) -> bytes:
        if len(values) != self.dim:
            raise wrong_dimension(self.dim, len(values))
        if not NUMBERS.issuperset(map(type, values)):
            values = [self._number(place, value) for place, value in enumerate(values)]
        try:
            return self._pack(*values)
        except (struct.error, OverflowError):
            raise Reject("out_of_range", "expected a float, found a larger number") from None

    def _number(self, place: int, value: Any) -> float:
        """A named field may be a flag. In an array, a boolean is a mistake."""
        number = float(value) if self.fields and type(value) is bool else as_number(value)
        if number is not None:
            return number
        if self.partial and self.fields and _is_gap(value):
            return math.nan
        if isinstance(value, Reject):
            raise value
        where = f"in {self.fields[place].text}" if self.fields else f"at position {place}"
        detail = f"expected a number {where}, found {describe(value)}"
        raise Reject("not_numeric", detail + decimal_hint([value]))

    def _from_array(self, array: NDArray[Any]) -> NDArray[Any]:
        if array.shape[1:-1] not in ((), (1,)) or not array.size:
            raise Reject(
                "wrong_dimension", f"expected rows of {self.dim}, found the shape {array.shape}"
            )
        if array.shape[-1] != self.dim:
            raise wrong_dimension(self.dim, array.shape[-1])
        if array.size > MAX_RECORD_ROWS * self.dim:
            raise too_many("vectors in a record", MAX_RECORD_ROWS, len(array))
        return array.reshape(-1, self.dim)

    def _from_base64(self, data: bytes) -> NDArray[Any]:
        if len(data) % 4:
            raise Reject(
                "not_numeric",
                f"expected a vector, found {describe(base64.b64encode(data[:30]).decode())}",
            )
        # OpenAI's form. It is held to one row, or float64 would pass for two rows of float32.
        return self._from_array(from_bytes(data, DTYPES["float32le"]))

    def _from_bytes(self, data: bytes) -> NDArray[Any]:
        if self.dtype is None:
            raise Reject("not_numeric", f"expected a vector, found {len(data)} bytes; set --dtype")
        width = self.dtype.itemsize
        if not data or len(data) % (self.dim * width):
            raise Reject(
                "wrong_dimension",
                f"expected rows of {self.dim} numbers ({self.dim * width} bytes), "
                f"found {len(data) / width:.10g} ({len(data)} bytes)",
            )
        return self._from_array(from_bytes(data, self.dtype).reshape(-1, self.dim))


def decimal_hint(values: Iterable[Any]) -> str:
    """A clause to add, if one of these may be a number that Kafka Connect encoded."""
    if any(type(value) is str and _CONNECT_DECIMAL.fullmatch(value) for value in values):
        return "; for Kafka Connect's decimals, set decimal.format=NUMERIC there"
    return ""


def _is_gap(value: Any) -> bool:
    return value is None or (isinstance(value, Reject) and value.reason == "missing_field")


def _is_unchanged(value: Any) -> bool:
    if type(value) is list and len(value) == len(UNCHANGED):
        return set(map(type, value)) == {int} and value == list(UNCHANGED)
    if type(value) is list and len(value) == 1:
        value = value[0]
    return type(value) in (str, bytes) and value in _UNCHANGED_FORMS
