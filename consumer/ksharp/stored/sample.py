"""Rows of a sample as little-endian arrays."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, cast

import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType
from numpy.typing import NDArray

from ksharp.core.arrays import Floats
from ksharp.core.deferred import objects
from ksharp.core.sample.rows import Sample
from ksharp.limits import MAX_FIELDS_BYTES, MAX_TEXT_BYTES, MAX_WEIGHT
from ksharp.stored.cells import MOST_COORDINATE, MOST_WEIGHT
from ksharp.stored.codec import (
    MAX_INTEGER,
    ModelName,
    Positive,
    Unreadable,
    array,
    binary,
    from_json,
    runs_within,
)

_Text = Annotated[bytes, Meta(max_length=MAX_TEXT_BYTES)]
_Fields = Annotated[bytes, Meta(max_length=MAX_FIELDS_BYTES)]

_TYPES = {"float16": "<f2", "float32": "<f4", "float64": "<f8"}
# Unit vectors this long are embeddings, which float16 moves by less than a thousandth.
_LEAST_DIM_TO_ROUND = 64
_UNIT_TOLERANCE = 0.01
# Upper bounds on packed sizes: the map's names, and a row's time, count, weight and lengths.
_FRAME_BYTES = 144
_ROW_BYTES = 30
_NAME_BYTES = 3


class SampleRows(Struct):
    """msgpack: real records. Part of a summary, or a sample/N entry of the state."""

    size: Positive
    type: Literal["float16", "float32", "float64"]
    vectors: bytes  # type[size][dim], after scales
    times_ms: bytes  # int64[size]
    counts: bytes  # float64[size]: the records that each stands for; 0 if it is only an example
    weights: bytes | UnsetType = UNSET  # float64[size]
    texts: list[_Text | None] | UnsetType = UNSET  # UTF-8
    fields: list[_Fields | None] | UnsetType = UNSET  # JSON objects
    sources: list[ModelName | None] | UnsetType = UNSET  # Under --baseline-by


def pack_sample(sample: Sample, *, exact: bool = False) -> SampleRows:
    return _pack(sample, sample.vectors if exact else _narrowed(sample.vectors))


def sample_slices(sample: Sample, room_bytes: int) -> Iterator[tuple[SampleRows, int]]:
    """The sample packed in slices that fit, each with its size. A row that cannot is left out."""
    vectors = _narrowed(sample.vectors)
    sizes = np.full(len(sample), _ROW_BYTES + vectors[:1].nbytes)
    for column in (sample.texts, sample.fields):
        if column is not None:
            sizes += [len(value or b"") for value in column]
    if sample.sources is not None:
        sizes += [len((source or "").encode()) + _NAME_BYTES for source in sample.sources]
    for rows, size_bytes in runs_within(sizes, room_bytes - _FRAME_BYTES):
        if _FRAME_BYTES + size_bytes <= room_bytes:
            yield _pack(sample[rows], vectors[rows]), _FRAME_BYTES + size_bytes


def unpack_sample(rows: SampleRows, dim: int) -> Sample:
    size, dtype = rows.size, _TYPES[rows.type]
    vectors = array(rows.vectors, "vectors", (size, dim), MOST_COORDINATE, dtype)
    counts = array(rows.counts, "counts", (size,), MOST_WEIGHT)
    weights = array(rows.weights, "weights", (size,), MAX_WEIGHT) if rows.weights else None
    if ((counts != 0) & (counts < 1)).any() or (weights is not None and weights.min() <= 0):
        raise Unreadable("expected counts of 0 or from 1 up, and positive weights")
    for fields in filter(None, rows.fields or ()):
        from_json(fields, dict)
    return Sample(
        vectors.astype(np.promote_types(dtype, np.float32), copy=False),
        array(rows.times_ms, "times_ms", (size,), MAX_INTEGER // 2, "<i8"),
        counts,
        weights,
        _column(rows.texts, size),
        _column(rows.fields, size),
        _column(rows.sources, size),
    )


def _pack(sample: Sample, vectors: Floats) -> SampleRows:
    return SampleRows(
        len(sample),
        cast(Any, vectors.dtype.name),
        binary(vectors, _TYPES[vectors.dtype.name]),
        binary(sample.times_ms, "<i8"),
        binary(sample.counts),
        UNSET if sample.weights is None else binary(sample.weights),
        UNSET if sample.texts is None else sample.texts.tolist(),
        UNSET if sample.fields is None else sample.fields.tolist(),
        UNSET if sample.sources is None else sample.sources.tolist(),
    )


def _narrowed(vectors: Floats) -> Floats:
    """In the narrowest type that holds them, once embeddings are rounded.

    Each row is rounded by its own values alone. Equal records must stay equal whenever they came,
    or the newest would seem to be a group of their own.
    """
    if vectors.shape[1] >= _LEAST_DIM_TO_ROUND:
        unit = np.abs(np.vecdot(vectors, vectors) - 1) < _UNIT_TOLERANCE
        if unit.all():
            return vectors.astype(np.float16)
        if unit.any():
            vectors = vectors.copy()
            vectors[unit] = vectors[unit].astype(np.float16)
    single = vectors.astype(np.float32, copy=False)
    return single if single is vectors or np.array_equal(single, vectors) else vectors


def _column(values: list[Any] | UnsetType, size: int) -> NDArray[np.object_] | None:
    if values is not UNSET and len(values) != size:
        raise Unreadable(f"expected texts, fields and sources for {size} rows, found {len(values)}")
    return objects(values) if values else None
