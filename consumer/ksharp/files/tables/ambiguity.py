"""Where a table is ambiguous: messages that name the cell and the flag that settles it."""

import re
import shlex
from collections.abc import Sequence

import numpy as np

from ksharp.core.arrays import Floats
from ksharp.errors import KsharpError
from ksharp.files.streams import printable
from ksharp.files.tables.table import Table, TableRows

_ID_NAME = re.compile(
    r"(?i:(.*[_ .-])?id|index|idx|row|no\.?|#|unnamed: \d+|__index.*)|.*[a-z]I[dD]"
)
_LABEL_NAME = re.compile(r"(?i)labels?|class|target|cluster")
_LEAST_COUNTED_ROWS = 20
_REJECT = "--reject-bad-rows to reject and count such rows"

# What a cell that is no number looks like, and the remedy.
_SPELLINGS = (
    (r"[-+.,\d ]*[;\t|][-+.,\d ;\t|]*", "Give the --delimiter, and --decimal , if need be."),
    (r"(?s)\[\s*[\[{].*", "Put each vector on a line of its own, as `jq -c '.[]'` does."),
    (
        r"[-+]?[1-9]\d{0,2},\d{3}",
        "Give --decimal , if the comma is a decimal mark, or --thousands , if it groups digits.",
    ),
    (r"[-+]?\d*,\d+([eE][-+]?\d+)?", "If the comma is a decimal mark, give --decimal ,"),
    (r"[-+]?\d{1,3}(,\d{3})+(\.\d*)?", "If the commas group digits, give --thousands ,"),
    (r"[-+]?\d{1,3}(\.\d{3})+(,\d*)?", "If the dots group digits, give --thousands . --decimal ,"),
    (r"[-+]?\d{1,3}('\d{3})+([.,]\d*)?", 'If the marks group digits, give --thousands "\'"'),
    (
        r"[-+.\deE]+( +[-+.\deE]+)+",
        "Give --delimiter space if spaces separate cells, or --thousands ' ' if they group digits.",
    ),
)


def bad_cell(table: Table, part: TableRows, row: int, column: int, bad_share: float) -> KsharpError:
    """`bad_share` is the share of the column's cells in this piece that hold no number."""
    value = part.columns[column][row].as_py()
    text = "" if value is None else str(value).strip()
    found = repr(text[:40]) if text else "an empty cell"
    remedy = _remedy(table, column, text, bad_share, part.places[row] == table.sample.places[0])
    return KsharpError(
        f"{table.cell(part, row, column)}: expected a number, found {found}. {remedy}"
    )


def _remedy(table: Table, column: int, text: str, bad_share: float, in_first_row: bool) -> str:
    for spelling, remedy in _SPELLINGS:
        if re.fullmatch(spelling, text[:200]):
            return remedy
    exclude = f"--exclude {_argument(table, column)}"
    if bad_share == 1 and text:
        remedy = f"Leave the column out with {exclude}, or pick the numbers with --columns."
    else:
        remedy = f"Mend the cell, give {_REJECT}, or give {exclude}."
        if in_first_row and table.unit == "line":
            remedy += " If the table starts further down, give --skip-rows."
    if in_first_row and table.headerless:
        remedy += " If this line names the columns, give --header."
    return remedy


def refuse_ids(table: Table, columns: Sequence[int], sample: Floats) -> None:
    """Numbers that name a row or its class would pull the clusters apart as if they measured it."""
    if len(columns) < 2 or not len(sample):
        return
    whole = (sample == np.round(sample)).all(axis=0)
    for at, column in enumerate(columns):
        name, argument = table.names[column], _argument(table, column)
        if whole[at] and (
            _ID_NAME.fullmatch(name) or (column == 0 and _counts_rows(table, sample))
        ):
            looks_like, flag = "an id", "--exclude"
        elif whole[at] and _LABEL_NAME.fullmatch(name):
            looks_like, flag = "known labels", "--label-column"
        else:
            continue
        raise KsharpError(
            f"{table.cell(table.sample, 0, column)}: this looks like {looks_like}, not a "
            f"measurement. Keep it out of the vector with {flag} {argument}, or name the columns "
            "to use, this one too if you wish, with --columns."
        )


def _counts_rows(table: Table, sample: Floats) -> bool:
    """Whether the first column is a frame's index, or the only one that rises row by row."""
    if table.names[0] == "1" and not table.headerless:
        return True
    with np.errstate(invalid="ignore"):
        steps = np.diff(sample, axis=0)
    only_riser = (steps[:, 0] == 1).all() and not (steps[:, 1:] > 0).all(axis=0).any()
    return len(sample) >= _LEAST_COUNTED_ROWS and bool(only_riser)


def _argument(table: Table, column: int) -> str:
    """How to name the column on a command line."""
    name = table.names[column]
    usable = "," not in name and name == printable(name) and list(table.names).count(name) == 1
    return shlex.quote(name) if usable else str(column + 1)
