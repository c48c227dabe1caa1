"""Which columns make the vector, and which serve beside it. In doubt, the user is asked."""

import difflib
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from ksharp.core.admit import as_number
from ksharp.decode.candidates import Candidate, as_candidate, plainly_meant
from ksharp.decode.shapes import text_path
from ksharp.decode.suggest import EMBEDDING_MODEL
from ksharp.errors import KsharpError
from ksharp.files.table import Table, TableRows
from ksharp.settings.files import FileSettings
from ksharp.text import printable

LABEL_NAMES = ("label", "labels")
_NAMES_SHOWN = 12


@dataclass(frozen=True)
class Choice:
    """Columns by their index."""

    vector: list[int]
    beside: dict[str, int]  # by their names in `Rows.values`
    blank: list[int]  # those that must stay so
    whole: Candidate | None = None  # if the vector is in one column


def choose_columns(table: Table, sample: TableRows, settings: FileSettings) -> Choice:
    find = Finder(table)
    beside = {use: find.one(name, flag) for use, (name, flag) in settings.beside().items()}
    if settings.embed:
        _check_text_to_embed(table, sample, settings)
        return Choice([], beside, [])
    left_out = set(find.many(settings.exclude or (), "--exclude"))
    blank = []
    if settings.columns:
        vector = [i for i in find.many(settings.columns, "--columns") if i not in left_out]
    else:
        left_out |= {*beside.values(), *(find.one(name, "--where") for name, _ in settings.wanted)}
        blank = sorted(table.blank - left_out)
        unused = left_out | table.aside | table.blank
        vector = [index for index in range(len(table.names)) if index not in unused]
    if not vector:
        raise KsharpError(
            f"{table.file}: no column is left for the vector. Check --columns and --exclude."
            + embed_remedy(table, sample)
        )
    by_field = table.is_matrix or (settings.columns and spread(table, vector))
    found = None if by_field else _whole_vectors(table, sample, vector, settings)
    for index, name in enumerate(table.names):
        if name in LABEL_NAMES and index not in left_out and (found or table.is_matrix):
            beside.setdefault("label", index)
    return Choice([found[0]], beside, [], found[1]) if found else Choice(vector, beside, blank)


def embed_remedy(table: Table, sample: TableRows) -> str:
    """A further sentence for an error, if a column holds prose."""
    flag = _text_flag(table, sample)
    return f" To cluster the texts, give {flag} --embed {EMBEDDING_MODEL}." if flag else ""


def _text_flag(table: Table, sample: TableRows) -> str | None:
    names = [] if table.is_matrix else list(table.names)
    text = text_path({name: sample.column(index).tolist() for index, name in enumerate(names)})
    return None if text is None else f"--text-column {argument(table, names.index(text))}"


def _check_text_to_embed(table: Table, sample: TableRows, settings: FileSettings) -> None:
    if settings.columns:
        raise KsharpError("--embed makes the vectors, so they have no --columns. Drop that.")
    if settings.text_column is None:
        flag = _text_flag(table, sample) or "--text-column NAME"
        raise KsharpError(f"{table.file}: --embed needs to know the column of texts. Give {flag}.")


def _whole_vectors(
    table: Table, sample: TableRows, columns: list[int], settings: FileSettings
) -> tuple[int, Candidate] | None:
    """The column that holds a vector in each field, if there is one."""
    first = sample[:1]
    numeric = {index for index in columns if as_number(first.column(index).tolist()[0]) is not None}
    found = {
        index: one
        for index in columns
        if index not in numeric
        and (one := as_candidate(table.names[index], sample.column(index).tolist(), settings.dtype))
    }
    if not found:
        return None
    candidates = list(found.values())
    meant = candidates[0] if len(columns) == 1 else plainly_meant(candidates, len(numeric))
    if meant is None or (settings.columns and len(columns) > 1):
        likeliest = sorted(found, key=lambda index: found[index].rank)
        offers = [f"--columns {argument(table, index)}" for index in likeliest[:_NAMES_SHOWN]]
        if numeric:
            place = 0 if found[likeliest[0]].doubtful or len(found) == 1 else len(offers)
            offers.insert(place, f"{excluding(table, likeliest, settings)} for the other columns")
        raise KsharpError(
            f"{table.file}: cannot tell whether the vector is in "
            f"{listing([one.name for one in candidates])}. Give {'; or '.join(offers)}."
        )
    index = next(index for index, one in found.items() if one is meant)
    if meant.dtype or not meant.dim:
        raise KsharpError(f"{table.where(None, index)}: {meant.note}")
    return index, meant


def spread(table: Table, columns: Sequence[int]) -> bool:
    """Whether each is a path with a *, and gives one dimension of each of a record's vectors."""
    return len(columns) > 1 and table.spreading.issuperset(columns)


def excluding(table: Table, columns: Sequence[int], settings: FileSettings) -> str:
    """The flag that leaves these out, with those that it names already."""
    given = map(shlex.quote, settings.exclude or ())
    return f"--exclude {','.join([*given, *(argument(table, index) for index in columns)])}"


def argument(table: Table, column: int) -> str:
    """How to name the column on a command line."""
    name = table.names[column]
    usable = "," not in name and name == printable(name).strip() and table.names.count(name) == 1
    return shlex.quote(name) if name and usable else str(column + 1)


def positions(width: int) -> list[str]:
    """Names for columns that have none."""
    return [str(position) for position in range(1, width + 1)]


def listing(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:_NAMES_SHOWN])
    return shown if len(names) <= _NAMES_SHOWN else f"{shown} and {len(names) - _NAMES_SHOWN} more"


class Finder:
    """A name comes before a position, so a column may be called '3'. Case only breaks a tie."""

    def __init__(self, table: Table) -> None:
        self._file, self._names = table.file, table.names
        self._by_name: dict[str, list[int]] = {}
        for index, name in enumerate(table.names):
            self._by_name.setdefault(name.casefold(), []).append(index)

    def many(self, wanted: Sequence[str], flag: str) -> list[int]:
        return list(dict.fromkeys(index for name in wanted for index in self._find(name, flag)))

    def one(self, name: str, flag: str) -> int:
        found = self._find(name, flag)
        if len(found) > 1:
            raise KsharpError(f"{self._file}: {flag} takes one column, found {name!r}.")
        return found[0]

    def _find(self, name: str, flag: str) -> Sequence[int]:
        folded = name.casefold()
        if alike := self._by_name.get(folded) or self._by_name.get(folded.removeprefix("# ")):
            found = [index for index in alike if self._names[index] == name] or alike
            if len(found) > 1:
                raise KsharpError(
                    f"{self._file}: columns {found[0] + 1} and {found[1] + 1} are both called "
                    f"{name!r}. Give {flag} a position."
                )
            return found
        if ends := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", name):
            first, last = int(ends[1]), int(ends[2] or ends[1])
            if 1 <= first <= last <= len(self._names):
                return range(first - 1, last)
        raise KsharpError(f"{self._file} has no column {name!r} for {flag}. {self._offer(name)}")

    def _offer(self, name: str) -> str:
        named = [one for at, one in enumerate(self._names, 1) if one != str(at)]
        if not named:
            return f"Its columns have no names: give positions from 1 to {len(self._names)}."
        close = difflib.get_close_matches(name, named, n=1)
        return f"Did you mean {close[0]!r}?" if close else f"It has {listing(named)}."
