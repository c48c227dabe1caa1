"""One pass over files, as `fit`, `elbow` and `report` make it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from msgspec import UNSET

from ksharp.core.admit import Admitted, EventClock, Rows, admit
from ksharp.core.clusterer import Clusterer
from ksharp.core.model.model import Finish
from ksharp.core.model.result import Result
from ksharp.core.scales import AUTO, ScaleSample
from ksharp.core.space import Space
from ksharp.errors import KsharpError
from ksharp.files import open_vectors
from ksharp.files.given import read_first_results
from ksharp.files.reader import FileRows
from ksharp.files.streams import STDIN
from ksharp.report.reading import tell, tell_what_was_read, with_progress
from ksharp.runtime.records import system_clock
from ksharp.settings.algorithm import AlgorithmSettings
from ksharp.settings.files import FileSettings
from ksharp.settings.model import ModelSettings
from ksharp.stored.baselines import whole_parts
from ksharp.stored.document import Document, to_document
from ksharp.stored.tally import Tally
from ksharp.threads import limit_threads

Watcher = Callable[[Admitted], None]


@dataclass(frozen=True)
class Fitted:
    clusterer: Clusterer
    columns: tuple[str, ...]
    counts: Counter[str]  # accepted rows by model
    rejected: int
    skipped: int
    files: FileSettings

    def results(self) -> dict[str, Result]:
        results = self.clusterer.results(Finish(columns=self.columns))
        for result in results.values():
            if (fleet := result.fleet) and fleet.excess:
                tell(
                    f"Baselines have room for {len(fleet.counts):,} sources. Rows of the others, "
                    f"which are judged against the fleet alone: {fleet.excess:,}."
                )
        return results

    def document(self, result: Result) -> Document:
        """It has no `made_ms`, so that the same rows and seed give the same bytes."""
        omissions = Tally(rejected=self.rejected, skipped=self.skipped)
        document = to_document(result, self.clusterer.spec, omissions=omissions)
        if (saved := document.baselines) and result.fleet:
            saved.parts = whole_parts(result.fleet.baselines)
            saved.time_column = self.files.time_column or UNSET
            saved.time_column_unit = self.files.time_column_unit or UNSET
        return document


def fit_files(
    paths: Sequence[Path],
    files: FileSettings,
    model: ModelSettings,
    algorithm: AlgorithmSettings,
    threads: int | None,
    watch: Watcher = lambda *_: None,
) -> Fitted:
    files, model = _reconcile(files, model)
    threads = limit_threads(threads, by_chunk=True)
    counts = Counter[str]()
    with open_vectors(paths, files, threads) as source:
        spec, batches = model.spec(source.dim), source.batches()
        if model.scales == AUTO:
            scales, batches = _learn_scales_first(paths, files, batches, source.dim, threads)
            spec = replace(model, scales=scales).spec(source.dim)
        params = algorithm.params(spec.space)
        init, max_models = algorithm.init, model.max_models
        given = read_first_results(init, spec, params, max_models) if init else []
        clusterer = Clusterer(spec, params, algorithm.seed, max_models, threads, given)
        for batch in with_progress(source, batches):
            clock = EventClock.of(spec.forgetting, system_clock().wall_ms)
            admitted = admit(batch, spec.space, clock)
            source.note_rejects(admitted.rejects)
            points = admitted.points
            counts.update({name: len(rows) for name, rows in points.rows_by_model().items()})
            clusterer.add(points)
            watch(admitted)
    tell_what_was_read(source)
    if not counts.total():
        raise KsharpError(
            "Every row was rejected, so there is nothing to cluster."
            if source.rows_read
            else "The input holds no rows."
        )
    return Fitted(clusterer, source.columns, counts, source.rejected.total(), source.skipped, files)


def _reconcile(files: FileSettings, model: ModelSettings) -> tuple[FileSettings, ModelSettings]:
    """Refuse a setting that would have no effect, and let either flag name the model's column."""
    if (model.half_life_s or model.window_s) and files.time_column is None:
        raise KsharpError("--half-life and --window need each row's time. Give --time-column.")
    if files.model_column is not None:
        return files, replace(model, model_by=f"field:{files.model_column}")
    if model.model_by is None:
        return files, model
    if not model.model_by.startswith("field:"):
        raise KsharpError(
            "A file's rows have no key or header. Give --model-column, not --model-by."
        )
    return replace(files, model_column=model.model_by.removeprefix("field:")), model


def _learn_scales_first(
    paths: Sequence[Path],
    settings: FileSettings,
    batches: Iterator[FileRows],
    dim: int,
    threads: int,
) -> tuple[tuple[float, ...], Iterator[FileRows]]:
    """The scales, and all of the files' batches.

    Files are sampled in a pass of their own. A pipe cannot be read twice, so its start must serve.
    """
    sample = ScaleSample(dim)

    def take(batch: Rows) -> None:
        sample.add(admit(Rows.of(batch.vectors), Space(dim)).points.vectors)

    if all(str(path) != STDIN and (path.is_file() or path.is_dir()) for path in paths):
        with open_vectors(paths, settings, threads) as source:
            for batch in source.batches():
                take(batch)
        return sample.scales(), batches
    held, rows = [], 0
    for batch in batches:
        take(batch)
        held.append(batch)
        if (rows := rows + len(batch.vectors) + len(batch.rejects)) >= sample.capacity:
            break
    return sample.scales(), chain(held, batches)
