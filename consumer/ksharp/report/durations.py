"""A length of time in a few characters."""

_UNITS = (("days", 86_400), ("h", 3600), ("min", 60))


def span(seconds: float) -> str:
    """In the largest unit of which there are two or more."""
    unit, size_s = next((unit for unit in _UNITS if seconds >= 2 * unit[1]), ("s", 1))
    return f"{max(0, seconds) / size_s:,.0f} {unit}"
