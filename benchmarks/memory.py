"""Peak memory of real services against the formula, and the state topic over a long run.

It needs Linux and a Kafka. The data is generated.
"""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.datasets import mixture
from benchmarks.measure import parser, print_table
from ksharp.pipeline.memory import MIB, peak_bytes
from ksharp.topics.vectors import pack_vectors
from tests.support.clients import Kafka
from tests.support.kafka import start_kafka
from tests.support.memory_pipeline import pipeline_settings
from tests.support.pipeline import Pipeline, await_restored, own_pipeline
from tests.support.processes import Service

_POOL_NUMBERS = 2**24
_PATIENCE_S = 900


@dataclass(frozen=True)
class Case:
    k: int
    dim: int
    records: int
    partitions: int = 3
    models: int = 1
    settings: dict[str, Any] = field(default_factory=dict)
    label: bool = False
    dtype: str = "f4"


# Small chunks, so that the short stream fills the merger's levels too.
_SHORT = Case(100, 128, 330_000, settings={"chunk_size": 8192})
CASES = {
    "k=100, 128 dimensions, chunks of 8,192: 0.2 GB, 3 partitions": _SHORT,
    "The same: 2.1 GB, 3 partitions": replace(_SHORT, records=3_300_000),
    "The same: 2.1 GB, 32 partitions": replace(_SHORT, records=3_300_000, partitions=32),
    "k=100, 128 dimensions, float64, two tiers": Case(
        100, 128, 1_300_000, settings={"tiers": 2}, dtype="f8"
    ),
    "k=10, 2 dimensions": Case(10, 2, 1_000_000, label=True),
    "k=256, 1,536 dimensions, float64": Case(256, 1536, 100_000, label=True, dtype="f8"),
    "1,000 models, k=8, 32 dimensions": Case(8, 32, 500_000, models=1000, label=True),
}


def _pipeline(kafka: Kafka, case: Case, *flags: object) -> AbstractContextManager[Pipeline]:
    return own_pipeline(kafka, *flags, partitions=case.partitions, k=case.k, dim=case.dim)


def _send(pipeline: Pipeline, case: Case) -> None:
    rows = mixture(min(case.records, _POOL_NUMBERS // case.dim), case.dim, 2 * case.k)
    # A third of a float32 is no float32, so float64 stays float64 on the wire.
    values = islice(cycle(pack_vectors(rows.astype(case.dtype) / 3)), case.records)
    keyed = ({"value": value, "key": str(n % case.models)} for n, value in enumerate(values))
    batching = {"linger.ms": 50, "queue.buffering.max.messages": 0}
    pipeline.kafka.produce(pipeline.topic, keyed, config=batching)


def _await_vectors(service: Service, vectors: int) -> None:
    def done() -> bool:
        return bool(service.metric("ksharp_vectors_total") >= vectors)

    service.wait_until(done, "all vectors", _PATIENCE_S)


def _peak_mib(service: Service) -> float:
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) / 1024


def peaks(kafka: Kafka, name: str, case: Case) -> Iterator[list[str]]:
    """Each role in turn meets its whole backlog at once."""
    values = case.settings | ({"model_by": "key"} if case.models > 1 else {})
    settings = pipeline_settings(k=case.k, dim=case.dim, **values)
    spec = settings.model.spec()
    params = settings.algorithm.params(spec.space)
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in values.items()]
    roles = [("worker", tier) for tier in range(1, settings.service.tiers + 1)]
    roles += [("merger", 1), *[("labeller", 1)] * case.label]
    with _pipeline(kafka, case, "--flush-interval=5s", "--emit-interval=2s", *flags) as pipeline:
        _send(pipeline, case)
        for role, tier in roles:
            service = pipeline.start("label" if role == "labeller" else role, "--tier", tier)
            _await_vectors(service, case.records)
            peak = _peak_mib(service)
            service.stop()
            bound = peak_bytes(role, spec, params, settings.model.max_models, tier) / MIB
            shown = role if tier == 1 else f"tier {tier}"
            yield [name, shown, f"{peak:.0f}", f"{bound:.0f}", f"{peak / bound:.2f}"]


def state_growth(kafka: Kafka, marks: list[int]) -> Iterator[list[str]]:
    """Small chunks and quick results, so that the state is rewritten many times."""
    case = Case(100, 128, 5000)
    values = pack_vectors(mixture(case.records, case.dim, 2 * case.k), 500)
    with _pipeline(kafka, case, "--chunk-size", case.records, "--flush-interval=1s") as pipeline:
        service = pipeline.start("run")
        restored_at = 0
        for chunks in range(1, marks[-1] + 1):
            kafka.produce(pipeline.topic, values)
            service.wait_until(
                lambda merged=(chunks - restored_at) * case.records, service=service: (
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
    quick = parser(__doc__).parse_args().quick
    cases = {name: replace(case, records=case.records // 50) for name, case in CASES.items()}
    with start_kafka() as kafka:
        print_table(
            "Peak resident memory",
            ["Input", "Role", "Peak, MiB", "Formula, MiB", "Ratio"],
            (row for item in (cases if quick else CASES).items() for row in peaks(kafka, *item)),
        )
        print_table(
            "The state topic, k=100, 128 dimensions",
            ["Commits", "Live state, MiB", "In the topic, MiB", "Restore, s"],
            state_growth(kafka, [2, 4] if quick else [20, 60, 200]),
        )


if __name__ == "__main__":
    main()
