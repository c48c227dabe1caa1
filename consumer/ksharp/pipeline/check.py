"""What `ksharp check` looks at. Nothing here changes the pipeline."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from ksharp.core.kernels.loops import FALLBACK, compiled_kernels
from ksharp.core.model.models import DEFAULT_MAX_MODELS
from ksharp.decode.suggest import suggest
from ksharp.errors import KsharpError, TransientError
from ksharp.files.documents import read_for_space
from ksharp.files.given import first_results
from ksharp.kafka.coordinators import check_group, check_transactions
from ksharp.kafka.creation import TopicSetup, create_topic
from ksharp.kafka.permissions import check_group_access, check_topic_access
from ksharp.kafka.store import KafkaStore
from ksharp.kafka.topics import check_topic, exists, lack_of_replicas, risk_of_loss
from ksharp.pipeline.check_input import Finding, advise_on_text, decode_sample, with_suggestion
from ksharp.pipeline.half_life import as_fixed
from ksharp.pipeline.jobs import fixed_settings
from ksharp.pipeline.layout import check_dropped_tiers, topics_of
from ksharp.pipeline.memory import MIB, peak_bytes
from ksharp.pipeline.record_sizes import check_record_sizes
from ksharp.pipeline.scales import with_fixed_scales
from ksharp.roles.batches import newest_records
from ksharp.roles.claims import check_origin, check_settings, read_progress
from ksharp.roles.merger.job import check_state
from ksharp.settings.pipeline import PipelineSettings
from ksharp.stored.centers import published_versions
from ksharp.stored.progress import Progress
from ksharp.stored.state.state import State

_FEW_MODELS = 100


class Check:
    def __init__(self, store: KafkaStore, settings: PipelineSettings) -> None:
        self._store = store.stable()
        self._live_store = store
        self._settings = settings
        self._names = settings.connection.names

    def findings(self) -> Iterator[Finding]:
        kernels = compiled_kernels()
        yield Finding("ok" if kernels else "note", "kernels", kernels or FALLBACK)
        yield Finding("ok", "connection", self._settings.connection.bootstrap_servers)
        yield (first := _probe("input", self._input))
        if first.verdict == "FAIL":
            return
        for setup in self._own_topics():
            finding = _probe("topic", partial(self._own_topic, setup))
            labellers = setup.name in (self._names.labels, self._names.outliers)
            only_for = "`ksharp label`" if labellers else setup.optional_for
            if finding.verdict == "FAIL" and only_for:
                finding = Finding("note", "topic", f"Only for {only_for}: {finding.text}")
            yield finding
        yield _probe("groups", self._groups)
        yield _probe("transactions", self._transactions)
        try:
            yield from self._sample()
        except (KsharpError, TransientError) as error:
            yield Finding("FAIL", "sample", str(error))
        if self._settings.model.dim or self._settings.model.embed:
            yield _probe("pipeline", self._pinned_settings)
            if init := self._settings.algorithm.init:
                yield _probe("init", partial(self._first_centers, init))
            yield self._memory()
            if self._settings.algorithm.k and self._settings.model.model_by:
                yield from self._memory_of_models()

    def _input(self) -> str:
        topic = self._names.vectors
        check_topic_access(self._store, topic, ["READ"])
        extents = self._store.extents(topic).values()
        records = sum(extent.end - extent.first for extent in extents)
        return f"{topic} holds up to {records:,} records in {len(extents)} partitions"

    def _own_topics(self) -> list[TopicSetup]:
        roles = "worker", "merger", "labeller"
        setups = (topics_of(role, self._names, self._settings.service, 1) for role in roles)
        return list(dict.fromkeys(setup for own in setups for setup in own))

    def _own_topic(self, setup: TopicSetup) -> str | Finding:
        replicas = self._settings.service.replication_factor
        if not exists(self._store, setup.name):
            create_topic(self._store, setup, replicas, dry_run=True)
            return f"{setup.name} can be created"
        check_topic_access(self._store, setup.name, setup.needs)
        check_topic(self._store, setup)
        notes = (
            risk_of_loss(self._store, setup),
            lack_of_replicas(self._store, setup.name, replicas),
        )
        if any(notes):
            return Finding("note", "topic", " ".join(filter(None, notes)))
        return f"{setup.name} is set up right"

    def _groups(self) -> str:
        tiers = range(1, self._settings.service.tiers + 1)
        names = self._names
        groups = [*map(names.worker_group, tiers), names.merger_group, names.labeller_group]
        for group in groups:
            check_group(self._store, group, names.vectors)
            check_group_access(self._store, group, names.vectors)
        return ", ".join(groups)

    def _transactions(self) -> str:
        check_transactions(self._store, self._names.worker_group())
        return "can be started"

    def _pinned_settings(self) -> str:
        store, names = self._store, self._names
        self._check_state(progress := self._progress())
        check_record_sizes(store, self._settings)
        if progress.settings is None:
            return f"{names.pipeline} has not run yet"
        settings = as_fixed(with_fixed_scales(store, self._settings), progress)
        check_settings(progress, names, fixed_settings(settings))
        if origin := progress.origins.get(names.worker_group()):
            check_origin(store, names, origin, names.vectors)
        check_dropped_tiers(store, names, self._settings.service.tiers)
        return f"{names.pipeline} runs with these settings"

    def _first_centers(self, path: Path) -> str | Finding:
        if (merged := self._progress().merged) and merged.models:
            return Finding("note", "init", f"{path} is not applied: it is for a first run")
        model, k = self._settings.model, self._settings.algorithm.k
        documents = read_for_space(path, model.spec().space)
        clusters = max(len(document.clusters) for document in documents.values())
        if k:
            params = self._settings.algorithm.params(model.spec().space)
            first_results(documents, model.spec(), params, model.max_models)
        return f"{path} has {clusters:,} centers" + ("" if k else ", and -k must agree")

    def _progress(self) -> Progress:
        store, names = self._store, self._names
        return read_progress(store, names) if exists(store, names.progress) else Progress()

    def _check_state(self, progress: Progress) -> None:
        """Only that it is not gone: reading a large state is left to the merger."""
        store, names = self._store, self._names
        centers = store.read(names.centers) if exists(store, names.centers) else ()
        versions = published_versions(centers)
        # Last, and with open transactions, so that a merger's first commit is no false alarm.
        if not (exists(store, names.state) and self._live_store.extents(names.state)[0].end):
            check_state(names, State(), progress, versions)

    def _memory(self) -> Finding:
        settings = self._settings
        if not settings.algorithm.k:
            return Finding("note", "memory", "give -k to see how much each service needs")
        params = settings.algorithm.params(settings.model.spec().space)
        peaks = {role: peak_bytes(role, settings) for role in ("worker", "merger", "labeller")}
        if settings.service.tiers > 1:
            peaks["later tiers"] = peak_bytes("worker", settings, tier=2)
        sizes = ", ".join(f"{role} {math.ceil(size / MIB):,} MiB" for role, size in peaks.items())
        chunks = f"chunks of {params.chunk_size:,} vectors, {params.cells:,} cells each"
        return Finding("ok", "memory", f"at most: {sizes} ({chunks})")

    def _memory_of_models(self) -> Iterator[Finding]:
        settings, most = self._settings, self._settings.model.max_models
        if most == DEFAULT_MAX_MODELS:
            fewer = replace(settings, model=replace(settings.model, max_models=_FEW_MODELS))
            merger_mib = math.ceil(peak_bytes("merger", fewer) / MIB)
            text = (
                f"that is for {most:,} models. If you have fewer, lower --max-models: "
                f"with {_FEW_MODELS}, the merger needs at most {merger_mib:,} MiB"
            )
            yield Finding("note", "memory", text)

    def _sample(self) -> Iterator[Finding]:
        records = newest_records(self._store, self._names.vectors, {})
        if (guess := suggest(records, self._settings.input.dtype)) is None:
            yield Finding("note", "sample", "the topic has no record with a value yet")
            return
        input, model = self._settings.input, self._settings.model
        if guessed := not (model.dim or model.embed):
            if guess.embed and not (input.field or input.fields):
                yield from advise_on_text(self._settings, guess, records)
                return
            self._settings = with_suggestion(self._settings, guess, records)
        yield from decode_sample(self._settings, guess, records, guessed=guessed)


def _probe(subject: str, look: Callable[[], str | Finding]) -> Finding:
    try:
        found = look()
        return found if isinstance(found, Finding) else Finding("ok", subject, found)
    except (KsharpError, TransientError) as error:
        return Finding("FAIL", subject, str(error))
