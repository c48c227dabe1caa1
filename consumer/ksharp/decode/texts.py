"""Under `--embed`, a record gives one text, and the model gives its vector."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.admit import Rows
from ksharp.core.rejects import Reject
from ksharp.decode.decoder import BatchDecoder
from ksharp.decode.paths import Path
from ksharp.decode.ports import Format
from ksharp.decode.rejects import Skip
from ksharp.decode.vectors import UNCHANGED, VectorReader
from ksharp.embed.encoder import Encoder
from ksharp.embed.stage import embedded
from ksharp.runtime.records import Record

_NO_NUMBERS = np.empty((1, 0), np.float32)


class TextFormat(Format):
    """The whole value is the text."""

    syntax = None

    def parse(self, value: bytes, record: Record) -> str:
        try:
            return value.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise Reject("malformed", f"expected UTF-8, found an {error.reason}") from None


class TextReader(VectorReader):
    """Gives a row of no numbers for each record that has the text's field."""

    def __init__(self, path: Path) -> None:
        super().__init__(0, path, [], None)

    def read(self, document: Any) -> tuple[NDArray[Any], None]:
        if type(text := self.path.find(document)) is str and text == UNCHANGED.decode():
            raise Skip
        return _NO_NUMBERS, None


@dataclass(frozen=True)
class TextDecoder(BatchDecoder):
    encoder: Encoder = field(kw_only=True)

    def read(self, records: Sequence[Record]) -> Rows:
        return embedded(super().read(records), self.encoder)

    def hint(self, rejects: Sequence[Reject]) -> str:
        return super().hint(rejects).replace("--field or --fields", "--text-field")
