"""Warnings of rejected records: the first at once, and then one a minute."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Mapping

log = logging.getLogger(__name__)

_BETWEEN_WARNINGS_S = 60.0


class RejectLog:
    def __init__(self, role: str, steady_s: Callable[[], float]) -> None:
        self._role = role
        self._steady_s = steady_s
        self._untold: Counter[str] = Counter()
        self._next_s = -math.inf

    def add(self, rejects: Mapping[str, int]) -> None:
        """Call it with no rejects too, so that the last ones are told."""
        self._untold.update(rejects)
        if self._untold.total() and self._steady_s() >= self._next_s:
            reasons = ", ".join(f"{n:,} as {reason}" for reason, n in self._untold.most_common())
            log.warning("the %s rejected records: %s. See `ksharp rejects`", self._role, reasons)
            self._untold.clear()
            self._next_s = self._steady_s() + _BETWEEN_WARNINGS_S
