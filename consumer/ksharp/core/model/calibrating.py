"""Gives a result its fields' ranges and its percentiles, from a large sample or a small one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Mask, Rng
from ksharp.core.fleet.baselines import half_life_hours
from ksharp.core.fleet.learning import hour_keys
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.model.percentiles import (
    LEAST_RECORDS,
    calibrate,
    in_bursts,
    in_faulty_groups,
    is_enough,
    periods_of,
)
from ksharp.core.model.ranges import Ranges, even_draws, has_fields, measure_ranges
from ksharp.core.model.result import Result
from ksharp.core.model.scoring import Centers
from ksharp.core.model.source_scores import SourceScorer
from ksharp.core.sample.rows import Sample
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.core.summary import Summary
from ksharp.limits import MAX_MAGNITUDE
from ksharp.units import HOUR_MS

_LEAST_ROWS_FOR_RANGES = 100
# Scores under this share of the 90th percentile are those of a mode, such as idle, that is much
# tighter than the rest of the data. They do not say what is typical.
_TIGHT_SHARE = 1 / 3
# A model with a small sample is calibrated on this many rows, which are drawn from its cells,
_DRAWN_ROWS = 2048
# whenever its count has grown by this factor, and at every so many results.
_GROWTH, _RESULTS = 1.25, 16
# It is in an incident while this share of its weight is flagged, all within half of its life.
_INCIDENT_PERCENTILE, _INCIDENT_SHARE = 99.9, 0.002
# A field that is constant in a small sample is not so if it varies in this share of the cells.
_VARYING_SHARE = 0.25
_INCIDENT_MS = 6 * HOUR_MS  # a source's scores may be left out for a stretch of this length


def calibrated(
    result: Result,
    last: Result | None,
    sample: tuple[Floats, Float64s],
    cells: Callable[[], Summary],
    space: Space,
) -> Result:
    """`sample` has vectors, oldest first, and the share of the weight that each stands for."""
    vectors, weights = sample
    enough = is_enough(weights, calibrated=bool(last and last.calibration))
    if not enough and result.count >= LEAST_RECORDS and (last is None or _is_due(result, last)):
        result = _by_cells(result, last, vectors, weights, cells(), space)
    elif not enough and last and last.calibration:
        result = replace(result, ranges=last.ranges, calibration=last.calibration)
    elif enough or (has_fields(space) and len(vectors) >= _LEAST_ROWS_FOR_RANGES):
        result, scores = _fitted(result, _ranges(vectors, weights, space), vectors, weights, space)
        if result.ranges and (bursting := in_bursts(scores, weights)).any() and enough:
            calm = weights * ~bursting
            ranges = _ranges(vectors[~bursting], weights[~bursting], space)
            result, scores = _fitted(result, ranges, vectors, calm, space)
        result = replace(result, calibration=calibrate(scores, weights) if enough else None)
    return result


def with_source_percentiles(
    result: Result, last: Result | None, sample: Sample, weights: Float64s, spec: Spec
) -> Result:
    """For readings that are judged against their sources too. The result must be `calibrated`."""
    if not (result.fleet and result.calibration and sample.sources is not None):
        return result
    scorer, sources = SourceScorer(result.fleet.baselines, spec.space.dim), sample.sources.tolist()
    gaps = scorer.gaps(sample.vectors, sources, sample.times_ms, half_life_hours(spec.forgetting))
    earlier, weights = last.source_calibration if last else None, weights[gaps.rows]
    if not (len(weights) and is_enough(weights, calibrated=bool(earlier))):
        return replace(result, source_calibration=earlier)
    centers = Centers.of(result, spec.space)
    scores = centers.blended(centers.assign(sample.vectors[gaps.rows])[2], gaps)
    members = result.fleet.baselines.rows_of(sources)[gaps.rows]
    stretches = sample.times_ms[gaps.rows] // _INCIDENT_MS * len(result.fleet.counts) + members
    healthy = ~in_faulty_groups(scores, weights, members, stretches)
    calm = healthy & ~np.isin(
        hour_keys(members, sample.times_ms[gaps.rows]), result.fleet.incidents
    )
    healthy = calm if weights[calm].sum() > weights.sum() / 2 else healthy
    return replace(result, source_calibration=calibrate(scores[healthy], weights[healthy]))


def _ranges(vectors: Floats, weights: Float64s, space: Space) -> Ranges | None:
    if not has_fields(space):
        return None
    return measure_ranges(vectors, weights, periods_of(weights), space)


def _fitted(
    result: Result, ranges: Ranges | None, vectors: Floats, weights: Float64s, space: Space
) -> tuple[Result, Float64s]:
    """The result with these ranges, scaled to the rows; and the rows' scores by the clusters."""
    nearest = CenterIndex(result.centers).nearest(vectors)[0]
    if ranges and ranges.widths is not None:
        gaps = ranges.compressed(vectors) - ranges.compressed(result.centers)[nearest]
        ranges = replace(ranges, variance=float(np.average(np.vecdot(gaps, gaps), weights=weights)))
    scores = Centers.of(replace(result, ranges=ranges), space).cluster_scores(vectors, nearest)
    if ranges:
        drawn = np.sort(scores[even_draws(weights, len(scores))])
        usual = drawn[drawn >= _TIGHT_SHARE * drawn[len(drawn) * 9 // 10]]
        ranges = replace(ranges, unit=float(usual[len(usual) // 2]) or 1.0)
        scores /= ranges.unit
    return replace(result, ranges=ranges), scores


def _is_due(result: Result, last: Result) -> bool:
    if not last.calibration or result.version % _RESULTS == 0 or result.k != last.k:
        return True
    before, now = np.log([max(last.count, 1), result.count]) // np.log(_GROWTH)
    return bool(now > before)


def _by_cells(
    result: Result,
    last: Result | None,
    vectors: Floats,
    weights: Float64s,
    cells: Summary,
    space: Space,
) -> Result:
    """Cells stand for every record, and a far record has a cell of its own, so they know the tail
    that a small sample misses. They merge as they are, at any number of models.
    """
    drawn = _drawn_from(cells, vectors, np.random.default_rng(result.count))
    if space.metric == "cosine":
        drawn /= np.linalg.norm(drawn, axis=1, keepdims=True).clip(min=np.finfo(float).tiny)
    if last and last.calibration:
        centers = Centers.of(last, space)
        least = last.calibration.score_at(_INCIDENT_PERCENTILE)
        sampled = centers.assign(vectors)[2] > least
        if _is_brief(sampled, weights) and (
            np.mean(centers.assign(drawn)[2] > least) > _INCIDENT_SHARE
        ):
            return replace(result, ranges=last.ranges, calibration=last.calibration)
    alike = np.ones(len(drawn))
    if (ranges := _ranges(drawn, alike, space)) and (seen := _ranges(vectors, weights, space)):
        outside = (cells.means < seen.lows) | (cells.means > seen.highs)
        unknown = MAX_MAGNITUDE * (cells.weights @ outside > _VARYING_SHARE * cells.weight)
        lows, highs = np.minimum(ranges.lows, seen.lows), np.maximum(ranges.highs, seen.highs)
        ranges = replace(ranges, lows=lows - unknown, highs=highs + unknown)
    result, scores = _fitted(result, ranges, drawn, alike, space)
    return replace(result, calibration=calibrate(scores, alike))


def _is_brief(flagged: Mask, weights: Float64s) -> bool:
    """Whether there are flagged rows, and all are from one half of the model's life."""
    places = weights.cumsum()[flagged] / weights.sum()
    return bool(len(places) and places[-1] - places[0] < 1 / 2)


def _drawn_from(cells: Summary, vectors: Floats, rng: Rng) -> Float64s:
    """Rows about the cells' means, scattered as the sampled rows are about theirs."""
    variances = cells.errors / cells.weights
    homes = CenterIndex(cells.means).nearest(vectors)[0]
    spread = variances[homes] > 0
    squares = (vectors - cells.means[homes])[spread] ** 2 / variances[homes][spread, None]
    picks = rng.permutation(even_draws(cells.weights, _DRAWN_ROWS))
    if not squares.any():
        return np.array(cells.means[picks])
    shares = squares.sum(axis=0) / squares.sum()
    # In many dimensions normal noise has nearly one length, which real records have not.
    lengths = squares.sum(axis=1)
    extra = np.log1p(max(lengths.var() / lengths.mean() ** 2 - 2 * shares @ shares, 0))
    stretches = rng.lognormal(-extra / 2, np.sqrt(extra), len(picks))
    noise = rng.standard_normal((len(picks), len(shares)), np.float32) * np.sqrt(shares)
    drawn: Float64s = cells.means[picks] + noise * np.sqrt(variances[picks] * stretches)[:, None]
    return drawn
