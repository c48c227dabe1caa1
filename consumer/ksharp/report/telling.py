"""The fields that set each cluster of readings apart from the rest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ksharp.core.model.result import Result
from ksharp.core.space import Space
from ksharp.core.summary import Summary

_FIELDS = 4
_LEAST_DEVIATIONS = 0.5
_MOST_UNNAMED_DIM = 32  # more dimensions without names are an embedding's, and mean nothing alone


class Telling(NamedTuple):
    name: str
    value: float  # the cluster's, in the original units
    usual: float  # the median over all readings
    deviations: float


def telling_fields(
    summary: Summary, result: Result, space: Space, names: Sequence[str]
) -> list[list[Telling]]:
    """For each cluster, the most unusual first."""
    named = len(result.columns) == space.dim or space.dim <= _MOST_UNNAMED_DIM
    if space.metric == "cosine" or not named:
        return [[] for _ in result.ids]
    means, weights = summary.means, summary.weights
    usual = np.quantile(means, 0.5, axis=0, weights=weights, method="inverted_cdf")
    # The mean absolute deviation, which heavy tails inflate less than a variance.
    spreads = np.average(np.abs(means - usual), axis=0, weights=weights)
    noise = np.sqrt(result.costs.sum() / result.weight / space.dim)
    deviations = (result.centers - usual) / np.maximum(np.maximum(spreads, noise), 1e-300)
    values, usual = space.original_units(result.centers), space.original_units(usual)
    return [
        [
            Telling(names[at], float(value[at]), float(usual[at]), round(float(row[at]), 1))
            for at in np.argsort(-np.abs(row), kind="stable")[:_FIELDS].tolist()
            if abs(row[at]) >= _LEAST_DEVIATIONS
        ]
        for row, value in zip(deviations, values, strict=True)
    ]
