"""Rows from files become points, or are rejected by reason."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ksharp.core.arrays import Ints, Mask
from ksharp.core.points import Points
from ksharp.core.space import Space
from ksharp.decode.outcomes import Reason
from ksharp.files.blocks import FileRows
from ksharp.limits import EARLIEST_TIME_MS, MAX_MODEL_NAME_BYTES, MAX_WEIGHT, MIN_WEIGHT

_EXAMPLES = 3


@dataclass(frozen=True)
class Admitted:
    points: Points
    rows: Ints  # (n,), each point's index in its block
    faults: dict[int, Reason]  # of all the other rows


def admit(block: FileRows, space: Space, latest_ms: int = 0) -> Admitted:
    """A row whose event time lies past `latest_ms` is rejected."""
    vectors, space_faults = space.admit(block.vectors)
    faults: dict[int, Reason] = {}
    for reason, good in _checks(block, latest_ms).items():
        faults.update(dict.fromkeys(np.flatnonzero(~good).tolist(), reason))
    faults.update(space_faults)
    faults.update(block.faults)
    everything = np.arange(len(block.vectors))
    rows = np.delete(everything, list(faults))
    if len(rows) < len(vectors):
        vectors = vectors[np.isin(np.delete(everything, list(space_faults)), rows)]
    extras = {use: values[rows] for use, values in block.extras.items()}
    times_ms = np.round(extras["time"]).astype(np.int64) if "time" in extras else None
    points = Points(vectors, extras.get("weight"), times_ms, extras.get("model"))
    return Admitted(points, rows, dict(sorted(faults.items())))


def _checks(block: FileRows, latest_ms: int) -> dict[Reason, Mask]:
    checks: dict[Reason, Mask] = {}
    if (weights := block.extras.get("weight")) is not None:
        checks["bad_weight"] = (weights >= MIN_WEIGHT) & (weights <= MAX_WEIGHT)
    if (times_ms := block.extras.get("time")) is not None:
        checks["bad_time"] = (times_ms >= EARLIEST_TIME_MS) & (times_ms <= latest_ms)
    if (models := block.extras.get("model")) is not None:
        fits = {name: _is_model_name(name) for name in set(models)}
        checks["bad_model"] = np.array([fits[name] for name in models], dtype=bool)
    return checks


def _is_model_name(name: str | None) -> bool:
    return bool(name) and len(str(name).encode(errors="replace")) <= MAX_MODEL_NAME_BYTES


@dataclass
class Rejections:
    """How many rows were rejected for each reason, and where the first of them are."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)

    def add(self, block: FileRows, faults: dict[int, Reason]) -> None:
        for row, reason in faults.items():
            self.counts[reason] += 1
            if self.counts[reason] <= _EXAMPLES:
                self.examples.setdefault(reason, []).append(block.place(row))

    def lines(self) -> list[str]:
        return [
            f"Rejected {count:,} {'row' if count == 1 else 'rows'} as {reason}: "
            f"{'; '.join(self.examples[reason])}{'; ...' if count > _EXAMPLES else ''}"
            for reason, count in self.counts.most_common()
        ]
