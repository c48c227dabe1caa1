"""`ksharp label FILE`: each row's nearest center in a saved document."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ksharp.core.admit import Admitted, EventClock, admit
from ksharp.core.arrays import Ints
from ksharp.core.forgetting import Forgetting
from ksharp.core.kept import KEPT, TEXT
from ksharp.core.model.labels import Labels
from ksharp.core.model.percentiles import LEAST_RECORDS
from ksharp.core.model.ranges import has_fields
from ksharp.core.model.scoring import WHY_PERCENTILE, Centers, label_points
from ksharp.core.points import DEFAULT_MODEL
from ksharp.embed.model_files import embedding_of
from ksharp.errors import KsharpError
from ksharp.files import open_vectors
from ksharp.files.ahead import ahead
from ksharp.files.documents import SpaceOf, read_documents
from ksharp.files.label_output import Columns, LabelWriter, label_writer
from ksharp.files.reader import FileRows
from ksharp.files.source import are_named
from ksharp.files.streams import display_name
from ksharp.report.terminal import tell, tell_what_was_read, with_progress
from ksharp.runtime.records import system_clock
from ksharp.settings.files import FileSettings
from ksharp.stored.document import Document, load_centers
from ksharp.threads import limit_threads

# These have no bearing on a row's label, so a bad one does not cost it.
_IGNORED = "weight", TEXT
_COPIED = "copied "  # `admit` only carries a column of such a name along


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
    documents = read_documents(centers_path, space_of, embedding_of(settings.embed))
    models = {name: load_centers(document) for name, document in documents.items()}
    columns = next(iter(models.values())).columns
    if len(models) > 1 and settings.model_column is None:
        raise KsharpError(
            f"{display_name(centers_path)} holds {len(models)} models. "
            "Name the column that picks one with --model-column."
        )
    if outliers:
        _check_percentiles(models, centers_path)
    space = next(iter(models.values())).space
    if len(models) == 1:
        [document], [centers] = documents.values(), models.values()
        settings = _with_baselines(settings, document, centers, centers_path)
    partial = has_fields(space) and are_named(columns, space.dim)
    threads, unknown, ends_ms = limit_threads(threads, by_chunk=True), 0, list[int]()
    with (
        label_writer(output) if isinstance(output, Path | None) else nullcontext(output) as writer,
        open_vectors(paths, settings, threads, partial=partial) as source,
    ):
        source.line_up_with(display_name(centers_path), space.dim, columns)
        # A table has one heading for all files.
        unit = (
            source.unit if isinstance(output, Path) and output.suffix.lower() != ".jsonl" else None
        )

        def checked(batch: FileRows) -> tuple[FileRows, Admitted]:
            values = {
                _COPIED + use if use in batch.copied else use: column
                for use, column in batch.values.items()
                if use not in _IGNORED
            }
            clock = EventClock.of(Forgetting(), system_clock().wall_ms)
            admitted = admit(replace(batch, values=values), space, clock, partial=partial)
            if (times_ms := admitted.points.times_ms) is not None and times_ms.any():
                both_ms = *ends_ms, int(times_ms[times_ms > 0].min()), int(times_ms.max())
                ends_ms[:] = min(both_ms), max(both_ms)
            source.note_rejects(admitted.rejects)
            return batch, admitted

        def encoded(item: tuple[FileRows, Admitted]) -> tuple[Any, int]:
            batch = item[0]
            places, labels, copied = _labelled(*item, models, outliers)
            unlabelled = labels.reason[labels.cluster < 0].tolist().count("no_model")
            if outliers:
                rows = np.flatnonzero(labels.outliers(outliers))
                places, labels = places[rows], labels[rows]
                copied = {use: column[rows] for use, column in copied.items()}
            found = _columns(batch.file, unit or batch.unit, places, labels, copied)
            return writer.encode(found, len(places)), unlabelled

        batches = source.batches()
        if output or not sys.stdout.isatty():  # A bar would tear the lines on the same terminal.
            batches = with_progress(source, batches)
        for lines, unlabelled in ahead(
            encoded, map(checked, batches), 1 if source.is_pipe else threads
        ):
            writer.write(lines)
            unknown += unlabelled
    tell_what_was_read(source)
    if unknown:
        tell(f"Rows of no model in {display_name(centers_path)}: {unknown:,}.")
    return min(ends_ms, default=0), max(ends_ms, default=0)


def _with_baselines(
    settings: FileSettings, document: Document, centers: Centers, path: Path
) -> FileSettings:
    """With the columns that a model's baselines were learned from, unless others are named."""
    saved, name = document.baselines, display_name(path)
    if not (saved and centers.source_scorer):
        if saved or settings.baseline_by:
            tell(
                f"{name} holds no baselines, so rows are judged against the fleet alone. With "
                "--baseline-by, `ksharp fit` and `ksharp centers` save them under -o FILE.json."
            )
        return settings
    if not settings.time_column:
        unit = settings.time_column_unit or saved.time_column_unit or None
        settings = replace(settings, time_column=saved.time_column or None, time_column_unit=unit)
    if centers.source_scorer.dated and not settings.time_column:
        raise KsharpError(f"The baselines in {name} go by the hour of the day. Give --time-column.")
    if not (settings.columns or settings.exclude) and are_named(centers.columns, document.dim):
        settings = replace(settings, columns=centers.columns)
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


def _labelled(
    batch: FileRows, admitted: Admitted, models: dict[str, Centers], outliers: float | None
) -> tuple[Ints, Labels, dict[str, Any]]:
    """Each row's place in the file, its label and what that copies, in the file's order."""
    points = admitted.points
    if points.models is None:  # The one saved model serves, whatever its name.
        models = {DEFAULT_MODEL: next(iter(models.values()))}
    labels = label_points(points, models, outliers or WHY_PERCENTILE)
    copied = {use: admitted.values[_COPIED + use] for use in batch.copied}
    if outliers or not admitted.rejects:
        return admitted.indices, labels, copied
    refused = [(one.index, row, one.reason) for one in admitted.rejects for row in one.rows or [0]]
    places, rows, reasons = zip(*refused, strict=True)
    order = np.lexsort((np.append(admitted.rows, rows), np.append(admitted.indices, places)))
    records = np.searchsorted(batch.places, places)
    return (
        np.append(admitted.indices, places)[order],
        Labels.concatenate([labels, Labels.missing(len(places), reasons)])[order],
        {use: np.concatenate([copied[use], batch.copied[use][records]])[order] for use in copied},
    )


def _columns(file: str, unit: str, places: Ints, labels: Labels, copied: dict[str, Any]) -> Columns:
    key = {"key": copied.pop("key")} if "key" in copied else {}
    kept = {use.removeprefix(KEPT): column for use, column in copied.items()}
    return {"file": file, unit: places, **key, **labels.columns()} | (
        {"fields": kept} if kept else {}
    )
