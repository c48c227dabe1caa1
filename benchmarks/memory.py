"""Peak memory of real services against the formula, and the state topic over a long run.

It needs Linux and a Kafka. The data is generated.
"""

import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import msgpack

from benchmarks.datasets import mixture
from benchmarks.measure import parser, print_table
from ksharp.pipeline.memory import MIB, peak_bytes
from ksharp.stored.vectors import pack_vectors
from tests.support.clients import Kafka
from tests.support.kafka import start_kafka
from tests.support.memory_pipeline import pipeline_settings
from tests.support.pipeline import Pipeline, await_restored, own_pipeline
from tests.support.processes import Service

_POOL_NUMBERS = 2**24
_PATIENCE_S = 900
_BATCHING = {"linger.ms": 50, "queue.buffering.max.messages": 0, "message.max.bytes": 2**24}
_ROOMY = {"max.message.bytes": 2**24}


@dataclass(frozen=True)
class Case:
    k: int
    dim: int
    runs: tuple[tuple[int, int], ...]  # in turn: so many records, of so many vectors each
    partitions: int = 3
    keys: int = 1
    settings: dict[str, Any] = field(default_factory=dict)
    label: bool = False
    dtype: str = "f4"

    def shortened(self, factor: int) -> "Case":
        runs = ((max(1, count // factor), min(rows, 1000)) for count, rows in self.runs)
        return replace(self, runs=tuple(runs))


# Small chunks, so that the short stream fills the merger's levels too.
_SHORT = Case(100, 128, ((2000, 100),), settings={"chunk_size": 8192})
_TEXT = {"field": "v", "text_field": "text", "keep": ("note",)}
CASES = {
    "k=100, dim 128, 0.1 GB": _SHORT,
    "1.3 GB, 32 partitions": replace(_SHORT, runs=((20_000, 100),), partitions=32),
    "k=10, dim 2, records of 1, 1,000, then 250,000 vectors": Case(
        10, 2, ((30_000, 1), (300, 1000), (1, 250_000)), partitions=1, label=True
    ),
    "k=256, dim 1,536, float64": Case(256, 1536, ((35_000, 1),), label=True, dtype="f8"),
    "k=100, dim 64, 2 KB of text": Case(100, 64, ((140_000, 1),), settings=_TEXT),
}
MORE_CASES = {
    "k=8, dim 8, 150,000 keys": Case(
        8, 8, ((150_000, 1),), keys=150_000, settings={"model_by": "key"}
    ),
    "k=100, dim 128, two tiers": Case(100, 128, ((13_000, 100),), settings={"tiers": 2}),
    "k=8, dim 32, 10,000 models": Case(
        8,
        32,
        ((300_000, 1),),
        keys=10_000,
        settings={"model_by": "key"},
        label=True,
    ),
    "k=16,384, dim 128": Case(16_384, 128, ((10_000, 100),), label=True),
}


def _pipeline(kafka: Kafka, case: Case, *flags: object) -> AbstractContextManager[Pipeline]:
    sizes = {"partitions": case.partitions, "k": case.k, "dim": case.dim}
    return own_pipeline(kafka, *flags, topic_config=_ROOMY, **sizes)


def _values(case: Case) -> Iterator[bytes]:
    for count, rows_a_record in case.runs:
        pooled = min(count, max(1, _POOL_NUMBERS // (rows_a_record * case.dim)))
        rows = mixture(pooled * rows_a_record, case.dim, min(2 * case.k, 2000))
        # A third of a float32 is no float32, so float64 stays float64 on the wire.
        values = pack_vectors(rows.astype(case.dtype) / 3, rows_a_record)
        if "text_field" in case.settings:
            words = "some words of the longest text that is kept " * 24
            head = msgpack.packb({"text": words, "note": words, "v": None})[:-1]
            values = [head + value for value in values]
        yield from islice(cycle(values), count)


def await_end(pipeline: Pipeline, service: Service, group: str, topic: str) -> None:
    ends = {partition: end for partition, end in pipeline.kafka.ends(topic).items() if end}

    def done() -> bool:
        time.sleep(0.3)  # each look costs a new client
        return ends.items() <= pipeline.kafka.committed(group, topic).items()

    service.wait_until(done, f"the end of {topic}", _PATIENCE_S)


def peak_mib(service: Service) -> float:
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) / 1024


def peaks(kafka: Kafka, name: str, case: Case) -> Iterator[list[str]]:
    """Each role in turn meets its whole backlog at once."""
    settings = pipeline_settings(k=case.k, dim=case.dim, **case.settings)
    flags = [
        f"--{key.replace('_', '-')}={','.join(value) if isinstance(value, tuple) else value}"
        for key, value in case.settings.items()
    ]
    with _pipeline(kafka, case, "--flush-interval=5s", "--emit-interval=2s", *flags) as pipeline:
        keyed = ({"value": one, "key": str(n % case.keys)} for n, one in enumerate(_values(case)))
        kafka.produce(pipeline.topic, keyed, config=_BATCHING)
        names = pipeline.names
        roles = [
            ("worker", tier, names.worker_group(tier), names.tier_input(tier))
            for tier in range(1, settings.service.tiers + 1)
        ]
        roles += [("merger", 1, names.merger_group, names.summaries)]
        roles += [("labeller", 1, names.labeller_group, names.vectors)] * case.label
        for role, tier, group, topic in roles:
            service = pipeline.start("label" if role == "labeller" else role, "--tier", tier)
            await_end(pipeline, service, group, topic)
            peak, bound = peak_mib(service), peak_bytes(role, settings, tier) / MIB
            service.stop()
            shown = role if tier == 1 else f"tier {tier}"
            yield [name, shown, f"{peak:,.0f}", f"{bound:,.0f}"]
            name = ""


def state_growth(kafka: Kafka, marks: list[int]) -> Iterator[list[str]]:
    """Small chunks and quick results, so that the state is rewritten many times."""
    case, chunk_size = Case(100, 128, ((10, 500),)), 5000
    values = list(_values(case))
    with _pipeline(kafka, case, "--chunk-size", chunk_size, "--flush-interval=1s") as pipeline:
        service = pipeline.start("run")
        restored_at = 0
        for chunks in range(1, marks[-1] + 1):
            kafka.produce(pipeline.topic, values)
            service.wait_until(
                lambda merged=(chunks - restored_at) * chunk_size, service=service: (
                    service.metric("ksharp_vectors_total", role="merger") >= merged
                )
            )
            if chunks in marks:
                service.stop()
                records = kafka.read(pipeline.names.state)
                size_mib = sum(len(record.value() or b"") for record in records) / MIB
                service, restored_at = pipeline.start("run"), chunks
                await_restored(service, times=2)
                seconds = service.metric(
                    "ksharp_stage_duration_seconds_sum", role="merger", stage="restore"
                )
                live_mib = service.metric("ksharp_state_bytes") / MIB
                yield [f"{chunks:,}", f"{live_mib:.1f}", f"{size_mib:.1f}", f"{seconds:.2f}"]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--full", action="store_true", help="more cases, and the state topic")
    arguments = options.parse_args()
    cases = CASES | MORE_CASES if arguments.full else CASES
    if arguments.quick:
        cases = {name: case.shortened(50) for name, case in cases.items()}
    with start_kafka() as kafka:
        print_table(
            "Peak resident memory",
            ["Input", "Role", "Peak, MiB", "Bound, MiB"],
            (row for item in cases.items() for row in peaks(kafka, *item)),
        )
        if arguments.full:
            print_table(
                "The state topic, k=100, 128 dimensions",
                ["Commits", "Live state, MiB", "In the topic, MiB", "Restore, s"],
                state_growth(kafka, [2, 4] if arguments.quick else [20, 60, 200]),
            )


if __name__ == "__main__":
    main()
