"""A topic that a role writes to, and how workers of every tier send it a summary."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ksharp.core.arrays import Rng
from ksharp.core.spec import Spec
from ksharp.roles.cursor import Cut
from ksharp.runtime.ports import Store
from ksharp.runtime.records import Output
from ksharp.topics.summaries import SummaryMessage, encode_summary


@dataclass(frozen=True)
class Outlet:
    """A topic, with what must be known to write to it."""

    topic: str
    partitions: int
    limit_bytes: int

    @staticmethod
    def of(store: Store, topic: str) -> "Outlet":
        return Outlet(topic, len(store.extents(topic)), store.record_limit_bytes(topic))


def summary_outputs(
    message: SummaryMessage, spec: Spec, outlet: Outlet, rng: Rng
) -> Sequence[Output]:
    # One partition for all parts keeps them in order, so the last still closes the summary.
    partition = int(rng.integers(outlet.partitions))
    return [
        Output(outlet.topic, None, part, partition=partition)
        for part in encode_summary(message, spec, outlet.limit_bytes)
    ]


def cut_rng(seed: int, cut: Cut) -> Rng:
    """Draws that differ from chunk to chunk and repeat when a chunk is made again."""
    return np.random.default_rng([seed, *(number for part in cut.ranges for number in part)])
