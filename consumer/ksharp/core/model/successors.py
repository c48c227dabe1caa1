"""Where the members of retired clusters are now, so that old labels can be carried forward."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ksharp.core.arrays import Float64s, Ints, members_of
from ksharp.core.kernels.nearest import affordable_nearest
from ksharp.core.solve.solver import Solution
from ksharp.core.summary import Summary

# A cell further out than so many of a cluster's standard deviations came after it, and is not its.
_REACH = 3
# Smaller shares are the cells that straddle a border.
_LEAST_SHARE = 0.02


class Successor(NamedTuple):
    cluster: int  # its id
    share: float  # of the retired cluster's members, by weight


Successors = Mapping[int, tuple[Successor, ...]]  # by retired id, the greatest share first


def find_successors(
    old: Solution, old_ids: Ints, new: Solution, new_ids: Ints, cells: Summary
) -> Successors:
    """Shares add up to 1. If all members are forgotten, the nearest cluster has the whole."""
    retired = np.flatnonzero(~np.isin(old_ids, new_ids))
    if not len(retired):
        return {}
    homes, squared = affordable_nearest(cells.means, old.centers)
    # Under cosine a cost is half a squared distance, which leaves that metric less reach.
    members = squared <= _REACH**2 * (old.costs / old.weights)[homes]
    members &= np.isin(homes, retired)
    places = np.concatenate([cells.means[members], old.centers[retired]])
    heirs = affordable_nearest(places, new.centers)[0]
    weights, by_home = cells.weights[members], members_of(homes[members], len(old_ids))
    found = {}
    for index, nearest in zip(retired.tolist(), heirs[len(weights) :].tolist(), strict=True):
        own = by_home[index]
        shares = np.bincount(heirs[own], weights[own]) if len(own) else np.bincount([nearest])
        found[int(old_ids[index])] = _ranked(shares / shares.sum(), new_ids)
    return found


def _ranked(shares: Float64s, ids: Ints) -> tuple[Successor, ...]:
    order = np.argsort(-shares, kind="stable")[: max(1, (shares >= _LEAST_SHARE).sum())]
    kept = shares[order] / shares[order].sum()
    return tuple(map(Successor, ids[order].tolist(), kept.tolist()))
