"""Sweeps: empty writes that let the brokers finish erasing a dropped model.

A broker neither compacts nor deletes a topic's newest segment, and closes that only on a write
that comes `segment.ms` later. So after a drop the merger writes at doubling ages, whatever the
topics' settings are, and even if the pipeline is idle.
"""

from ksharp.names import Names
from ksharp.roles.output import empty_summary
from ksharp.runtime.records import Output
from ksharp.stored.centers import SWEEP_KEY
from ksharp.stored.state.ledger import Ledger, Sweeping
from ksharp.units import DAY_MS

_FIRST_AGE_MS = 5_000
_LAST_AGE_MS = 30 * DAY_MS


def swept_by_ms(age_ms: int) -> int | None:
    """How long after a drop a sweep of at least this age has come. None if there is none."""
    return max(2 * age_ms, age_ms + _FIRST_AGE_MS) if age_ms <= _LAST_AGE_MS else None


def begin_sweeping(ledger: Ledger, wall_ms: int) -> None:
    due_ms = wall_ms + _FIRST_AGE_MS
    if ledger.sweeping:
        due_ms = min(due_ms, ledger.sweeping.due_ms)
    ledger.sweeping = Sweeping(wall_ms, due_ms)


def sweep_is_due(ledger: Ledger, wall_ms: int) -> bool:
    return ledger.sweeping is not None and wall_ms >= ledger.sweeping.due_ms


def sweep(ledger: Ledger, wall_ms: int, names: Names, *, history: bool) -> list[Output]:
    """The records of a sweep, if one is due. Its commit writes to the state and progress too."""
    if ledger.sweeping is None or not sweep_is_due(ledger, wall_ms):
        return []
    age_ms = wall_ms - ledger.sweeping.dropped_ms
    ledger.sweeping.due_ms = wall_ms + max(age_ms, _FIRST_AGE_MS)
    if age_ms > _LAST_AGE_MS:
        ledger.sweeping = None
    compacted = [names.centers, names.history] if history else [names.centers]
    return [
        *(Output(topic, SWEEP_KEY, None, partition=0) for topic in compacted),
        empty_summary(ledger.spec, names.summaries, 0),
    ]
