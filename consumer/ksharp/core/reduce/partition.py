"""The default reducer's choice of cells: rounds of D² draws, each searched only in its own cell.

The first cells are a guide's clusters. Without a guide, a point meets about a hundred sites on its
way down, however many cells there are.
"""

import math
from typing import NamedTuple

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Ints, Mask, Rng, ranks_in_groups
from ksharp.core.kernels.loops import Nearest, Shortlists, pool, reassign, sums

FAN_OUT = 64  # the most parts that a cell is split into at once
_SAMPLE_PER_ROOT = 64
_ROOT_STEPS = 4
# Each round leaves some cells unspent, for whatever turns out to be still far.
_ROUND_SHARE = 0.85
_MAX_ROUNDS = 40


class Roots(NamedTuple):
    """The first cells, which are fewer than those wanted."""

    nearest: Nearest  # which the partition takes over, and changes
    whole: Mask  # for each root, whether it is to stay one cell


def partition(
    points: Floats,
    weights: Float64s,
    cells: int,
    rng: Rng,
    *,
    fill: bool,
    roots: Roots | None = None,
) -> Ints:
    """Labels below `cells` for points (n, dim). Equal points share a label.

    Rounds stop once no cell's error stands out or, under `fill`, once all cells are used.
    """
    tree = _Tree(points, weights, cells, rng, roots)
    bar = 1 if fill else 2  # in fair shares of the error
    for _ in range(_MAX_ROUNDS):
        free, wanted = tree.free_labels(), tree.draws_wanted(bar)
        count = math.ceil(min(wanted.sum(), len(free) * _ROUND_SHARE))
        if not count:
            break
        drawn = tree.split(wanted, free[:count])
        # Once the cells are mostly spent, only a heavy tail is worth another pass.
        if not fill and 2 * drawn > len(free):
            bar *= 2
    return tree.labels


def spread_draws(mass: Float64s, count: int, rng: Rng) -> Ints:
    """Distinct indices, ascending: one draw from each of `count` equal parts of the mass."""
    cumulative = mass.cumsum()
    marks = (np.arange(1, count + 1) - rng.random(count)) / count
    draws = cumulative.searchsorted(marks * cumulative[-1])
    distinct: Ints = draws[np.concatenate([[True], draws[1:] != draws[:-1]])]
    return distinct


class _Tree:
    """Cells, each with a site that its points were nearest to when it was last split."""

    def __init__(
        self, points: Floats, weights: Float64s, cells: int, rng: Rng, roots: Roots | None
    ) -> None:
        self._points, self._weights, self._rng = points, weights, rng
        self._sites = np.empty((cells, points.shape[1]))
        size = len(points)
        self._nearest = (
            roots.nearest if roots else Nearest(np.zeros(size, np.int64), np.empty(size))
        )
        self.labels = self._nearest.labels
        self._shares = cells  # how many cells share the error
        self._rows = np.arange(len(points))  # those whose cell may be split
        if roots is None:
            self._draw_roots(min(FAN_OUT, cells // 8 + 1))
        else:
            cells = self._follow(roots)
        self._errors, self._sizes = np.zeros(cells), np.zeros(cells, np.int64)
        self._count(self._rows)
        if roots is not None:
            self._sizes[np.flatnonzero(roots.whole)] = 1  # so that their labels are not free

    def free_labels(self) -> Ints:
        return np.flatnonzero(self._sizes == 0)

    def draws_wanted(self, bar: float) -> Float64s:
        """For each cell whose error is above `bar` fair shares, the draws that would level it."""
        shares = self._errors / (self._errors.sum() or 1) * self._shares
        return np.where(shares > bar, np.minimum(shares - 1, FAN_OUT), 0)

    def split(self, wanted: Float64s, new_labels: Ints) -> int:
        """Draw sites by w·D², to compete for their own cells' points. Returns how many."""
        cells, labels, distances = len(wanted), self.labels, self._nearest.distances
        heavy = wanted > 0
        owners = labels[self._rows]
        inside = heavy[owners].nonzero()[0]
        rows = self._rows[inside]
        rates = wanted / np.where(heavy, self._errors / self._errors.sum(), 1)
        mass = self._weights[rows] * distances[rows] * rates[owners[inside]]
        picks = self._rng.permutation(rows[spread_draws(mass, len(new_labels), self._rng)])
        children = new_labels[: len(picks)]
        self._sites[children] = self._points[picks]
        lists = _family_lists(labels[picks], children, cells)
        reassign(self._points, rows, self._sites, lists, self._nearest)
        self._errors[heavy] = self._sizes[heavy] = 0
        self._count(rows)
        return len(picks)

    def _count(self, rows: Ints) -> None:
        owners, cells = self.labels[rows], len(self._sizes)
        self._errors += sums(owners, self._weights[rows] * self._nearest.distances[rows], cells)
        self._sizes += np.bincount(owners, minlength=cells)

    def _follow(self, roots: Roots) -> int:
        """Start from given roots. Returns the cells to use: whole roots forgo their share."""
        if roots.whole.any():
            self._rows = np.flatnonzero(~roots.whole[self.labels])
        self._set_sites(len(roots.whole), self._rows)
        if not roots.whole.any():
            return self._shares
        errors = sums(self.labels, self._weights * self._nearest.distances, len(roots.whole))
        spare = (self._shares - len(errors)) * errors[~roots.whole].sum() / (errors.sum() or 1)
        self._shares = int((~roots.whole).sum() + spare)
        return self._shares + int(roots.whole.sum())

    def _draw_roots(self, roots: int) -> None:
        """The first split, by means of a sample: they cut through fewer clusters than points do."""
        points, labels = self._points, self.labels
        size = max(roots, min(roots * _SAMPLE_PER_ROOT, len(points) // 16))
        sample = spread_draws(self._weights, size, self._rng)
        sites = points[self._rng.permutation(sample)[:roots]].astype(np.float64)
        lists = Shortlists(np.array([0, len(sites)]), np.arange(len(sites)))
        for _ in range(_ROOT_STEPS):
            reassign(points, sample, sites, lists, self._nearest)
            pooled = pool(points, sample, self._weights, labels, len(sites))
            np.copyto(sites, pooled.means, where=pooled.weights[:, None] > 0)
            labels[sample] = 0
        reassign(points, np.arange(len(points)), sites, lists, self._nearest)
        self._set_sites(len(sites), np.append(np.arange(len(points)), sample))

    def _set_sites(self, roots: int, rows: Ints) -> None:
        """Make the last of its `rows` each root's site.

        In many dimensions a mean would keep every point from the sites that are drawn next.
        """
        members = np.zeros(roots, np.int64)
        members[self.labels[rows]] = rows
        self._sites[:roots] = self._points[members]


def _family_lists(parents: Ints, children: Ints, count: int) -> Shortlists:
    """For each parent, itself and its first children, up to the fan-out. Other lists are empty."""
    heads = np.bincount(parents).nonzero()[0]
    owners = np.concatenate([heads, parents])
    order = owners.argsort(kind="stable")
    owners, members = owners[order], np.concatenate([heads, children])[order]
    kept = ranks_in_groups(owners) < FAN_OUT
    return Shortlists(owners[kept].searchsorted(np.arange(count + 1)), members[kept])
