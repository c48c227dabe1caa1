"""The stage before admission that gives each row the vector of its text."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from ksharp.core.admit import Rows
from ksharp.core.kept import TEXT, text_of
from ksharp.core.rejects import Reject, describe
from ksharp.embed.encoder import Encoder

Batch = TypeVar("Batch", bound=Rows)


def embedded(batch: Batch, encoder: Encoder) -> Batch:
    """The batch has one row for each record, of no numbers. A row with no text is rejected."""
    values = batch.values[TEXT].tolist() if len(batch.indices) else []
    vectors = encoder.encode([text_of(value) or "" for value in values])
    if (good := vectors.any(axis=1)).all():
        return replace(batch, vectors=vectors)
    rejects = [_reject(values[row]).at(int(batch.indices[row])) for row in np.flatnonzero(~good)]
    kept = np.flatnonzero(good)
    return replace(
        batch,
        vectors=vectors[kept],
        indices=batch.indices[kept],
        rows=batch.rows[kept],
        values={name: column[kept] for name, column in batch.values.items()},
        rejects=sorted([*batch.rejects, *rejects], key=lambda reject: reject.index),
    )


def _reject(value: object) -> Reject:
    if isinstance(value, Reject):
        return value
    found = "an empty one" if isinstance(value, str) else describe(value)
    return Reject("no_text", f"expected a text, found {found}")
