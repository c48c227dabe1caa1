"""The centers that a labeller has seen, and whether others are still to come."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ksharp.core.model.scoring import Centers
from ksharp.core.model.source_scores import SourceScorer
from ksharp.core.space import Space, check_embedding
from ksharp.errors import KsharpError
from ksharp.names import Names
from ksharp.roles.claims import check_settings
from ksharp.runtime.records import Offsets, Record
from ksharp.stored.centers import DocumentFollower
from ksharp.stored.document import Document, load_baselines, load_centers
from ksharp.stored.progress import Merged, Progress, Settings


class KnownModels:
    def __init__(
        self,
        names: Names,
        space: Space,
        settings: Settings,
        progress: Progress,
        centers_so_far: Iterable[Record],
        given: Sequence[Centers],
    ) -> None:
        """`settings` are those that the labeller must share with the workers.

        `given` centers are all that there will ever be, and no records go with them.
        """
        check_settings(progress, names, settings)
        self.space = space
        self._names = names
        self._settings = settings
        self._progress = progress
        self._fixed = bool(given)
        self.centers = {centers.model: centers for centers in given}
        self._scorer: tuple[int, SourceScorer | None] = 0, None  # with the revision that it is of
        self._follower = DocumentFollower(baselines=True)
        for document in self._follower.catch_up(centers_so_far):
            self._adopt(document)

    def learn(self, records: Sequence[Record]) -> None:
        """Take in records of the centers and progress topics."""
        names = self._names
        if self._progress.follow(r for r in records if r.topic() == names.progress):
            check_settings(self._progress, names, self._settings)
        for update in self._follower.follow(r for r in records if r.topic() == names.centers):
            if update.parts:
                self._adopt(update.document())
            else:
                self.centers.pop(update.model, None)

    @property
    def covered(self) -> Offsets:
        """How far into the input the merger has given every model a first result."""
        if (merged := self._progress.merged) is None:
            return {}
        return merged.covered if merged.known is None else merged.known

    def awaited_from(self, partition: int) -> int | None:
        """The first offset whose model, if unknown, may yet be published. None if none may."""
        if self._fixed:
            return None
        merged = self._progress.merged
        if merged is None or not self._has_models_of(merged):
            return 0
        return None if merged.full else self.covered.get(partition, 0)

    def _has_models_of(self, merged: Merged) -> bool:
        """Whether its documents have come. The two topics are read apart, so they may be late."""
        if merged.newest:
            model, version = merged.newest
            if model not in self.centers or self.centers[model].version < version:
                return False
        return len(self.centers) >= merged.models

    def _adopt(self, document: Document) -> None:
        centers = load_centers(document)
        check_embedding(
            f"The centers in {self._names.centers}", centers.space, self.space.embedding
        )
        if centers.space != self.space:
            raise KsharpError(
                f"The centers in {self._names.centers} have --dim {centers.space.dim} and "
                f"--metric {centers.space.metric}. Give the labeller the workers' --dim, "
                "--metric and --scales."
            )
        if document.baselines:
            if self._scorer[0] != (revision := self._follower.baselines_revision):
                parts = self._follower.baselines(centers.model)
                self._scorer = revision, load_baselines(parts, self.space.dim)
            centers = replace(centers, source_scorer=self._scorer[1])
        self.centers[centers.model] = centers
