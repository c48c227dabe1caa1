"""Outliers grouped into incidents: a source, and a stretch of time in which they kept coming."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ksharp.core.model.labels import Cause
from ksharp.core.points import DEFAULT_MODEL
from ksharp.units import MINUTE_MS

GAP_MS = 30 * MINUTE_MS  # outliers of one source that are no further apart are one incident
_FIELDS = 3
_LEAST_SHARE_OF_FIRST = 0.2  # a field with less of the blame than this is not named


@dataclass(eq=False)
class Incident:
    source: str | None
    start_ms: int  # 0 without times
    end_ms: int
    count: int = 0
    worst_score: float = 0.0
    blame: Counter[str] = field(default_factory=Counter)  # by field, the sum of its shares

    @property
    def fields(self) -> list[str]:
        """Those that contribute most."""
        ranked = self.blame.most_common(_FIELDS)
        return [name for name, blame in ranked if blame >= _LEAST_SHARE_OF_FIRST * ranked[0][1]]

    def absorb(self, other: "Incident") -> None:
        self.start_ms = min(self.start_ms, other.start_ms)
        self.end_ms = max(self.end_ms, other.end_ms)
        self.count += other.count
        self.worst_score = max(self.worst_score, other.worst_score)
        self.blame.update(other.blame)


class Incidents:
    """Outliers may come in any order. Without times, a source has an incident for each field."""

    def __init__(self) -> None:
        self._by_source: dict[tuple[str | None, str], list[Incident]] = defaultdict(list)

    def __iter__(self) -> Iterator[Incident]:
        """The earliest first."""
        incidents = (one for listed in self._by_source.values() for one in listed)
        return iter(sorted(incidents, key=lambda one: (one.start_ms, -one.count, one.source or "")))

    def add(self, source: str | None, time_ms: int, score: float, why: Sequence[Cause]) -> None:
        blame: Any = {cause.name: cause.share for cause in why}
        new = Incident(source, time_ms, time_ms, 1, score, Counter(blame))
        listed = self._by_source[source, why[0].name if why and not time_ms else ""]
        at = bisect_left(listed, time_ms - GAP_MS, key=lambda one: one.end_ms)
        near = [one for one in listed[at : at + 2] if one.start_ms <= time_ms + GAP_MS]
        first, *others = *near, new
        for other in others:
            first.absorb(other)
        listed[at : at + len(near)] = [first]

    def forget(self, before_ms: int) -> None:
        """Those that ended earlier."""
        for key, listed in list(self._by_source.items()):
            listed[:] = [one for one in listed if one.end_ms >= before_ms]
            if not listed:
                del self._by_source[key]


def source_name(
    source: str | None, model: str | None, kept: Mapping[str, Any], key: bytes | str | None
) -> str | None:
    """What --baseline-by names; or else the model, the one field of --keep, or the key."""
    if source or model not in (None, DEFAULT_MODEL):
        return source or model
    if len(kept) == 1 and (value := next(iter(kept.values()))) is not None:
        return str(value)
    return (key.decode(errors="replace") if isinstance(key, bytes) else key) or None
