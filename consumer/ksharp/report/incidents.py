"""Incidents, as lines for a terminal and as JSON."""

from collections.abc import Sequence
from typing import Any

from ksharp.core.model.incidents import Incident
from ksharp.text import duration_text, printable, time_text
from ksharp.units import DAY_MS

_LEAST_SOURCE_WIDTH = 16
_LONG_INCIDENT = 3  # outliers; shorter ones are mostly chance
_LAST_MS = 253_402_300_799_999  # the last that a date can hold


def incident_json(incident: Incident) -> dict[str, Any]:
    return {
        "source": incident.source,
        "start_ms": incident.start_ms or None,
        "end_ms": incident.end_ms or None,
        "count": incident.count,
        "worst_score": round(incident.worst_score, 3),
        "fields": incident.fields,
    }


def incident_lines(incidents: Sequence[Incident], *, heading: bool = True) -> list[str]:
    """Columns keep their places from one call to the next, unless a source's name is long."""
    rows = [("source", "start (UTC)", "end", "count", "worst", "fields")] * heading
    rows += [
        (
            printable(one.source or "-"),
            _time_cell(one.start_ms),
            _time_cell(one.end_ms),
            f"{one.count:,}",
            f"{one.worst_score:.3g}",
            printable(", ".join(one.fields)),
        )
        for one in incidents
    ]
    width = max([_LEAST_SOURCE_WIDTH, *(len(row[0]) for row in rows)])
    return [
        f"{source:{width}}  {start:16}  {end:16}  {count:>6}  {worst:>6}  {fields}"
        for source, start, end, count, worst, fields in rows
    ]


def incidents_summary(incidents: Sequence[Incident], span_ms: int) -> str:
    """`span_ms` is the event time that was searched, or 0 if that is not known."""
    if not incidents:
        return "No incidents."
    sources, outliers = len({one.source for one in incidents}), sum(one.count for one in incidents)
    text = f"Incidents: {len(incidents):,}. Sources: {sources:,}. Outliers: {outliers:,}."
    if not span_ms:
        return text
    long = sum(one.count >= _LONG_INCIDENT for one in incidents)
    rates = (f"{count * DAY_MS / span_ms:,.1f}" for count in (len(incidents), long))
    return (
        f"{text} Over {duration_text(span_ms / 1000)}, that is {next(rates)} incidents a day, "
        f"and {next(rates)} of {_LONG_INCIDENT} outliers or more."
    )


def _time_cell(time_ms: int) -> str:
    return time_text(time_ms, zone=False) if 0 < time_ms <= _LAST_MS else "-"
