"""The inner loops in numpy: the fallback where no compiler was found, and the C loops' oracle."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ksharp.core.arrays import Float32s, Float64s, Floats, Ints

PANEL = 16  # centers that are packed side by side
_SLICE_VALUES = 2**16
_LEAST_PRODUCT_ROWS = 256  # fewer would slow a matrix product
# Past this ratio of weights, taking the lighter's remainder by subtraction loses too many digits.
_LOPSIDED = 1e3
# A center's move seldom points straight at a point, so it uses up only part of that point's lead.
_CAUTION = 0.3
_FLOAT32 = np.finfo(np.float32)


def reassign(
    points: Floats,
    rows: Ints,
    centers: Float64s,
    starts: Ints,
    candidates: Ints,
    tolerance: float,
    labels: Ints,
    distances: Float64s,
    rivals: Ints,
    rival_distances: Float64s,
) -> None:
    """Give each of the rows the nearest of the candidates of its present label, as `rank` would.

    Label g's candidates are `candidates[starts[g]:starts[g + 1]]`; with none, its rows are left
    alone. Unless `rivals` is empty it gets the second nearest, or the nearest if that is all.
    """
    for group, members in _groups(rows, labels):
        if not len(choices := candidates[starts[group] : starts[group + 1]]):
            continue
        shape = len(members), min(len(choices), 2 if len(rivals) else 1)
        found, squared = np.zeros(shape, np.int64), np.full(shape, np.inf)
        offsets = (centers[choices] - centers[group]).astype(np.float32)
        listed = _List(centers, choices, centers[group], 1.0, offsets.T, _squared_norms(offsets))
        _search(points[members], np.arange(len(members)), listed, found, squared)
        labels[members], distances[members] = found[:, 0], squared[:, 0]
        if len(rivals):
            rivals[members], rival_distances[members] = found[:, -1], squared[:, -1]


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
        for part in _slices(len(members), len(anchor)):
            offsets = points[members[part]] - anchor
            shift += masses[part] @ offsets
            scatter += float(masses[part] @ _squared_norms(offsets))
        shift /= total
        totals[group], means[group] = total, anchor + shift
        errors[group] = max(0.0, scatter - total * (shift @ shift))


def measure(
    points: Floats, rows: Ints, centers: Float64s, labels: Ints, distances: Float64s
) -> None:
    """Write the squared distance from points[rows[i]] to centers[labels[i]], for each i."""
    for part in _slices(len(rows), points.shape[1]):
        offsets = centers[labels[part]]
        offsets -= points[rows[part]]
        distances[part] = _squared_norms(offsets)


def huber(points: Floats, targets: Float64s, labels: Ints, knee: float, losses: Float64s) -> None:
    """Write Huber's loss of points[i] from targets[labels[i]], for each i."""
    for part in _slices(*points.shape):
        losses[part] = huber_losses(targets[labels[part]] - points[part], knee).sum(axis=1)


def huber_losses(gaps: Float64s, knee: float) -> Float64s:
    """Each gap squared, but in proportion beyond the knee."""
    clipped = gaps.clip(-knee, knee)
    losses: Float64s = clipped * (2 * gaps - clipped)
    return losses


def descend(
    points: Floats,
    weights: Float64s,
    on_sphere: bool,
    starts: Ints,
    candidates: Ints,
    tolerance: float,
    steps: int,
    enough: float,
    totals: Float64s,
    means: Float64s,
    centers: Float64s,
    labels: Ints,
    distances: Float64s,
    rivals: Ints,
    rival_distances: Float64s,
) -> None:
    """Take Lloyd's steps until one saves no more than `enough`, and then `reassign` all points.

    The totals, means and centers start as those of the labels. A step looks only at the points
    whose center may have lost its lead over their rival.
    """
    found = labels, distances, rivals, rival_distances
    leads, unmoved = np.zeros(len(points)), np.ones(len(points), bool)

    def price(rows: Ints, chosen: Ints, squared: Float64s, homes: Ints) -> Float64s:
        """Hartigan's rule: count how the point's own weight moves the center."""
        parts = weights[rows] / np.maximum(totals[chosen[rows]], weights[rows] / _LOPSIDED)
        at_home = chosen[rows] == homes[rows]
        ratios = np.where(at_home, np.maximum(1 - parts, 1 / _LOPSIDED), 1 + parts)
        prices: Float64s = np.sqrt(squared[rows] / ratios)
        return prices

    for _ in range(steps):
        rows, before = np.flatnonzero(leads <= 0), labels.copy()
        reassign(points, rows, centers, starts, candidates, tolerance, *found)
        gaps = price(rows, rivals, rival_distances, before) - price(rows, labels, distances, before)
        # Points that move together can chase each other for ever, so each moves this way once.
        losing = rows[(gaps < 0) & unmoved[rows]]
        labels[losing], rivals[losing], unmoved[losing] = rivals[losing], labels[losing], False
        leads[rows] = np.abs(gaps)
        if (labels == before).all():
            break
        _update_means(points, weights, labels, before, totals, means)
        moved = directions(means) if on_sphere else means
        shifts, centers[:] = _squared_norms(moved - centers), moved
        if totals @ shifts <= enough:
            break
        leads -= _CAUTION * (np.sqrt(shifts)[labels] + np.sqrt(shifts)[rivals])
    reassign(points, np.arange(len(points)), centers, starts, candidates, tolerance, *found)


def _update_means(
    points: Floats, weights: Float64s, labels: Ints, before: Ints, totals: Float64s, means: Float64s
) -> None:
    def pooled(rows: Ints, chosen: Ints) -> tuple[Float64s, Float64s]:
        masses, middles = np.empty_like(totals), np.empty_like(means)
        pool(points, rows, weights, chosen, masses, middles, np.empty_like(totals))
        return masses[:, None], middles

    moved = np.flatnonzero(labels != before)
    (came, arrivals), (went, leavers) = pooled(moved, labels), pooled(moved, before)
    totals[:] = np.bincount(labels, weights, len(totals))
    used = totals[:, None] > 0
    if (went > _LOPSIDED * totals[:, None]).any():
        # Subtracting nearly all of a cluster would leave only rounding.
        np.copyto(means, pooled(np.arange(len(points)), labels)[1], where=used)
    else:
        held = np.where(used, totals[:, None], 1)
        means += (arrivals - means) * (came / held) - (leavers - means) * (went / held)


def directions(means: Float64s) -> Float64s:
    """Means as unit vectors. Points that cancel out are served equally by every direction."""
    units = np.where(means.any(axis=1, keepdims=True), means, 1.0)
    unit(units, units)
    return units


def has_bytes() -> bool:
    """Whether centers may be packed as bytes. numpy multiplies those slower than float32."""
    return False


def unit(points: Floats, units: Floats) -> None:
    """Write each point divided by its length. None may be all zeros."""
    # Dividing by the largest value first keeps the squares of tiny vectors from underflowing.
    np.divide(points, np.abs(points).max(axis=1, keepdims=True), out=units)
    units /= np.sqrt(np.einsum("ij,ij->i", units, units, dtype=np.float64))[:, None]


def pack(
    centers: Float64s,
    heads: Float64s,
    origin: Float64s,
    scale: float,
    members: Ints,
    panels: Float32s,
    terms: Float32s,
) -> None:
    """Write each member's scaled offset from the origin.

    Members number the centers, then a gap, then the heads.
    A panel holds its members' first dimension, then their second, and so on. The terms are each
    offset's squared length and its unit; for bytes, also its length and that of its rounding error.
    """
    offsets = ((np.vstack([centers, origin, heads]) - origin) * scale).astype(np.float32)
    norms = np.vecdot(offsets, offsets)[members]
    panels[:] = offsets[members].reshape(len(panels), PANEL, -1).mT.reshape(panels.shape)
    terms[0] = np.where(members != len(centers), norms, np.inf)
    terms[1], terms[2], terms[3] = 1, 0, 0


def rank(
    centers: Float64s,
    heads: Float64s,
    origin: Float64s,
    scale: float,
    members: Ints,
    panels: Float32s,
    terms: Float32s,
    starts: Ints,
    points: Floats,
    probes: int,
    radii: Float64s,
    tolerance: float,
    labels: Ints,
    distances: Float64s,
) -> int:
    """Write each point's nearest centers, in order and with ties to the first, as many as fit.

    List g is `members[starts[g]:starts[g + 1]]`. Every point searches the last list. If there are
    heads, that list holds them, and the point goes on to the lists of the nearest `probes`. Given
    each list's radius about its head, and one place, it goes on to all that could hold a nearer
    center. The C loops let an estimate stand for a distance where it is good to `tolerance`.
    Returns the number of others.
    """

    def visit(group: int, visitors: Ints, labels: Ints, distances: Float64s) -> int:
        slots = slice(starts[group], starts[group + 1])
        used = members[slots] != len(centers)
        lines = panels[slots.start // PANEL : slots.stop // PANEL].reshape(-1, len(origin), PANEL)
        choices, offsets = members[slots][used], np.hstack(list(lines))[:, used]
        among = centers if choices[0] < len(centers) else heads
        listed = _List(
            among, choices % (len(centers) + 1), origin, scale, offsets, terms[0, slots][used]
        )
        return _search(points, visitors, listed, labels, distances)

    labels[:], distances[:], measured = 0, np.inf, 0
    visits = np.zeros((len(points), max(1, probes)), np.int64)
    if len(heads) and len(points):
        measured = visit(len(heads), np.arange(len(points)), visits, np.full(visits.shape, np.inf))
    for group, visitors in _groups(np.arange(visits.size), visits.ravel()):
        measured += visit(group, visitors // visits.shape[1], labels, distances)
    for group, radius in enumerate(radii):
        reaches = (np.sqrt(distances[:, 0]) + radius) * (1 + _FLOAT32.eps)
        near = np.flatnonzero(np.sqrt(_squared_norms(points - heads[group])) <= reaches)
        measured += visit(group, near, labels, distances) if len(near) else 0
    return measured


class _List(NamedTuple):
    centers: Float64s
    choices: Ints  # those of the centers that are on the list
    origin: Float64s
    scale: float
    offsets: Float32s  # (dim, choices), from the origin and scaled
    norms: Floats  # their squared lengths


def _search(points: Floats, rows: Ints, listed: _List, labels: Ints, distances: Float64s) -> int:
    """Let a list compete for the rows' places. Returns how many distances were measured."""
    centers, choices, origin, scale = listed[:4]
    # Taking this share off both norms makes an estimate a lower bound.
    shrink = 1 - (len(origin) + 32) * _FLOAT32.eps
    columns, norms, measured = -2 * listed.offsets, listed.norms * shrink, 0
    step = max(_LEAST_PRODUCT_ROWS, _SLICE_VALUES // max(columns.shape))
    for part in np.split(rows, range(step, len(rows), step)):
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = ((points[part] - origin) * scale).astype(np.float32)
            scores = offsets @ columns
            scores += norms
            floors = np.vecdot(offsets, offsets) * shrink - len(origin) * _FLOAT32.tiny
            floors[np.isinf(floors)] = -np.inf
            found = _contenders(points, part, centers, choices, scores, floors, scale, labels)
        measured += len(found[0])
        _keep_nearest(part, *found, labels, distances)
    return measured


def _contenders(
    points: Floats,
    rows: Ints,
    centers: Float64s,
    choices: Ints,
    scores: Float32s,
    floors: Float32s,
    scale: float,
    labels: Ints,
) -> tuple[Ints, Ints, Float64s]:
    """The pairs that may be among the nearest: their places in `rows`, centers and distances."""

    def pairs(places: Ints, columns: Ints) -> tuple[Ints, Ints, Float64s]:
        distances = np.empty(len(places))
        measure(points, rows[places], centers, choices[columns], distances)
        return places, choices[columns], distances

    count = min(labels.shape[1], len(choices))
    best = scores.argmin(axis=1) if count == 1 else scores.argpartition(count - 1)[:, :count]
    first = pairs(np.arange(len(rows)).repeat(count), best.ravel())
    bars = first[2].reshape(-1, count).max(axis=1) * scale**2 - floors
    beaten = scores > np.nextafter(bars.astype(np.float32), np.inf)[:, None]
    beaten[first[0], best.ravel()] = True
    others = pairs(*np.divmod(np.flatnonzero(~beaten), len(choices)))
    places, found = np.append(first[0], others[0]), np.append(first[1], others[1])
    return places, found, np.append(first[2], others[2])


def _keep_nearest(
    rows: Ints, places: Ints, found: Ints, measured: Float64s, labels: Ints, distances: Float64s
) -> None:
    count = labels.shape[1]
    places = np.append(places, np.arange(len(rows)).repeat(count))
    found, measured = np.append(found, labels[rows]), np.append(measured, distances[rows])
    order = np.lexsort((found, measured, places))
    firsts = np.searchsorted(places[order], np.arange(len(rows)))
    kept = order[firsts[:, None] + np.arange(count)]
    labels[rows], distances[rows] = found[kept], measured[kept]


def _groups(rows: Ints, labels: Ints) -> Iterator[tuple[int, Ints]]:
    keys = labels[rows]
    ordered = rows[np.argsort(keys, kind="stable")]
    start = 0
    for group, size in enumerate(np.bincount(keys).tolist()):
        if size:
            yield group, ordered[start : start + size]
            start += size


def _slices(count: int, width: int) -> Iterator[slice]:
    step = max(1, _SLICE_VALUES // width)
    return (slice(start, start + step) for start in range(0, count, step))


def _squared_norms(rows: Floats) -> Float64s:
    norms: Float64s = np.vecdot(rows, rows)
    return norms
