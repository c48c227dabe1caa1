"""A text file as numbered lines, in batches of bounded size."""

import io
from collections.abc import Callable, Iterable, Iterator

from ksharp.errors import KsharpError
from ksharp.files.blocks import BLOCK_BYTES, MAX_BLOCK_ROWS
from ksharp.files.streams import Stream
from ksharp.files.tables.table import SAMPLE_ROWS
from ksharp.limits import MAX_RECORD_BYTES
from ksharp.settings.files import FileSettings

Line = tuple[int, str]  # its number from 1, and its text with no line end


def read_lines(stream: Stream, settings: FileSettings) -> Iterator[Line]:
    """All the lines below --skip-rows."""
    try:
        text = io.TextIOWrapper(stream.bytes, settings.encoding, errors="surrogateescape")
    except LookupError as error:
        raise KsharpError(f"--encoding {settings.encoding!r} is unknown. Try utf-16.") from error
    stream.resources.enter_context(text)
    number = 1
    try:
        while line := text.readline(MAX_RECORD_BYTES + 1):
            if len(line) > MAX_RECORD_BYTES:
                raise KsharpError(
                    f"{stream.name}, line {number} is longer than the limit of "
                    f"{MAX_RECORD_BYTES // 2**20} MiB. Put each row on a line of its own."
                )
            if number > (settings.skip_rows or 0):
                if "\0" in line:
                    raise UnicodeError
                line.encode()  # Fails on a byte that could not be decoded.
                yield number, line.removesuffix("\n")
            number += 1
    except UnicodeError as error:
        raise KsharpError(
            f"{stream.name}, line {number} is not {settings.encoding.removesuffix('-sig')} text. "
            "Give its --encoding, such as cp1252 or utf-16, or if it is binary, its --file-format."
        ) from error


def batches(stream: Stream, lines: Iterable[Line]) -> Iterator[list[Line]]:
    return _batches(lines, MAX_BLOCK_ROWS, stream.is_due)


def _batches(
    lines: Iterable[Line], most_rows: int, is_due: Callable[[int], bool]
) -> Iterator[list[Line]]:
    batch: list[Line] = []
    size = 0
    for line in lines:
        batch.append(line)
        size += len(line[1])
        if size >= BLOCK_BYTES // 2 or len(batch) == most_rows or is_due(line[0]):
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def first_lines(file: str, lines: Iterator[Line]) -> list[Line]:
    """Take a sample from the front of `lines`. Its size never depends on timing."""
    head = next(_batches(lines, SAMPLE_ROWS, lambda _: False), [])
    if not any(text.strip() for _, text in head):
        raise KsharpError(f"{file} holds no rows.")
    return head
