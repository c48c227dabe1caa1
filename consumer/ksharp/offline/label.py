"""`ksharp label FILE`: each row's nearest center in a saved document."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ksharp.core.model.scoring import Centers, Label, label_points
from ksharp.errors import KsharpError
from ksharp.files import open_vectors
from ksharp.files.admission import Admitted, Rejections, admit
from ksharp.files.blocks import FileRows
from ksharp.files.documents import read_centers
from ksharp.files.streams import display_name
from ksharp.report.terminal import tell, tell_what_was_read, with_progress
from ksharp.settings.files import FileSettings
from ksharp.topics.labels import label_fields


def label_files(paths: Sequence[Path | str], centers_path: Path, settings: FileSettings) -> None:
    """Print one JSON line for each row, in order."""
    models, columns = read_centers(centers_path)
    if len(models) > 1 and settings.model_column is None:
        raise KsharpError(
            f"{display_name(centers_path)} holds {len(models)} models. "
            "Name the column that picks one with --model-column."
        )
    space = next(iter(models.values())).space
    rejections, unknown = Rejections(), 0
    with open_vectors(paths, settings) as source:
        source.line_up_with(display_name(centers_path), space.dim, columns)
        # A bar would tear the lines on the same terminal.
        blocks = source.rows() if sys.stdout.isatty() else with_progress(source, source.rows())
        for block in blocks:
            admitted = admit(_without_weight_and_time(block), space)
            rejections.add(block, admitted.faults)
            labels = _labels(admitted, models)
            unknown += sum(label.reason == "no_model" for label in labels)
            sys.stdout.writelines(_lines(block, labels))
            sys.stdout.flush()
    tell_what_was_read(source, rejections)
    if unknown:
        tell(f"Rows of no model in {display_name(centers_path)}: {unknown:,}.")


def _without_weight_and_time(block: FileRows) -> FileRows:
    """They have no bearing on a row's label, so a bad one does not cost it."""
    uses = block.extras.keys() - {"weight", "time"}
    return replace(block, extras={use: block.extras[use] for use in uses})


def _labels(admitted: Admitted, models: dict[str, Centers]) -> list[Label]:
    points = admitted.points
    if points.models is None:  # The one saved model serves, whatever its name.
        points = replace(points, models=np.full(len(points), next(iter(models)), object))
    found = label_points(points, [None] * len(points), models)
    labels = dict(zip(admitted.rows.tolist(), found, strict=True))
    labels |= {row: Label(reason=reason) for row, reason in admitted.faults.items()}
    return [labels[row] for row in range(len(labels))]


def _lines(block: FileRows, labels: list[Label]) -> Iterator[str]:
    encode = json.JSONEncoder(separators=(",", ":")).encode
    keys = block.extras.get("key")
    for row, (place, label) in enumerate(zip(block.places.tolist(), labels, strict=True)):
        fields = label_fields(label)
        del fields["row"]
        key = {} if keys is None else {"key": keys[row]}
        yield encode({"file": block.file, block.unit: place, **key, **fields}) + "\n"
