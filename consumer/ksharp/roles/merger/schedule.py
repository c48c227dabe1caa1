"""When the merger publishes, and how much work it puts into that."""

import math

# While summaries keep coming, folding gets at least this many times what publishing took.
_REST_PER_SECOND_OF_WORK = 2.0
_SHARE_OF_INTERVAL = 0.3  # that one emit aims to take
_LEAST_BUDGET_S = 1.0
_FIRST_ALLOWANCE = 1000.0  # about a hundred small models
_MOST_GROWTH = 4.0
# After a slow emit the client must fetch again, so polls can be empty for this long in a backlog.
_REFETCH_S = 1.0
_WAIT_FOR_PARTS_S = 1.0


class Schedule:
    """At each interval, later if slow solves would starve folding, and sooner if the input allows.

    `allowance` is the work, in `backlog.work_of`'s unit, that has lately fitted the time budget.
    """

    def __init__(self, interval_s: float) -> None:
        self.allowance = _FIRST_ALLOWANCE
        self._interval_s = interval_s
        self._budget_s = max(_LEAST_BUDGET_S, _SHARE_OF_INTERVAL * interval_s)
        self._next_s = math.inf
        self._rested_s = self._records_s = self._ended_s = -math.inf
        self._emit: tuple[float, float] | None = None  # its start and work, until the next turn
        self._first_records_s = -math.inf  # since the last emit
        self._caught_up = False

    def turned(self, now_s: float, had_records: bool) -> None:
        if self._next_s == math.inf:
            self._next_s = now_s + self._interval_s
        if self._emit:
            # A role reads no clock: the turn after a checkpoint tells how long that took.
            (began_s, work), self._emit = self._emit, None
            self._learn(work, now_s - began_s)
            self._rested_s = now_s + _REST_PER_SECOND_OF_WORK * (now_s - began_s)
            self._ended_s = now_s
        if had_records:
            self._records_s = now_s
            if self._first_records_s == -math.inf:
                self._first_records_s = now_s
        fetching = self._records_s >= self._ended_s or now_s >= self._ended_s + _REFETCH_S
        self._caught_up = fetching and not had_records

    def due(
        self,
        now_s: float,
        *,
        awaited: bool = False,
        behind: bool = False,
        mid_summary: bool = False,
    ) -> bool:
        """An `awaited` result is due as soon as the input pauses after a whole summary.

        Once the input has been quiet for an interval, a merger that is `behind` takes no rest.
        """
        if self._emit:
            return False
        if mid_summary:
            # Workers' parts interleave, so there may never be a moment when all are whole. The
            # wait counts from the first part too, or an idle merger would be overdue at once.
            awaited, now_s = False, now_s - _WAIT_FOR_PARTS_S
            if now_s < self._first_records_s:
                return False
        quiet = now_s >= max(self._records_s + self._interval_s, self._ended_s + _REFETCH_S)
        if now_s >= self._next_s and (quiet or now_s >= self._rested_s):
            return True
        return (awaited and self._caught_up) or (behind and quiet)

    def began(self, now_s: float, work: float = 0.0) -> None:
        self._emit, self._first_records_s = (now_s, work), -math.inf
        self._next_s = now_s + self._interval_s

    def _learn(self, work: float, took_s: float) -> None:
        """A short emit that had little to do says nothing of the speed."""
        if work >= self.allowance or (work and took_s > self._budget_s):
            self.allowance = work * self._budget_s / max(took_s, self._budget_s / _MOST_GROWTH)
