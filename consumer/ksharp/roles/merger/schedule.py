"""When the merger publishes."""

import math

# While summaries keep coming, folding gets at least this many times what publishing took.
_REST_PER_SECOND_OF_WORK = 2.0
_QUIET_S = 1.0
_WAIT_FOR_PARTS_S = 1.0


class Schedule:
    """At each interval, later if slow solves would starve folding, and sooner the first time."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._next_s = math.inf
        self._rested_s = self._busy_s = -math.inf
        self._began_s: float | None = None
        self._caught_up = False

    def turned(self, now_s: float, had_records: bool) -> None:
        if self._next_s == math.inf:
            self._next_s = now_s + self._interval_s
        if self._began_s is not None:
            # A role reads no clock: the turn after a checkpoint tells how long that took.
            self._rested_s = now_s + _REST_PER_SECOND_OF_WORK * (now_s - self._began_s)
            self._busy_s, self._began_s = now_s, None
        if had_records:
            self._busy_s = now_s
        self._caught_up = not had_records

    def due(self, now_s: float, *, awaited: bool = False, mid_summary: bool = False) -> bool:
        """An awaited result is due as soon as the input pauses after a whole summary."""
        if mid_summary:
            # Workers' parts interleave, so there may never be a moment when all are whole.
            awaited, now_s = False, now_s - _WAIT_FOR_PARTS_S
        rested = now_s >= min(self._rested_s, self._busy_s + _QUIET_S)
        return (awaited and self._caught_up) or (now_s >= self._next_s and rested)

    def began(self, now_s: float) -> None:
        self._began_s = now_s
        self._next_s = now_s + self._interval_s
