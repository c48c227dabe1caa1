"""`ksharp label FILE`: each row's nearest center in a saved document."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ksharp.core.admit import Admitted, EventClock, admit
from ksharp.core.arrays import Ints
from ksharp.core.forgetting import Forgetting
from ksharp.core.kept import KEPT, TEXT
from ksharp.core.model.labels import Labels, repeated
from ksharp.core.model.percentiles import LEAST_RECORDS
from ksharp.core.model.ranges import has_fields
from ksharp.core.model.scoring import WHY_PERCENTILE, Centers, label_points
from ksharp.core.points import DEFAULT_MODEL
from ksharp.core.space import Space
from ksharp.embed.model_files import embedding_of
from ksharp.errors import KsharpError
from ksharp.files import VectorFiles, open_vectors
from ksharp.files.ahead import ahead
from ksharp.files.columns import listing
from ksharp.files.documents import SpaceOf, read_documents
from ksharp.files.label_output import Columns, LabelWriter, label_writer
from ksharp.files.reader import FileRows
from ksharp.files.source import are_named
from ksharp.files.streams import display_name
from ksharp.report.reading import tell, tell_what_was_read, with_progress
from ksharp.runtime.records import system_clock
from ksharp.settings.files import FileSettings
from ksharp.stored.document import Document, load_centers
from ksharp.threads import limit_threads

# These have no bearing on a row's label, so a bad one does not cost it.
_IGNORED = "weight", TEXT
_COPIED = "copied "  # `admit` only carries a column of such a name along


class Labelled(NamedTuple):
    """Rows of one file, in its order."""

    file: str
    unit: str
    places: Ints  # each one's line or row
    labels: Labels
    copied: dict[str, Any]  # the key and kept columns, by their names in `Rows.values`

    def take(self, rows: Ints) -> "Labelled":
        copied = {use: column[rows] for use, column in self.copied.items()}
        return self._replace(places=self.places[rows], labels=self.labels[rows], copied=copied)

    def columns(self) -> Columns:
        copied = dict(self.copied)
        key = {"key": copied.pop("key")} if "key" in copied else {}
        kept = {use.removeprefix(KEPT): column for use, column in copied.items()}
        own = {"file": self.file, self.unit: self.places, **key, **self.labels.columns()}
        return own | {"fields": kept} if kept else own


def label_files(
    paths: Sequence[Path | str],
    centers_path: Path,
    settings: FileSettings,
    space_of: SpaceOf,
    outliers: float | None = None,
    output: Path | LabelWriter | None = None,
    threads: int | None = None,
) -> tuple[int, int]:
    """Write a label for each row, in order; or only for those from a percentile up.

    Returns the rows' earliest and latest times, which are 0 without any.
    """
    models, settings = _read_models(centers_path, settings, space_of)
    if outliers:
        _check_percentiles(models, centers_path)
    first = next(iter(models.values()))
    partial = has_fields(first.space) and are_named(first.columns, first.space.dim)
    gaps = np.zeros(first.space.dim, np.int64) if partial else None
    threads, unknown, ends_ms = limit_threads(threads, by_chunk=True), 0, list[int]()
    with (
        label_writer(output) if isinstance(output, Path | None) else nullcontext(output) as writer,
        open_vectors(paths, settings, threads, partial=partial) as source,
    ):
        source.line_up_with(display_name(centers_path), first.space.dim, first.columns)

        def encoded(checked: tuple[FileRows, Admitted]) -> tuple[Any, Labels]:
            found = _labelled(*checked, models, outliers or WHY_PERCENTILE)
            labels = found.labels
            if outliers:
                found = found.take(np.flatnonzero(found.labels.outliers(outliers)))
            return writer.encode(found.columns(), len(found.places)), labels

        batches = _checked(source, first.space, gaps)
        if output or not sys.stdout.isatty():  # A bar would tear the lines on the same terminal.
            batches = with_progress(source, batches)
        for lines, labels in ahead(encoded, batches, 1 if source.is_pipe else threads):
            writer.write(lines)
            unknown += labels.reason[labels.cluster < 0].tolist().count("no_model")
            if (times_ms := labels.time_ms[labels.time_ms > 0]).size:
                both_ms = *ends_ms, int(times_ms.min()), int(times_ms.max())
                ends_ms = [min(both_ms), max(both_ms)]
    tell_what_was_read(source)
    if gaps is not None and gaps.any():
        lacking = listing([first.columns[at] for at in np.flatnonzero(gaps)])
        tell(f"Missing values, which labels leave out: {gaps.sum():,}, in {lacking}.")
    if unknown:
        tell(f"Rows of no model in {display_name(centers_path)}: {unknown:,}.")
    return min(ends_ms, default=0), max(ends_ms, default=0)


def _read_models(
    path: Path, settings: FileSettings, space_of: SpaceOf
) -> tuple[dict[str, Centers], FileSettings]:
    """The models by the names that rows give, and the settings to read the rows with."""
    documents = read_documents(path, space_of, embedding_of(settings.embed))
    models = {name: load_centers(document) for name, document in documents.items()}
    if len(models) == 1:
        [document], [centers] = documents.values(), models.values()
        # Without a column of models, the only one serves, whatever its name.
        models = models if settings.model_column else {DEFAULT_MODEL: centers}
        return models, _with_baselines(settings, document, centers, path)
    if settings.model_column is None:
        raise KsharpError(
            f"{display_name(path)} holds {len(models)} models. "
            "Name the column that picks one with --model-column."
        )
    return models, settings


def _with_baselines(
    settings: FileSettings, document: Document, centers: Centers, path: Path
) -> FileSettings:
    """With the columns that a model's baselines were learned from, unless others are named."""
    saved, name = document.baselines, display_name(path)
    chosen = settings.columns or settings.exclude
    if saved and not chosen and are_named(centers.columns, document.dim):
        settings = replace(settings, columns=centers.columns)
    if not (saved and centers.source_scorer):
        if saved or settings.baseline_by:
            tell(
                f"{name} holds no baselines, so rows are judged against the fleet alone. With "
                "--baseline-by and over an hour of readings, `ksharp fit` and `ksharp centers` "
                "save them under -o FILE.json."
            )
        return settings
    if not settings.time_column:
        unit = settings.time_column_unit or saved.time_column_unit or None
        settings = replace(settings, time_column=saved.time_column or None, time_column_unit=unit)
    if centers.source_scorer.dated and not settings.time_column:
        raise KsharpError(f"The baselines in {name} go by the hour of the day. Give --time-column.")
    return replace(settings, baseline_by=settings.baseline_by or saved.by)


def _check_percentiles(models: dict[str, Centers], centers_path: Path) -> None:
    lacking = [name for name, centers in models.items() if centers.calibration is None]
    if len(lacking) == len(models):
        raise KsharpError(
            f"--outliers needs percentiles, and {display_name(centers_path)} has none. Fit "
            f"{LEAST_RECORDS:,} rows or more and save them as .json, or drop --outliers and sort "
            "by outlier_score."
        )
    if lacking:
        tell(f"Models without percentiles, whose rows are never outliers: {len(lacking):,}.")


def _checked(
    source: VectorFiles, space: Space, gaps: Ints | None
) -> Iterator[tuple[FileRows, Admitted]]:
    """With `gaps`, a row may lack some fields, and each field's are counted there."""
    for batch in source.batches():
        values = {
            _COPIED + use if use in batch.copied else use: column
            for use, column in batch.values.items()
            if use not in _IGNORED
        }
        clock = EventClock.of(Forgetting(), system_clock().wall_ms)
        admitted = admit(replace(batch, values=values), space, clock, partial=gaps is not None)
        if gaps is not None and (missing := np.isnan(admitted.points.vectors)).any():
            gaps += missing.sum(axis=0)
        source.note_rejects(admitted.rejects)
        yield batch, admitted


def _labelled(
    batch: FileRows, admitted: Admitted, models: dict[str, Centers], why_percentile: float
) -> Labelled:
    """A rejected row has its reason, and what its label copies."""
    places, labels = admitted.indices, label_points(admitted.points, models, why_percentile)
    if "source" in batch.values and labels.source is None:  # A table has one set of columns.
        labels = replace(labels, source=repeated(None, len(labels)))
    copied = {use: admitted.values[_COPIED + use] for use in batch.copied}
    if not admitted.rejects:
        return Labelled(batch.file, batch.unit, places, labels, copied)
    refused = [(one.index, row, one.reason) for one in admitted.rejects for row in one.rows or [0]]
    indices, rows, reasons = zip(*refused, strict=True)
    records = np.searchsorted(batch.places, indices)
    copied = {use: np.concatenate([copied[use], batch.copied[use][records]]) for use in copied}
    places = np.append(places, indices)
    labels = Labels.concatenate([labels, Labels.missing(len(refused), reasons)])
    order = np.lexsort((np.append(admitted.rows, rows), places))
    return Labelled(batch.file, batch.unit, places, labels, copied).take(order)
