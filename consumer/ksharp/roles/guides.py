"""The guides of workers and tiers, taken from the published centers when those can be had."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import orjson

from ksharp.core.arrays import Rng
from ksharp.core.model.scoring import Centers
from ksharp.core.params import Params
from ksharp.core.reduce.guide import Guide
from ksharp.core.reduce.pieces import Guides, Piece
from ksharp.core.solve.solver import solve_guide
from ksharp.core.space import Space
from ksharp.errors import KsharpError, TransientError
from ksharp.runtime.ports import Store, Tail
from ksharp.runtime.records import Record
from ksharp.topics.centers import load_centers, part_key

log = logging.getLogger(__name__)

# Most documents are replaced before a chunk needs them, so up to this much is left unparsed.
_MOST_UNPARSED_BYTES = 16 * 2**20
# Centers that are solved from fewer vectors than this for each cluster guide no better than none.
_STAND_IN_ROWS_PER_CLUSTER = 32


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


class _Part(NamedTuple):
    centers: Centers
    parts: int  # that its document has
    pinned: bool


class KnownGuides:
    """Each model's newest parts. They may be of two versions, as any centers make a guide."""

    def __init__(self, space: Space, params: Params) -> None:
        self._space = space
        self._params = params
        # Each by the key of a model's first part, and then by the part's own key.
        self._unparsed: dict[bytes, dict[bytes, bytes]] = {}
        self._parts: dict[bytes, dict[bytes, _Part]] = {}
        self._guides: dict[bytes, Guide] = {}
        self._needed: set[bytes] = set()
        self._stand_ins: Guides = {}

    @property
    def merged_vectors(self) -> int:
        """At least so many are in the models already."""
        return sum(one[key].centers.count for key, one in self._parts.items() if key in one)

    def learn(self, records: Sequence[Record]) -> None:
        if not (records and self._params.guided):
            return
        for record in records:
            key = record.key() or b""
            model = key.partition(b"/")[0]
            room = len(self._parts) < guided_models(self._params)
            if room or model in self._parts or model in self._needed:
                self._parts.setdefault(model, {})
                self._unparsed.setdefault(model, {})[key] = record.value() or b""
        values = (value for parts in self._unparsed.values() for value in parts.values())
        if sum(map(len, values)) > _MOST_UNPARSED_BYTES:
            for model in list(self._unparsed):
                self._parse(model)

    def guides_for(self, sizes: Mapping[str, int]) -> Guides:
        """For those of these models whose rows or cells are so many that they may be reduced."""
        least = self._params.least_cells
        keys = {name: part_key(name, 0) for name, size in sizes.items() if size > least}
        self._needed = set(keys.values())
        if len(self._parts) > guided_models(self._params):
            for model in self._parts.keys() - self._needed:
                for held in (self._parts, self._unparsed, self._guides):
                    held.pop(model, None)
        published = {name: guide for name, key in keys.items() if (guide := self._guide(key))}
        self._stand_ins = {n: guide for n, guide in self._stand_ins.items() if n not in published}
        return {**self._stand_ins, **published}

    def stand_in(self, pieces: Sequence[Piece], rng: Rng) -> None:
        """Solve guides from a chunk's own pieces, for the models that have published none.

        A worker on a backlog can be through much of it before the merger's first result.
        """
        params, last = self._params, {name: one.centers for name, one in self._stand_ins.items()}
        self._stand_ins = {
            piece.model: solve_guide(piece.summary, params, rng, last.get(piece.model))
            for piece in pieces
            if params.guided
            and piece.count >= _STAND_IN_ROWS_PER_CLUSTER * params.k
            and len(piece.summary) > params.k
            and part_key(piece.model, 0) not in self._guides
        }

    def _guide(self, model: bytes) -> Guide | None:
        self._parse(model)
        parts = self._parts.get(model, {})
        if model not in self._guides and model in parts and len(parts) >= parts[model].parts:
            found = [part.centers for part in parts.values()]
            self._guides[model] = Guide.of(
                np.concatenate([one.centers for one in found]),
                np.concatenate([one.weights for one in found]),
                # Pinned centers say nothing of what the model has seen, so nothing is familiar.
                np.concatenate([one.costs * (not parts[model].pinned) for one in found]),
                self._space.metric,
            )
        return self._guides.get(model)

    def _parse(self, model: bytes) -> None:
        for key, value in self._unparsed.pop(model, {}).items():
            self._guides.pop(model, None)
            if (part := _load_part(value)) and part.centers.space == self._space:
                self._parts[model][key] = part
            else:
                self._parts[model].pop(key, None)


def _load_part(value: bytes) -> _Part | None:
    """None for a tombstone, and for whatever cannot be read."""
    try:
        document = orjson.loads(value)
        parts = document.pop("parts", 1) if isinstance(document, dict) else None
        if isinstance(parts, int):
            return _Part(load_centers(document), parts, "pinned_ms" in document)
    except (orjson.JSONDecodeError, KsharpError):
        pass
    return None
