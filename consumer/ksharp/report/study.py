"""What `elbow` and `report` look at, whether it came from files or from a pipeline."""

from dataclasses import dataclass, replace

from ksharp.core.model.choice import Verdict, pick
from ksharp.core.model.curve import trace
from ksharp.core.model.silhouette import Probes
from ksharp.core.params import Params
from ksharp.core.sample.rows import Sample
from ksharp.core.solve.solver import Solution
from ksharp.core.spec import Spec
from ksharp.core.summary import Summary

_LEAST_TOP = 20  # of the curve around a k that was given


@dataclass(frozen=True)
class Elbow:
    ks: list[int]  # rising
    costs: list[float]  # upper bounds, never rising
    silhouettes: list[float | None]  # None at k=1
    chosen: int  # what -k auto takes
    verdict: Verdict

    @property
    def suggested(self) -> int | None:
        return None if self.verdict == "unclear" else self.chosen


@dataclass(frozen=True)
class Study:
    source: str
    model: str
    spec: Spec
    params: Params
    seed: int
    summary: Summary
    sample: Sample | None
    held: Solution | None = None  # the clusters that a pipeline has chosen under -k auto

    def elbow(self, least_k: int = 1, most_k: int | None = None) -> Elbow:
        """The search of -k auto: at every k while they are few, then in growing steps."""
        params, held = self.params, self.held
        most_k = most_k or (params.max_k if params.auto else max(_LEAST_TOP, 2 * params.k))
        probes = Probes.of_sample(self.sample, self.spec.forgetting) or Probes.of_cells(
            self.summary
        )
        also = least_k, params.k
        curve = trace(self.summary, probes, replace(params, max_k=most_k), held, also)
        at, verdict = pick(curve, most_k, len(held.centers) if held else None, least_k)
        first = min(at, int(curve.ks.searchsorted(least_k)))
        ks, scores = curve.ks[first:].tolist(), curve.silhouettes[first:].tolist()
        silhouettes = [score if k > 1 else None for k, score in zip(ks, scores, strict=True)]
        return Elbow(ks, curve.costs[first:].tolist(), silhouettes, int(curve.ks[at]), verdict)
