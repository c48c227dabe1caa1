"""The merger's models: which exist, what is folded into them, and their next results."""

import logging
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ksharp.core.model.model import Finish, Model
from ksharp.core.model.models import Models
from ksharp.core.model.result import Result
from ksharp.core.params import Params
from ksharp.core.reduce.pieces import Piece
from ksharp.core.sample.chunks import Reduced
from ksharp.core.spec import Spec
from ksharp.limits import DEFAULT_HISTORY_MIB
from ksharp.roles.merger.publisher import Publisher
from ksharp.stats import MergerStats
from ksharp.stored.state.entries import Write
from ksharp.stored.state.ledger import Ledger
from ksharp.stored.state.state import StateWriter
from ksharp.stored.summaries import SummaryMessage
from ksharp.stored.tally import Tally

log = logging.getLogger(__name__)

# A number takes about 20 bytes in a document and 8 in the state, so a round is about 30 MB.
_NUMBERS_PER_ROUND = 2**20


@dataclass(frozen=True)
class MergerPlan:
    spec: Spec
    params: Params
    seed: int
    emit_interval_s: float
    max_models: int
    history_bytes: int = DEFAULT_HISTORY_MIB * 2**20
    first_results: Callable[[], Sequence[Result]] | None = None  # called on a first run only
    former_half_life_ms: int | None = None  # which the state may be changed from


class ModelStore:
    """Keeps the ledger and the publisher in step with each change to the set of models."""

    def __init__(
        self,
        plan: MergerPlan,
        restored: Sequence[Model],
        ledger: Ledger,
        publisher: Publisher,
        writer: StateWriter,
    ) -> None:
        self._plan = plan
        self._models = Models(plan.spec, plan.params, plan.max_models, restored)
        self._ledger = ledger
        self._publisher = publisher
        self._writer = writer
        self.by_name = self._models.by_name
        self.unsaved_numbers = 0
        self._unsaved_cells: dict[str, int] = {}  # of each model that has had data since its save

    @property
    def closed(self) -> bool:
        """Whether no further model will be made."""
        return self._models.full and not self._plan.spec.forgetting

    def fold(self, message: SummaryMessage, offset: int) -> list[Piece]:
        """Merge the summary at this offset. Returns the pieces of models past the limit."""
        rng = np.random.default_rng([self._plan.seed, offset])
        excess = self._models.add(Reduced(message.pieces, message.samples), rng, self._make_room)
        self._ledger.record(message, sum(piece.count for piece in excess))
        for name in {*(one.model for one in message.pieces), *dict(message.samples)}:
            if model := self.by_name.get(name):
                before = self._unsaved_cells.get(name, 0)
                cells = self._unsaved_cells[name] = self._writer.unsaved_cells([model])
                self.unsaved_numbers += (cells - before) * self._plan.params.dim
        return excess

    def start_from(self, result: Result) -> None:
        """Add a model with given centers, which are its first result."""
        self._models.start_from(result)
        self._publisher.expect(result.model)

    def change_half_life(self) -> None:
        self._models.change_half_life()

    def expire_texts(self) -> None:
        """Erase what an earlier release, or a longer half-life, has kept past the horizon."""
        if self._plan.spec.forgetting:
            self._publisher.owed.update(self._models.expire_samples())
            for model in self.by_name.values():
                self._publisher.expire_examples(model.name, model.now_ms)

    def drop(self, name: str) -> None:
        self._remove(name)
        self._ledger.published = Tally()  # its document may have been the one with the totals

    def unsolved(self) -> list[Model]:
        """The models that have changed, or whose document must be written again."""
        params, owed = self._plan.params, self._publisher.owed
        return [
            one for one in self.by_name.values() if one.needs_solving(params) or one.name in owed
        ]

    def next_results(
        self, due: list[Model], wall_ms: int, columns: tuple[str, ...]
    ) -> list[Result]:
        """Take one round from `due`, and solve it. If only the omissions have, repeat the newest.

        So the newest document always has the pipeline's totals, and a stream of rejects costs
        one document an interval, however many models there are.
        """
        plan, ledger, params = self._plan, self._ledger, self._plan.params
        size = max(1, _NUMBERS_PER_ROUND // (params.max_k * params.dim))
        models, due[:] = due[:size], due[size:]
        newest = self._publisher.newest
        if not models and newest is not None and ledger.omissions() != ledger.published:
            models = [self.by_name[newest]]
        finish = Finish(wall_ms, columns, ledger.used, rounded=True, rationed=True, announced=True)
        results = []
        for model in models:
            rng = np.random.default_rng([plan.seed, zlib.crc32(model.name.encode()), model.count])
            pinned = self._publisher.pinned_centers(model.name)
            results.append(model.next_result(plan.spec, params, rng, finish, pinned))
        return results

    def last_results(self) -> dict[str, Result]:
        return {name: model.result for name, model in self.by_name.items() if model.result}

    def save(self) -> list[Write]:
        """The records that bring the state topic up to date."""
        self._unsaved_cells, self.unsaved_numbers = {}, 0
        published = (self.by_name[name] for name in self._publisher.take_changed())
        changed = dict.fromkeys([*self._models.take_touched(), *published])
        return self._writer.write(self._ledger, changed, self._publisher.publications)

    @property
    def unsaved_models(self) -> int:
        return len(self._unsaved_cells)

    def stats(self, results: Sequence[Result], waiting: int = 0) -> MergerStats:
        publisher, omissions = self._publisher, self._ledger.omissions()
        return MergerStats(
            results=list(map(publisher.stats, results)),
            state_bytes=self._writer.size_bytes,
            state_cells=self._models.cells,
            models=len(self.by_name),
            waiting_models=waiting,
            pinned_models=len(publisher.pins),
            history_bytes=publisher.history.size_bytes if publisher.history else None,
            model_names=self.by_name.keys(),
            gap_offsets=omissions.gap_offsets,
            overlap_offsets=omissions.overlap_offsets,
        )

    def _remove(self, name: str) -> None:
        last = self._models.remove(name).result
        self._writer.remove(name)
        self._publisher.withdraw(name, last)
        if last:
            self._ledger.used.add(last)

    def _make_room(self, piece: Piece) -> bool:
        """Remove the idlest model that is not pinned, if all its data is forgotten by now."""
        idlest = self._models.idlest(self._publisher.pins)
        if not (idlest and self._plan.spec.forgetting.outlived(idlest.now_ms, piece.time_ms)):
            return False
        log.info("model %r, long without data, gives its place to %r", idlest.name, piece.model)
        self._remove(idlest.name)
        return True
