"""All that the merger knows, and every change to it."""

import logging
import zlib
from dataclasses import dataclass

import numpy as np

from ksharp.core.model.model import Model
from ksharp.core.model.models import Models
from ksharp.core.model.result import Result
from ksharp.core.params import Params
from ksharp.core.reduce.pieces import Piece
from ksharp.core.spec import Spec
from ksharp.runtime.records import Offsets, Report, ResultStats
from ksharp.topics.centers import part_key, split_document, to_document
from ksharp.topics.progress import Merged
from ksharp.topics.state.entries import Write
from ksharp.topics.state.ledger import Ledger
from ksharp.topics.state.model import Publication
from ksharp.topics.state.state import State, StateWriter
from ksharp.topics.summaries import SummaryMessage
from ksharp.topics.tally import Tally

log = logging.getLogger(__name__)

# A number takes about 20 bytes in a document and 8 in the state, so a round is about 30 MB.
_NUMBERS_PER_ROUND = 2**20
_GAPS_LOGGED = 10


@dataclass(frozen=True)
class MergerPlan:
    spec: Spec
    params: Params
    seed: int
    emit_interval_s: float
    max_models: int


class MergerState:
    """The one owner of the ledger, the models and what was published of them."""

    def __init__(
        self, plan: MergerPlan, ledger: Ledger, stored: State, writer: StateWriter
    ) -> None:
        self._plan = plan
        self._ledger = ledger
        self._models = Models(plan.spec, plan.params, plan.max_models, stored.models)
        self._publications = stored.publications
        self._writer = writer
        self._renewed: list[Model] = []  # since the last save
        self._logged_gap_offsets = 0
        self.starts: Offsets | None = None  # where the input began, once a worker has said so

    @property
    def offset(self) -> int:
        """Of the next summary."""
        return self._ledger.offset

    @property
    def models(self) -> int:
        return len(self._models.by_name)

    def fold(self, message: SummaryMessage, offset: int) -> list[Piece]:
        """Merge the summary at this offset. Returns the pieces whose models found no place."""
        rng = np.random.default_rng([self._plan.seed, offset])
        excess = []
        for piece in message.pieces:
            if self._models.admits(piece.model):
                self._models.fold(piece, rng)
            else:
                excess.append(piece)
        self.count(message.tally + Tally(excess_vectors=sum(piece.count for piece in excess)))
        for partition, start, end in message.ranges:
            if overlap := self._ledger.coverage.add(partition, start, end):
                where = {"partition": partition, "start": start, "end": end}
                log.error("%d input offsets were summarized twice", overlap, extra=where)
        return excess

    def count(self, tally: Tally) -> None:
        self._ledger.tally += tally

    def advance(self, offset: int) -> None:
        self._ledger.offset = offset

    def unsolved(self) -> list[Model]:
        k = self._plan.params.k
        return [model for model in self._models.by_name.values() if model.needs_solving(k)]

    def unpublished_omissions(self) -> bool:
        return self._omissions() != self._ledger.published

    def renew(self) -> list[Result]:
        """Solve one round of what has changed. If only the omissions have, repeat the newest.

        So the newest document always has the pipeline's totals, and a stream of rejects costs
        one document an interval, however many models there are.
        """
        self._log_gaps()
        if unsolved := self.unsolved():
            params = self._plan.params
            models = max(1, _NUMBERS_PER_ROUND // (params.k * params.dim))
            return [self._solve(model) for model in unsolved[:models]]
        if not (self.unpublished_omissions() and (results := self.last_results())):
            return []
        newest = max(results, key=lambda result: self._publications[result.model].made_ms)
        repeated = self._models.by_name[newest.model].result = newest.repeated()
        return [repeated]

    def publish(self, results: list[Result], made_ms: int, limit_bytes: int) -> list[Write]:
        """Each document's parts, and tombstones for those that its predecessor had beyond them."""
        omissions = self._omissions()
        writes: list[Write] = []
        for result in results:
            document = to_document(result, self._plan.spec, made_ms, omissions)
            parts = split_document(document, limit_bytes)
            last = self._publications.get(result.model)
            stale = range(len(parts), last.parts if last else 0)
            writes += [*parts, *((part_key(result.model, part), None) for part in stale)]
            self._publications[result.model] = Publication(made_ms, len(parts))
            self._renewed.append(self._models.by_name[result.model])
            self._ledger.published = omissions
        return writes

    def save(self) -> list[Write]:
        """The records that bring the state topic up to date."""
        changed = dict.fromkeys([*self._models.take_touched(), *self._renewed])
        self._renewed = []
        return self._writer.write(self._ledger, changed, self._publications)

    def unsaved_numbers(self) -> int:
        return self._writer.unsaved_cells(self._models.by_name.values()) * self._plan.params.dim

    def merged(self) -> Merged:
        covered = {} if self.starts is None else self._ledger.covered(self.starts)
        return Merged(covered, self.models, self._models.full)

    def last_results(self) -> list[Result]:
        return [model.result for model in self._models.by_name.values() if model.result]

    def gauges(self, results: list[Result]) -> Report:
        omissions = self._omissions()
        return Report(
            results=[self._stats(result) for result in results],
            state_bytes=self._writer.size_bytes,
            state_cells=self._models.cells,
            models=self.models,
            gap_offsets=omissions.gap_offsets,
            overlap_offsets=omissions.overlap_offsets,
        )

    def _omissions(self) -> Tally:
        return self._ledger.omissions(self.starts or {})

    def _solve(self, model: Model) -> Result:
        entropy = [self._plan.seed, zlib.crc32(model.name.encode()), model.count]
        return model.solve(self._plan.params, np.random.default_rng(entropy))

    def _stats(self, result: Result) -> ResultStats:
        return ResultStats(
            model=result.model,
            version=result.version,
            made_ms=self._publications[result.model].made_ms,
            count=result.count,
            weight=result.weight,
            cost_bound=result.cost_bound,
            clusters=len(result.ids),
            center_shift=result.center_shift,
            fit_ratio=result.fit_ratio,
        )

    def _log_gaps(self) -> None:
        gap_offsets = self._omissions().gap_offsets
        if gap_offsets > self._logged_gap_offsets:
            gaps = self._ledger.coverage.gaps(self.starts or {})[:_GAPS_LOGGED]
            log.warning("%d input offsets are in no summary", gap_offsets, extra={"gaps": gaps})
        self._logged_gap_offsets = gap_offsets
