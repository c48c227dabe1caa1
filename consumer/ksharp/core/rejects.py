"""A refused row or record, and the words for what it held."""

import re
import reprlib
from dataclasses import dataclass
from typing import Literal

# These become metric labels, so the set stays small.
RejectReason = Literal[
    "malformed",
    "too_large",
    "missing_field",
    "wrong_dimension",
    "not_numeric",
    "not_finite",
    "out_of_range",
    "zero_vector",
    "bad_weight",
    "bad_time",
    "bad_model",
    "too_many_models",
    "no_text",
]

_QUOTED_TEXT = re.compile(r"""the text (['"])(?:\\.|(?!\1).)*\1""")


@dataclass
class Reject(Exception):
    """A parser raises one. A batch keeps at most one for each record, made with `at`."""

    reason: RejectReason
    detail: str  # what was expected and what was found
    index: int = 0  # of the record in its batch; in a file, its line or row
    rows: tuple[int, ...] = ()  # the refused rows of a record of several; empty for a whole record

    def at(self, index: int = 0, rows: tuple[int, ...] = ()) -> "Reject":
        """A copy to keep. One that was raised holds the parsed record through its traceback."""
        return Reject(self.reason, self.detail, index, rows)


def describe(value: object) -> str:
    """A few printable words for any parsed value, however large."""
    match value:
        case None:
            return "null"
        case bool():
            return "a boolean"
        case int() | float():
            return reprlib.repr(value)
        case str():
            return f"the text {value[:40]!r}"
        case bytes():
            return f"{len(value)} bytes"
        case list():
            return f"an array of {len(value)}"
        case dict():
            return "a map"
    return f"a value of type {type(value).__name__}"


def without_text(detail: str) -> str:
    """For logs, which must not hold the text that `describe` quotes."""
    return _QUOTED_TEXT.sub("text", detail)
