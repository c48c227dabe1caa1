"""What `elbow` and `report` look at, whether it came from files or from a pipeline."""

from dataclasses import dataclass

import numpy as np

from ksharp.core.params import Params
from ksharp.core.solve.elbow import Elbow, elbow
from ksharp.core.spec import Spec
from ksharp.core.summary import Summary

_EVERY_K_UP_TO = 30
_GROWTH = 1.2  # from one k to the next, past that


@dataclass(frozen=True)
class Study:
    source: str
    model: str
    spec: Spec
    params: Params
    seed: int
    summary: Summary

    def elbow(self, least_k: int, most_k: int) -> Elbow:
        """The curve at every k while they are few, then in growing steps, and at the model's k."""
        most_k = max(least_k, min(most_k, len(self.summary)))
        ks = [least_k]
        while ks[-1] < most_k:
            step = 1 if len(ks) < _EVERY_K_UP_TO else round(ks[-1] * (_GROWTH - 1))
            ks.append(min(ks[-1] + step, most_k))
        if least_k < self.params.k < most_k:
            ks.append(self.params.k)
        return elbow(self.summary, ks, self.params, np.random.default_rng(self.seed))
