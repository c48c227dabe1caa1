"""What the merger has published of each model, and the records for centers, history and events."""

import logging
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ksharp.core.arrays import Float64s
from ksharp.core.fleet.baselines import Baselines
from ksharp.core.model.names import Name
from ksharp.core.model.result import Result
from ksharp.core.spec import Spec
from ksharp.errors import KsharpError
from ksharp.roles.merger.baselines import PublishedBaselines
from ksharp.roles.merger.history import History
from ksharp.roles.merger.reporting import publication_of, result_stats
from ksharp.stats import ResultStats
from ksharp.stored.centers import part_key, split_document
from ksharp.stored.codec import from_json, reading, to_json
from ksharp.stored.document import Document, load_centers, to_document
from ksharp.stored.events import Event, events_of, removal_events
from ksharp.stored.examples import without_examples
from ksharp.stored.given_names import rename_clusters
from ksharp.stored.state.entries import Write
from ksharp.stored.state.model import Publication
from ksharp.stored.state.state import Pin, State, StateWriter
from ksharp.stored.tally import Tally

log = logging.getLogger(__name__)

_Parts = list[tuple[bytes, bytes]]  # a document's keys and values


class Publisher:
    """Gathers its records until they are taken, for the transaction that also saves the state."""

    def __init__(
        self,
        spec: Spec,
        stored: State,
        writer: StateWriter,
        history: History | None,
        limit_bytes: int,
    ) -> None:
        """`limit_bytes` bounds each record of a document."""
        self.publications = stored.publications  # the newest last
        self.pins = stored.pins
        self.history = history
        self.owed: set[str] = set()  # models to publish, though they may not have changed
        self._spec = spec
        self._writer = writer
        self._limit_bytes = limit_bytes
        self._changed: dict[str, None] = {}  # models whose publication is not saved yet
        self._removed: list[Result] = []  # the last of each removed model
        self._documents: list[Write] = []
        self._baselines: dict[str, PublishedBaselines] = {}

    @property
    def newest(self) -> str | None:
        return next(reversed(self.publications), None)

    def version_in_use(self, result: Result) -> int:
        """The version that the centers topic should have, given the model's last result."""
        return self.pins.get(result.model, result).version

    def pinned_centers(self, name: str) -> Float64s | None:
        return load_centers(self._pinned_document(name)).centers if name in self.pins else None

    def publish(self, result: Result, made_ms: int, omissions: Tally) -> list[Event]:
        """A pinned model's document goes to the history alone."""
        name, document = result.model, to_document(result, self._spec, made_ms, omissions)
        parts = split_document(document, self._limit_bytes)
        last = self.publications.pop(name, None) or Publication(made_ms, parts=0)
        self.publications[name] = publication_of(document, last.parts)
        if result.fleet:
            self._publish_baselines(name, result.fleet.baselines, last.baseline_keys or ())
        self._changed[name] = None
        self.owed.discard(name)
        if name not in self.pins:
            self._replace(name, parts)
        self._keep(name, result.version, made_ms, parts, only_copy=name in self.pins)
        profiles = last.last_profiles() if result.retired else {}
        if forgetting := self._spec.forgetting:
            self.expire_examples(name, result.time_ms)
            horizon_ms = forgetting.horizon_ms(result.time_ms)
            for one in profiles.values():
                one.examples = [kept for kept in one.examples if (kept.time_ms or 0) >= horizon_ms]
        return list(events_of(document, result, profiles))

    def expire_examples(self, name: str, now_ms: int) -> None:
        """In the past results of a model that forgets."""
        if self.history:
            self.history.expire(name, self._spec.forgetting.horizon_ms(now_ms))

    def expect(self, name: str) -> None:
        """For a model whose centers were given, and are to be published before it has data."""
        self.publications[name] = Publication(made_ms=0, parts=1)
        self._changed[name] = None
        self.owed.add(name)

    def withdraw(self, name: str, last: Result | None) -> None:
        if name in self.publications:
            self._replace(name, [])
            self._documents += [(key, None) for key in self.publications[name].baseline_keys or ()]
            self._baselines.pop(name, None)
            if self.publications.pop(name).made_ms and last:
                self._removed.append(last)
        self.owed.discard(name)
        self.pins.pop(name, None)
        self._changed.pop(name, None)
        if self.history:
            self.history.remove(name)

    def pin(self, last: Result, sent: bytes, wall_ms: int, *, from_file: bool) -> int:
        """Publish the document that a user sent in place of the model's. Returns its version.

        A file takes the model's next version, so that a label's version means one thing.
        """
        with reading("The centers document"):
            document = from_json(self._lasting(sent), Document)
        if load_centers(document).space != self._spec.space:
            raise KsharpError("the centers have another dim, metric or scales than the pipeline")
        name = last.model
        if from_file:
            document = replace(document, model=name, version=last.version + 1, made_ms=wall_ms)
        elif document.model != name or not 1 <= document.version <= last.version:
            raise KsharpError(f"the model never had version {document.version}")
        else:
            rename_clusters(document, last.naming.given)
        # Nothing was born or is emerging just now, whatever the document said in its day.
        document = replace(document, born=[], retired=[], emerging=[], pinned_ms=wall_ms)
        parts = self._set_pin(document, wall_ms)
        if from_file:
            self._keep(name, document.version, wall_ms, parts, only_copy=True)
        self.owed.add(name)  # so that the history ends with the model's own newest result
        return document.version

    def rename_pinned(self, model: str, name: Name) -> bool:
        """True if the model has a pin with that cluster. Labels take their names from the pin."""
        if not (pin := self.pins.get(model)):
            return False
        document = self._pinned_document(model)
        if found := rename_clusters(document, [name]):
            self._set_pin(document, pin.since_ms)
        return found

    def unpin(self, name: str) -> int:
        """Returns the version that was pinned."""
        if (pin := self.pins.pop(name, None)) is None:
            raise KsharpError("it is not pinned. `ksharp status` shows what is")
        self._writer.set_pin(name, None)
        self.owed.add(name)
        return pin.version

    def restore_lost(self, versions: Mapping[str, int], results: Mapping[str, Result]) -> None:
        """Given the centers topic's versions, in its order, publish again whatever it lacks."""
        for name in versions:
            self.publications[name] = self.publications.pop(name)
        in_use = {name: self.version_in_use(results[name]) for name in self.publications}
        lost = [name for name, version in in_use.items() if versions.get(name) != version]
        for name, pin in self.pins.items():
            with reading(f"The pin of model {name!r}"):
                if stale := (lasting := self._lasting(pin.document)) != pin.document:
                    pin.document = lasting
                    self._writer.set_pin(name, pin)
                    self.owed.add(name)
                if stale or versions.get(name) != pin.version:
                    document = from_json(lasting, Document)
                    self._replace(name, split_document(document, self._limit_bytes))
        self.owed.update(lost)
        if lost:
            log.warning("publishing %d models that the centers topic has lost", len(lost))

    def stats(self, result: Result) -> ResultStats:
        return result_stats(result, self.publications[result.model])

    def take_documents(self) -> list[Write]:
        documents, self._documents = self._documents, []
        return documents

    def take_removals(self, made_ms: int) -> list[Event]:
        removed, self._removed = self._removed, []
        return [event for last in removed for event in removal_events(last, made_ms)]

    def take_changed(self) -> list[str]:
        changed, self._changed = self._changed, {}
        return list(changed)

    def _lasting(self, document: bytes) -> bytes:
        """What a pin may hold. It outlasts any window or half-life, and examples must not."""
        return without_examples(document) if self._spec.forgetting else document

    def _set_pin(self, document: Document, since_ms: int) -> _Parts:
        name, parts = document.model, split_document(document, self._limit_bytes)
        self.pins[name] = Pin(document.version, since_ms, to_json(document))
        self._writer.set_pin(name, self.pins[name])
        self._replace(name, parts)
        return parts

    def _publish_baselines(self, name: str, baselines: Baselines, keys: Sequence[bytes]) -> None:
        """Those of a pinned model too: a pin holds its clusters, and its sources go on learning."""
        published = self._baselines.setdefault(name, PublishedBaselines(name, self._limit_bytes))
        self._documents += published.update(baselines, keys)
        self.publications[name].baseline_keys = published.keys

    def _pinned_document(self, name: str) -> Document:
        with reading(f"The pin of model {name!r}"):
            return from_json(self.pins[name].document, Document)

    def _replace(self, name: str, parts: _Parts) -> None:
        """Write a document, and tombstones for the parts that its predecessor had beyond it."""
        publication = self.publications[name]
        surplus = range(len(parts), publication.parts)
        self._documents += [*parts, *((part_key(name, part), None) for part in surplus)]
        publication.parts, self._changed[name] = len(parts), None

    def _keep(
        self, name: str, version: int, made_ms: int, parts: _Parts, *, only_copy: bool
    ) -> None:
        if self.history:
            values = [value for _, value in parts]
            self.history.add(name, version, made_ms, values, only_copy=only_copy)
