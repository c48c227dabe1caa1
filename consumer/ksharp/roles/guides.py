"""The guides of workers and tiers, taken from the published centers when those can be had."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ksharp.core.arrays import Rng
from ksharp.core.params import Params
from ksharp.core.reduce.guide import Guide
from ksharp.core.reduce.pieces import Guides, Piece
from ksharp.core.solve.guiding import Guiding
from ksharp.core.space import Space
from ksharp.errors import KsharpError, TransientError
from ksharp.runtime.ports import Store, Tail
from ksharp.runtime.records import Record
from ksharp.stored.centers import DocumentFollower, Update
from ksharp.stored.document import load_centers

log = logging.getLogger(__name__)

# Most documents are replaced before a chunk needs them, so up to this much is left unparsed.
# Past that, those that the last chunk needed are parsed, and the others are let go.
_MOST_UNPARSED_BYTES = 16 * 2**20
# Centers that are solved from fewer vectors than this for each cluster guide no better than none.
_LEAST_ROWS_PER_CLUSTER = 32


def guided_models(params: Params) -> int:
    """How many of a chunk's models can be large enough to need a guide."""
    return max(1, params.chunk_size // params.least_cells)


class CentersFeed:
    """A tail of the centers topic that yields nothing, rather than fail, while it has none."""

    def __init__(self, store: Store, topic: str) -> None:
        self._store = store
        self._topic = topic
        self._tail: Tail | None = None
        self._due = True
        self._refused = False

    def retry(self) -> None:
        """Look for the topic again at the next poll. The merger may have made it since."""
        self._due = not self._refused

    def poll(self) -> Sequence[Record]:
        due, self._due = self._due, False
        try:
            if due and self._tail is None and self._store.has_topic(self._topic):
                self._tail = self._store.tail([self._topic])
            return self._tail.poll() if self._tail else ()
        except TransientError:
            self.close()
        except KsharpError as error:
            self.close()
            self._refused = self._store.has_topic(self._topic)
            if self._refused:
                log.warning("going without a guide until the next start: %s", error)
        return ()

    def close(self) -> None:
        tail, self._tail = self._tail, None
        if tail:
            tail.close()


class KnownGuides:
    """The published centers of the busiest models, which are parsed only when they are needed."""

    def __init__(self, space: Space, params: Params) -> None:
        self._space = space
        self._params = params
        self._follower = DocumentFollower(self._is_wanted)
        self._unparsed: dict[str, Update] = {}
        self._published: dict[str, tuple[Guide, int] | None] = {}  # with the model's count
        self._needed: set[str] = set()
        self._own: dict[str, tuple[Guiding, int]] = {}  # solved here, with the rows seen

    @property
    def merged_vectors(self) -> int:
        """A lower bound on the vectors that are in the models already."""
        return sum(count for _, count in filter(None, self._published.values()))

    def learn(self, records: Sequence[Record]) -> None:
        if not (records and self._params.guided):
            return
        for record in records:
            with suppress(KsharpError):  # A worker can do without a guide.
                if update := self._follower.add(record.key(), record.value()):
                    self._published.setdefault(update.model, None)
                    self._unparsed[update.model] = update
        parts = (part for update in self._unparsed.values() for part in update.parts)
        if sum(map(len, parts)) > _MOST_UNPARSED_BYTES:
            for model in self._needed if len(self._published) > 1 else list(self._published):
                self._guide(model)
            self._unparsed.clear()

    def guides_for(self, sizes: Mapping[str, int]) -> Guides:
        """For those of these models that have enough rows or cells to be reduced."""
        self._needed = {name for name, size in sizes.items() if size > self._params.least_cells}
        if len(self._published) > guided_models(self._params):
            for model in self._published.keys() - self._needed:
                del self._published[model]
                self._unparsed.pop(model, None)
        published = {name: guide for name in self._needed if (guide := self._guide(name))}
        own = {name: one.guide for name, (one, _) in self._own.items() if one.guide}
        return {**own, **published}

    def solve_missing(self, pieces: Sequence[Piece], rng: Rng) -> None:
        """Solve guides from a chunk's own pieces, for the models that have published none.

        A worker on a backlog can be through much of it before the merger's first result.
        """
        params, least_rows = self._params, _LEAST_ROWS_PER_CLUSTER * self._params.k
        unguided = {
            piece.model: piece
            for piece in pieces
            if params.guided and not self._published.get(piece.model)
            if piece.count >= least_rows and len(piece.summary) > params.k
        }
        self._own = {name: self._solve(piece, rng) for name, piece in unguided.items()}

    def _solve(self, piece: Piece, rng: Rng) -> tuple[Guiding, int]:
        guiding, rows = self._own.get(piece.model, (Guiding(), 0))
        guiding.new_weight += piece.count
        guiding.current(rows + piece.count, lambda _: piece.summary, self._params, rng)
        return guiding, rows + piece.count

    def _is_wanted(self, model: str) -> bool:
        room = len(self._published) < guided_models(self._params)
        return room or model in self._published or model in self._needed

    def _guide(self, model: str) -> Guide | None:
        if update := self._unparsed.pop(model, None):
            self._published[model] = None
            with suppress(KsharpError):
                self._published[model] = self._parse(update) if update.parts else None
        published = self._published.get(model)
        return published[0] if published else None

    def _parse(self, update: Update) -> tuple[Guide, int] | None:
        centers = load_centers(document := update.document())
        if centers.space != self._space:
            return None
        # Pinned centers say nothing of what the model has seen, so no cluster counts as familiar.
        costs = centers.costs * (not document.pinned)
        return Guide.of(centers.centers, centers.weights, costs, self._space.metric), centers.count
