"""Rows of a sample as a msgpack map of little-endian arrays."""

import json
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Floats
from ksharp.core.sample.rows import Sample
from ksharp.limits import MAX_FIELDS_BYTES, MAX_TEXT_BYTES, MAX_WEIGHT
from ksharp.topics.cells import MOST_COORDINATE, MOST_WEIGHT
from ksharp.topics.fields import MAX_INTEGER, Fields, Unreadable, binary

_TYPES = {"float16": "<f2", "float32": "<f4", "float64": "<f8"}
# Unit vectors this long are embeddings, which float16 moves by less than a thousandth.
_LEAST_DIM_TO_ROUND = 64
_UNIT_TOLERANCE = 0.01
# Upper bounds on packed sizes: the map's names, and a row's time, count, weight and lengths.
_FRAME_BYTES = 128
_ROW_BYTES = 30


def pack_sample(sample: Sample) -> dict[str, Any]:
    return _pack(sample, _narrowed(sample.vectors))


def sample_slices(sample: Sample, room_bytes: int) -> Iterator[tuple[dict[str, Any], int]]:
    """The sample packed in slices that fit, each with its size. A row that cannot is left out."""
    vectors = _narrowed(sample.vectors)
    sizes = np.full(len(sample), _ROW_BYTES + vectors[:1].nbytes)
    for column in (sample.texts, sample.fields):
        if column is not None:
            sizes += [len(value or b"") for value in column]
    totals = np.concatenate([[0], np.cumsum(sizes)])
    start = 0
    while start < len(sample):
        end = int(np.searchsorted(totals, totals[start] + room_bytes - _FRAME_BYTES, "right")) - 1
        if end > start:
            size_bytes = _FRAME_BYTES + int(totals[end] - totals[start])
            yield _pack(sample[start:end], vectors[start:end]), size_bytes
        start = max(end, start + 1)


def unpack_sample(packed: Fields, dim: int) -> Sample:
    size = packed.integer("size", least=1)
    dtype = _TYPES[packed.choice("type", tuple(_TYPES))]
    stored = packed.array("vectors", dtype, (size, dim), MOST_COORDINATE)
    counts = packed.array("counts", "<f8", (size,), MOST_WEIGHT)
    weights = packed.array("weights", "<f8", (size,), MAX_WEIGHT) if packed.has("weights") else None
    if ((counts != 0) & (counts < 1)).any() or (weights is not None and weights.min() <= 0):
        raise Unreadable("expected counts of 0 or from 1 up, and positive weights")
    fields = _bytes_column(packed, "fields", size, MAX_FIELDS_BYTES)
    for value in [] if fields is None else filter(None, fields):
        _check_fields(value)
    return Sample(
        stored.astype(np.promote_types(dtype, np.float32), copy=False),
        packed.array("times_ms", "<i8", (size,), MAX_INTEGER // 2),
        counts,
        weights,
        _bytes_column(packed, "texts", size, MAX_TEXT_BYTES),
        fields,
    )


def _pack(sample: Sample, vectors: Floats) -> dict[str, Any]:
    packed = {
        "size": len(sample),
        "type": vectors.dtype.name,
        "vectors": binary(vectors, _TYPES[vectors.dtype.name]),
        "times_ms": binary(sample.times_ms, "<i8"),
        "counts": binary(sample.counts),
        "weights": None if sample.weights is None else binary(sample.weights),
        "texts": None if sample.texts is None else sample.texts.tolist(),
        "fields": None if sample.fields is None else sample.fields.tolist(),
    }
    return {name: value for name, value in packed.items() if value is not None}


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


def _bytes_column(packed: Fields, name: str, size: int, most: int) -> NDArray[np.object_] | None:
    if not packed.has(name):
        return None
    values = packed.take(name, list)
    if len(values) != size or not all(
        value is None or (type(value) is bytes and len(value) <= most) for value in values
    ):
        raise Unreadable(f"expected {name!r} to hold {size} values of at most {most} bytes")
    return np.array(values, object)


def _check_fields(value: bytes) -> None:
    try:
        Fields(json.loads(value, parse_constant=_refuse))
    except (ValueError, RecursionError) as error:
        raise Unreadable("expected each of 'fields' to be a JSON object") from error


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)
