"""What in a sample of readings is likely to name their source, for `check` to suggest."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from ksharp.core.rejects import Reject
from ksharp.decode.candidates import leaves
from ksharp.decode.paths import path_text
from ksharp.decode.ports import Format
from ksharp.runtime.records import Record

_SOURCE_NAME = re.compile(
    r"(host|device|sensor|server|node|machine|instance|pod|vehicle|meter|source)[-_.]?(id|name)?$",
    re.IGNORECASE,
)
_LEAST_REPEATS = 2  # of a key, on average; a key that never repeats names a record


def likely_source(records: Sequence[Record], form: Format) -> str | None:
    """As a value of --baseline-by: a field with a name such as `host`, or else the key."""
    values = defaultdict[str, set[object]](set)
    for record in records:
        with suppress(Reject):
            for steps, leaf in leaves(form.parse(record.value() or b"", record)):
                if type(leaf) in (str, int) and _SOURCE_NAME.search(path := path_text(steps)):
                    values[path].add(leaf)
    most = max(filter(str.isprintable, values), key=lambda path: len(values[path]), default="")
    if len(values[most]) > 1:
        return f"field:{most}"
    keys = [key for record in records if (key := record.key())]
    return "key" if 1 < len(set(keys)) <= len(keys) / _LEAST_REPEATS else None
