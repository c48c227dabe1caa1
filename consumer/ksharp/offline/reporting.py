"""What a report is about: a model from files, or from a pipeline that may keep changing."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ksharp.core.admit import Admitted
from ksharp.core.kernels.nearest import nearest
from ksharp.errors import KsharpError
from ksharp.files.columns import listing
from ksharp.offline.fit import fit_files
from ksharp.offline.study import read_pipeline, study_files, study_pipeline
from ksharp.report.agreement import Agreement, LabelledSample
from ksharp.report.contents import Contents, Subject, contents_of
from ksharp.report.reading import columns_used
from ksharp.settings.algorithm import AlgorithmSettings
from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.files import FileSettings
from ksharp.settings.model import ModelSettings
from ksharp.stored.document import to_document

if TYPE_CHECKING:
    from ksharp.pipeline.inspect import LiveModels

# A live report reads the state again after this long, or so many times as long as reading took.
_LEAST_REST_S, _REST_PER_READ = 5.0, 5


def subject_of_files(
    paths: Sequence[Path],
    files: FileSettings,
    model: ModelSettings,
    algorithm: AlgorithmSettings,
    threads: int | None,
    wanted: str | None,
) -> Subject:
    sample = LabelledSample(algorithm.seed)

    def keep_labels(admitted: Admitted) -> None:
        if "label" in admitted.values:
            sample.add(admitted.points, admitted.values["label"])

    fitted = fit_files(paths, files, model, algorithm, threads, keep_labels)
    study = study_files(fitted, paths, algorithm, wanted)
    result, agreement = fitted.results()[study.model], None
    if rows := sample.rows(study.model):
        points, labels = rows
        ids = result.ids[nearest(points.vectors, result.centers)[0]]
        agreement = Agreement.between(ids, labels)
    facts = {
        "Read from": columns_used(fitted.columns),
        "Rejected rows": f"{fitted.rejected:,}",
        "Seed": str(algorithm.seed),
    }
    timeline = fitted.clusterer.timeline(result)
    return Subject(study, result, fitted.document(result), timeline, facts, agreement)


def subject_of_pipeline(
    live: "LiveModels",
    connection: ConnectionSettings,
    algorithm: AlgorithmSettings,
    wanted: str | None,
) -> Subject:
    study = study_pipeline(live, connection, algorithm, wanted)
    model, result = live.models[study.model], live.results[study.model]
    if algorithm.k not in (None, "auto", result.k):
        raise KsharpError(f"-k is {algorithm.k}, but the pipeline's is {result.k}. Drop -k.")
    described = replace(result, description=model.describe(result, study.spec))
    facts = {"Topic": connection.names.vectors, "Version": str(result.version)}
    facts |= {"Fields": listing(result.columns)} if result.columns else {}
    document = to_document(described, study.spec, 0)
    pinned = live.pinned_versions.get(study.model)
    return Subject(study, result, document, model.timeline(result), facts, pinned_version=pinned)


class LiveReport:
    """A pipeline's contents for any number of viewers, who share each read of its state."""

    def __init__(
        self, connection: ConnectionSettings, algorithm: AlgorithmSettings, first: str | None
    ) -> None:
        self._connection, self._algorithm, self._first = connection, algorithm, first
        self._lock = threading.Lock()
        self._fresh_until_s = float("-inf")

    def contents(self, model: str | None) -> Contents:
        with self._lock:
            if time.monotonic() > self._fresh_until_s:
                self._read()
            if model is None:
                model = self._first if self._first in self._live.results else self._models[0]
            if model not in self._made:
                subject = subject_of_pipeline(self._live, self._connection, self._algorithm, model)
                self._made[model] = contents_of(subject, self._models)
            return self._made[model]

    def _read(self) -> None:
        began_s = time.monotonic()
        self._live = live = read_pipeline(self._connection)
        self._models = sorted(live.results, key=lambda name: (-live.results[name].count, name))
        self._made: dict[str, Contents] = {}
        took_s = time.monotonic() - began_s
        self._fresh_until_s = time.monotonic() + max(_LEAST_REST_S, _REST_PER_READ * took_s)
