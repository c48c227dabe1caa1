"""10,000 sources of 20 fields: each service's rate and memory, with baselines and without.

It needs Linux, and starts a broker unless TEST_KAFKA_BOOTSTRAP names one. The data is generated.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

from benchmarks.measure import parser, print_table
from benchmarks.memory import await_end, peak_mib
from benchmarks.streams import broker, new_topic
from ksharp.pipeline.memory import MIB, peak_bytes
from tests.support.clients import Kafka
from tests.support.fleet import HOUR_MS, START_MS
from tests.support.memory_pipeline import pipeline_settings
from tests.support.pipeline import DEFAULT_INTERVALS, own_pipeline

K, DIM = 30, 20
FIELDS = [f"m{at}" for at in range(DIM)]
# Few readings an hour are the dearest case, as they are summed to nearly as many rows.
_HOURS, _READINGS_AN_HOUR = 26, 2
_FLAGS = "--format=json", f"--fields={','.join(FIELDS)}", "--time-field=time", "--time-unit=ms"


def records(sources: int) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    levels = rng.uniform(10, 90, (sources, DIM))
    for step in range(_HOURS * _READINGS_AN_HOUR):
        time_ms = START_MS + step * HOUR_MS // _READINGS_AN_HOUR
        for source, row in enumerate(rng.normal(levels).round(1).tolist()):
            host = f"host-{source}"
            reading = {"host": host, "time": time_ms, **dict(zip(FIELDS, row, strict=True))}
            yield {"key": host, "value": orjson.dumps(reading)}


def measure(kafka: Kafka, topic: str, count: int, *flags: str) -> dict[str, tuple[float, float]]:
    """By role: records a CPU-second, start-up included, and peak MiB. Each meets a backlog."""
    found = {}
    flags = *_FLAGS, *DEFAULT_INTERVALS, "--outliers=99.9", "--threads=1", *flags
    with own_pipeline(kafka, *flags, topic=topic, k=K, dim=DIM) as pipeline:
        names = pipeline.names
        for role, command, group, source in [
            ("worker", "worker", names.worker_group(), topic),
            ("merger", "merger", names.merger_group, names.summaries),
            ("labeller", "label", names.labeller_group, topic),
        ]:
            service = pipeline.start(command)
            await_end(pipeline, service, group, source)
            found[role] = count / service.metric("process_cpu_seconds_total"), peak_mib(service)
            service.stop()
        assert pipeline.documents()[-1]["count"] == count
    return found


def main() -> None:
    sources = 500 if parser(__doc__).parse_args().quick else 10_000
    count = sources * _HOURS * _READINGS_AN_HOUR
    with broker() as kafka, new_topic(kafka) as topic:
        kafka.produce(topic, records(sources), config={"queue.buffering.max.messages": 0})
        plain = measure(kafka, topic, count)
        fleet = measure(kafka, topic, count, "--baseline-by=field:host")
    settings = pipeline_settings(k=K, dim=DIM, baseline_by="field:host")
    print_table(
        f"{sources:,} sources of {DIM} fields in JSON: records per CPU-second",
        ["Role", "Plain", "`--baseline-by`", "Ratio", "Peak, MiB", "Bound, MiB"],
        (
            [
                *(role, f"{plain[role][0]:,.0f}", f"{rate:,.0f}", f"{rate / plain[role][0]:.2f}×"),
                *(f"{peak:,.0f}", f"{peak_bytes(role, settings) / MIB:,.0f}"),
            ]
            for role, (rate, peak) in fleet.items()
        ),
    )


if __name__ == "__main__":
    main()
