"""`ksharp label FILE`: each row's nearest center in a saved document."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ksharp.core.admit import Admitted, Rows, admit
from ksharp.core.kept import TEXT
from ksharp.core.model.labels import Label
from ksharp.core.model.percentiles import LEAST_RECORDS
from ksharp.core.model.scoring import WHY_PERCENTILE, Centers, label_points
from ksharp.errors import KsharpError
from ksharp.files import VectorFiles, open_vectors
from ksharp.files.documents import SpaceOf, read_documents
from ksharp.files.streams import display_name
from ksharp.report.terminal import tell, tell_what_was_read, with_progress
from ksharp.settings.files import FileSettings
from ksharp.stored.document import load_centers
from ksharp.stored.labels import label_fields

# These have no bearing on a row's label, so a bad one does not cost it.
_IGNORED = "weight", "time", TEXT

_Entry = tuple[int, Label, bytes | None]  # a row's place in the file, its label and kept fields


def label_files(
    paths: Sequence[Path | str],
    centers_path: Path,
    settings: FileSettings,
    space_of: SpaceOf,
    outliers: float | None = None,
) -> None:
    """Print one JSON line for each row, in order; or only for those from a percentile up."""
    documents = read_documents(centers_path, space_of)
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
    unknown = 0
    with open_vectors(paths, settings) as source:
        source.line_up_with(display_name(centers_path), space.dim, columns)
        # A bar would tear the lines on the same terminal.
        batches = source.batches()
        for batch in batches if sys.stdout.isatty() else with_progress(source, batches):
            values = {name: one for name, one in batch.values.items() if name not in _IGNORED}
            admitted = admit(replace(batch, values=values), space)
            source.note_rejects(admitted.rejects)
            labels = _labels(admitted, models, outliers or WHY_PERCENTILE)
            unknown += sum(label.reason == "no_model" for _, label, _ in labels)
            if outliers:
                labels = [entry for entry in labels if entry[1].is_outlier(outliers)]
            sys.stdout.writelines(_lines(source, batch, labels))
            sys.stdout.flush()
    tell_what_was_read(source)
    if unknown:
        tell(f"Rows of no model in {display_name(centers_path)}: {unknown:,}.")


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


def _labels(admitted: Admitted, models: dict[str, Centers], why_percentile: float) -> list[_Entry]:
    """In the file's order."""
    points = admitted.points
    if points.models is None:  # The one saved model serves, whatever its name.
        points = replace(points, models=np.full(len(points), next(iter(models)), object))
    found = label_points(points, models, why_percentile).each(admitted.rows.tolist())
    kept = [None] * len(found) if points.fields is None else points.fields.tolist()
    labels: list[_Entry] = list(zip(admitted.indices.tolist(), found, kept, strict=True))
    for reject in admitted.rejects:
        fields = admitted.reject_fields.get(reject.index)
        labels += [
            (reject.index, Label(row, reason=reject.reason), fields) for row in reject.rows or [0]
        ]
    return sorted(labels, key=lambda entry: (entry[0], entry[1].row))


def _lines(source: VectorFiles, batch: Rows, labels: list[_Entry]) -> Iterator[str]:
    encode = json.JSONEncoder(separators=(",", ":")).encode
    for index, label, kept in labels:
        fields = label_fields(label, kept)
        del fields["row"]
        key = {"key": batch.keys[index]} if batch.keys else {}
        yield encode({"file": source.file, source.unit: index, **key, **fields}) + "\n"
