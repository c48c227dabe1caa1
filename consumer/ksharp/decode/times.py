"""Which field of a sample is likely to be its event time, for `check` to suggest."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ksharp.core.admit import MILLISECONDS, as_number, as_times_ms
from ksharp.core.deferred import objects
from ksharp.core.rejects import Reject
from ksharp.decode.candidates import last_step, leaves
from ksharp.decode.paths import EVERY, path_text
from ksharp.decode.ports import Format
from ksharp.runtime.records import Record

# The likeliest first. Others, such as birth_date or expires_at, are not when the event was.
_NAMES = (
    re.compile(r"@?(event_?)?(ts|(date_?)?time(_?stamp)?|epoch)(_?[mun]?s|_unix_nano)?"),
    re.compile(r"date|(created|occurred|measured|observed|recorded|sent|published)(_at|_on)?"),
)
_EARLIEST_MS = 946_684_800_000  # the year 2000; from then to now, a number fits only one unit
_AHEAD_MS = 86_400_000  # a local time with no zone may seem to lie this far ahead
_COMMON = 0.9  # the share of the records that must have it


class TimeField(NamedTuple):
    path: str
    unit: str | None  # None unless it is a number


def likely_time(records: Sequence[Record], form: Format, now_ms: int) -> TimeField | None:
    """A field that is named like an event's time, and holds one in nearly every record."""
    columns, parsed = defaultdict[tuple[int, int, str], list[Any]](list), 0
    for record in records:
        with suppress(Reject):
            document = form.parse(record.value() or b"", record)
            parsed += 1
            for steps, leaf in leaves(document):
                name = last_step(path := path_text(steps))
                ranks = [rank for rank, names in enumerate(_NAMES) if names.fullmatch(name)]
                if ranks and EVERY not in steps and path.isprintable():
                    columns[ranks[0], len(steps), path].append(leaf)
    for (*_, path), values in sorted(columns.items()):
        for unit in MILLISECONDS:
            times_ms = as_times_ms(objects(values), unit)
            likely = (times_ms >= _EARLIEST_MS) & (times_ms <= now_ms + _AHEAD_MS)
            if likely.sum() >= _COMMON * parsed:
                is_number = as_number(values[likely.argmax()]) is not None
                return TimeField(path, unit if is_number else None)
    return None
