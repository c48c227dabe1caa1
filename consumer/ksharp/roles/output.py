"""Topics that roles write to, and how a summary passes from one role to the next."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ksharp.core.arrays import Rng
from ksharp.core.spec import Spec
from ksharp.errors import KsharpError
from ksharp.limits import MAX_RECORD_BYTES
from ksharp.roles.cursor import Cut
from ksharp.runtime.ports import Store
from ksharp.runtime.records import Output, Record
from ksharp.stored.summaries import SummaryMessage, decode_summary, encode_summary

log = logging.getLogger(__name__)

Skips = Collection[tuple[str, int, int]]  # topic, partition and offset


@dataclass(frozen=True)
class OutputTopic:
    """A topic, with what must be known to write to it."""

    topic: str
    partitions: int
    limit_bytes: int

    @staticmethod
    def of(store: Store, topic: str) -> "OutputTopic":
        return OutputTopic(topic, len(store.extents(topic)), store.record_limit_bytes(topic))


def summary_outputs(
    message: SummaryMessage, spec: Spec, target: OutputTopic, rng: Rng
) -> Sequence[Output]:
    # One partition for all parts keeps them in order, so the last still closes the summary.
    partition = int(rng.integers(target.partitions))
    return [
        Output(target.topic, None, part, partition=partition)
        for part in encode_summary(message, spec, target.limit_bytes)
    ]


def empty_summary(spec: Spec, topic: str, partition: int) -> Output:
    [value] = encode_summary(SummaryMessage(), spec, MAX_RECORD_BYTES)
    return Output(topic, None, value, partition=partition)


def read_summary(
    record: Record,
    spec: Spec,
    skips: Skips,
    tier: int | None = None,
    vet: Callable[[SummaryMessage], None] = lambda _: None,
) -> SummaryMessage | None:
    """None if it is unreadable, or `vet` refuses it, and the user has given it up.

    `tier` is None for the merger.
    """
    topic, partition, offset = record.topic(), record.partition(), record.offset()
    try:
        vet(message := decode_summary(record.value(), spec))
        return message
    except KsharpError as error:
        if (topic, partition, offset) not in skips:
            flags = f"--tier {tier} --partition {partition} " if tier else ""
            raise KsharpError(
                f"Offset {offset} of {topic} partition {partition}: {error} To go on without it, "
                f"and record the gap, run: ksharp skip-summary {flags}--offset {offset}"
            ) from error
    where = {"partition": partition, "offset": offset}
    log.warning("skipped an unreadable summary, as asked", extra=where)
    return None


def cut_rng(seed: int, cut: Cut) -> Rng:
    """Draws that differ from chunk to chunk and repeat when a chunk is made again."""
    return np.random.default_rng([seed, *(number for part in cut.ranges for number in part)])
