"""A text file as numbered lines, or as blocks of them."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np

from ksharp.errors import KsharpError
from ksharp.files.streams import FORMATS_READ, Stream
from ksharp.files.table import SAMPLE_ROWS, NoRows
from ksharp.limits import MAX_RECORD_BYTES
from ksharp.settings.files import FileSettings

Line = tuple[int, str]  # its number from 1, and its text

# A larger block spreads Python's work over more rows, and a smaller one stays in the cache.
BLOCK_BYTES = 2 * 2**20
# Blocks are this many times as large where lines are long, or are shared among models.
_WIDENING = 4
_LONG_LINE_BYTES = 2048

_UTF16 = re.compile(rb"\xff\xfe|\xfe\xff|\0?(?:[\t-~]\0){4}")
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x19]")


class Block(NamedTuple):
    """Valid UTF-8. Each line ends in a newline, unless it is past the limit and comes in parts."""

    first_line: int
    lines: int
    data: bytes


class Text:
    """The lines below --skip-rows: one at a time, and then the rest in blocks."""

    def __init__(self, stream: Stream, settings: FileSettings) -> None:
        try:
            b" ".decode(settings.encoding, "ignore")
        except LookupError as error:
            raise KsharpError(
                f"--encoding {settings.encoding!r} is unknown. Try utf-16."
            ) from error
        self._stream, self._settings = stream, settings
        self._blocks = self._numbered()
        self._data, self._at, self._number = b"", 0, 1  # the open block, and the place in it
        self._widening = 1

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Line:
        if self._at == len(self._data):
            (self._number, _, self._data), self._at = next(self._blocks), 0
        start, self._at = self._at, self._data.find(b"\n", self._at) + 1 or len(self._data)
        self._number += 1
        return self._number - 1, self._data[start : self._at].decode()

    def blocks(self) -> Iterator[Block]:
        """All that is not read yet. A slow pipe's lines do not wait for a full block."""
        if rest := self._data[self._at :]:
            yield self._whole(Block(self._number, _count_lines(rest), rest))
        yield from map(self._whole, self._blocks)

    def _whole(self, block: Block) -> Block:
        # Only its first line can be longer than a piece.
        if not 0 <= block.data.find(b"\n") <= MAX_RECORD_BYTES:
            raise _too_long(self._stream.name, block.first_line)
        return block

    def _numbered(self) -> Iterator[Block]:
        number, skip = 1, self._settings.skip_rows or 0
        try:
            for data in _at_line_ends(_with_newlines(self._in_utf8())):
                if number <= skip:
                    *skipped, data = data.split(b"\n", skip + 1 - number)
                    number += len(skipped)
                if data and number > skip:
                    self._check(number, data)
                    yield Block(number, lines := _count_lines(data), data)
                    number += lines
                    if len(data) > lines * _LONG_LINE_BYTES or self._settings.model_column:
                        self._widening = _WIDENING
        except UnicodeError as error:
            raise self._undecodable(number) from error

    def _in_utf8(self) -> Iterator[bytes]:
        """A byte that cannot be decoded stays invalid, so that `_check` finds its line."""
        pieces = iter(lambda: self._stream.read_some(BLOCK_BYTES * self._widening), b"")
        if not codecs.lookup(self._settings.encoding).name.startswith("utf-8"):
            texts = codecs.iterdecode(pieces, self._settings.encoding, "surrogateescape")
            pieces = (text.encode(errors="surrogatepass") for text in texts)
        yield next(pieces, b"").removeprefix(codecs.BOM_UTF8)
        yield from pieces

    def _check(self, number: int, data: bytes) -> None:
        if (at := data.find(b"\0")) >= 0:
            line = number + _count_lines(data[:at])
            raise _not_text(self._stream, f"line {line} holds a NUL character. Remove it.")
        try:
            if not data.isascii():
                data.decode()
        except UnicodeDecodeError as error:
            raise self._undecodable(number + _count_lines(data[: error.start])) from error

    def _undecodable(self, line: int) -> KsharpError:
        return _not_text(
            self._stream,
            f"line {line} is not {self._settings.encoding.removesuffix('-sig')} text. "
            "Name its encoding, as in --encoding cp1252, or mend the line.",
        )


def whole_lines(file: str, lines: Iterable[Line]) -> Iterator[Line]:
    for number, text in lines:
        if len(text) > MAX_RECORD_BYTES or not text.endswith("\n"):
            raise _too_long(file, number)
        yield number, text


def first_rows(file: str, rows: Iterator[Line]) -> list[Line]:
    if not (head := sample_of(rows)):
        raise NoRows(f"{file} holds no rows.")
    return head


def sample_of(rows: Iterator[Line]) -> list[Line]:
    """Take a sample from the front of `rows`. Its size never depends on timing."""
    head: list[Line] = []
    size = 0
    for row in rows:
        head.append(row)
        size += len(row[1])
        if is_sample(len(head), size):
            break
    return head


def is_sample(rows: int, characters: int) -> bool:
    """Whether this much of a file is enough to tell what its columns hold."""
    return rows >= SAMPLE_ROWS or characters > MAX_RECORD_BYTES // 4


def _with_newlines(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """CR LF and CR become LF."""
    after_cr = False
    for piece in pieces:
        piece, after_cr = piece.removeprefix(b"\n" * after_cr), piece.endswith(b"\r")
        yield piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in piece else piece


def _at_line_ends(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """The same bytes, cut after whole lines. A line past the limit is cut between characters."""
    rest = bytearray()
    for piece in pieces:
        end = piece.rfind(b"\n") + 1
        if not end and len(rest) > MAX_RECORD_BYTES:
            end = next((at for at in range(1, len(piece)) if piece[at] & 0xC0 != 0x80), len(piece))
        if end:
            yield b"".join((rest, memoryview(piece)[:end]))
            rest.clear()
        rest += memoryview(piece)[end:]
    if rest:
        yield bytes(rest) + b"\n"


def _count_lines(data: bytes) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def _too_long(file: str, line: int) -> KsharpError:
    return KsharpError(
        f"{file}, line {line} is longer than the limit of {MAX_RECORD_BYTES // 2**20} MiB. "
        "Put each row on a line of its own."
    )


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
