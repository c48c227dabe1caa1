"""A text file as numbered lines, and its rows in batches of bounded size."""

import io
import re
from collections.abc import Iterable, Iterator
from typing import Any, Self, TypeVar

from ksharp.errors import KsharpError
from ksharp.files.streams import FORMATS_READ, Stream
from ksharp.files.table import BATCH_BYTES, MAX_BATCH_ROWS, SAMPLE_ROWS, NoRows
from ksharp.limits import MAX_RECORD_BYTES
from ksharp.settings.files import FileSettings

Line = tuple[int, str]  # its number from 1, and its text
# A line's number and text, and whatever was made of them.
Numbered = TypeVar("Numbered", bound=tuple[int, str, *tuple[Any, ...]])

_UTF16 = re.compile(rb"\xff\xfe|\xfe\xff|\0?(?:[\t-~]\0){4}")
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x19]")


class Text:
    """The lines below --skip-rows, with their ends, one at a time or in blocks."""

    def __init__(self, stream: Stream, settings: FileSettings) -> None:
        try:
            text = io.TextIOWrapper(stream.bytes, settings.encoding, errors="surrogateescape")
        except LookupError as error:
            raise KsharpError(
                f"--encoding {settings.encoding!r} is unknown. Try utf-16."
            ) from error
        self._text = stream.resources.enter_context(text)
        self._stream, self._settings = stream, settings
        self._number = 1

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Line:
        """A line past the limit comes in several parts."""
        while self._number <= (self._settings.skip_rows or 0) and (skipped := self._read(0)):
            self._number += skipped.endswith("\n")
        if not (line := self._read(0)):
            raise StopIteration
        return self._checked(line)

    def blocks(self) -> Iterator[Line]:
        """Whole lines, under the first one's number. A slow pipe's do not wait for a full block."""
        if self._stream.is_pipe:
            for lines in batches(whole_lines(self._stream.name, self), self._stream):
                yield lines[0][0], "".join(text for _, text in lines)
        while block := self._read(BATCH_BYTES // 2):
            numbered = self._checked(block)
            last = block[block.rfind("\n", 0, -1) + 1 :]
            next(whole_lines(self._stream.name, [(self._number - last.endswith("\n"), last)]))
            yield numbered

    def _read(self, characters: int) -> str:
        """That many characters, and the rest of the line."""
        try:
            return self._text.read(characters) + self._text.readline(MAX_RECORD_BYTES + 1)
        except UnicodeError as error:
            raise self._undecodable(self._number) from error

    def _checked(self, text: str) -> Line:
        number = self._number
        if (at := text.find("\0")) >= 0:
            line = number + text.count("\n", 0, at)
            raise _not_text(self._stream, f"line {line} holds a NUL character. Remove it.")
        try:
            if not text.isascii():
                text.encode()  # Fails on a byte that could not be decoded.
        except UnicodeEncodeError as error:
            raise self._undecodable(number + text.count("\n", 0, error.start)) from error
        self._number += text.count("\n")
        return number, text

    def _undecodable(self, line: int) -> KsharpError:
        return _not_text(
            self._stream,
            f"line {line} is not {self._settings.encoding.removesuffix('-sig')} text. "
            "Name its encoding, as in --encoding cp1252, or mend the line.",
        )


def whole_lines(file: str, lines: Iterable[Line]) -> Iterator[Line]:
    for number, text in lines:
        if len(text) > MAX_RECORD_BYTES:
            raise KsharpError(
                f"{file}, line {number} is longer than the limit of "
                f"{MAX_RECORD_BYTES // 2**20} MiB. Put each row on a line of its own."
            )
        yield number, text


def batches(
    rows: Iterable[Numbered], stream: Stream | None, most_rows: int = MAX_BATCH_ROWS
) -> Iterator[list[Numbered]]:
    batch: list[Numbered] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += len(row[1])
        # Parsed, text takes about eight times the room.
        if 8 * size >= BATCH_BYTES or len(batch) == most_rows or (stream and stream.is_due(row[0])):
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def first_rows(file: str, rows: Iterator[Numbered]) -> list[Numbered]:
    """Take a sample from the front of `rows`. Its size never depends on timing."""
    head: list[Numbered] = []
    size = 0
    for row in rows:
        head.append(row)
        size += len(row[1])
        if is_sample(len(head), size):
            break
    if not head:
        raise NoRows(f"{file} holds no rows.")
    return head


def is_sample(rows: int, characters: int) -> bool:
    """Whether this much of a file is enough to tell what its columns hold."""
    return rows >= SAMPLE_ROWS or characters > MAX_RECORD_BYTES // 4


def _not_text(stream: Stream, fault: str) -> KsharpError:
    """The line's fault, unless the start of the file shows another."""
    if _UTF16.match(stream.start):
        return KsharpError(f"{stream.name} seems to need --encoding utf-16.")
    if len(_CONTROL.findall(stream.start)) > min(2, len(stream.start) // 100):
        return KsharpError(
            f"{stream.name} is binary, in a format that is not read. {FORMATS_READ}. "
            "Convert it, or if it is .fvecs, give --file-format fvecs."
        )
    return KsharpError(f"{stream.name}, {fault}")
