"""All that the merger knows, and every change to it."""

import logging
import zlib
from dataclasses import dataclass, replace

import numpy as np

from ksharp.core.model.assessment import assessed
from ksharp.core.model.model import Model
from ksharp.core.model.models import Models
from ksharp.core.model.result import Result
from ksharp.core.model.rounding import rounded
from ksharp.core.params import Params
from ksharp.core.reduce.pieces import Piece
from ksharp.core.spec import Spec
from ksharp.roles.merger.publishing import Published, publish, result_stats
from ksharp.runtime.records import Offsets, Report
from ksharp.topics.centers import part_key, to_document
from ksharp.topics.progress import Merged
from ksharp.topics.state.entries import Write
from ksharp.topics.state.ledger import Ledger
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
        self._withdrawn: list[Write] = []  # tombstones for the documents of removed models
        self._lacking: set[str] = set()  # models whose result the centers topic has lost
        self._logged_gap_offsets = 0
        self.starts: Offsets | None = None  # where the input began, once a worker has said so
        self.columns: tuple[str, ...] = ()  # the same, for the names of the dimensions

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
        # Newcomers go last, or one could take the place of a model that has data in this summary.
        for piece in sorted(message.pieces, key=lambda one: one.model not in self._models.by_name):
            if self._models.admits(piece.model) or self._make_room(piece):
                self._models.fold(piece, rng)
            else:
                excess.append(piece)
        for name, sample in message.samples:
            self._models.keep(name, sample, rng)
        self.count(message.tally + Tally(excess_vectors=sum(piece.count for piece in excess)))
        for span in message.ranges:
            self._ledger.coverage.add(*span)
        return excess

    def overlap(self, message: SummaryMessage) -> int:
        """How many of its input offsets are merged already."""
        coverage = self._ledger.coverage
        overlap = sum(coverage.overlap(*span) for span in message.ranges)
        # A gap that is no longer tracked counts as covered, and its summary may just be late.
        return 0 if overlap <= coverage.lost_offsets else overlap

    def settle(self, offsets: Offsets) -> bool:
        """Expect nothing more of the input below these. Returns whether that is news to anyone."""
        before = self._omissions(), self.merged()
        self._ledger.coverage.settled |= offsets
        return (self._omissions(), self.merged()) != before

    def remove(self, name: str) -> bool:
        """Erase a model and free its place. Returns whether there was one."""
        if name not in self._models.by_name:
            return False
        model = self._models.remove(name)
        self._writer.remove(name)
        self._lacking.discard(name)
        if model.result:
            self._ledger.used.add(model.result)
        if last := self._publications.pop(name, None):
            self._withdrawn += [(part_key(name, part), None) for part in range(last.parts)]
        return True

    def take_withdrawn(self) -> list[Write]:
        """For the centers topic: in the transaction of the next `save`, before any document."""
        withdrawn, self._withdrawn = self._withdrawn, []
        return withdrawn

    def compare_published(self, versions: dict[str, int]) -> None:
        """Given what the centers topic holds, in its order, publish again whatever it lacks."""
        for name in versions:
            self._publications[name] = self._publications.pop(name)
        results = self.last_results()
        self._lacking = {one.model for one in results if versions.get(one.model) != one.version}
        if self._lacking:
            log.warning("publishing %d models that the centers topic has lost", len(self._lacking))

    def count(self, tally: Tally) -> None:
        self._ledger.tally += tally

    def advance(self, offset: int) -> None:
        self._ledger.offset = offset

    def unsolved(self) -> list[Model]:
        k = self._plan.params.k
        models = self._models.by_name.values()
        return [one for one in models if one.needs_solving(k) or one.name in self._lacking]

    def unpublished_omissions(self) -> bool:
        return self._omissions() != self._ledger.published

    def renew(self, wall_ms: int) -> list[Result]:
        """Solve one round of what has changed. If only the omissions have, repeat the newest.

        So the newest document always has the pipeline's totals, and a stream of rejects costs
        one document an interval, however many models there are.
        """
        self._log_gaps()
        if unsolved := self.unsolved():
            params = self._plan.params
            models = max(1, _NUMBERS_PER_ROUND // (params.k * params.dim))
            return [self._solve(model, wall_ms) for model in unsolved[:models]]
        if not (self.unpublished_omissions() and self._publications):
            return []
        return [self._solve(self._models.by_name[next(reversed(self._publications))], wall_ms)]

    def publish(self, result: Result, made_ms: int, limit_bytes: int) -> Published:
        """Its records belong in the transaction of the next `save`, which notes what was said."""
        model, spec = self._models.by_name[result.model], self._plan.spec
        description = model.describe(result, spec)
        model.sightings = description.sightings
        self._ledger.published = self._omissions()
        document = to_document(result, spec, made_ms, self._ledger.published, description)
        last = self._publications.pop(result.model, None)  # so the newest comes last
        published = publish(document, description, last, limit_bytes)
        self._publications[result.model] = published.publication
        self._renewed.append(model)
        return published

    def save(self) -> list[Write]:
        """The records that bring the state topic up to date."""
        changed = dict.fromkeys([*self._models.take_touched(), *self._renewed])
        self._renewed = []
        return self._writer.write(self._ledger, changed, self._publications)

    def unsaved_numbers(self) -> int:
        return self._writer.unsaved_cells(self._models.by_name.values()) * self._plan.params.dim

    def merged(self) -> Merged:
        covered = {} if self.starts is None else self._ledger.coverage.unbroken(self.starts)
        full = self._models.full and not self._plan.spec.forgetting
        newest = None
        if self._publications:
            result = self._models.by_name[next(reversed(self._publications))].result
            newest = (result.model, result.version) if result else None
        return Merged(covered, self.models, full, newest)

    def last_results(self) -> list[Result]:
        return [model.result for model in self._models.by_name.values() if model.result]

    def gauges(self, results: list[Result]) -> Report:
        omissions = self._omissions()
        return Report(
            results=[result_stats(one, self._publications[one.model]) for one in results],
            state_bytes=self._writer.size_bytes,
            state_cells=self._models.cells,
            models=self.models,
            gap_offsets=omissions.gap_offsets,
            overlap_offsets=omissions.overlap_offsets,
        )

    def _omissions(self) -> Tally:
        return self._ledger.omissions(self.starts or {})

    def _make_room(self, piece: Piece) -> bool:
        idlest = self._models.idlest()
        if not self._plan.spec.forgetting.outlived(idlest.now_ms, piece.time_ms):
            return False
        log.info("model %r, long without data, gives its place to %r", idlest.name, piece.model)
        return self.remove(idlest.name)

    def _solve(self, model: Model, wall_ms: int) -> Result:
        """The model's next result: the same clusters again, if nothing has changed."""
        self._lacking.discard(model.name)
        if (last := model.result) and not model.needs_solving(self._plan.params.k):
            model.result = last.repeated()
            return model.result
        entropy = [self._plan.seed, zlib.crc32(model.name.encode()), model.count]
        result = model.solve(self._plan.params, np.random.default_rng(entropy), wall_ms)
        result = replace(result, solution=rounded(result.solution, self._plan.spec.space))
        result = assessed(
            replace(result, columns=self.columns), last, model.sample(), self._plan.spec
        )
        model.result = result if last else self._ledger.used.renumber(result)
        return model.result

    def _log_gaps(self) -> None:
        gap_offsets = self._omissions().gap_offsets
        if gap_offsets > self._logged_gap_offsets:
            gaps = self._ledger.coverage.gaps(self.starts or {})[:_GAPS_LOGGED]
            log.warning("%d input offsets are in no summary", gap_offsets, extra={"gaps": gaps})
        self._logged_gap_offsets = gap_offsets
