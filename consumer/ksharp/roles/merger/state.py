"""All that the merger knows, and every change to it."""

import logging
import zlib
from collections.abc import Callable, Iterator, Sequence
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
from ksharp.errors import KsharpError
from ksharp.limits import DEFAULT_HISTORY_MIB
from ksharp.roles.merger.history import History
from ksharp.roles.merger.publishing import make_pin, pin_parts, publish, replacing, result_stats
from ksharp.roles.merger.status import merger_status
from ksharp.runtime.records import Offsets, Report
from ksharp.topics.centers import to_document
from ksharp.topics.commands import Answer
from ksharp.topics.events import Event, removal_events
from ksharp.topics.progress import Merged
from ksharp.topics.state.entries import Write
from ksharp.topics.state.ledger import Ledger
from ksharp.topics.state.model import Publication
from ksharp.topics.state.state import State, StateWriter
from ksharp.topics.status import MergerStatus
from ksharp.topics.summaries import SummaryMessage
from ksharp.topics.tally import Tally

log = logging.getLogger(__name__)

# A number takes about 20 bytes in a document and 8 in the state, so a round is about 30 MB.
_NUMBERS_PER_ROUND = 2**20
_GAPS_LOGGED = 10
_ANSWERS_KEPT = 32  # as many commands as a batch can hold
_NO_SUCH_MODEL = "there is no such model. `ksharp centers` shows their names"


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


class MergerState:
    """The one owner of the ledger, the models and what was published of them."""

    def __init__(
        self,
        plan: MergerPlan,
        ledger: Ledger,
        stored: State,
        writer: StateWriter,
        history: History | None,
        limit_bytes: int,
    ) -> None:
        """`limit_bytes` bounds each record of a document."""
        self._plan = plan
        self._ledger = ledger
        self._models = Models(plan.spec, plan.params, plan.max_models, stored.models)
        self._publications = stored.publications
        self._pins = stored.pins
        self._writer = writer
        self._history = history
        self._limit_bytes = limit_bytes
        self._renewed: list[Model] = []  # since the last save
        self._removed: list[Result] = []  # the last of each removed model, for the events topic
        self._documents: list[Write] = []  # for the centers topic
        self._lacking: set[str] = set()  # models to publish, though they may not have changed
        self._logged_gap_offsets = 0
        self.starts: Offsets | None = None  # where the input began, once a worker has said so
        self.columns: tuple[str, ...] = ()  # the names of the dimensions, once they are pinned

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
        for offsets in message.ranges:
            self._ledger.coverage.add(*offsets)
        return excess

    def overlap(self, message: SummaryMessage) -> int:
        """How many of its input offsets are merged already."""
        coverage = self._ledger.coverage
        overlap = sum(coverage.overlap(*offsets) for offsets in message.ranges)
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
            self._documents += replacing(name, [], last.parts)
            if model.result and last.made_ms:
                self._removed.append(model.result)
        self._pins.pop(name, None)
        self._renewed = [one for one in self._renewed if one is not model]
        if self._history:
            self._history.remove(name)
        return True

    def start_from(self, result: Result) -> None:
        """Add a model with given centers, which are its first result."""
        self._renewed.append(self._models.start_from(result))
        self._publications[result.model] = Publication(made_ms=0, parts=1)
        self._lacking.add(result.model)

    def change_half_life(self) -> None:
        """Give every model the plan's."""
        for model in self._models.by_name.values():
            model.change_half_life(self._plan.spec.forgetting)
            self._renewed.append(model)

    def drop(self, name: str) -> int:
        """Returns the model's last version."""
        model = self._models.by_name.get(name)
        if model is None:
            raise KsharpError(_NO_SUCH_MODEL)
        self.remove(name)
        self._ledger.published = Tally()  # its document may have been the one with the totals
        return model.result.version if model.result else 0

    def pin(self, name: str, document: bytes, wall_ms: int, *, from_file: bool) -> int:
        """Publish the document in place of the model's results. Returns its version."""
        model = self._models.by_name.get(name)
        if not (model and model.result and name in self._publications):
            raise KsharpError(_NO_SUCH_MODEL)
        pin = make_pin(document, model.result, self._plan.spec.space, wall_ms, from_file=from_file)
        parts = pin_parts(pin, self._limit_bytes)
        if from_file:
            model.result = replace(model.result, version=pin.version)
            self._keep(name, pin.version, wall_ms, parts, only_copy=True)
        self._pins[name] = pin
        self._writer.set_pin(name, pin)
        self._serve(name, parts)
        return pin.version

    def unpin(self, name: str) -> int:
        """Returns the version that was pinned."""
        if (pin := self._pins.pop(name, None)) is None:
            raise KsharpError("it is not pinned. `ksharp status` shows what is")
        self._writer.set_pin(name, None)
        self._lacking.add(name)
        return pin.version

    def answer(self, answer: Answer) -> None:
        self._ledger.answers = [*self._ledger.answers, answer][-_ANSWERS_KEPT:]

    def take_documents(self) -> list[Write]:
        """For the centers topic, in the transaction of the next `save`."""
        documents, self._documents = self._documents, []
        return documents

    def take_removals(self, made_ms: int) -> Iterator[Event]:
        """For the events topic, likewise."""
        removed, self._removed = self._removed, []
        return (event for last in removed for event in removal_events(last, made_ms))

    def take_history(self) -> list[Write]:
        """For the history topic, likewise."""
        return self._history.take() if self._history else []

    def compare_published(self, versions: dict[str, int]) -> None:
        """Given what the centers topic holds, in its order, publish again whatever it lacks."""
        for name in versions:
            self._publications[name] = self._publications.pop(name)
        lost = [name for name in self._publications if versions.get(name) != self._in_use(name)]
        for name in self._pins.keys() & lost:
            self._serve(name, pin_parts(self._pins[name], self._limit_bytes))
        self._lacking.update(lost)
        if lost:
            log.warning("publishing %d models that the centers topic has lost", len(lost))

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

    def publish(self, result: Result, made_ms: int) -> list[Event]:
        """A pinned model's document goes to the history alone. Returns what there is to tell."""
        model, spec = self._models.by_name[result.model], self._plan.spec
        description = model.describe(result, spec)
        model.sightings = description.sightings
        self._ledger.published = self._omissions()
        document = to_document(result, spec, made_ms, self._ledger.published, description)
        last = self._publications.pop(result.model, None)  # so the newest comes last
        parts, events, publication = publish(document, description, last, self._limit_bytes)
        last_parts, pinned = last.parts if last else 0, result.model in self._pins
        if pinned:
            publication = replace(publication, parts=last_parts)
        else:
            self._documents += replacing(result.model, parts, last_parts)
        self._keep(result.model, result.version, made_ms, parts, only_copy=pinned)
        self._publications[result.model] = publication
        self._renewed.append(model)
        return events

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
        name = next(reversed(self._publications), None)
        newest = None if name is None else (name, self._in_use(name))
        return Merged(covered, self.models, full, newest)

    def status(self) -> MergerStatus:
        results = {result.model: result for result in self.last_results()}
        return merger_status(
            self._ledger, self._omissions(), results, self._publications, self._pins
        )

    def last_results(self) -> list[Result]:
        return [model.result for model in self._models.by_name.values() if model.result]

    def gauges(self, results: list[Result]) -> Report:
        omissions = self._omissions()
        return Report(
            results=[result_stats(one, self._publications[one.model]) for one in results],
            state_bytes=self._writer.size_bytes,
            state_cells=self._models.cells,
            models=self.models,
            pinned_models=len(self._pins),
            history_bytes=self._history.size_bytes if self._history else None,
            model_names=self._models.by_name.keys(),
            gap_offsets=omissions.gap_offsets,
            overlap_offsets=omissions.overlap_offsets,
        )

    def _omissions(self) -> Tally:
        return self._ledger.omissions(self.starts or {})

    def _in_use(self, name: str) -> int:
        """The version that the centers topic should have."""
        current = self._pins.get(name) or self._models.by_name[name].result
        return current.version if current else 0

    def _serve(self, name: str, parts: list[tuple[bytes, bytes]]) -> None:
        """Publish a pin. The model's own result follows, so that the history has the newest."""
        last = self._publications[name]
        self._documents += replacing(name, parts, last.parts)
        self._publications[name] = replace(last, parts=len(parts))
        self._renewed.append(self._models.by_name[name])
        self._lacking.add(name)

    def _keep(
        self,
        name: str,
        version: int,
        made_ms: int,
        parts: list[tuple[bytes, bytes]],
        *,
        only_copy: bool,
    ) -> None:
        if self._history:
            values = [value for _, value in parts]
            self._history.add(name, version, made_ms, values, only_copy=only_copy)

    def _make_room(self, piece: Piece) -> bool:
        idlest = self._models.idlest()
        if idlest.name in self._pins:  # somebody depends on it
            others = (one for one in self._models.by_name.values() if one.name not in self._pins)
            idlest = min(others, key=lambda one: (one.now_ms, one.name), default=idlest)
        if idlest.name in self._pins:
            return False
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
