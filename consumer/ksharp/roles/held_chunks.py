"""The reduced chunks that a worker has yet to send."""

from dataclasses import replace

import numpy as np

from ksharp.core.arrays import Rng
from ksharp.core.params import Params
from ksharp.core.reduce.pieces import NO_GUIDES, Guides, Piece, condense
from ksharp.core.sample.chunks import Reduced, Samples, condense_samples
from ksharp.core.spec import Spec

# More chunks in a summary let a merger follow more workers, and are more to redo after a crash.
MOST_CHUNKS = 8
MOST_HELD_VALUES = 2**22  # 32 MiB of cells
_CELLS_PER_SUM = 3  # a source's means, variances and name
_PIECE_VALUES = 256  # what a piece's objects and sample weigh, however few its cells
_ENTRY_VALUES = 8  # what a count by time weighs, with the work of joining it
# A summary takes one more chunk for this many that came before, so a young model gets each at once.
_EARLIER_CHUNKS = 8
_LEAST_CELLS_PER_CLUSTER = 4  # with fewer, outliers and new groups would get no cells of their own


class HeldChunks:
    """A worker on a backlog sends several chunks as one summary, no larger than one chunk's."""

    def __init__(self, spec: Spec, params: Params, most_chunks: int) -> None:
        self._spec, self._params, self._most_chunks = spec, params, most_chunks
        self._pieces: list[Piece] = []
        self._samples: Samples = []
        self._guides: Guides = NO_GUIDES
        self.chunks = 0
        self.full = False  # and must be sent now

    def may_wait(self, chunk_index: int) -> bool:
        """Whether the stream's chunk of this index may wait for another."""
        return self.chunks < min(self._most_chunks - 1, chunk_index // _EARLIER_CHUNKS)

    def add(self, reduced: Reduced, guides: Guides, rng: Rng) -> None:
        """`guides` are those that the chunk was cut by."""
        samples = [*self._samples, *reduced.samples]
        if self.chunks:
            # Early in a stream a chunk has more rows, and the summary keeps as many.
            rows = max((int(np.count_nonzero(one.counts)) for _, one in reduced.samples), default=0)
            samples = condense_samples(samples, self._spec.forgetting, self._params, rng, rows)
        self._pieces, self._samples = [*self._pieces, *reduced.pieces], samples
        self._guides = {**self._guides, **guides}
        self.chunks += 1
        cells = sum(len(piece.summary) for piece in self._pieces)
        cells += sum(_CELLS_PER_SUM * len(piece.sums or ()) for piece in self._pieces)
        entries = sum(len(piece.summary.time_counts or ()) for piece in self._pieces)
        values = cells * self._params.dim + entries * _ENTRY_VALUES
        self.full = values + len(self._pieces) * _PIECE_VALUES >= MOST_HELD_VALUES

    def take(self, rng: Rng) -> tuple[list[Piece], Samples]:
        pieces, samples = self._pieces, self._samples
        if self.chunks > 1:
            pieces = condense(pieces, self._spec, self._condensing(), rng, self._guides)
        self._pieces, self._samples, self._guides = [], [], NO_GUIDES
        self.chunks, self.full = 0, False
        return pieces, samples

    def _condensing(self) -> Params:
        """Late in a stream the merger soon joins a summary's cells, so half of them will do."""
        params = self._params
        if 2 * self.chunks < MOST_CHUNKS:
            return params
        fewer = max(params.cells // 2, _LEAST_CELLS_PER_CLUSTER * params.max_k)
        return replace(params, cells=min(params.cells, fewer))
