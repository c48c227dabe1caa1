"""What a sample of parsed records shows besides a vector: a text, and kinds of readings."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ksharp.core.admit import as_number
from ksharp.core.arrays import Float64s, Floats
from ksharp.core.kept import text_of

Leaves = dict[str, Any]  # one record's, by path

_TEXT_NAME = re.compile(r"(?i)text|body|content|message|description|comment|question|query|prompt")
_ID_OR_TIME = re.compile(
    r"(?i:(.*[_ .-])?(id|at|ts|time|date|epoch|time_?stamp(_?[mun]?s)?))"
    r"|.*[a-z](I[dD]|At)|.*[tT]imeUnixNano"
)
_COUNTER_NAME = re.compile(r"(?i)total|count|sum($|_)|cumul|uptime|bytes|energy|k?wh($|_)")
# Two words side by side, or a run of a script that has no spaces.
_WORDS = re.compile(r"[^\W\d_]{2}\S* +[^\W\d_]+(?:[\s.,?!]|$)|[\u0e00-\u0eff\u3040-\u9fff]{4}")
_LOOKED_AT = 200  # values of a field, and characters of a value
_COMMON = 0.9  # the share of records that must have a field
_EMBEDDING_DIM = 32
# Fewer rows than this may rise by chance.
_LEAST_RISING_ROWS = 20


class Readings(NamedTuple):
    fields: tuple[str, ...]
    where: str | None  # picks the records that have them, if there are other kinds
    left_out: tuple[str, ...]  # ids, times and counters


def is_prose(values: Sequence[Any]) -> bool:
    texts = [text for value in values[:_LOOKED_AT] if (text := text_of(value))]
    return 2 * sum(bool(_WORDS.search(text[:_LOOKED_AT])) for text in texts) > len(texts)


def text_path(columns: dict[str, list[Any]]) -> str | None:
    """The field of prose that is named like one, or else that which says the most."""

    def rank(path: str) -> tuple[bool, int]:
        texts = {text_of(value) or "" for value in columns[path][:_LOOKED_AT]}
        return bool(_TEXT_NAME.search(path.rpartition(".")[2])), sum(map(len, texts))

    return max((path for path in columns if is_prose(columns[path])), key=rank, default=None)


def readings(records: Sequence[Leaves]) -> Readings:
    """The numeric fields that nearly all records have; or those of the commonest kind of record."""
    numeric = [_numeric(record) for record in records]
    columns = defaultdict[str, list[float]](list)
    for shape in numeric:
        for path, number in shape.items():
            columns[path].append(number)
    left_out = tuple(
        path
        for path, values in columns.items()
        if _ID_OR_TIME.fullmatch(path) or is_counter(path, np.array(values))
    )
    shapes = [tuple(path for path in shape if path not in left_out) for shape in numeric]
    if not (filled := [shape for shape in shapes if shape]):
        return Readings((), None, left_out)
    [(commonest, _)] = Counter(filled).most_common(1)
    common = tuple(path for path in commonest if len(columns[path]) >= _COMMON * len(filled))
    whole = [set(commonest) <= set(shape) for shape in shapes]
    where = None if all(whole) else _telling_apart(records, whole)
    return Readings(commonest if where else common or commonest, where, left_out)


def only_rises(values: Float64s) -> bool:
    if len(values) < _LEAST_RISING_ROWS:
        return False
    return bool((values[1:] >= values[:-1]).all() and values[-1] > values[0])


def is_counter(name: str, values: Float64s) -> bool:
    if not only_rises(values):
        return False
    # A table that is sorted by a measurement rises too, but in fractions or with many ties.
    whole, mostly_moves = (values == values.round()).all(), np.median(values[1:] > values[:-1])
    return bool(_COUNTER_NAME.search(name) or (whole and mostly_moves))


def are_embeddings(vectors: Floats, field: str | None, text_field: str | None) -> bool:
    """Long vectors of unit length; or of both signs, where their name or a text hints at it."""
    hinted = bool(text_field) or "emb" in (field or "").lower()
    if not len(vectors) or vectors.shape[1] < _EMBEDDING_DIM:
        return False
    with np.errstate(all="ignore"):
        unit = np.abs(np.linalg.norm(vectors.astype(np.float64), axis=1) - 1) < 0.02
    return bool(unit.mean() >= _COMMON or (hinted and 0.25 < (vectors < 0).mean() < 0.75))


def _numeric(record: Leaves) -> dict[str, float]:
    return {
        path: number
        for path, value in record.items()
        if path and "," not in path and (number := as_number(value)) is not None
    }


def _telling_apart(records: Sequence[Leaves], wanted: list[bool]) -> str | None:
    """A condition that the wanted records meet and no other does. Every record has its field."""
    for path, value in records[wanted.index(True)].items():
        usable = type(value) is str and value.isprintable() and not set("*=") & set(path)
        values = [record.get(path) for record in records] if usable else []
        if set(map(type, values)) == {str} and wanted == [one == value for one in values]:
            return f"{path}={value}"
    return None
