"""Columns of numbers that are no measurements: they would pull the clusters apart."""

import re

import numpy as np

from ksharp.core.arrays import Float64s
from ksharp.decode.shapes import is_counter, only_rises
from ksharp.errors import KsharpError
from ksharp.files.columns import argument, excluding
from ksharp.files.table import Table
from ksharp.settings.files import FileSettings

_ID_NAME = re.compile(
    r"(?i:(.*[_ .-])?id|index|idx|row|no\.?|#|unnamed: \d+|__index.*)|.*[a-z]I[dD]"
)
_LABEL_NAME = re.compile(r"(?i)labels?|class|target|cluster")
_TIME_NAME = re.compile(
    r"(?i:time|date|epoch|unix|stamp|created|updated|(^|[_ .])(ts?|at|ms)($|_))|[a-z]At$"
)
_TIMESTAMP_NAME = re.compile(r"(?i).*time[_ ]?stamp(_?[mun]?s)?")  # whatever it counts from
# 1989 to 2096, in seconds, milliseconds, microseconds and nanoseconds; and as in 20240305.
_TIME_RANGES = [(6e8 * unit, 4e9 * unit) for unit in (1, 1e3, 1e6, 1e9)] + [(1.9e7, 2.1e7)]
_MOST_ID_STEP = 3  # a filtered frame's index has gaps


def refuse_suspects(
    table: Table, columns: list[int], sample: Float64s, settings: FileSettings
) -> None:
    sample = sample[np.isfinite(sample).all(axis=1)]
    if len(columns) < 2 or not len(sample):
        return
    for column, values in zip(columns, sample.T, strict=True):
        if not (kind := _kind(table.names[column], values, is_first=column == 0)):
            continue
        remedy = excluding(table, [column], settings)
        if kind == "known labels" and not settings.label_column:
            remedy = f"--label-column {argument(table, column)}"
        finding = f"this looks like {kind}, not a measurement. Keep"
        if kind == "a counter":
            finding = (
                "this column only rises, like a counter or a time, so each later row would be "
                "unlike all before it. Replace it with its change from row to row. Or keep"
            )
        raise KsharpError(
            f"{table.where(None, column)}: {finding} it out of the vector with {remedy}, or name "
            "the columns to use, this one too if you wish, with --columns."
        )


def _kind(name: str, values: Float64s, *, is_first: bool) -> str | None:
    middle = np.sort(values)[len(values) // 2]  # A missing time is often written as 0.
    timely = any(low <= middle < high for low, high in _TIME_RANGES)
    whole, steps = (values == values.round()).all(), np.diff(values)
    rising = only_rises(values)
    if _TIMESTAMP_NAME.fullmatch(name) or (timely and _TIME_NAME.search(name)):
        return "a time"
    counts_rows = is_first and rising and steps.min() > 0 and np.median(steps) <= _MOST_ID_STEP
    if whole and (_ID_NAME.fullmatch(name) or counts_rows):
        return "an id"
    if whole and _LABEL_NAME.fullmatch(name):
        return "known labels"
    return "a counter" if is_counter(name, values) or (rising and timely) else None
