"""A length of time in a few characters."""

_UNITS = (("days", 86_400), ("h", 3600), ("min", 60))


def unit_for(seconds: float) -> tuple[str, int]:
    """The largest unit of which there are two or more, and its seconds."""
    return next((unit for unit in _UNITS if seconds >= 2 * unit[1]), ("s", 1))


def span(seconds: float) -> str:
    unit, unit_s = unit_for(seconds)
    return f"{max(0, seconds) / unit_s:,.0f} {unit}"
