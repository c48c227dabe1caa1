"""The inner loops in numpy: the fallback where no compiler was found, and the C loops' oracle."""

from collections.abc import Iterator

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Ints

_BLOCK_VALUES = 2**16


def search(
    points: Floats,
    rows: Ints,
    centers: Float64s,
    starts: Ints,
    candidates: Ints,
    labels: Ints,
    distances: Float64s,
    rivals: Ints,
    rival_distances: Float64s,
) -> None:
    """Give each of the rows the nearest of the candidates of its present label.

    Label g's candidates are `candidates[starts[g]:starts[g + 1]]`; with none, its rows are left
    alone. Unless `rivals` is empty it gets the second nearest, or the nearest if that is all.
    """
    outputs = [(labels, distances), (rivals, rival_distances)][: 2 if len(rivals) else 1]
    for group, members in _groups(rows, labels):
        choices = candidates[starts[group] : starts[group + 1]]
        if not len(choices):
            continue
        offsets = centers[choices] - centers[group]
        norms = _squared_norms(offsets)
        for block in _blocks(len(members), max(offsets.shape)):
            moved = points[members[block]] - centers[group]
            scores = moved @ (-2 * offsets.T)
            scores += norms
            for chosen, squared in outputs:
                places = scores.argmin(axis=1)
                scores[np.arange(len(places)), places] = np.inf
                chosen[members[block]] = choices[places]
                squared[members[block]] = _squared_norms(moved - offsets[places])


def pool(
    points: Floats,
    rows: Ints,
    weights: Float64s,
    labels: Ints,
    totals: Float64s,
    means: Float64s,
    errors: Float64s,
) -> None:
    """Write the weight, mean and squared error of the rows of each label, or zeros."""
    totals[:] = means[:] = errors[:] = 0
    for group, members in _groups(rows, labels):
        masses = weights[members]
        # Sums run from the heaviest row, which bounds the cancellation in the error.
        anchor = points[members[masses.argmax()]].astype(np.float64)
        shift, scatter, total = np.zeros_like(anchor), 0.0, masses.sum()
        for block in _blocks(len(members), len(anchor)):
            offsets = points[members[block]] - anchor
            shift += masses[block] @ offsets
            scatter += float(masses[block] @ _squared_norms(offsets))
        shift /= total
        totals[group], means[group] = total, anchor + shift
        errors[group] = max(0.0, scatter - total * (shift @ shift))


def measure(
    points: Floats, rows: Ints, centers: Float64s, labels: Ints, distances: Float64s
) -> None:
    """Write the squared distance from points[rows[i]] to centers[labels[i]], for each i."""
    for block in _blocks(len(rows), points.shape[1]):
        offsets = centers[labels[block]]
        offsets -= points[rows[block]]
        distances[block] = _squared_norms(offsets)


def _groups(rows: Ints, labels: Ints) -> Iterator[tuple[int, Ints]]:
    keys = labels[rows]
    ordered = rows[np.argsort(keys, kind="stable")]
    start = 0
    for group, size in enumerate(np.bincount(keys).tolist()):
        if size:
            yield group, ordered[start : start + size]
            start += size


def _blocks(count: int, width: int) -> Iterator[slice]:
    step = max(1, _BLOCK_VALUES // width)
    return (slice(start, start + step) for start in range(0, count, step))


def _squared_norms(rows: Floats) -> Float64s:
    norms: Float64s = np.vecdot(rows, rows)
    return norms
