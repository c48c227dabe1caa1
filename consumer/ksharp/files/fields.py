"""A table's fields as numbers and text, and the remedy for one that holds no number."""

import re
import shlex
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.admit import as_number
from ksharp.core.arrays import Mask
from ksharp.core.deferred import objects
from ksharp.core.distinct import map_distinct
from ksharp.core.rejects import Reject
from ksharp.decode.candidates import as_candidate, leaves, plainly_meant
from ksharp.decode.paths import path_text
from ksharp.decode.where import matches
from ksharp.settings.files import FileSettings
from ksharp.text import printable

LIST_START = re.compile(r"\s*(\w+\()?[\[{(]+\s*(\"?[-+.\d]|NaN|Infinity|null|np\.)")
_FLAGS = {"true": 1.0, "false": 0.0}

# What a field that is no number looks like, and the remedy.
_REMEDIES = {
    r"[-+.,\d ]*[;\t|][-+.,\d ;\t|]*": "Give the --delimiter, and --decimal , if need be.",
    r"(?s)\[\{.*": "If its items are the rows, put each on a line, as `jq -c '.NAME[]'` does.",
    r"\[\s*[-+.\d][^\]]*": 'If it is a vector, write it whole and in quotes: "[1.0,-2.5]".',
    r"[-+]?[1-9]\d{0,2},\d{3}": (
        "Give --decimal , if the comma is a decimal mark, or --thousands , if it groups digits."
    ),
    r"[-+]?\d*,\d+([eE][-+]?\d+)?": "If the comma is a decimal mark, give --decimal ,",
    r"[-+]?\d{1,3}(,\d{3})+(\.\d*)?": "If the commas group digits, give --thousands ,",
    r"[-+]?\d{1,3}(\.\d{3})+(,\d*)?": "If the dots group digits, give --thousands . --decimal ,",
    r"[-+]?\d{1,3}('\d{3})+([.,]\d*)?": 'If the marks group digits, give --thousands "\'"',
    r"[-+.,\deE]+( +[-+.,\deE]+)+": (
        "Give --delimiter space if spaces separate fields, or --thousands ' ' if they group digits."
    ),
}


def as_floats(fields: NDArray[Any], settings: FileSettings) -> tuple[NDArray[Any], Mask | None]:
    """The fields' numbers, with NaN for those that hold none, and a mask of those if need be."""
    if fields.dtype.kind in "biuf":
        return (fields.astype(np.float32) if fields.dtype == bool else fields), None
    flat = fields.ravel().tolist()
    decimal, thousands = settings.decimal, settings.thousands or ""
    with suppress(TypeError, ValueError, OverflowError):
        # float() alone would read the id '2024_01' as 202401.
        text = "" if set(map(type, flat)) <= {float, int} else "".join(flat)
        if text.isascii() and "_" not in text and not (text and decimal == ","):
            return np.fromiter(map(float, flat), np.float64).reshape(fields.shape), None
    grouped = re.compile(rf"[-+−]?\d{{1,3}}({re.escape(thousands)}\d{{3}})+([{decimal}]\d*)?")
    # The marks are swapped, so that the wrong one makes no number.
    plain = str.maketrans("−.,", "-,." if decimal == "," else "-.,")

    def number(field: Any) -> float | None:
        if type(field) is not str:
            return float(field) if type(field) is bool else as_number(field)
        field = field.strip().replace("\xa0", " ").replace("\u202f", " ")
        if thousands and grouped.fullmatch(field):
            field = field.replace(thousands, "")
        return _FLAGS.get(field.lower(), as_number(field.translate(plain)))

    found = objects(list(map(number, flat))).reshape(fields.shape)
    return found.astype(np.float64), np.equal(found, np.array(None))


def as_text(field: Any) -> str | None:
    """None where there is no value."""
    if field is None or type(field) is Reject:
        return None
    if type(field) is bytes:
        return field.decode(errors="backslashreplace")
    text = str(field).lower() if type(field) is bool else str(field)
    return text if text.isascii() else text.encode(errors="replace").decode()


def as_texts(column: NDArray[Any]) -> NDArray[np.object_]:
    fields = column.tolist()
    with suppress(TypeError):
        if "".join(fields).isascii():
            return objects(fields)
    return map_distinct(as_text, fields, object)


def matching(column: NDArray[Any], wanted: str) -> Mask:
    """The rows that a --where takes. One that could not be split must still be reported."""
    return map_distinct(lambda one: is_broken(one) or matches(one, wanted), column.tolist(), bool)


def is_broken(field: Any) -> bool:
    """Whether the field's row could not be split."""
    return type(field) is Reject and field.reason != "missing_field"


def path_remedy(column: str, field: Any) -> str | None:
    """If the field holds a record with a vector in it, how to name that."""
    found = [as_candidate(path_text(steps), [one], None) for steps, one in leaves(field) if steps]
    meant = plainly_meant([one for one in found if one], 0)
    path = meant and shlex.quote(printable(f"{column}.{meant.name}"))
    return f"If the vector is inside it, give --columns {path}." if path else None


def spelling_remedy(text: str) -> str | None:
    """If the text is a number or vector under other settings, which those are."""
    return next((cure for form, cure in _REMEDIES.items() if re.fullmatch(form, text[:200])), None)
