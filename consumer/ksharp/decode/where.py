"""Which records a pipeline takes. The others are skipped, whatever they hold."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from ksharp.core.admit import as_number
from ksharp.core.arrays import Mask
from ksharp.core.distinct import map_distinct
from ksharp.decode.columns import Column, named_column
from ksharp.decode.paths import Path
from ksharp.errors import KsharpError
from ksharp.runtime.records import Record


@dataclass(frozen=True)
class Condition:
    column: Column
    wanted: str

    @staticmethod
    def parse(text: str) -> "Condition":
        """PATH=VALUE, header:NAME=VALUE or key:=VALUE."""
        name, wanted = split_condition(text)
        column = named_column(name)
        if isinstance(column, Path) and column.spreads:
            raise KsharpError(f"--where takes or skips whole records, so {name} can have no *.")
        return Condition(column, wanted)

    def holds(self, record: Record, document: Any = None) -> bool:
        """`document` is the record's parsed value, which only a field needs."""
        column = self.column
        found = column.probe(document) if isinstance(column, Path) else column(record)
        return matches(found, self.wanted)

    def holds_for(self, found: list[Any]) -> Mask:
        """Whether each of its column's values is the one that is wanted."""
        return map_distinct(lambda value: matches(value, self.wanted), found, np.bool_)


def split_condition(text: str) -> tuple[str, str]:
    name, equals, wanted = text.partition("=")
    if not (name and equals):
        raise KsharpError(f"--where expects FIELD=VALUE, found {text!r}.")
    return name, wanted


def matches(found: Any, wanted: str) -> bool:
    if isinstance(found, bytes):
        return found == wanted.encode()
    if isinstance(found, bool):
        return wanted == str(found).lower()
    if isinstance(found, str | int | date):  # as text, since a float would confuse long ids
        return wanted == str(found)
    return (number := as_number(found)) is not None and number == as_number(wanted)
