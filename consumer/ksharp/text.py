"""Text for people to read: users' own made safe for a terminal, and lengths of time."""

_UNITS = (("days", 86_400), ("h", 3600), ("min", 60))


def printable(text: str) -> str:
    """With control characters spelled out, so that a terminal does not obey them."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def unit_for(seconds: float) -> tuple[str, int]:
    """The largest unit of which there are two or more, and its seconds."""
    return next((unit for unit in _UNITS if seconds >= 2 * unit[1]), ("s", 1))


def duration_text(seconds: float) -> str:
    unit, unit_s = unit_for(seconds)
    return f"{max(0, seconds) / unit_s:,.0f} {unit}"
