"""The centers that a labeller has seen, and whether others are still to come."""

from collections.abc import Iterable, Sequence

from ksharp.core.model.scoring import Centers
from ksharp.core.space import Space
from ksharp.errors import KsharpError
from ksharp.names import Names
from ksharp.runtime.records import Record
from ksharp.topics.centers import Document, Published, load_centers
from ksharp.topics.progress import MERGED_KEY, Merged, decode_progress


class KnownModels:
    def __init__(self, names: Names, space: Space, centers_so_far: Iterable[Record]) -> None:
        self.space = space
        self._names = names
        self._published = Published()
        self.centers: dict[str, Centers] = {}
        self._merged: Merged | None = None
        self._adopt(self._published.catch_up(centers_so_far))

    def learn(self, records: Sequence[Record]) -> None:
        """Take in records of the centers and progress topics."""
        self._adopt(self._published.follow(r for r in records if r.topic() == self._names.centers))
        marks = [r for r in records if r.topic() == self._names.progress and r.key() == MERGED_KEY]
        self._merged = decode_progress(marks[-1:]).merged or self._merged

    def may_come(self, record: Record) -> bool:
        """Whether this record's model, unknown so far, can still be published."""
        merged = self._merged
        # The two topics are read independently: the mark counts only once its models are here.
        if merged is None or len(self.centers) < merged.models:
            return True
        return not merged.full and record.offset() >= merged.covered.get(record.partition(), 0)

    def _adopt(self, documents: Iterable[Document]) -> None:
        for centers in map(load_centers, documents):
            if centers.space != self.space:
                raise KsharpError(
                    f"The centers in {self._names.centers} have --dim {centers.space.dim} and "
                    f"--metric {centers.space.metric}. Give the labeller the workers' --dim, "
                    "--metric and --scales."
                )
            self.centers[centers.model] = centers
