"""Finds the paths that settings name and no record has. Most such typos would reject nothing."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NamedTuple

from ksharp.core.kept import text_of
from ksharp.core.rejects import Reject
from ksharp.decode.candidates import leaves
from ksharp.decode.columns import Column
from ksharp.decode.paths import Path, contents, path_text
from ksharp.decode.ports import Format
from ksharp.decode.rejects import Skip
from ksharp.decode.where import Condition
from ksharp.limits import MAX_RECORD_BYTES
from ksharp.runtime.records import Record, headers_of

_MOST_NAMES = 8
_NAME_CHARACTERS = 100


class Named(NamedTuple):
    flag: str
    name: str  # as the user wrote it
    column: Column

    def __str__(self) -> str:
        return f"{self.flag} {self.name[:_NAME_CHARACTERS]}"


class PathSearch:
    """Looks for each path until one record has it. Only --where's are sought in skipped records."""

    def __init__(self, named: Sequence[Named], form: Format, where: Sequence[Condition]) -> None:
        self.unseen = list(named)
        self._form, self._where = form, where
        self._lacking = Counter[Named]()  # records
        self._examples: dict[Named, tuple[Record, Any]] = {}

    def look(self, records: Sequence[Record]) -> None:
        """The decoder must have prepared them."""
        for record in records:
            if self.unseen and 0 < len(value := record.value() or b"") <= MAX_RECORD_BYTES:
                with suppress(Reject, Skip):
                    self._look_in(record, self._form.parse(value, record))

    def absent(self, least_records: int = 1) -> dict[Named, str]:
        """Those that this many records lacked, each with what to tell the user."""
        lacking = [one for one in self.unseen if self._lacking[one] >= least_records]
        return {one: self._explain(one, *self._examples[one]) for one in lacking}

    def _look_in(self, record: Record, document: Any) -> None:
        taken = all(condition.holds(record, document) for condition in self._where)
        for one in [one for one in self.unseen if taken or one.flag == "--where"]:
            if _has(one, record, document):
                self.unseen.remove(one)
                self._examples.pop(one, None)
            else:
                self._lacking[one] += 1
                self._examples[one] = record, document

    def _explain(self, one: Named, record: Record, document: Any) -> str:
        none = f"none of the {self._lacking[one]:,} records tried"
        if not isinstance(one.column, Path):
            names = [f"header:{name}" for name, _ in headers_of(record)]
        elif _is_there(found := one.column.probe(document)):
            what = "an empty text" if type(found) is str else contents(found)
            return f"{one}: expected a text, but {none} has one there. The last has {what}."
        else:
            names = [path_text(steps) for steps, _ in leaves(document) if steps]
        names = [name[:_NAME_CHARACTERS] for name in names]
        if close := get_close_matches(one.name, names, 1):
            return f"{one}: {none} has it. Did you mean {close[0]!r}?"
        others = f" The last has {', '.join(map(repr, names[:_MOST_NAMES]))}." if names else ""
        return f"{one}: {none} has it.{others}"


def _has(one: Named, record: Record, document: Any) -> bool:
    in_value = isinstance(one.column, Path)
    found = one.column.probe(document) if isinstance(one.column, Path) else one.column(record)
    if one.flag == "--text-field":
        return text_of(found) is not None
    return _is_there(found) if in_value else found is not None


def _is_there(found: Any) -> bool:
    """A path with a * gives a Reject for each item that lacks it."""
    items = found if type(found) is list and found else [found]
    return any(type(item) is not Reject for item in items)
