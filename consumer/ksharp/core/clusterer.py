"""The workers' and the merger's computation, in one process."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ksharp.core.arrays import Rng
from ksharp.core.model.assessment import assessed
from ksharp.core.model.models import DEFAULT_MAX_MODELS, Models
from ksharp.core.model.result import Result
from ksharp.core.params import Params
from ksharp.core.points import DEFAULT_MODEL, Points
from ksharp.core.reduce.chunker import Chunker
from ksharp.core.reduce.pieces import Guides, Piece, summarize
from ksharp.core.sample.chunks import Samples, draw_latest, draw_samples
from ksharp.core.sample.description import Description
from ksharp.core.spec import Spec
from ksharp.core.summary import Summary
from ksharp.errors import KsharpError

_SUMMARIZE, _FOLD, _SOLVE, _STEER, _SAMPLE = range(5)
# New guides are taken up after a third more chunks, or at most so many. Threads wait only then.
_MOST_CHUNKS_PER_GUIDE = 16


class _Summarized(NamedTuple):
    pieces: list[Piece]
    samples: Samples


class Clusterer:
    """Points in, results out. These depend on the seed and the rows, not on batches or threads."""

    def __init__(
        self,
        spec: Spec,
        params: Params,
        seed: int,
        max_models: int = DEFAULT_MAX_MODELS,
        threads: int = 1,
        first_results: Sequence[Result] = (),
    ) -> None:
        self.spec = spec
        self.params = params
        self._seed = seed
        self._max_models = max_models
        self._threads = threads
        self._chunker = Chunker(params.chunk_size, params.dim, reuse=threads == 1)
        self._models = Models(spec, params, max_models)
        self._chunks = 0
        self._guides: Guides = {}
        self._next_guides_at = 1  # a number of chunks
        self._pool: ThreadPoolExecutor | None = None
        self._running: deque[tuple[int, Future[_Summarized]]] = deque()
        self._results = {result.model: result for result in first_results}
        self._whole: Models | None = None
        for result in first_results:
            self._models.start_from(result)

    def add(self, points: Points) -> None:
        self._whole = None
        for chunk in self._chunker.add(points):
            self._submit(chunk, self._chunks)
            self._chunks += 1

    def merge(self, other: "Clusterer") -> None:
        """Take in all that the other has seen. The other is left as it was."""
        if other.spec != self.spec:
            raise KsharpError(
                f"Only models with the same settings merge: expected {self.spec.by_setting()}, "
                f"found {other.spec.by_setting()}."
            )
        models = other._with_rest().by_name.values()
        pieces = [piece for model in models for piece in model.pieces()]
        samples = [(model.name, block) for model in models for block in model.reservoir.blocks]
        self._collect(leave_running=0)
        self._fold(self._models, _Summarized(pieces, samples), self._chunks)
        self._chunks += 1
        self._whole = None

    def results(self) -> dict[str, Result]:
        """Each model's result for all rows so far. Ids carry on from the last call."""
        for name, model in self._with_rest().by_name.items():
            last = self._results.get(name)
            if last is not None and last.count == model.count:
                continue
            model.result = last
            self._results[name] = model.solve(self.params, self._rng(_SOLVE, model.count))
        return {name: result for name, result in self._results.items() if result.count}

    def describe(self, result: Result) -> Description:
        """What the sample tells about a result for all rows so far."""
        return self._with_rest().by_name[result.model].describe(result, self.spec)

    def calibrated(self, result: Result) -> Result:
        """A result for all rows so far, with the percentiles of its outlier scores."""
        return assessed(result, None, self._with_rest().by_name[result.model].sample(), self.spec)

    def summary(self, model: str = DEFAULT_MODEL) -> Summary:
        """The cells that a result for all rows so far would stand for."""
        whole = self._with_rest().by_name[model]
        return whole.without_strays(self.params, None, self._rng(_SOLVE, whole.count))[0]

    def __getstate__(self) -> dict[str, Any]:
        self._collect(leave_running=0)
        return vars(self) | {"_pool": None, "_whole": None}

    def _submit(self, chunk: Points, index: int) -> None:
        guides = self._guides_for(index)
        if self._threads == 1:
            self._fold(self._models, self._summarize(chunk, index, guides), index)
            return
        self._pool = self._pool or ThreadPoolExecutor(self._threads)
        self._running.append((index, self._pool.submit(self._summarize, chunk, index, guides)))
        self._collect(leave_running=self._threads)

    def _guides_for(self, index: int) -> Guides:
        """The guides of this chunk. They depend on its number, never on what threads have done."""
        if index >= self._next_guides_at:
            self._collect(leave_running=0)
            rng, models = self._rng(_STEER, index), self._models.by_name.values()
            found = {model.name: model.fresh_guide(self.params, rng) for model in models}
            self._guides = {name: guide for name, guide in found.items() if guide}
            self._next_guides_at = index + min(index // 3 + 1, _MOST_CHUNKS_PER_GUIDE)
        return self._guides

    def _collect(self, leave_running: int) -> None:
        while len(self._running) > leave_running:
            index, future = self._running.popleft()
            self._fold(self._models, future.result(), index)

    def _with_rest(self) -> Models:
        """A copy of the models with the open chunk folded in, which leaves that chunk open."""
        if self._whole is None:
            rest = self._summarize(
                self._chunker.rest(), self._chunks, self._guides_for(self._chunks)
            )
            self._collect(leave_running=0)
            whole = self._models.copy()
            self._fold(whole, rest, self._chunks)
            self._whole = whole
        return self._whole

    def _summarize(self, chunk: Points, index: int, guides: Guides) -> _Summarized:
        params = self.params.for_chunk(index)
        full = len(chunk) == params.chunk_size
        draw = partial(draw_samples, sent=False) if full else draw_latest
        return _Summarized(
            summarize(chunk, self.spec, params, self._rng(_SUMMARIZE, index), guides),
            draw(chunk, params, self._rng(_SAMPLE, index)),
        )

    def _fold(self, models: Models, summarized: _Summarized, index: int) -> None:
        rng = self._rng(_FOLD, index)
        for piece in summarized.pieces:
            if not models.admits(piece.model):
                raise KsharpError(
                    f"--max-models is {self._max_models}, but {piece.model!r} is one model more. "
                    "Raise --max-models, or check what names the models."
                )
            models.fold(piece, rng)
        for name, sample in summarized.samples:
            models.keep(name, sample, rng)

    def _rng(self, purpose: int, index: int) -> Rng:
        return np.random.default_rng([self._seed, purpose, index])
