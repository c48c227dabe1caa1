"""Centers as a file: JSON, CSV, .npz or .npy, by its name."""

import csv
import io
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from ksharp.core.space import dimension_names
from ksharp.errors import KsharpError
from ksharp.files.streams import display_name
from ksharp.stored.document import Cluster, Document
from ksharp.stored.given_names import given_names
from ksharp.text import printable

_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def save_centers(documents: Sequence[Document], path: Path) -> None:
    check_centers_path(path, several_models=len(documents) > 1)
    write_file(path, _ENCODERS[path.suffix.lower()](documents))
    if lost := _left_out(documents[0], path.suffix.lower()):
        note = f"{display_name(path)} lacks the model's {lost}, so labels made from it may differ."
        click.echo(f"{note} An .npz or .json file has all that they need.", err=True)


def check_centers_path(path: Path, *, several_models: bool) -> None:
    suffix = path.suffix.lower()
    if suffix not in _ENCODERS:
        raise KsharpError(
            f"Cannot save {display_name(path)}: end its name in .json, .csv, .npz or .npy."
        )
    if suffix in (".npy", ".npz") and several_models:
        raise KsharpError(f"An {suffix} file holds the centers of one model. Save .json or .csv.")


def check_destination(path: Path, inputs: Sequence[Path]) -> None:
    """To be called before a long run."""
    if not path.parent.is_dir():
        raise KsharpError(f"Cannot write {display_name(path)}: its folder does not exist.")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise KsharpError(f"{display_name(path)} is an input too. Give the output another name.")


def write_file(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise KsharpError(f"Cannot write {display_name(path)}: {error.strerror}.") from error


def json_line(document: Document) -> str:
    return f"{json.dumps(document.as_dict())}\n"


def spreadsheet_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, and a terminal an escape code."""
    text = _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def original_text(cell: str) -> str:
    """What `spreadsheet_text` was given."""
    cell = cell[1:] if cell and spreadsheet_text(cell[1:]) == cell else cell
    text = re.sub(r"\\u([0-9a-f]{4})", lambda found: chr(int(found[1], 16)), cell)
    return text if spreadsheet_text(text).removeprefix("'") == cell else cell


def _csv(documents: Sequence[Document]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    names = dimension_names(documents[0].dim, documents[0].columns or ())
    about = ["name", "keywords", "example"] if any(one.has_examples for one in documents) else []
    about = about or ["name"] * any(map(given_names, documents))
    writer.writerow(["model", "id", *about, "weight", "cost", *map(spreadsheet_text, names)])
    for document in documents:
        model = spreadsheet_text(document.model)
        for cluster in document.clusters:
            words = map(spreadsheet_text, _about(cluster)[: len(about)])
            sizes = cluster.weight, cluster.cost
            writer.writerow([model, cluster.id, *words, *sizes, *cluster.center])
    return text.getvalue().encode(errors="replace")


def _about(cluster: Cluster) -> tuple[str, str, str]:
    """Its name, its keywords and its best example, each on one line."""
    example = printable(cluster.examples[0].line) if cluster.examples else ""
    return cluster.name, " ".join(cluster.keywords or ()), example


def _left_out(document: Document, suffix: str) -> str:
    ids = _column(document, "id").tolist()
    lacks = {
        "scales": suffix in (".npy", ".csv") and bool(document.scales),
        "--embed": suffix in (".npy", ".csv") and bool(document.embed),
        "ids": suffix == ".npy" and ids != list(range(len(ids))),
    }
    return " and ".join(name for name, lacking in lacks.items() if lacking)


def _column(document: Document, name: str) -> NDArray[Any]:
    return np.array([getattr(cluster, name) for cluster in document.clusters])


def _npy(documents: Sequence[Document]) -> bytes:
    data = io.BytesIO()
    np.save(data, _column(documents[0], "center").astype(float))
    return data.getvalue()


def _npz(documents: Sequence[Document]) -> bytes:
    [document], data = documents, io.BytesIO()
    centers = _column(document, "center").astype(float)
    scales = np.array(document.scales or [1.0] * document.dim)
    np.savez(
        data,
        centers=centers,
        scales=scales,
        scaled_centers=(centers / scales).astype(np.float32),
        ids=_column(document, "id"),
        weights=_column(document, "weight"),
        costs=_column(document, "cost"),
        metric=document.metric,
        embed=document.embed or "",
        model=document.model,
        version=document.version,
    )
    return data.getvalue()


_ENCODERS: dict[str, Callable[[Sequence[Document]], bytes]] = {
    ".json": lambda documents: "".join(map(json_line, documents)).encode(),
    ".csv": _csv,
    ".npz": _npz,
    ".npy": _npy,
}
