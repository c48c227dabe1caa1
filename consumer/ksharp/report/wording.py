"""How the table and the page put a document's examples, trends and emerging groups in words."""

import math

from msgspec import UNSET

from ksharp.stored.document import Cluster, Document, EmergingGroup
from ksharp.text import time_text

RISING, FALLING = "▲", "▼"
# A share has changed if by this factor, and by this many standard errors of the recent records.
_LEAST_RATIO = 1.25
_STANDARD_ERRORS = 3.5


def has_times(document: Document) -> bool:
    """Without times, "recent" only means late in a file, which is rarely worth showing."""
    return document.made_ms is not UNSET or document.time_ms is not UNSET


def trend(cluster: Cluster, document: Document) -> str:
    """RISING, FALLING, or empty where the recent share differs by no more than chance."""
    if cluster.recent_share is UNSET or not has_times(document):
        return ""
    overall = min(cluster.weight / document.weight, 1)
    return trend_of(cluster.recent_share, overall, document.recent_records or 0)


def trend_of(recent: float, overall: float, records: float) -> str:
    # On this scale a share's standard error is the same for small clusters as for large.
    change = 2 * (math.asin(math.sqrt(recent)) - math.asin(math.sqrt(overall)))
    # The scale overstates the fall of a cluster that expects only a few records.
    errors = abs(change) * math.sqrt(records) - 1 / math.sqrt(1 + records * min(recent, overall))
    if errors < _STANDARD_ERRORS or max(recent, overall) < _LEAST_RATIO * min(recent, overall):
        return ""
    return RISING if change > 0 else FALLING


def emerging_groups(document: Document) -> list[EmergingGroup]:
    return document.emerging if has_times(document) else []


def group_facts(group: EmergingGroup) -> str:
    facts = f"{group.count:,} records"
    if group.first_seen_ms is None:
        return facts
    return f"{facts} since {time_text(group.first_seen_ms)}"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"
