"""Themes: many clusters in about √k groups, whose ids last as the clusters' do."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ksharp.core.arrays import Ints
from ksharp.core.kernels.loops import close_gaps, join_points
from ksharp.core.kernels.nearest import affordable_nearest
from ksharp.core.params import Params
from ksharp.core.solve.solver import solve_guide
from ksharp.core.solve.ward import MOST_POINTS, ward
from ksharp.core.summary import Summary

MOST_WITHOUT_THEMES = 20
# Themes are regrouped only if that saves this fraction of their scatter, or if their number is
# off by this factor. Less follows the clusters closer, and moves more of them.
_LEAST_GAIN, _COUNT_SLACK = 0.05, 1.3


def group_themes(
    ids: Ints, clusters: Summary, last: Mapping[int, int], next_id: int, params: Params
) -> Ints:
    """Each cluster's theme, given the last by cluster id. New themes count from `next_id`."""
    count = round(math.sqrt(len(ids)))
    before = np.array([last.get(one, -1) for one in ids.tolist()])
    fresh = _grouped(clusters, count, params)
    if (known := before >= 0).any():
        held, themes = before.copy(), np.unique(before[known])
        middles = _joined(clusters[known], before[known]).means
        if not known.all():
            held[~known] = themes[affordable_nearest(clusters.means[~known], middles)[0]]
        scatters = [_joined(clusters, one).errors.sum() for one in (held, fresh)]
        about_right = count / _COUNT_SLACK <= len(themes) <= count * _COUNT_SLACK
        if about_right and scatters[1] >= (1 - _LEAST_GAIN) * scatters[0]:
            return held
    return _renumbered(fresh, before, next_id)


def _grouped(clusters: Summary, count: int, params: Params) -> Ints:
    if len(clusters) <= MOST_POINTS:
        return ward(clusters.means, clusters.weights).cut(count)
    guide = solve_guide(clusters, replace(params, k=count), np.random.default_rng(0), None)
    return close_gaps(guide.index.assign(clusters.means))[0]


def _joined(clusters: Summary, themes: Ints) -> Summary:
    return join_points(clusters.means, clusters.weights, np.unique(themes, return_inverse=True)[1])


def _renumbered(fresh: Ints, before: Ints, next_id: int) -> Ints:
    """A group keeps a theme's id if it has most of that theme, and that is half of it or more."""
    ids = np.empty(fresh.max() + 1, np.int64)
    for group in range(len(ids)):
        own = before[(fresh == group) & (before >= 0)]
        themes, counts = np.unique(own, return_counts=True)
        main, shared = (themes[counts.argmax()], counts.max()) if len(own) else (-1, 0)
        if 2 * shared >= len(own) and 2 * shared > (before == main).sum():
            ids[group] = main
        else:
            ids[group], next_id = next_id, next_id + 1
    return ids[fresh]
