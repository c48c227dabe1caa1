"""From the models to records of the centers topic."""

import zlib
from dataclasses import dataclass

import numpy as np

from ksharp.core.model.model import Model
from ksharp.core.model.models import Models
from ksharp.core.model.result import Result
from ksharp.core.params import Params
from ksharp.runtime.records import Output, ResultStats
from ksharp.topics.centers import Omissions, part_key, split_document, to_document
from ksharp.topics.state.ledger import Ledger
from ksharp.topics.state.model import Publication

# A number takes about 20 bytes in a document and 8 in the state, so a round is about 30 MB.
_NUMBERS_PER_ROUND = 2**20


@dataclass(frozen=True)
class Publisher:
    ledger: Ledger
    models: Models
    publications: dict[str, Publication]
    params: Params
    seed: int
    topic: str
    limit_bytes: int

    def unsolved(self) -> list[Model]:
        return [one for one in self.models.by_name.values() if one.needs_solving(self.params.k)]

    def last_results(self) -> list[Result]:
        return [one.result for one in self.models.by_name.values() if one.result]

    def renew(self, omissions: Omissions) -> list[Result]:
        """Solve one round of what has changed. If only the omissions have, repeat the newest.

        So the newest document always has the pipeline's totals, and a stream of rejects costs
        one document an interval, however many models there are.
        """
        if unsolved := self.unsolved():
            models = max(1, _NUMBERS_PER_ROUND // (self.params.k * self.params.dim))
            return [self._solve(model) for model in unsolved[:models]]
        if omissions == self.ledger.published or not (results := self.last_results()):
            return []
        newest = max(results, key=lambda result: self.publications[result.model].made_ms)
        repeated = self.models.by_name[newest.model].result = newest.repeated()
        return [repeated]

    def publish(self, result: Result, omissions: Omissions, made_ms: int) -> list[Output]:
        """The document's parts, and tombstones for those that its predecessor had beyond them."""
        document = to_document(result, self.ledger.spec, made_ms, omissions)
        parts = split_document(document, self.limit_bytes)
        last = self.publications.get(result.model)
        stale = range(len(parts), last.parts if last else 0)
        self.publications[result.model] = Publication(made_ms, len(parts))
        self.ledger.published = omissions
        records = [*parts, *((part_key(result.model, part), None) for part in stale)]
        return [Output(self.topic, key, value, partition=0) for key, value in records]

    def stats(self, result: Result) -> ResultStats:
        return ResultStats(
            model=result.model,
            version=result.version,
            made_ms=self.publications[result.model].made_ms,
            count=result.count,
            weight=result.weight,
            cost_bound=result.cost_bound,
            clusters=len(result.ids),
            center_shift=result.center_shift,
            fit_ratio=result.fit_ratio,
        )

    def _solve(self, model: Model) -> Result:
        rng = np.random.default_rng([self.seed, zlib.crc32(model.name.encode()), model.count])
        return model.solve(self.params, rng)
