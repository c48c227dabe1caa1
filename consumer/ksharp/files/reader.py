"""One file's table as the batches that a topic's decoder would give."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from ksharp.core.admit import Rows
from ksharp.core.arrays import Ints
from ksharp.core.kept import TEXT
from ksharp.core.rejects import Reject
from ksharp.decode.paths import Path
from ksharp.decode.rejects import Skip
from ksharp.decode.spellings import DTYPES
from ksharp.decode.texts import TextReader
from ksharp.embed.encoder import encoder_for
from ksharp.embed.stage import embedded
from ksharp.errors import KsharpError
from ksharp.files.ahead import ahead
from ksharp.files.beside import Beside
from ksharp.files.columns import Finder, choose_columns, embed_remedy, excluding
from ksharp.files.fields import as_text, matching
from ksharp.files.row_numbers import RowNumbers, broken_row
from ksharp.files.suspects import refuse_suspects
from ksharp.files.table import (
    DELETED,
    SAMPLE_ROWS,
    Needs,
    NoRows,
    Table,
    TableRows,
    batch_rows,
    with_paths,
)
from ksharp.limits import MAX_DIM
from ksharp.settings.files import FileSettings


@dataclass(frozen=True)
class FileRows(Rows):
    """A record's index is its line or row, from 1."""

    file: str = ""
    unit: str = ""
    places: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # of all its records
    copied: dict[str, Any] = field(default_factory=dict)  # the key and kept values, by `places`


class Reader:
    """Whatever the first rows show to be wrong is refused at once, before any row is used."""

    def __init__(
        self,
        table: Table,
        settings: FileSettings,
        count_skipped: Callable[[int], None],
        *,
        partial: bool = False,
    ) -> None:
        """Under `partial`, an empty field among several is NaN, and no fault of its row."""
        self.table = table = with_paths(table, list(settings.names()))
        self._settings, self._count_skipped = settings, count_skipped
        find = Finder(table)
        self._conditions = [(find.one(name, "--where"), value) for name, value in settings.wanted]
        self._first = self._first_match()
        sample = self._first[:SAMPLE_ROWS]
        self._choice = choice = choose_columns(table, sample, settings)
        self.dim = choice.whole.dim if choice.whole else len(choice.vector)
        self._encoder = encoder_for(settings.embed) if settings.embed else None
        if self._encoder:
            self.dim = self._encoder.dim
        if self.dim > MAX_DIM:
            raise KsharpError(
                f"{table.file}: the rows hold {self.dim} numbers, and the limit is {MAX_DIM}."
            )
        # A name for each dimension, or the one column or array that holds all.
        self.columns = tuple(table.names[at] for at in choice.vector or [choice.beside[TEXT]])
        if table.array and self.dim == len(table.names) - len(table.aside):
            self.columns = (table.array,)
        self._numbers = RowNumbers(table, choice.vector, settings, sample.places[0], partial)
        if not (choice.whole or table.is_matrix or self._encoder):
            try:
                numbers = self._numbers.read(sample).vectors.astype(np.float64)
            except KsharpError as error:
                remedy = "" if settings.columns else embed_remedy(table, sample)
                raise KsharpError(f"{error}{remedy}") from error
            if not settings.columns:
                refuse_suspects(table, choice.vector, numbers, settings)
        self.beside = Beside(table, choice.beside, settings)
        self.beside.check(sample)
        others = {*choice.beside.values(), *choice.blank, *(at for at, _ in self._conditions)}
        table.narrow(Needs(choice.vector, self.dim if choice.whole else None, others))

    def batches(self, threads: int) -> Iterator[FileRows]:
        step = batch_rows(8 * self.dim)  # A short line may stand for a long sparse vector.
        parts = (
            part[start : start + step] if len(part) > step else part
            for part in chain([self._first], self.table.parts)
            for start in range(0, len(part), step)
        )
        for skipped, batch in ahead(self._read, parts, threads):
            self._count_skipped(skipped)
            if batch:
                yield embedded(batch, self._encoder) if self._encoder else batch

    def _first_match(self) -> TableRows:
        for part in self.table.parts:
            taken = self._matching(part)
            self._count_skipped(len(part) - len(taken))
            if len(taken):
                return taken
        condition = " that --where matches" if self._conditions else ""
        raise NoRows(f"{self.table.file} holds no rows{condition}.")

    def _matching(self, part: TableRows) -> TableRows:
        for index, wanted in self._conditions:
            taken = matching(part.column(index), wanted)
            part = part if taken.all() else part[np.flatnonzero(taken)]
        return part

    def _read(self, whole: TableRows) -> tuple[int, FileRows | None]:
        """The number of rows skipped, and the others. It runs on any thread."""
        part = self._matching(whole.parsed())
        if not len(part):
            return len(whole), None
        self._require_blank(part)
        if self._encoder:
            batch = self._from_texts(part)
        else:
            batch = self._from_vectors(part) if self._choice.whole else self._numbers.read(part)
        values, copied = self.beside.read(part, batch)
        places = part.places
        return len(whole) - len(part) + len(batch.skipped), FileRows(
            batch.vectors,
            places[batch.indices],
            batch.rows,
            values,
            [replace(one, index=int(places[one.index])) for one in batch.rejects],
            places[batch.skipped].tolist(),
            file=self.table.file,
            unit=self.table.unit,
            places=places,
            copied=copied,
        )

    def _from_vectors(self, part: TableRows) -> Rows:
        dtype = DTYPES[self._settings.dtype] if self._settings.dtype else None
        return self._unbroken(part, part.vectors(self._choice.vector[0], self.dim, dtype))

    def _from_texts(self, part: TableRows) -> Rows:
        texts = part.column(self._choice.beside[TEXT])

        def text_at(row: int) -> Any:
            if isinstance(text := texts[row], Reject):
                raise Skip if text == DELETED else text.at()
            return text

        return self._unbroken(part, TextReader(Path(None)).read_all(range(len(part)), text_at))

    def _unbroken(self, part: TableRows, batch: Rows) -> Rows:
        for reject in batch.rejects:
            if reject.reason == "malformed" and not self._settings.reject_bad_rows:
                raise broken_row(self.table, part.places[reject.index], reject)
        return batch

    def _require_blank(self, part: TableRows) -> None:
        for index in self._choice.blank:
            column = part.column(index)
            for row in np.flatnonzero(np.not_equal(column, np.array(None))).tolist():
                if as_text(column[row]):
                    raise KsharpError(
                        f"{self.table.where(part.places[row], index)}: found a value in a column "
                        "that has no name and starts empty. Mend the line, or give "
                        f"{excluding(self.table, [index], self._settings)}."
                    )
