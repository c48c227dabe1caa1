"""The map: a disc for each cluster, near those that resemble it, with its cells as dots.

A projection of many dimensions would lay most clusters on top of one another. Data of one or two
dimensions is drawn as it is.
"""

from typing import Any

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from ksharp.core.arrays import Float64s, members_of
from ksharp.core.kernels.nearest import affordable_nearest
from ksharp.core.model.result import Result
from ksharp.core.space import Space
from ksharp.core.summary import Summary

_MOST_CLUSTERS = 150  # the heaviest
_DOTS, _LEAST_DOTS, _MOST_DOTS = 2500, 14, 400  # in all, and in one cluster
_NEIGHBOURS = 3  # through which distances are measured
_DETOUR = 4  # a direct step to any other cluster counts this many times its length
_FILLED = 0.35  # the share of the map that the discs cover
_GAP = 1.25  # between two discs' middles, in their radii
_STEPS = 300


def draw_plane(summary: Summary, result: Result, space: Space, seed: int) -> dict[str, Any]:
    """For each cluster that is shown: its id, its middle, its radius and its dots."""
    shown = np.sort(np.argsort(-result.weights, kind="stable")[:_MOST_CLUSTERS])
    labels = affordable_nearest(summary.means, result.centers)[0]
    members, rng = members_of(labels, len(result.ids)), np.random.default_rng(seed)
    shares = result.weights[shown] / result.weights[shown].sum()
    sizes = np.clip(_DOTS * shares, _LEAST_DOTS, _MOST_DOTS).astype(int)
    picked = [rng.permutation(members[at])[:size] for at, size in zip(shown, sizes, strict=True)]
    centers, cells = result.centers[shown], [summary.means[rows] for rows in picked]
    if true_to_scale := space.dim <= 2:
        places, *dots = (_padded(space.original_units(rows)) for rows in (centers, *cells))
        radii = np.zeros(len(shown))
    else:
        radii = np.sqrt(_FILLED / np.pi * np.maximum(shares, 0.1 / len(shown)))
        places = _apart(_unrolled(centers), radii, rng)
        dots = [
            (place + radius * _disc(own - center, rng)).round(4)
            for place, radius, own, center in zip(places, radii, cells, centers, strict=True)
        ]
    columns = result.ids[shown].tolist(), places.tolist(), radii.tolist(), dots
    return {
        "true_to_scale": true_to_scale,
        "clusters": [
            {"id": cluster, "place": place, "radius": radius, "dots": own.T.tolist()}
            for cluster, place, radius, own in zip(*columns, strict=True)
        ],
    }


def _unrolled(centers: Float64s) -> Float64s:
    """Isomap: places whose distances are those of the paths through each center's neighbours."""
    distances = cdist(centers, centers)
    distances /= distances.max() or 1
    near = distances.argsort(axis=1).argsort(axis=1) <= _NEIGHBOURS
    squared = shortest_path(np.where(near, 1, _DETOUR) * distances + 1e-6, directed=False) ** 2
    squared -= squared.mean(axis=0)
    places = _principal(squared.mean(axis=1, keepdims=True) - squared, symmetric=True)
    scaled: Float64s = places / (8 * np.sqrt(np.square(places).mean()) or 1)
    return scaled


def _apart(places: Float64s, radii: Float64s, rng: np.random.Generator) -> Float64s:
    """Push discs that overlap away from one another, until none does."""
    places = places + rng.normal(0, 1e-3, places.shape)
    wanted = _GAP * (radii[:, None] + radii) * (1 - np.eye(len(radii)))
    for _ in range(_STEPS):
        offsets = places[:, None] - places
        lengths = np.linalg.norm(offsets, axis=2) + np.eye(len(radii))
        overlaps = (wanted - lengths).clip(min=0)
        if overlaps.max() < 0.01 * radii.min():
            break
        places += 0.4 * (offsets * (overlaps / lengths)[..., None]).sum(axis=1)
    return places


def _disc(offsets: Float64s, rng: np.random.Generator) -> Float64s:
    """Dots that fill the unit disc: typical cells in the middle, and like ones on the same side."""
    if not len(offsets):
        return np.empty((0, 2))
    flat = _principal(offsets / (np.abs(offsets).max() or 1))
    flat += rng.normal(0, 1e-9, flat.shape)  # parts the copies of one record
    # By rank, so that the dots fill the disc whatever the cluster's shape.
    measures = np.vecdot(offsets, offsets), np.arctan2(flat[:, 1], flat[:, 0])
    areas, turns = (one.argsort().argsort() / len(one) for one in measures)
    angles = np.pi * (2 * turns - 1)
    dots: Float64s = np.sqrt(areas)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return dots


def _principal(rows: Float64s, *, symmetric: bool = False) -> Float64s:
    """The rows along their two main axes. A `symmetric` matrix holds their dot products."""
    values, vectors = np.linalg.eigh(rows if symmetric else rows @ rows.T)
    flat = (vectors * np.sqrt(values.clip(min=0)))[:, :-3:-1]
    # An axis has no direction of its own, and a live map should not flip between results.
    return _padded(flat * np.where(flat[0] < 0, -1, 1))


def _padded(rows: Float64s) -> Float64s:
    return np.pad(rows, ((0, 0), (0, 2 - rows.shape[1])))
