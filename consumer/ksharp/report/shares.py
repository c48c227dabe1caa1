"""Each cluster's share of the weight over a model's past results, as lines on a chart."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ksharp.report.axes import Axis
from ksharp.stored.document import Document
from ksharp.text import unit_for

_MOST_LINES = 60
_LABEL_PX = 13


@dataclass(frozen=True)
class Line:
    id: int
    points: list[tuple[float, float]]
    named: bool  # there is room for its id at its end


@dataclass(frozen=True)
class Shares:
    x: Axis
    y: Axis
    lines: list[Line]
    clusters: int  # of which the lines are those with the highest peaks
    results: int


def draw_shares(documents: Iterable[Document]) -> Shares | None:
    """None without two results. A line runs from its cluster's birth to its retirement."""
    by_id = defaultdict(list)
    for document in documents:
        for cluster in document.clusters:
            share = 100 * cluster.weight / document.weight
            by_id[cluster.id].append((document.made_ms or 0, share))
    times_ms = {time_ms for points in by_id.values() for time_ms, _ in points}
    if len(times_ms) < 2:
        return None
    peaks = {cluster: max(share for _, share in points) for cluster, points in by_id.items()}
    length_s = (max(times_ms) - min(times_ms)) / 1000
    unit, unit_s = unit_for(length_s)
    x = Axis(-length_s / unit_s, 0, 64, 1044, f"Time from the newest result ({unit})")
    y = Axis(0, 1.05 * max(peaks.values()), 256, 12, "Share of the weight (%)")
    lines: list[Line] = []
    for cluster_id in sorted(peaks, key=lambda one: -peaks[one])[:_MOST_LINES]:
        made_ms, shares = np.array(sorted(by_id[cluster_id])).T
        ages = (made_ms - max(times_ms)) / (1000 * unit_s)
        points = list(zip(x.place(ages), y.place(shares), strict=True))
        gaps = (np.abs(np.subtract(line.points[-1], points[-1])) for line in lines if line.named)
        named = all(across > 3 * _LABEL_PX or up > _LABEL_PX for across, up in gaps)
        lines.append(Line(cluster_id, points, named))
    return Shares(x, y, lines, len(by_id), len(times_ms))
