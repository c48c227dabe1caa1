"""A text file as numbered lines, and its rows in batches of bounded size."""

import io
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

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


def read_text(stream: Stream, settings: FileSettings) -> Iterator[Line]:
    """The lines below --skip-rows, with their ends. One past the limit comes in several parts."""
    try:
        text = io.TextIOWrapper(stream.bytes, settings.encoding, errors="surrogateescape")
    except LookupError as error:
        raise KsharpError(f"--encoding {settings.encoding!r} is unknown. Try utf-16.") from error
    stream.resources.enter_context(text)
    number, skipped = 1, settings.skip_rows or 0
    try:
        while line := text.readline(MAX_RECORD_BYTES + 1):
            if number > skipped:
                if "\0" in line:
                    raise _not_text(stream, f"line {number} holds a NUL character. Remove it.")
                line.encode()  # Fails on a byte that could not be decoded.
                yield number, line
            number += line.endswith("\n")
    except UnicodeError as error:
        raise _not_text(
            stream,
            f"line {number} is not {settings.encoding.removesuffix('-sig')} text. "
            "Name its encoding, as in --encoding cp1252, or mend the line.",
        ) from error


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
        if len(head) == SAMPLE_ROWS or size > MAX_RECORD_BYTES // 4:
            break
    if not head:
        raise NoRows(f"{file} holds no rows.")
    return head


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
