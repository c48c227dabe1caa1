"""A summary's cells as a msgpack map of little-endian arrays."""

import math
from typing import Any

import numpy as np

from ksharp.core.summary import Summary
from ksharp.limits import MAX_MAGNITUDE
from ksharp.topics.fields import Fields, Unreadable, binary

# Means travel as float32 only if that adds no more than this share of the cells' own error.
_ROUNDING_SHARE = 1e-10
# With fewer cells, the origin takes more room than narrowing saves.
_LEAST_CELLS_TO_NARROW = 3

MOST_COORDINATE = 4 * MAX_MAGNITUDE
MOST_WEIGHT = 1e40
MOST_ERROR = 1e80
_LEAST_WEIGHT = 1e-60


def pack_cells(summary: Summary) -> dict[str, Any]:
    packed = {
        "size": len(summary),
        "weights": binary(summary.weights),
        "errors": binary(summary.errors),
        **(
            _narrow_means(summary) or {"means": binary(summary.means), "rounding": summary.rounding}
        ),
    }
    packed["rounding"] = float(packed["rounding"])
    return packed if summary.sites is None else packed | {"sites": binary(summary.sites)}


def unpack_cells(fields: Fields, dim: int) -> Summary:
    size = fields.integer("size", least=1)
    weights = fields.array("weights", "<f8", (size,), MOST_WEIGHT)
    errors = fields.array("errors", "<f8", (size,), MOST_ERROR)
    rounding = fields.number("rounding")
    if weights.min() < _LEAST_WEIGHT or errors.min() < 0 or rounding > MOST_ERROR:
        raise Unreadable("expected positive weights, and errors that are in range")
    if fields.has("origin"):
        origin = fields.array("origin", "<f8", (dim,), MOST_COORDINATE)
        means = origin + fields.array("offsets", "<f4", (size, dim), MOST_COORDINATE)
    else:
        means = fields.array("means", "<f8", (size, dim), MOST_COORDINATE)
    sites = None
    if fields.has("sites"):
        sites = fields.array("sites", "<f8", (size, dim), MOST_COORDINATE)
    return Summary(weights, means, errors, sites, rounding)


def cell_bytes(summary: Summary, narrow: bool) -> int:
    """What one more cell adds to the packed size."""
    dim: int = summary.means.shape[1]
    return 16 + dim * (4 if narrow else 8) + (0 if summary.sites is None else 8 * dim)


def _narrow_means(summary: Summary) -> dict[str, Any] | None:
    allowance = _ROUNDING_SHARE * float(summary.errors.sum())
    if len(summary) < _LEAST_CELLS_TO_NARROW:
        return None
    origin = summary.weights @ summary.means / summary.weight
    if not allowance:
        # Cells without error are single vectors, which float32 often holds exactly as they are.
        origin[:] = 0
    residues = summary.means - origin
    offsets = residues.astype("<f4")
    residues -= offsets
    rounding = float(summary.weights @ np.einsum("ij,ij->i", residues, residues))
    if rounding > allowance:
        return None
    return {
        "origin": binary(origin),
        "offsets": binary(offsets, "<f4"),
        "rounding": (math.sqrt(summary.rounding) + math.sqrt(rounding)) ** 2,
    }
