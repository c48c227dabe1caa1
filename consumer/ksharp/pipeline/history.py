"""A pipeline's past results, from its history and centers topics."""

import math
from collections.abc import Iterator
from itertools import groupby

from ksharp.errors import KsharpError
from ksharp.names import Names
from ksharp.runtime.ports import Store
from ksharp.stored.centers import DocumentFollower
from ksharp.stored.document import Document
from ksharp.stored.history import PastResult, read_history

_VERSIONS_NAMED = 8


class PastResults:
    """What is kept of one model, or of all. Only the past documents asked for are parsed."""

    def __init__(self, store: Store, names: Names, model: str | None = None) -> None:
        def wanted(name: str) -> bool:
            return model in (None, name)

        self._names = names
        # The history passes over some versions of a large model, and the newest may be one.
        documents = DocumentFollower(wanted).catch_up(store.read(names.centers))
        self.in_use = {one.model: one for one in documents}
        self._has_history = store.has_topic(names.history)
        kept = read_history(store.read(names.history), wanted) if self._has_history else []
        by_model = groupby(kept, lambda result: result.model)
        self._kept = {name: list(results) for name, results in by_model if name in self.in_use}

    def version(self, version: int) -> list[Document]:
        """That version of each model that has it."""
        found = [self._version(model, version) for model in sorted(self.in_use)]
        return self._some([document for document in found if document], f"version {version}")

    def at(self, time_ms: int) -> list[Document]:
        """Each model's last kept result that was made at or before the time."""
        found = [next(self.learned(model, time_ms), None) for model in sorted(self.in_use)]
        hint = " Results are dated by the clock: `ksharp timeline` goes by event time."
        return self._some([document for document in found if document], "result that old", hint)

    def learned(self, model: str, until_ms: float = math.inf) -> Iterator[Document]:
        """Newest first. A file that was pinned is no result of the model."""
        kept, in_use = self._kept.get(model, []), self.in_use.get(model)
        fits = in_use and not in_use.pinned and (in_use.made_ms or 0) <= until_ms
        if in_use and fits and (not kept or kept[-1].version < in_use.version):
            yield in_use
        for result in reversed(kept):
            document = result.document() if result.made_ms <= until_ms else None
            if document and not document.pinned:
                yield document

    def _version(self, model: str, version: int) -> Document | None:
        for result in self._kept.get(model, ()):
            if result.version == version and (document := result.document()):
                return document
        return self.in_use[model] if self.in_use[model].version == version else None

    def _some(self, documents: list[Document], what: str, hint: str = "") -> list[Document]:
        if documents:
            return documents
        topic = self._names.history
        if not self.in_use:
            remedy = "It has no such centers at all: check --topic, --name and --model."
        elif not self._has_history:
            remedy = f"{topic} is missing or hidden. Have it created, and allow Read on it."
        elif len(self.in_use) > 1:
            remedy = "Give --model to see which of its versions are kept."
        else:
            [(model, in_use)] = self.in_use.items()
            remedy = _kept_versions(self._kept.get(model, []), in_use.version)
        raise KsharpError(f"Pipeline {self._names.pipeline} keeps no {what}. {remedy}{hint}")


def _kept_versions(kept: list[PastResult], in_use: int) -> str:
    versions = sorted({in_use, *(result.version for result in kept)})
    if len(versions) <= _VERSIONS_NAMED:
        return f"Give one of these as --version: {', '.join(map(str, versions))}."
    return (
        f"It keeps {len(versions)} versions from {versions[0]} to {versions[-1]}, fewer the older "
        "they are. --at finds the last one before a time."
    )
