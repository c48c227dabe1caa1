"""The next clusters under `-k auto`."""

from dataclasses import replace
from typing import NamedTuple

from ksharp.core.arrays import Float64s, Rng
from ksharp.core.model.choice import Choice, pick
from ksharp.core.model.curve import trace
from ksharp.core.model.ids import solve_next
from ksharp.core.model.matching import Matched, match
from ksharp.core.model.result import Result
from ksharp.core.model.silhouette import Probes
from ksharp.core.params import Params
from ksharp.core.solve.solver import settle, solve_guide
from ksharp.core.summary import Summary

# A change of k starts from the last centers, and so keeps their ids, unless that costs this
# fraction more than the curve's own clusters.
_PRICE_OF_IDS = 0.01


class Evidence(NamedTuple):
    summary: Summary
    probes: Probes
    records: int  # that the model has ever seen
    guide: Float64s | None  # as for `solve_next`


def choose_next(
    last: Result | None,
    evidence: Evidence,
    params: Params,
    rng: Rng,
    *,
    rationed: bool,
) -> tuple[Matched, Choice]:
    """As `solve_next`, at the last k unless a search is due and finds a better one."""
    summary, probes, count, guide = evidence
    max_k, metric = params.max_k, params.metric
    choice = last.choice if last and last.choice and last.choice.max_k == max_k else Choice(max_k)
    held, current = None, None
    if last and last.k <= max_k:
        guide = guide if guide is not None and len(guide) == last.k else None
        held = solve_next(last, summary, replace(params, k=last.k), rng, guide)
        current, choice = len(held.anchors), choice.after_result()
        score = probes.silhouette(held.solution, metric) or 0.0
        if not choice.is_due(count, probes.records, score, births=held.births, rationed=rationed):
            return held, choice
    curve = trace(summary, probes, params, held.solution if held else None)
    at, verdict = pick(curve, max_k, current, births=held.births if held else 0)
    found, params = curve.solutions[at], replace(params, k=int(curve.ks[at]))
    if held and params.k == current:
        chosen = held
    elif last:
        warm = settle(summary, solve_guide(summary, params, rng, last.centers).centers, params)
        best = warm if warm.cost_bound <= (1 + _PRICE_OF_IDS) * found.cost_bound else found
        chosen = match(last.solution, last.anchors, best, summary, metric)
    else:
        chosen = solve_next(None, summary, params, rng, found.centers)
    score = probes.silhouette(chosen.solution, metric) or 0.0
    return chosen, choice.after_search(verdict, count, score)
