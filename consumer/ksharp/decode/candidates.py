"""Which of a sample's fields or columns holds the vector. In doubt, none is picked."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ksharp.core.admit import as_number
from ksharp.core.rejects import Reject
from ksharp.decode.paths import EVERY
from ksharp.decode.spellings import (
    DTYPES,
    Base64,
    from_bytes,
    is_matrix,
    is_vector_map,
    unquote,
    unwrap,
)
from ksharp.limits import MAX_NESTING

Steps = tuple[str, ...]

_VECTOR_NAME = re.compile(r"(?i)embed|vector|feature|(^|[^a-z])(emb|vec)s?($|[^a-z])")
_OTHER_NAME = re.compile(
    r"(^|[^a-z])(ids?|tokens|masks?|index|indices|offsets?|spans?|labels|tags|columns"
    r"|shape|b?box(es)?|rect|bounds)$"
)
# The share of a sample that must have the usual length. Lists of ids seldom keep to one.
_STEADY_FRACTIONS, _STEADY_WHOLE_NUMBERS = 0.5, 0.9
# So few numbers are often a place, a size or a box.
_SHORT = 4
_MOST_POSITIONS = 8  # of an array that serves as a tuple
_MOST_MAPS = 64  # of an array whose items are named by their positions
# For each type, in the order tried: the fewest numbers that show it, and the size of the largest.
# A name or hash is often valid base64, but seldom of floats that all have a likely size.
_LIKELY = {
    "bfloat16": (4, 1e5),
    "float32le": (2, 1e5),
    "float64le": (2, 1e5),
    "float16le": (16, 100),
    "float32be": (2, 1e5),
    "float64be": (2, 1e5),
}


class Candidate(NamedTuple):
    name: str
    dim: int  # 0 if it cannot be read
    doubtful: bool = False  # it looks like ids, a box or a list of any length
    dtype: str | None = None  # what its bytes look like, if they need a --dtype and have none
    note: str = ""  # why it cannot be read, or what else its bytes could be
    whole: bool = False  # it has no fractions, as ids have none

    @property
    def rank(self) -> tuple[bool, bool, bool, int]:
        """Lowest for the likeliest."""
        return self.doubtful, self.dim <= _SHORT, self.whole, -self.dim


def leaves(node: Any, steps: Steps = ()) -> Iterator[tuple[Steps, Any]]:
    """Each vector or scalar that a path can reach. Under `*`, that of the first item."""
    if len(steps) > MAX_NESTING:
        return
    try:
        inner = unquote(node)
    except Reject:
        return
    if type(inner) is dict and not is_vector_map(inner):
        for name, child in inner.items():
            if _may_hold_vectors(name, inner):
                yield from leaves(child, (*steps, str(name)))
    elif _is_maps(inner) and EVERY not in steps:
        yield from leaves(inner[0], (*steps, EVERY))
    elif _is_maps(inner) or _is_tuple(inner):  # A path may have only one *.
        for position, child in enumerate(inner[:_MOST_MAPS]):
            yield from leaves(child, (*steps, str(position)))
    else:
        yield steps, node


def last_step(path: str) -> str:
    """In snake case."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", path).lower().rpartition(".")[2]


def as_candidate(name: str, values: Sequence[Any], dtype: str | None) -> Candidate | None:
    """None unless most of the values that are there spell vectors."""
    present = [one for one in values if one is not None and type(one) is not Reject]
    present = [one for one in present if not _is_empty(one)]
    misnamed = bool(_OTHER_NAME.search(last_step(name)))
    named = bool(_VECTOR_NAME.search(name)) and not misnamed
    if not present or all(as_number(one) is not None for one in present[:9]):
        return None
    found = [_first_row(one) for one in present]
    most = len(present) / 2
    if len(packed := [one for one in found if isinstance(one, bytes) and one]) > most:
        return _from_bytes(name, packed, dtype, named=named)
    if len(rejects := [one for one in found if type(one) is Reject]) > most:
        return Candidate(name, 0, note=rejects[0].detail)
    rows = [one for one in found if type(one) in (list, np.ndarray) and len(one)]
    if len(rows := [row for row in rows if as_number(row[0]) is not None]) <= most:
        return None
    [(dim, count)] = Counter(map(len, rows)).most_common(1)
    whole = all((as_number(item) or 0) % 1 == 0 for row in rows for item in row[:64])
    ragged = count < len(rows) * (_STEADY_WHOLE_NUMBERS if whole else _STEADY_FRACTIONS)
    bare = type(present[0]) is str and not re.search(r"[\[{]", present[0])
    odd = ragged or (bare and (whole or dim <= _SHORT))
    return Candidate(name, dim, misnamed or (odd and not named), whole=whole)


def plainly_meant(candidates: Sequence[Candidate], numeric_fields: int) -> Candidate | None:
    """The only one beyond doubt, or else the likeliest and widest, if it alone has a vector's name.

    A short list with no such name is in doubt beside many fields that hold one number each.
    """
    likely = sorted((one for one in candidates if not one.doubtful), key=lambda one: one.rank)
    named = [one for one in likely if _VECTOR_NAME.search(one.name)]
    if len(named) == 1 and all(0 < one.dim <= named[0].dim for one in likely):
        return named[0] if named[0].dim <= _SHORT or named[0].rank == likely[0].rank else None
    if len(likely) == 1 and not 0 < likely[0].dim <= _SHORT < numeric_fields:
        return likely[0]
    return None


def _may_hold_vectors(name: Any, parent: dict[Any, Any]) -> bool:
    if type(name) not in (str, int) or name in ("", EVERY):
        return False
    if "payload" in parent and "schema" in parent:
        return bool(name == "payload")
    return name == "after" if "after" in parent and "op" in parent else True


def _is_empty(value: Any) -> bool:
    if type(value) is str:
        return value.strip() in ("", "[]", "{}")
    return type(value) is list and not value


def _is_maps(node: Any) -> bool:
    return type(node) is list and bool(node) and type(node[0]) is dict


def _is_tuple(node: Any) -> bool:
    """As in ["id", [1.0, -2.5]]."""
    if type(node) is not list or len(node) > _MOST_POSITIONS:
        return False
    kinds = set(map(type, node))
    return list in kinds and not kinds.isdisjoint((str, int))


def _first_row(value: Any) -> Any:
    try:
        found = unwrap(value)
        for _ in range(2):  # as in the shape (n, 1, dim)
            if is_matrix(found) or (type(found) is np.ndarray and found.ndim > 1 and len(found)):
                found = unwrap(found[0])
    except Reject as reject:
        return reject.at()
    return found


def _from_bytes(
    name: str, packed: list[bytes], dtype: str | None, *, named: bool
) -> Candidate | None:
    [(size_bytes, count)] = Counter(map(len, packed)).most_common(1)
    alike = [one for one in packed if len(one) == size_bytes]
    likely = next((kind for kind in _LIKELY if _looks_like(kind, alike)), None)
    is_text = type(alike[0]) is Base64
    if not (likely or dtype or (named and size_bytes >= 16)) or 2 * count <= len(packed):
        return None
    if dtype:
        dim, rest = divmod(size_bytes, DTYPES[dtype].itemsize)
        return None if rest else Candidate(name, dim, doubtful=not (likely or named))
    readings = [
        f"{size_bytes // DTYPES[kind].itemsize} numbers as --dtype {kind}"
        for kind in ("float32le", "float16le", "bfloat16", "float64le", "int8")
        if size_bytes % DTYPES[kind].itemsize == 0
    ]
    guess = f", but these look like --dtype {likely}" if likely else ""
    note = f"Bytes do not show their type{guess}. {size_bytes} would be {', '.join(readings)}."
    dim = size_bytes // DTYPES[likely].itemsize if likely else 0
    # One word may pass for a few floats by chance. Many different words do not.
    doubtful = bool(name) and not named and dim < 16 and 2 * len(set(alike)) < len(alike)
    needed = None if is_text and likely == "float32le" else likely
    return Candidate(name, dim, doubtful, needed, note)


def _looks_like(dtype: str, packed: list[bytes]) -> bool:
    fewest, largest = _LIKELY[dtype]
    dim, rest = divmod(len(packed[0]), DTYPES[dtype].itemsize)
    if rest or dim < fewest:
        return False
    with np.errstate(invalid="ignore"):
        sizes = np.abs(from_bytes(b"".join(packed), DTYPES[dtype]).astype(np.float64))
    likely = (sizes == 0) | ((sizes > 1e-12) & (sizes < largest))
    # Round numbers of a wider type read as pairs of a zero and a number.
    return bool(likely.all() and sizes[::2].any())
