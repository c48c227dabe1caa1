"""Saved centers documents, read back."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ksharp.core.model.scoring import Centers
from ksharp.errors import KsharpError
from ksharp.files.streams import display_name, reading
from ksharp.topics.centers import load_centers

_NOT_SPACE = re.compile(r"\S")


def read_centers(path: Path) -> tuple[dict[str, Centers], list[str]]:
    """Each model's last document, and the names of the columns it was fitted on, if it has any."""
    name = display_name(path)
    try:
        with reading(path):
            documents = list(_values(path.read_text(encoding="utf-8-sig")))
        models = {centers.model: centers for centers in map(load_centers, documents)}
    except (ValueError, RecursionError, KsharpError) as error:
        raise KsharpError(
            f"Cannot use {name} as centers: {str(error).rstrip('.')}. "
            "Save them with `ksharp fit --json` or `ksharp centers --json`."
        ) from error
    if len({centers.space for centers in models.values()}) != 1:
        raise KsharpError(
            f"{name} must hold one or more models of the same dim, metric and scales."
        )
    columns = documents[-1].get("columns")
    return models, [str(column) for column in columns] if isinstance(columns, list) else []


def _values(text: str) -> Iterator[Any]:
    """One after the other, however they are indented."""
    end = 0
    while start := _NOT_SPACE.search(text, end):
        value, end = json.JSONDecoder().raw_decode(text, start.start())
        yield value
