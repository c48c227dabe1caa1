"""Which columns make the vector, and which serve beside it."""

import difflib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import get_args

from ksharp.errors import KsharpError
from ksharp.files.blocks import ColumnUse
from ksharp.settings.files import FileSettings

LABEL_NAMES = ("label", "labels")
_NAMES_SHOWN = 12


@dataclass(frozen=True)
class Choice:
    """Columns by their index."""

    vector: list[int]
    extras: dict[ColumnUse, int]
    is_list: bool = False  # the vector is one column of lists


def positions(width: int) -> list[str]:
    """Names for columns that have none."""
    return [str(position) for position in range(1, width + 1)]


def wanted_extras(settings: FileSettings) -> dict[ColumnUse, str]:
    named = {use: getattr(settings, f"{use}_column") for use in get_args(ColumnUse)}
    return {use: name for use, name in named.items() if name is not None}


def choose_columns(
    file: str,
    names: Sequence[str],
    settings: FileSettings,
    extras: dict[ColumnUse, str],
    lists: Collection[int] = (),
) -> Choice:
    """`lists` are the columns whose cells hold lists of numbers."""
    finder = _Finder(file, names)
    beside = {use: finder.one(name, f"--{use}-column") for use, name in extras.items()}
    left_out = set(finder.many(settings.exclude or (), "--exclude"))
    if settings.columns:
        vector = [i for i in finder.many(settings.columns, "--columns") if i not in left_out]
    else:
        left_out.update(beside.values())
        vector = [index for index in range(len(names)) if index not in left_out]
        vector = [index for index in vector if index in lists] or vector
    if not vector:
        raise KsharpError(
            f"{file}: no column is left for the vector. Check --columns and --exclude."
        )
    if not any(index in lists for index in vector):
        return Choice(vector, beside)
    if len(vector) > 1:
        raise KsharpError(
            f"{file}: expected one column of lists, found {listing([names[i] for i in vector])}. "
            "Name the one that holds the vectors with --columns."
        )
    labels = [index for index, name in enumerate(names) if name in LABEL_NAMES]
    if labels and labels[0] not in {*lists, *left_out}:
        beside.setdefault("label", labels[0])
    return Choice(vector, beside, is_list=True)


def listing(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:_NAMES_SHOWN])
    return shown if len(names) <= _NAMES_SHOWN else f"{shown} and {len(names) - _NAMES_SHOWN} more"


class _Finder:
    """A name comes before a position, so a column may be called '3'. Case only breaks a tie."""

    def __init__(self, file: str, names: Sequence[str]) -> None:
        self._file = file
        self._names = names
        self._by_name: dict[str, list[int]] = {}
        for index, name in enumerate(names):
            self._by_name.setdefault(name.casefold(), []).append(index)

    def many(self, wanted: Sequence[str], flag: str) -> list[int]:
        return list(dict.fromkeys(index for name in wanted for index in self._find(name, flag)))

    def one(self, name: str, flag: str) -> int:
        found = self._find(name, flag)
        if len(found) > 1:
            raise KsharpError(f"{self._file}: {flag} takes one column, found {name!r}.")
        return found[0]

    def _find(self, name: str, flag: str) -> Sequence[int]:
        if alike := self._by_name.get(name.casefold()):
            found = [index for index in alike if self._names[index] == name] or alike
            if len(found) > 1:
                raise KsharpError(
                    f"{self._file}: columns {found[0] + 1} and {found[1] + 1} are both called "
                    f"{name!r}. Give {flag} a position."
                )
            return found
        if span := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", name):
            first, last = int(span[1]), int(span[2] or span[1])
            if 1 <= first <= last <= len(self._names):
                return range(first - 1, last)
        raise KsharpError(f"{self._file} has no column {name!r} for {flag}. {self._offer(name)}")

    def _offer(self, name: str) -> str:
        if list(self._names) == positions(len(self._names)):
            return f"Its columns have no names: give positions from 1 to {len(self._names)}."
        close = difflib.get_close_matches(name, self._names, n=1)
        return f"Did you mean {close[0]!r}?" if close else f"It has {listing(self._names)}."
