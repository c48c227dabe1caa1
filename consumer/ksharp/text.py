"""Text for people to read: users' own made safe for a terminal, times and counts."""

from datetime import UTC, datetime
from itertools import pairwise

_JOINERS = "\u200c\u200d"
_UNITS = (("days", 86_400), ("h", 3600), ("min", 60))


def printable(text: str) -> str:
    """With control characters spelled out, so that a terminal does not obey them.

    Joiners stay after a character beyond Latin-1: Persian, Indic scripts and emoji need them.
    """
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or (char in _JOINERS and before > "\xff") else ascii(char)[1:-1]
        for before, char in pairwise(f" {text}")
    )


def unit_for(seconds: float) -> tuple[str, int]:
    """The largest unit of which there are two or more, and its seconds."""
    return next((unit for unit in _UNITS if seconds >= 2 * unit[1]), ("s", 1))


def duration_text(seconds: float) -> str:
    unit, unit_s = unit_for(seconds)
    return f"{max(0, seconds) / unit_s:,.0f} {unit}"


def time_text(time_ms: int, *, zone: bool = True) -> str:
    return f"{datetime.fromtimestamp(time_ms / 1000, UTC):%F %R}" + " UTC" * zone


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)
