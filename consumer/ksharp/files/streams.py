"""A file or standard input as a stream of bytes, decompressed, and its format."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import select
import shutil
import sys
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from ksharp.errors import KsharpError
from ksharp.settings.files import FileFormat
from ksharp.text import printable

STDIN = "-"
FORMATS_READ = "ksharp reads CSV, JSON, Parquet, Arrow, .npy, .npz and .fvecs"

_PATIENCE_S = 1.0  # how long the lines of a slow pipe wait for a full batch
_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh[1-9]1AY": bz2, b"\xfd7zXZ": lzma}
_MAGIC: dict[bytes, FileFormat] = {
    b"\x93NUMPY": "npy",
    b"PK\x03\x04": "npz",
    b"PAR1": "parquet",
    b"ARROW1\0": "arrow",
    b"\xff\xff\xff\xff": "arrow",
}
# Not Postgres's {1,2}, numpy's [1. 2.], or a list that other fields follow.
_JSON_START = re.compile(rb'\s*(\{\s*("|$)|"\{\\"|\[(?!\s*[-+.\de]+ +[-\d]|[-+.\de, ]+\][\t;|]\S))')
_SUFFIXES: dict[str, FileFormat] = {
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".arrow", ".feather"), "arrow"),
    ".parquet": "parquet",
    ".npy": "npy",
    ".npz": "npz",
    ".fvecs": "fvecs",
}


class Stream:
    """Whatever a reader opens on top of it goes on `resources`, and closes with it."""

    def __init__(self, path: Path, resources: ExitStack, threads: int = 1) -> None:
        piped = str(path) == STDIN
        self.name = display_name(path)
        self.resources = resources
        self._suffix = Path(re.sub(r"\.(gz|bz2|xz)$", "", path.name.lower())).suffix
        self._raw: Any = sys.stdin.buffer if piped else resources.enter_context(path.open("rb"))
        self._size = None if piped or not path.is_file() else path.stat().st_size
        self.bytes: Any = self._raw if hasattr(self._raw, "peek") else io.BufferedReader(self._raw)
        self.is_pipe = not self._raw.seekable()
        # Reading ahead would hold back a pipe's rows until more come.
        self.threads = 1 if self.is_pipe else threads
        for magic, library in _COMPRESSIONS.items():
            if re.match(magic, self.bytes.peek(8)):
                self.bytes = resources.enter_context(library.open(self.bytes))
        self.start: bytes = self.bytes.peek(8)[:1024]

    def format(self) -> FileFormat:
        for magic, found in _MAGIC.items():
            if self.start.startswith(magic):
                return found
        is_json = _JSON_START.match(self.start.removeprefix(codecs.BOM_UTF8))
        return _SUFFIXES.get(self._suffix, "jsonl" if is_json else "csv")

    def read_some(self, size: int) -> bytes:
        """That many bytes, or what a slow pipe gives in about a second. Empty at the end."""
        if not (self.is_pipe and os.name == "posix"):  # Only POSIX can wait on a pipe.
            return bytes(self.bytes.read(size))
        pieces = [self.bytes.read1(size)]
        due_s = time.monotonic() + _PATIENCE_S
        while pieces[-1] and (size := size - len(pieces[-1])):
            wait_s = due_s - time.monotonic()
            if wait_s <= 0 or not select.select([self._raw], [], [], wait_s)[0]:
                break
            pieces.append(self.bytes.read1(size))
        return b"".join(pieces)

    def share_read(self) -> float | None:
        return self._raw.tell() / self._size if self._size else None

    def seekable(self) -> IO[bytes]:
        """The same bytes on disk, for a format that cannot be read from front to back."""
        on_disk: IO[bytes] = self.bytes
        return on_disk if self._size and on_disk is self._raw else self.spool(on_disk)

    def spool(self, source: IO[bytes]) -> IO[bytes]:
        """A temporary file with the rest of `source`."""
        copy = self.resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(source, copy)
        copy.seek(0)
        return copy


def display_name(path: Path) -> str:
    return "standard input" if str(path) == STDIN else printable(str(path))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure of the disk or of an archive into a message."""
    try:
        yield
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as error:
        raise KsharpError(
            f"{display_name(path)} is damaged or cut short ({error}). Copy or write it again."
        ) from error
    except OSError as error:
        raise KsharpError(
            f"Cannot read {display_name(path)}: {error.strerror or error}."
        ) from error
