"""A timeline as a table with sparklines, and as rows for JSON or CSV."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from rich.console import Console, Group, RenderableType
from rich.text import Text

from ksharp.core.arrays import Ints
from ksharp.core.model.spikes import Spike
from ksharp.core.model.timeline import Timeline
from ksharp.report.plain_table import PlainTable
from ksharp.text import duration_text, printable, time_text

_MARKS, _ASCII_MARKS = " ▁▂▃▄▅▆▇█", " .,:-=+*#"
_OTHER_COLUMNS = 36  # characters
_LEAST_MARKS, _MOST_MARKS = 12, 96


class Count(NamedTuple):
    model: str
    cluster: int
    name: str
    start_ms: int
    end_ms: int  # exclusive
    count: int  # type: ignore[assignment]  # The field's name is public, and hides tuple.count.


def counts_of(model: str, timeline: Timeline, names: Mapping[int, str]) -> Iterator[Count]:
    """By time and then by cluster. A cluster has no row for a step in which it had no record."""
    edges_ms, ids = timeline.edges_ms.tolist(), timeline.ids.tolist()
    for step, counts in enumerate(timeline.counts.T.tolist()):
        for cluster, count in zip(ids, counts, strict=True):
            if count:
                name = names.get(cluster, "")
                yield Count(model, cluster, name, edges_ms[step], edges_ms[step + 1], count)


def timeline_table(
    model: str, timeline: Timeline, names: Mapping[int, str], spikes: Sequence[Spike]
) -> RenderableType:
    """The largest cluster first. Each sparkline has its own scale."""
    options = Console().options
    marks = _ASCII_MARKS if options.ascii_only else _MARKS
    even = timeline.uniform(
        int(np.clip(options.max_width - _OTHER_COLUMNS, _LEAST_MARKS, _MOST_MARKS))
    )
    totals = even.counts.sum(axis=1)
    table = PlainTable("id", "records", texts=[f"{_width(even)} a mark", "name"], cut=True)
    for at in np.argsort(-totals, kind="stable").tolist():
        cluster = int(even.ids[at])
        line = _sparkline(even.counts[at], marks)
        table.add_row(str(cluster), f"{totals[at]:,}", line, names.get(cluster, ""))
    period = _period(int(timeline.edges_ms[0]), int(timeline.edges_ms[-1]))
    headline = Text.assemble((printable(model), "bold"), f": {totals.sum():,} records, {period}")
    return Group(headline, table, *(_spike(spike, names) for spike in spikes))


def _period(start_ms: int, end_ms: int) -> str:
    return f"{time_text(start_ms, zone=False)} to {time_text(end_ms)}"


def _width(even: Timeline) -> str:
    seconds = int(even.edges_ms[1] - even.edges_ms[0]) // 1000
    return {60: "1 min", 3600: "1 h", 86_400: "1 day"}.get(seconds) or duration_text(seconds)


def _sparkline(counts: Ints, marks: str) -> str:
    """Only a step without records is blank."""
    heights = np.ceil(counts / max(1, counts.max()) * (len(marks) - 1)).astype(int)
    return "".join(marks[height] for height in heights.tolist())


def _spike(spike: Spike, names: Mapping[int, str]) -> Text:
    name = printable(names.get(spike.cluster, ""))
    return Text.assemble(
        ("\nSpike", "bold"),
        f" in {spike.cluster} ({name})\n" if name else f" in {spike.cluster}\n",
        f"  {spike.records:,} records where {spike.expected:,.0f} are usual, ",
        _period(spike.start_ms, spike.end_ms),
    )
