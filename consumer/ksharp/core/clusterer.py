"""The workers' and the merger's computation in one process, for `fit` and the estimator."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ksharp.core.arrays import Rng
from ksharp.core.model.assessment import assessed
from ksharp.core.model.model import Finish
from ksharp.core.model.models import DEFAULT_MAX_MODELS, Models
from ksharp.core.model.result import Result
from ksharp.core.model.scoring import Centers
from ksharp.core.model.timeline import Timeline
from ksharp.core.params import Params
from ksharp.core.points import DEFAULT_MODEL, Points
from ksharp.core.reduce.chunker import Chunker
from ksharp.core.reduce.pieces import Guides
from ksharp.core.sample.chunks import Reduced, reduce_chunk
from ksharp.core.sample.description import Description
from ksharp.core.sample.rows import Sample
from ksharp.core.spec import Spec
from ksharp.core.summary import Summary
from ksharp.errors import KsharpError

_REDUCE, _FOLD, _SOLVE, _GUIDE = range(4)
# Threads wait for one another, to get the models' guides, after a third more chunks or this many.
_MOST_CHUNKS_BETWEEN_WAITS = 16


@dataclass
class Snapshot:
    """All that a Clusterer needs to carry on exactly where it was."""

    models: Models
    seed: int
    chunks: int
    open_chunk: Points
    results: dict[str, Result]
    guides: Guides
    next_wait: int  # the index of the chunk that gets new guides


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
        self._threads = threads
        self._chunker = Chunker(params.chunk_size, params.dim)
        self._models = Models(spec, params, max_models)
        self._chunks = 0
        self._guides: Guides = {}
        self._next_wait = 1
        self._pool: ThreadPoolExecutor | None = None
        self._running: deque[tuple[int, Future[Reduced]]] = deque()
        self._results = {result.model: result for result in first_results}
        self._whole: Models | None = None
        self._scoring: tuple[Result, Centers] | None = None
        for result in first_results:
            self._models.start_from(result)

    @classmethod
    def resume(cls, saved: Snapshot) -> Self:
        resumed = cls(saved.models.spec, saved.models.params, saved.seed)
        resumed._models, resumed._chunks = saved.models, saved.chunks
        resumed._results, resumed._guides = saved.results, saved.guides
        resumed._next_wait = saved.next_wait
        resumed.add(saved.open_chunk)
        return resumed

    def snapshot(self) -> Snapshot:
        """It shares memory with this Clusterer, so store it before adding more."""
        self._collect(leave_running=0)
        progress = self._seed, self._chunks, self._chunker.points()
        return Snapshot(self._models, *progress, self._results, self._guides, self._next_wait)

    def add(self, points: Points) -> None:
        self._whole = None
        start, count = 0, len(points)
        while rows := self._chunker.fitting(count - start):
            self._chunker.append(points if rows == count else points[start : start + rows])
            start += rows
            if self._chunker.full:
                chunk = self._chunker.take(reuse=self._threads == 1)
                if chunk.texts is None and chunk.fields is None:  # which may be large
                    self._chunker.size = self.params.chunk_size_for(len(chunk.rows_by_model()))
                self._submit(chunk, self._chunks)
                self._chunks += 1

    def merge(self, other: "Clusterer") -> None:
        """Take in all that the other has seen. The other is left as it was."""
        if other.spec != self.spec:
            raise KsharpError(
                f"Only models with the same settings merge: expected {self.spec.by_setting()}, "
                f"found {other.spec.by_setting()}."
            )
        models = other._with_open_chunk().by_name.values()
        pieces = [piece for model in models for piece in model.pieces()]
        samples = [(model.name, block) for model in models for block in model.reservoir.blocks]
        self._collect(leave_running=0)
        self._fold(self._models, Reduced(pieces, samples), self._chunks)
        self._chunks += 1
        self._whole = None

    def results(self, finish: Finish = Finish()) -> dict[str, Result]:  # noqa: B008
        """Each model's result for all rows so far. Ids carry on from the last call."""
        for name, model in self._with_open_chunk().by_name.items():
            last = self._results.get(name)
            if last is None or last.count != model.count:
                rng, successor = self._rng(_SOLVE, model.count), replace(model, result=last)
                self._results[name] = successor.next_result(self.spec, self.params, rng, finish)
        return {name: result for name, result in self._results.items() if result.count}

    def describe(self, result: Result) -> Description:
        """For a result that was made without its description."""
        return self._with_open_chunk().by_name[result.model].describe(result, self.spec)

    def scoring(self, result: Result) -> Centers:
        """For a result that was made without what outlier scores need."""
        if self._scoring is None or self._scoring[0] is not result:
            model = self._with_open_chunk().by_name[result.model]
            whole = assessed(result, None, model.sample(), model.summary, self.spec, 0)
            self._scoring = result, Centers.of(whole, self.spec.space)
        return self._scoring[1]

    def timeline(self, result: Result) -> Timeline | None:
        return self._with_open_chunk().by_name[result.model].timeline(result)

    def summary(self, model: str = DEFAULT_MODEL) -> Summary:
        """The cells that a result for all rows so far would stand for."""
        whole = self._with_open_chunk().by_name[model]
        return whole.without_strays(self.params, None, self._rng(_SOLVE, whole.count))[0]

    def sample(self, model: str = DEFAULT_MODEL) -> Sample | None:
        return self._with_open_chunk().by_name[model].sample()

    def _submit(self, chunk: Points, index: int) -> None:
        guides = self._guides_for(index)
        if self._threads == 1:
            self._fold(self._models, self._reduce(chunk, index, guides), index)
            return
        self._pool = self._pool or ThreadPoolExecutor(self._threads)
        self._running.append((index, self._pool.submit(self._reduce, chunk, index, guides)))
        self._collect(leave_running=self._threads)

    def _guides_for(self, index: int) -> Guides:
        """The guides of this chunk. They depend on its index, never on the threads' timing."""
        if index >= self._next_wait:
            self._collect(leave_running=0)
            rng, models = self._rng(_GUIDE, index), self._models.by_name.values()
            found = {model.name: model.guide(self.params, rng) for model in models}
            self._guides = {name: guide for name, guide in found.items() if guide}
            self._next_wait = index + min(index // 3 + 1, _MOST_CHUNKS_BETWEEN_WAITS)
        return self._guides

    def _collect(self, leave_running: int) -> None:
        while len(self._running) > leave_running:
            index, future = self._running.popleft()
            self._fold(self._models, future.result(), index)

    def _with_open_chunk(self) -> Models:
        """A copy of the models with the open chunk folded in, which leaves that chunk open."""
        if self._whole is None:
            index = self._chunks
            reduced = self._reduce(self._chunker.points(), index, self._guides_for(index))
            self._collect(leave_running=0)
            whole = self._models.copy()
            self._fold(whole, reduced, index)
            self._whole = whole
        return self._whole

    def _reduce(self, chunk: Points, index: int, guides: Guides) -> Reduced:
        rng = self._rng(_REDUCE, index)
        return reduce_chunk(chunk, index, self.spec, self.params, guides, rng, sent=False)

    def _fold(self, models: Models, reduced: Reduced, index: int) -> None:
        if excess := models.add(reduced, self._rng(_FOLD, index)):
            raise KsharpError(
                f"--max-models is {models.max_models}, but {excess[0].model!r} is one model more. "
                "Raise --max-models, or check what names the models."
            )

    def _rng(self, purpose: int, index: int) -> Rng:
        return np.random.default_rng([self._seed, purpose, index])
