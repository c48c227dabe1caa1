import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Floats, Ints
from ksharp.core.kernels.numpy_loops import descend as descend
from ksharp.core.kernels.numpy_loops import huber as huber
from ksharp.core.kernels.numpy_loops import measure as measure
from ksharp.core.kernels.numpy_loops import pack as pack
from ksharp.core.kernels.numpy_loops import pool as pool
from ksharp.core.kernels.numpy_loops import rank as rank
from ksharp.core.kernels.numpy_loops import reassign as reassign
from ksharp.core.kernels.numpy_loops import unit as unit

def to_msgpack(
    payloads: tuple[bytes, ...], protobuf: bool, most_bytes: int, keys: bytes, fields: Ints
) -> list[bytes | None]: ...
def scan(
    values: tuple[bytes | None, ...],
    json: bool,
    options: int,
    limits: tuple[int, int, int],
    names: bytes,
    tree: Ints,
    vectors: Floats,
    counts: Ints,
    ends: Ints,
) -> tuple[int, list[bytes]]: ...
def scan_csv(
    padded: bytes,
    size: int,
    delimiter: bytes,
    decimal: bytes,
    first_line: int,
    width: int,
    numbers: Floats,
    starts: NDArray[np.int32],
    marks: Ints,
) -> int: ...
def csv_texts(text: bytes, spans: NDArray[np.int32]) -> list[str | None]: ...
def interleave(row: tuple[tuple[bytes, int], ...], count: int) -> bytes: ...
def has_bytes() -> bool: ...
def use_build(name: str | None) -> str: ...
