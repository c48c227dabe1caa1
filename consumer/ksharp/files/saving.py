"""Centers as a file: JSON, CSV or .npy, by its name."""

import csv
import io
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ksharp.errors import KsharpError
from ksharp.files.columns import positions
from ksharp.files.streams import display_name
from ksharp.topics.centers import Document


def save_centers(documents: Sequence[Document], path: Path) -> None:
    check_centers_path(path, several_models=len(documents) > 1)
    write_file(path, _ENCODERS[path.suffix.lower()](documents))


def check_centers_path(path: Path, *, several_models: bool) -> None:
    suffix = path.suffix.lower()
    if suffix not in _ENCODERS:
        raise KsharpError(f"Cannot save {display_name(path)}: end its name in .json, .csv or .npy.")
    if suffix == ".npy" and several_models:
        raise KsharpError("An .npy file holds the centers of one model. Save .json or .csv.")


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


def as_json_lines(documents: Sequence[Document]) -> str:
    return "".join(f"{json.dumps(document)}\n" for document in documents)


def dimension_names(dim: int, columns: Sequence[str]) -> list[str]:
    """The columns' own names, where each dimension had one."""
    names = columns if len(columns) == dim else positions(dim)
    return [f"x{name}" if name.isdecimal() else name for name in names]


def spreadsheet_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _csv(documents: Sequence[Document]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    names = dimension_names(documents[0]["dim"], documents[0].get("columns", ()))
    writer.writerow(["model", "id", "weight", "cost", *map(spreadsheet_text, names)])
    for document in documents:
        model = spreadsheet_text(document["model"])
        for cluster in document["clusters"]:
            writer.writerow(
                [model, cluster["id"], cluster["weight"], cluster["cost"], *cluster["center"]]
            )
    return text.getvalue().encode()


def _npy(documents: Sequence[Document]) -> bytes:
    centers = [cluster["center"] for cluster in documents[0]["clusters"]]
    data = io.BytesIO()
    np.save(data, np.array(centers, dtype=np.float64).reshape(-1, documents[0]["dim"]))
    return data.getvalue()


_ENCODERS: dict[str, Callable[[Sequence[Document]], bytes]] = {
    ".json": lambda documents: as_json_lines(documents).encode(),
    ".csv": _csv,
    ".npy": _npy,
}
