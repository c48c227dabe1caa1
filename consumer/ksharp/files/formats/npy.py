"""One array in NumPy's .npy format, read a slice at a time."""

import math
from collections.abc import Iterator
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ksharp.decode.spellings import BFLOAT16, from_bytes
from ksharp.errors import KsharpError
from ksharp.files.streams import Stream
from ksharp.limits import MAX_DIM

_MAX_ITEM_BYTES = 2**20


class NpyArray:
    def __init__(self, name: str, data: IO[bytes]) -> None:
        self._name = name
        self._data = data
        npy = np.lib.format
        try:
            first_version = npy.read_magic(data) == (1, 0)
            read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
            self.shape, self._by_column, self.dtype = read_header(data)
        except (ValueError, TypeError, SyntaxError, TokenError) as error:
            raise KsharpError(
                f"{name} is not a NumPy array ({str(error)[:100]!r}). Check --file-format."
            ) from error
        if set(self.shape[1:-1]) == {1}:  # Each vector came from a batch of one.
            self.shape = (self.shape[0], self.shape[-1])
        self._is_bfloat16 = False

    def require_matrix(self, dtype: str | None) -> None:
        """`dtype` is the user's. numpy saves bfloat16 as two bytes of no type."""
        if dtype == "bfloat16" and self.dtype in (np.dtype("V2"), BFLOAT16):
            self._is_bfloat16 = True
        elif self.dtype == np.dtype("V2"):
            raise KsharpError(
                f"{self._name} holds two bytes a number and no type, so probably bfloat16. "
                "Give --dtype bfloat16, or save it as array.astype(np.float32)."
            )
        elif self.dtype.kind not in "biuf":
            pickled = "pickled objects, which are never loaded"
            raise KsharpError(
                f"{self._name}: expected numbers, found "
                f"{pickled if self.dtype.hasobject else self.dtype}. "
                "Save it as np.array(rows.tolist(), dtype=float)."
            )
        if len(self.shape) != 2 or self.shape[0] < 0 or not 1 <= self.shape[1] <= MAX_DIM:
            remedy = {
                1: "That is one vector. Save all the vectors in one array, as np.stack does.",
                2: "Keep fewer dimensions.",
            }.get(len(self.shape), "Pool or flatten each row to one vector.")
            raise KsharpError(
                f"{self._name}: expected the shape (rows, dim) with dim from 1 to {MAX_DIM}, "
                f"found {self.shape}. {remedy}"
            )

    def slices(self, step: int, stream: Stream) -> Iterator[NDArray[Any]]:
        """Runs of `step` rows."""
        if self.dtype.hasobject or not 0 < self.dtype.itemsize <= _MAX_ITEM_BYTES:
            raise KsharpError(
                f"{self._name}: expected numbers or short text, found {self.dtype}. "
                "Objects are never unpickled: save it as array.astype(str)."
            )
        total = self.shape[0]
        by_column = self._by_column and len(self.shape) == 2
        if by_column:
            self._data = stream.spool(self._data)
        for start in range(0, total, step):
            rows = min(step, total - start)
            part = self._columns(start, rows) if by_column else self._take(rows, *self.shape[1:])
            if self._is_bfloat16:
                part = from_bytes(part.tobytes(), BFLOAT16).reshape(part.shape)
            yield part.astype(part.dtype.newbyteorder("="), copy=False)
        if self._data.read(1):
            raise KsharpError(
                f"{self._name} goes on past its {total:,} rows. Save one array to each file."
            )

    def _columns(self, start: int, rows: int) -> NDArray[Any]:
        columns = []
        for column in range(self.shape[1]):
            self._data.seek((column * self.shape[0] + start) * self.dtype.itemsize)
            columns.append(self._take(rows))
        return np.column_stack(columns)

    def _take(self, *shape: int) -> NDArray[Any]:
        size = math.prod(shape) * self.dtype.itemsize
        data = self._data.read(size)
        if len(data) < size:
            raise EOFError(f"its header promises the shape {self.shape}")
        return np.frombuffer(data, self.dtype).reshape(shape)
