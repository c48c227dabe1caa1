from ksharp.core.arrays import Floats, Mask
from ksharp.core.kernels.numpy_loops import measure as measure
from ksharp.core.kernels.numpy_loops import pack as pack
from ksharp.core.kernels.numpy_loops import pool as pool
from ksharp.core.kernels.numpy_loops import rank as rank
from ksharp.core.kernels.numpy_loops import reassign as reassign
from ksharp.core.kernels.numpy_loops import unit as unit

def unpack(
    values: list[bytes],
    outer: bytes,
    mask: bytes,
    head_bytes: int,
    row_head: bytes,
    tag: bytes,
    shape: tuple[int, int, int],
    vectors: Floats,
    matches: Mask,
) -> None: ...
def has_bytes() -> bool: ...
def use_build(name: str | None) -> str: ...
