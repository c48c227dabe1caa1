"""Centers from a file, as documents: saved by ksharp, or a bare array from anywhere."""

import codecs
import csv
import io
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ksharp.core.arrays import Float64s, Ints
from ksharp.core.kernels.nearest import nearest
from ksharp.core.model.result import Result
from ksharp.core.points import DEFAULT_MODEL
from ksharp.core.solve.solver import Solution
from ksharp.core.space import Embedding, Space, check_embedding
from ksharp.core.spec import Spec
from ksharp.errors import KsharpError
from ksharp.files.saving import original_text
from ksharp.files.source import open_vectors
from ksharp.files.streams import display_name, reading
from ksharp.limits import MAX_K
from ksharp.settings.files import FileSettings
from ksharp.stored.document import Document, load_centers, to_document

# Gives the space for centers of some dimension, where their file names no metric or scales.
SpaceOf = Callable[[int], Space]

_NOT_SPACE = re.compile(r"\S")
_HEAD_BYTES = 4096


def read_documents(
    path: Path, space_of: SpaceOf = Space, embedding: Embedding | None = None
) -> dict[str, Document]:
    """Each model's last document, if made by that embedding. Row i of a bare array is cluster i."""
    try:
        with reading(path):
            documents = {load_centers(one).model: one for one in _documents(path, space_of)}
        if len(spaces := {load_centers(one).space for one in documents.values()}) != 1:
            raise ValueError("expected one or more models of the same dim, metric and scales")
    except (ValueError, TypeError, KeyError, RecursionError, csv.Error, KsharpError) as error:
        raise KsharpError(
            f"Cannot use {display_name(path)} as centers: {str(error).rstrip('.')}. Give a file "
            "from `ksharp fit -o` or `ksharp centers -o`, or a .npy or CSV of one center a row."
        ) from error
    check_embedding(f"The centers in {display_name(path)}", spaces.pop(), embedding)
    return documents


def read_for_space(path: Path, space: Space) -> dict[str, Document]:
    """A bare array is taken to have the space's metric and scales, but not its embedding."""
    return read_documents(path, same_dim(replace(space, embedding=None)), space.embedding)


def read_for_model(path: Path, space: Space, model: str) -> Document:
    """The file's centers for that model, or its only ones."""
    documents = read_for_space(path, space)
    if len(documents) > 1 and model not in documents:
        raise KsharpError(
            f"{display_name(path)} has several models, and none is {model!r}. Save one by itself, "
            "with `ksharp centers --model NAME -o FILE`."
        )
    return documents.get(model) or next(iter(documents.values()))


def same_dim(space: Space) -> SpaceOf:
    def space_of(dim: int) -> Space:
        if dim != space.dim:
            raise ValueError(f"expected centers of {space.dim} numbers, found {dim}")
        return space

    return space_of


def _documents(path: Path, space_of: SpaceOf) -> Iterator[Document]:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
    if head.startswith(b"{"):
        yield from map(Document.from_dict, _json_values(path.read_text(encoding="utf-8-sig")))
    elif b"id" in head.partition(b"\n")[0].strip().split(b","):
        yield from _from_table(path.read_text(encoding="utf-8-sig"), space_of)
    elif zipfile.is_zipfile(path) and "ids" in (saved := np.load(path)):
        yield _from_archive(saved, space_of)
    else:
        centers = _bare_rows(path)
        yield centers_document(
            DEFAULT_MODEL, space_of(centers.shape[1]), np.arange(len(centers)), centers
        )


def _json_values(text: str) -> Iterator[Any]:
    """One after the other, however they are indented."""
    end = 0
    while start := _NOT_SPACE.search(text, end):
        value, end = json.JSONDecoder().raw_decode(text, start.start())
        yield value


def _from_table(text: str, space_of: SpaceOf) -> Iterator[Document]:
    """A CSV with an `id` column. In ksharp's own, the coordinates follow `cost`."""
    header, *rows = filter(None, csv.reader(io.StringIO(text)))
    first = header.index("cost") + 1 if header[:2] == ["model", "id"] and "cost" in header else 0
    places = [at for at in range(first, len(header)) if first or header[at] != "id"]
    by_model = defaultdict(list)
    for row in rows:
        if len(row) != len(header):
            raise ValueError(f"expected {len(header)} columns in each row, found {len(row)}")
        name = row[0] if first else DEFAULT_MODEL
        by_model[original_text(name)].append(row)
    for model, own in by_model.items():
        table = np.array(own, object)
        ids, centers = table[:, header.index("id")].astype(np.int64), table[:, places].astype(float)
        sizes = [table[:, header.index(name)] for name in ("weight", "cost")] if first else []
        yield centers_document(model, space_of(len(places)), ids, centers, *np.array(sizes, float))


def _from_archive(saved: Any, space_of: SpaceOf) -> Document:
    centers = np.atleast_2d(saved["centers"]).astype(float)
    space = space_of(centers.shape[1])
    if "metric" in saved:
        scales = None if (saved["scales"] == 1).all() else tuple(saved["scales"].tolist())
        embedding = Embedding.parse(str(saved.get("embed", "")))
        space = Space(space.dim, saved["metric"].item(), scales, embedding)
    sizes = [saved["weights"], saved["costs"]] if "costs" in saved else []
    return centers_document(
        str(saved.get("model", DEFAULT_MODEL)), space, saved["ids"], centers, *sizes
    )


def _bare_rows(path: Path) -> Float64s:
    parts = []
    with open_vectors([path], FileSettings()) as source:
        for batch in source.batches():
            for reject in batch.rejects:
                raise ValueError(f"{source.unit} {reject.index}: {reject.detail}")
            parts.append(batch.vectors)
            if sum(map(len, parts)) > MAX_K:
                raise ValueError(f"expected at most {MAX_K} rows, found more")
    if not parts:
        raise ValueError("it holds no rows")
    return np.concatenate(parts, dtype=np.float64)


def centers_document(
    model: str,
    space: Space,
    ids: Ints,
    centers: Float64s,
    weights: Float64s | None = None,
    costs: Float64s | None = None,
) -> Document:
    """Of version 0, which no pipeline publishes."""
    admitted, rejects = space.admit(centers)
    for row, reject in rejects.items():
        raise ValueError(f"center {row}: {reject.detail}")
    if weights is None or costs is None:
        weights, costs = np.ones(len(centers)), _assumed_costs(admitted.astype(float), space)
    solution = Solution(admitted.astype(float), weights, costs)
    undated = np.zeros(len(ids), np.int64)
    result = Result(model, 0, len(centers), 0, 0, ids, solution, solution.centers, undated, 0)
    return Document.from_dict(to_document(result, Spec(space)).as_dict())  # which checks it


def _assumed_costs(centers: Float64s, space: Space) -> Float64s:
    """A bare center has no members to measure, so it is taken to reach halfway to its neighbour."""
    places, squared = np.arange(len(centers)), np.full(len(centers), np.inf)
    # Any two places differ in some bit, so each pair is compared in one of these few searches.
    for bit in range((len(centers) - 1).bit_length()):
        side = (places >> bit) & 1 == 1
        for own in (side, ~side):
            squared[own] = np.minimum(squared[own], nearest(centers[own], centers[~own])[1])
    radii_squared = np.where(np.isfinite(squared), squared / 4, 1.0)
    return radii_squared / 2 if space.metric == "cosine" else radii_squared
